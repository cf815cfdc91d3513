//! The ReplicaSets that keep pods for a Service's sake, and how that is made known.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use podpath_client::events::{Event, Recorder, Severity};
use podpath_objects::object::{Kind, Reference};
use podpath_objects::uid::Uid;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;

use super::Hold;
use crate::metrics::Counted;
use crate::model::WorkloadMeta;

/// A write that was seen so lately tells of now. It is about what the step from a new pod's readiness to an
/// old one's deletion takes, so most steps of a rollout need no probe.
const JUST_NOW: Duration = Duration::from_millis(50);
/// A shorter hold is part of any rollout. kube-controller-manager retries a slice after a second.
const REPORTED_AFTER: Duration = Duration::from_secs(3);
const REPORTED_EVERY: Duration = Duration::from_secs(5);

struct Held {
    /// Since when it has lacked nothing but a sign of life.
    asked: Option<Instant>,
    next_report: Instant,
    reported: Option<Counted>,
}

pub(crate) struct Holds {
    sets: Mutex<HashMap<Uid, Held>>,
    asked: Notify,
    recorder: Recorder,
    gauge: Gauge,
}

impl Holds {
    pub(crate) fn new(recorder: &Recorder, gauge: &Gauge) -> Self {
        let recorder = recorder.clone();
        Self { sets: Mutex::default(), asked: Notify::new(), recorder, gauge: gauge.clone() }
    }

    /// Whether a write that was seen at `last_write` is recent enough for this set.
    pub(crate) fn is_sign_of_life(&self, set: Uid, last_write: Option<Instant>, now: Instant) -> bool {
        let asked = self.lock().get(&set).and_then(|held| held.asked);
        answers(last_write, asked.unwrap_or(now))
    }

    /// Says how soon the set must be planned again, if nothing wakes it.
    pub(crate) fn hold(&self, set: &WorkloadMeta, hold: &Hold, now: Instant) -> Duration {
        let mut sets = self.lock();
        let begun = Held { asked: None, next_report: now + REPORTED_AFTER, reported: None };
        let held = sets.entry(set.uid).or_insert(begun);
        if let Hold::NoSignOfLife { .. } = hold {
            held.asked.get_or_insert(now);
            self.asked.notify_one();
        } else {
            held.asked = None;
        }
        if now >= held.next_report {
            let event = held_event(set, hold);
            if held.reported.is_none() {
                tracing::warn!("{}", event.message);
                held.reported = Some(Counted::new(&self.gauge));
            }
            self.recorder.record(event);
            held.next_report = now + REPORTED_EVERY;
        }
        held.next_report - now
    }

    pub(crate) fn release(&self, set: Uid) {
        self.lock().remove(&set);
    }

    pub(crate) fn sets(&self) -> Vec<Uid> {
        self.lock().keys().copied().collect()
    }

    /// Ends when a set has asked for a sign of life.
    pub(super) async fn asked(&self) {
        self.asked.notified().await;
    }

    pub(super) fn any_needs_later_write_than(&self, last_write: Option<Instant>) -> bool {
        self.lock().values().filter_map(|held| held.asked).any(|asked| !answers(last_write, asked))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Uid, Held>> {
        self.sets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn answers(last_write: Option<Instant>, asked: Instant) -> bool {
    last_write.is_some_and(|written| written + JUST_NOW >= asked)
}

/// On the Deployment, where users look, unless the set has none.
fn held_event(set: &WorkloadMeta, hold: &Hold) -> Event {
    let mut regarding = set.reference(Kind::REPLICA_SET);
    if let Some(owner) = set.controller().filter(|owner| *owner.kind == *Kind::DEPLOYMENT.name) {
        regarding =
            Reference { kind: Kind::DEPLOYMENT, name: owner.name.clone(), uid: owner.uid, ..regarding };
    }
    Event {
        regarding,
        severity: Severity::Warning,
        reason: "RolloutHeld",
        message: format!("Keeping pods of replica set {}, since {hold}", set.name),
        source: "podpath-controllers".into(),
        action: None,
    }
}
