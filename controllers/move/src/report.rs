//! Events, logs and metrics of moves.

use std::fmt;

use jiff::Timestamp;
use podpath_client::events::{Event, Recorder, Severity};
use podpath_daemon::Metrics;
use podpath_objects::names::{MOVE_LEASE, MOVE_NOW_ANNOTATION};
use podpath_objects::object::{Kind, Reference};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::board::Tracked;
use crate::plan::{Awaited, Ending, Failure, Move, Snapshot, Verdict};

const FAILED: &str = "MoveFailed";

pub(crate) struct Reporter {
    pub recorder: Recorder,
    outcomes: Family<[(&'static str, &'static str); 1], Counter>,
    durations: Histogram,
}

impl Reporter {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let help = "Moves that have ended, by outcome: moved, failed or called_off";
        let durations = Histogram::new(exponential_buckets(1.0, 2.0, 10));
        Self {
            recorder: Recorder::new(metrics),
            outcomes: metrics.register("moves", help, Family::default()),
            durations: metrics.register(
                "move_duration_seconds",
                "From the ask until the old pod is evicted",
                durations,
            ),
        }
    }

    pub(crate) fn began(&self, snapshot: &Snapshot, it: &Move) {
        let (pod, node) = (&it.pod.metadata.name, &it.pod.spec.node_name);
        self.tell(
            regarding(snapshot, it),
            "Moving",
            format!("Starting a replacement for pod {pod} on {node}"),
        );
    }

    /// Tells of a failure once, and before the eviction that it lets through.
    pub(crate) fn judged(
        &self,
        snapshot: &Snapshot,
        it: &Move,
        before: Option<&Verdict>,
        now: Option<&Verdict>,
    ) {
        if let Some(Verdict::Failed(failure)) = now
            && !matches!(before, Some(Verdict::Failed(_)))
        {
            let pod = &it.pod.metadata.name;
            let message = format!("The eviction of pod {pod} goes on with no replacement, since {failure}");
            self.tell(regarding(snapshot, it), FAILED, message);
        }
    }

    /// The pod stays. `refusal` is what the apiserver last said to its eviction.
    pub(crate) fn ended(&self, snapshot: &Snapshot, it: &Move, ending: &Ending, refusal: &str) {
        let cause = match ending {
            Ending::Failed(failure) => failure.to_string(),
            Ending::EvictionRefused => format!("its eviction is refused ({refusal})"),
            Ending::Uncordoned => format!("{} is no longer cordoned", it.pod.spec.node_name),
            Ending::Withdrawn => format!("it no longer has {MOVE_NOW_ANNOTATION}"),
            Ending::NotNeeded => "it needs no replacement".to_owned(),
        };
        let has_failed = matches!(ending, Ending::Failed(_) | Ending::EvictionRefused);
        let (reason, outcome) = if has_failed { (FAILED, "failed") } else { ("MoveCalledOff", "called_off") };
        self.tell(
            regarding(snapshot, it),
            reason,
            format!("Not moving pod {}, since {cause}", it.pod.metadata.name),
        );
        self.count(outcome);
    }

    /// The pod was evicted, by this process or by the drain, or was deleted.
    pub(crate) fn is_gone(&self, snapshot: &Snapshot, pod: &str, tracked: &Tracked) {
        match tracked.verdict {
            Some(Verdict::Replaced) => {
                self.count("moved");
                self.durations.observe(Timestamp::now().duration_since(tracked.noticed).as_secs_f64());
                if let Some(deployment) = deployment_of(snapshot) {
                    self.tell(
                        deployment,
                        "Moved",
                        format!("Evicted pod {pod}, whose replacement is available"),
                    );
                }
            }
            Some(Verdict::Failed(_)) => self.count("failed"),
            None if tracked.has_begun => self.count("called_off"),
            None => {}
        }
    }

    fn count(&self, outcome: &'static str) {
        self.outcomes.get_or_create(&[("outcome", outcome)]).inc();
    }

    fn tell(&self, regarding: Reference, reason: &'static str, message: String) {
        tracing::info!(%regarding, reason, detail = message, "a move has changed");
        let severity = if reason == FAILED { Severity::Warning } else { Severity::Normal };
        self.recorder.record(Event {
            regarding,
            severity,
            reason,
            message,
            source: MOVE_LEASE.into(),
            action: None,
        });
    }
}

fn deployment_of(snapshot: &Snapshot) -> Option<Reference> {
    Some(snapshot.deployment.as_ref()?.metadata.reference(Kind::DEPLOYMENT))
}

/// The Deployment, since that outlasts the pod.
fn regarding(snapshot: &Snapshot, it: &Move) -> Reference {
    deployment_of(snapshot).unwrap_or_else(|| it.pod.metadata.reference(Kind::POD))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Obstacle(obstacle) => obstacle.fmt(f),
            Self::NotReady => f.write_str("it is not ready itself"),
            Self::CannotStart(fault) => f.write_str(fault),
            Self::Overdue(Awaited::Turn) => f.write_str("maxSurge left no room for one by the deadline"),
            Self::Overdue(Awaited::Replacement) => f.write_str("no new pod was available by the deadline"),
            Self::Overdue(Awaited::Listing { service }) => {
                write!(f, "Service {service} did not list the new pod by the deadline")
            }
        }
    }
}
