//! Everything that a trace is drawn from.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Event, Pod};
use podpath_kit::span::{Span, Step};
use podpath_kit::uid::Uid;

use crate::objects::{EventExt, Object, Workload, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Milestone {
    Made,
    Bound,
    Ready,
}

/// When our own watch saw each pod get there.
pub(super) type Observations = BTreeMap<(Uid, Milestone), Timestamp>;

#[derive(Default)]
pub(super) struct Facts {
    pub deployment: Option<Deployment>,
    /// The Deployment's newest.
    pub set: Option<ReplicaSet>,
    pub pods: Vec<Pod>,
    /// By the object that they are about, the latest last.
    pub events: HashMap<Uid, Vec<Event>>,
    /// By their subject's name, the earliest first.
    pub spans: HashMap<String, Vec<Span>>,
    pub observations: Observations,
    pub now: Timestamp,
    pub notes: Vec<String>,
}

impl Facts {
    pub(super) fn of_pod(pod: Pod) -> Self {
        Self { pods: vec![pod], ..Self::default() }
    }

    /// Keeps the Deployment's newest ReplicaSet, and that one's live pods.
    pub(super) fn of_rollout(deployment: Deployment, sets: Vec<ReplicaSet>, mut pods: Vec<Pod>) -> Self {
        let own_sets = sets.into_iter().filter(|set| set.is_controlled_by(&deployment));
        let set = own_sets.max_by_key(Workload::revision);
        pods.retain(|pod| set.as_ref().is_some_and(|set| pod.is_controlled_by(set)) && !pod.is_terminating());
        pods.sort_by(|one, other| one.name().cmp(other.name()));
        Self { deployment: Some(deployment), set, pods, ..Self::default() }
    }

    pub(super) fn add_events(&mut self, mut events: Vec<Event>) {
        events.sort_by_cached_key(|event| text(&event.metadata.resource_version).parse::<u64>().ok());
        for event in events {
            self.events.entry(event.subject()).or_default().push(event);
        }
    }

    pub(super) fn events_of(&self, object: Uid) -> impl DoubleEndedIterator<Item = &Event> + Clone {
        self.events.get(&object).into_iter().flatten()
    }

    /// A name may be used again, so a span that has a UID must have this one.
    pub(super) fn spans_of<'a>(
        &'a self,
        name: &str,
        uid: Uid,
    ) -> impl DoubleEndedIterator<Item = &'a Span> + Clone + use<'a> {
        let is_its = move |span: &&Span| match span.subject.uid.as_str() {
            "" => span.step == Step::Admission,
            given => Uid::from(given) == uid,
        };
        self.spans.get(name).into_iter().flatten().filter(is_its)
    }
}
