//! Carries out the planner's actions.

mod bind;
mod binding;
mod claims;
mod evict;
mod lane;
mod objects;
mod raw_claim;
mod report;

use std::cell::Cell;

use podpath_client::api::{Client, Error};
use podpath_client::events::{Event, Recorder, Severity};
use podpath_scheduler_core::config::RateLimit;
use podpath_scheduler_core::model::Pod;
use tokio::sync::Notify;

use self::lane::Lane;
use crate::planner::{Action, Outcome};

pub(crate) struct Executor<'a> {
    /// Sends bindings, and the writes to claims that they follow, so that they wait behind no other write.
    binder: Lane,
    /// For the members of gangs, whose Bindings come by the thousand.
    gang_binder: Lane,
    general: Lane,
    /// For pods that have nowhere to go, of which there may be thousands.
    reporter: Lane,
    /// A PodGroup's status sums up its members', and so does not wait behind them.
    group_reporter: Lane,
    recorder: &'a Recorder,
    /// By which the apiserver knows the writes that need no review of ours.
    field_manager: &'a str,
    /// Bindings of pods outside gangs that failed, and whose fate is being found out.
    stalled: Cell<usize>,
    stall: Notify,
}

impl<'a> Executor<'a> {
    pub(crate) fn new(
        client: &Client,
        rate: Option<RateLimit>,
        recorder: &'a Recorder,
        field_manager: &'a str,
    ) -> Self {
        let binder = Lane::new(client.clone(), rate);
        let general = binder.beside(binder.concurrency());
        let reporter = binder.beside(binder.concurrency().div_ceil(8));
        Self {
            gang_binder: binder.merging(),
            group_reporter: reporter.beside(reporter.concurrency()),
            binder,
            general,
            reporter,
            recorder,
            field_manager,
            stalled: Cell::new(0),
            stall: Notify::new(),
        }
    }

    /// Whether one more binding could be sent at once, with this many unfinished outside gangs.
    pub(crate) fn has_room_beside(&self, bindings: usize) -> bool {
        bindings.saturating_sub(self.stalled.get()) < self.binder.concurrency().into()
    }

    /// Ends when a binding makes room without finishing.
    pub(crate) async fn binding_stalled(&self) {
        self.stall.notified().await;
    }

    /// Lets another pod be decided while `recovery` goes on, if its write was holding one up.
    async fn while_stalled<T>(&self, holds_up: bool, recovery: impl Future<Output = T>) -> T {
        self.stalled.update(|stalled| stalled + usize::from(holds_up));
        self.stall.notify_one();
        let outcome = recovery.await;
        self.stalled.update(|stalled| stalled - usize::from(holds_up));
        outcome
    }

    pub(crate) async fn perform(&self, action: Action) -> Outcome {
        match action {
            Action::Bind { pod, version, node, extended: None } => self.bind(&pod, version, &node).await,
            Action::Bind { pod, version, node, extended: Some(status) } => {
                match self.name_extended_claim(&pod, version, &status).await {
                    Ok(version) => self.bind(&pod, version, &node).await,
                    Err(error) => {
                        Outcome::NotBound { pod: pod.metadata.uid, sent: version, error: Some(error) }
                    }
                }
            }
            Action::WriteClaim { claim, write, holds_up } => {
                let current = self.write_claim(&claim, &write, holds_up).await.map(Box::new);
                Outcome::ClaimWritten { sent: claim, current }
            }
            Action::NoteBindingConditions { pod, message } => {
                self.record(&pod, &pod, PREPARING, message);
                Outcome::Settled
            }
            Action::Report { pod, version, report, victims } => {
                self.report(&pod, version, &report, victims).await
            }
            Action::BindVolumes { pod, bindings } => self.bind_volumes(pod, bindings).await,
            Action::ReportGroup { group, status, is_rewording } => {
                self.report_group(&group, status, is_rewording).await
            }
            Action::ReportQuota { quota, used } => self.report_quota(&quota, used).await,
            Action::Evict(eviction) => Outcome::Evicted(self.evict_all(eviction).await),
            Action::Nominate { pod, version, node } => self.nominate(&pod, version, &node).await,
            Action::Denominate(pod) => self.denominate(&pod).await,
            Action::Remind(pod) => self.remind_of(&pod).await,
        }
    }

    /// Records an Event on `pod`, in the name of the scheduler of `by`.
    fn record(&self, pod: &Pod, by: &Pod, (severity, reason, action): Note, message: String) {
        let source = (*by.spec.scheduler_name).into();
        self.recorder.record(Event {
            regarding: pod.reference(),
            severity,
            reason,
            message,
            source,
            action: Some(action),
        });
    }
}

/// An Event's type, reason and action.
type Note = (Severity, &'static str, &'static str);

const SCHEDULED: Note = (Severity::Normal, "Scheduled", "Binding");
const PREPARING: Note = (Severity::Normal, "BindingConditionsPending", "Scheduling");
const FAILED: Note = (Severity::Warning, "FailedScheduling", "Scheduling");
const GAVE_WAY: Note = (Severity::Warning, "GaveWay", "Evicting");
const GANG_INCOMPLETE: Note = (Severity::Warning, "GangIncomplete", "Evicting");
const PREEMPTED: Note = (Severity::Normal, "Preempted", "Preempting");

/// Whether the apiserver itself says that the pod changed or went. A webhook or a proxy may use the same codes.
fn is_outdated(error: &Error) -> bool {
    let is_about_the_pod = error.status().is_some_and(|status| {
        status.details.as_ref().is_some_and(|details| !details.name.is_empty())
            && !status.message.starts_with("admission webhook")
    });
    is_about_the_pod && (error.is_conflict() || error.is_not_found())
}

fn is_gone(error: &Error) -> bool {
    error.is_not_found() && is_outdated(error)
}

/// A pod that changed or went meanwhile is no news.
fn complain(pod: &Pod, what: &str, error: &Error) {
    if !is_outdated(error) && !matches!(error, Error::NotLeader) {
        tracing::warn!(pod = %pod.reference(), error = error.to_string(), "{what}");
    }
}
