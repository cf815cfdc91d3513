//! Everything that a trace is drawn from.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Event, Pod};
use podpath_objects::span::{Span, Step};
use podpath_objects::uid::Uid;

use crate::diagnosis::Workload;
use crate::objects::{EventExt, Object, PodExt, Workload as _, text};
use crate::target::ObjectKind;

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
    /// None for a pod.
    pub workload: Option<Workload>,
    /// A Deployment's newest.
    pub set: Option<ReplicaSet>,
    /// Those that are drawn.
    pub pods: Vec<Pod>,
    /// For the diagnosis: a Deployment's ReplicaSets, and the pods that are old or leaving.
    pub sets: Vec<ReplicaSet>,
    pub other_pods: Vec<Pod>,
    /// By the object that they are about, the latest last.
    pub events: HashMap<Uid, Vec<Event>>,
    /// By their subject's name, the earliest first.
    pub spans: HashMap<String, Vec<Span>>,
    pub observations: Observations,
    /// Its controller has given up on it, or its pods have a fault that will not pass.
    pub has_failed: bool,
    pub now: Timestamp,
    pub notes: Vec<String>,
}

impl Facts {
    pub(super) fn of_pod(pod: Pod) -> Self {
        Self { pods: vec![pod], ..Self::default() }
    }

    /// Draws the live pods of the workload's latest revision. `sets` and `pods` may hold those of others too.
    pub(super) fn of_rollout(workload: Workload, mut sets: Vec<ReplicaSet>, mut pods: Vec<Pod>) -> Self {
        sets.retain(|set| set.is_controlled_by(workload.metadata.uid));
        let set = sets.iter().max_by_key(|set| set.revision()).cloned();
        let owner = set.as_ref().map_or(workload.metadata.uid, Object::id);
        pods.sort_by(|one, other| one.name().cmp(other.name()));
        let is_drawn = |pod: &Pod| pod.is_controlled_by(owner) && !pod.is_terminating();
        let (mut pods, mut other_pods): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_drawn);
        if workload.kind == ObjectKind::Job && pods.iter().any(|pod| pod.phase() != "Failed") {
            other_pods.extend(pods.extract_if(.., |pod| pod.phase() == "Failed"));
        }
        if let Some((label, latest)) = workload.latest_revision() {
            other_pods.extend(pods.extract_if(.., |pod| pod.label(label).is_some_and(|it| it != latest)));
        }
        Self { workload: Some(workload), set, pods, sets, other_pods, ..Self::default() }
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
