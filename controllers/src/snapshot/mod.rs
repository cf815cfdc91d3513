//! The cluster as the watches show it, and whom each change concerns.

mod plans;

use std::collections::HashMap;
use std::time::Instant;

use podpath_client::watch::Event;
use podpath_objects::labels::Labels;
use podpath_objects::names::ON_FAILURE_ANNOTATION;
use podpath_objects::object::Reference;
use podpath_objects::span::{Span, Step, Subject};
use podpath_objects::uid::Uid;

use crate::endpoints::Endpoints;
use crate::expectations::Expectations;
use crate::index::{Change, Index};
use crate::model::{Deployment, NameHash, Node, Object, Pod, ReplicaSet, WorkloadMeta};
use crate::options::Options;
use crate::progress::{Progress, ProgressMetrics};

/// An owner that a change concerns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wake {
    Changed(Uid),
    /// What made its last sync fail may have passed.
    MayRetry(Uid),
}

/// How many lists of each kind have begun.
#[derive(Clone, Copy)]
pub(crate) struct ListsBegun {
    deployments: u32,
    sets: u32,
    pods: u32,
}

pub(crate) struct Snapshot {
    options: Options,
    pub(crate) deployments: Index<Deployment>,
    pub(crate) sets: Index<ReplicaSet>,
    pub(crate) pods: Index<Pod>,
    /// With the UID of the node that now has that name.
    node_labels: HashMap<NameHash, (Uid, Labels)>,
    node_names: HashMap<Uid, NameHash>,
    nodes_are_listed: bool,
    /// Whether any set has been seen with `terminatingReplicas`.
    keeps_terminating_count: bool,
    pub(crate) endpoints: Endpoints,
    progress: Progress,
}

impl Snapshot {
    pub(crate) fn new(options: Options, metrics: ProgressMetrics) -> Self {
        Self {
            progress: Progress(metrics),
            endpoints: Endpoints::new(options.needs_endpoints()),
            options,
            deployments: Index::default(),
            sets: Index::default(),
            pods: Index::default(),
            node_labels: HashMap::new(),
            node_names: HashMap::new(),
            nodes_are_listed: false,
            keeps_terminating_count: false,
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        (self.nodes_are_listed || !self.options.needs_nodes())
            && (self.deployments.is_complete() || !self.options.needs_deployments())
            && self.sets.is_complete()
            && self.pods.is_complete()
    }

    pub(crate) fn lists_begun(&self) -> ListsBegun {
        ListsBegun {
            deployments: self.deployments.lists_begun(),
            sets: self.sets.lists_begun(),
            pods: self.pods.lists_begun(),
        }
    }

    /// `lists` is from when the writes were done.
    pub(crate) fn meets(&self, expectations: &Expectations, lists: ListsBegun) -> bool {
        self.deployments.meets(&expectations.deployments, lists.deployments)
            && self.sets.meets(&expectations.sets, lists.sets)
            && self.pods.meets(&expectations.pods, lists.pods)
    }

    pub(crate) fn shows_pod(&self, set: &Reference, name: &str) -> bool {
        self.pods.controlled_by(set.uid, &set.namespace).any(|pod| *pod.name == *name)
    }

    pub(crate) fn apply_deployment(&mut self, event: Event<Deployment>, wakes: &mut Vec<Wake>) {
        let Some(Change { uid, before }) = self.deployments.apply(event) else { return };
        wakes.push(Wake::Changed(uid));
        self.progress.deployment_changed(before.as_deref(), self.deployments.get(uid));
        if let (Some(deleted), None) = (before, self.deployments.get(uid)) {
            self.sets.note_controller_gone(uid, deleted.namespace());
        }
    }

    pub(crate) fn apply_set(&mut self, event: Event<ReplicaSet>, wakes: &mut Vec<Wake>) {
        let Some(Change { uid, before }) = self.sets.apply(event) else { return };
        if !self.keeps_terminating_count
            && self.sets.get(uid).is_some_and(|set| set.status.terminating_replicas.is_some())
        {
            self.keeps_terminating_count = true;
            wakes.extend(self.sets.uids().into_iter().map(Wake::Changed));
        }
        wakes.push(Wake::Changed(uid));
        for set in before.as_deref().into_iter().chain(self.sets.get(uid)) {
            self.wake_owners_of_set(set, wakes);
        }
        if let (Some(deleted), None) = (before, self.sets.get(uid)) {
            self.pods.note_controller_gone(uid, deleted.namespace());
        }
    }

    /// Its controller or, for an orphan, those that may adopt it.
    fn wake_owners_of_set(&self, set: &ReplicaSet, wakes: &mut Vec<Wake>) {
        if let Some(owner) = set.controller() {
            return wakes.push(Wake::Changed(owner));
        }
        for deployment in self.deployments.in_namespace(set.namespace()) {
            if deployment.spec.selector.matches(set.labels()) {
                wakes.push(Wake::Changed(deployment.metadata.uid));
            }
        }
    }

    pub(crate) fn apply_pod(&mut self, mut event: Event<Pod>, wakes: &mut Vec<Wake>) {
        if let Event::Applied(pod) = &mut event {
            self.share_with_sibling(pod);
            if let Some(before) = self.pods.get(pod.uid) {
                self.progress.pod_changed(before, pod);
            }
        }
        let Some(Change { uid, mut before }) = self.pods.apply(event) else { return };
        let after = self.pods.get(uid);
        if let (Some(before), Some(after)) = (&mut before, after) {
            // A change of nothing that we keep is no change.
            before.version = after.version;
            let has_restarted = std::mem::replace(&mut before.restarts, after.restarts) != after.restarts;
            // Restarts only rank victims, and tell whether a release fails.
            if **before == *after && !(has_restarted && self.is_on_trial(after)) {
                return;
            }
            if after.ready && !before.ready {
                let subject = || Subject::new(&after.namespace, &after.name, after.uid);
                podpath_span_export::emit(|| Span::since(Step::Ready, subject(), Instant::now()));
            }
        }
        for pod in before.as_deref().into_iter().chain(after) {
            self.wake_owners_of_pod(pod, wakes);
        }
        if let Some(before) = before.filter(|pod| !pod.has_ended())
            && after.is_none_or(|after| after.has_ended() || after.controller != before.controller)
        {
            self.pod_left(&before, wakes);
        }
    }

    /// Its set has its Deployment's annotations.
    fn is_on_trial(&self, pod: &Pod) -> bool {
        let set = pod.controller.and_then(|owner| self.sets.get(owner));
        set.is_some_and(|set| set.metadata.annotations.get(ON_FAILURE_ANNOTATION).is_some())
    }

    fn wake_owners_of_pod(&self, pod: &Pod, wakes: &mut Vec<Wake>) {
        if let Some(owner) = pod.controller {
            if let Some(set) = self.sets.get(owner) {
                wakes.push(Wake::Changed(owner));
                // A restart need not show in the set's status.
                if self.is_on_trial(pod) {
                    wakes.extend(set.controller().map(Wake::Changed));
                }
            }
            return;
        }
        for set in self.sets.in_namespace(&pod.namespace) {
            if set.spec.selector.matches(&pod.labels) {
                wakes.push(Wake::Changed(set.metadata.uid));
            }
        }
    }

    /// The pods of one controller mostly have the same labels, and need only one copy.
    fn share_with_sibling(&self, pod: &mut Pod) {
        const TRIED: usize = 4;
        let Some(owner) = pod.controller else { return };
        let siblings = self.pods.controlled_by(owner, &pod.namespace);
        let Some(sibling) = siblings.take(TRIED).find(|sibling| sibling.labels == pod.labels) else { return };
        pod.labels = sibling.labels.clone();
        pod.namespace = sibling.namespace.clone();
    }

    /// A rollout may have been waiting for this pod to go, or a sibling set for its quota.
    fn pod_left(&self, pod: &Pod, wakes: &mut Vec<Wake>) {
        let Some(set) = pod.controller.and_then(|set| self.sets.get(set)) else { return };
        wakes.push(Wake::MayRetry(set.metadata.uid));
        let Some(owner) = set.controller() else { return };
        for sibling in self.sets.controlled_by(owner, &pod.namespace) {
            wakes.push(Wake::MayRetry(sibling.metadata.uid));
        }
        let Some(deployment) = self.deployments.get(owner) else { return };
        if deployment.spec.recreates() || self.options.surge_counts_terminating {
            wakes.push(Wake::Changed(owner));
        }
    }

    pub(crate) fn apply_node(&mut self, event: Event<Node>) {
        match event {
            Event::Applied(Node { metadata }) => {
                let name = NameHash::from(&*metadata.name);
                self.node_names.insert(metadata.uid, name);
                self.node_labels.insert(name, (metadata.uid, metadata.labels));
            }
            Event::Deleted(uid) => {
                if let Some(name) = self.node_names.remove(&uid)
                    && self.node_labels.get(&name).is_some_and(|(current, _)| *current == uid)
                {
                    self.node_labels.remove(&name);
                }
            }
            Event::Listed => self.nodes_are_listed = true,
            Event::Listing | Event::Unreadable(_) | Event::Reached(_) => {}
        }
    }

    pub(crate) fn owner(&self, uid: Uid) -> Option<&WorkloadMeta> {
        match self.deployments.get(uid) {
            Some(deployment) => Some(&deployment.metadata),
            None => Some(&self.sets.get(uid)?.metadata),
        }
    }

    pub(crate) fn deployment(&self, uid: Uid) -> Option<&Deployment> {
        self.deployments.get(uid)
    }

    pub(crate) fn replica_set(&self, uid: Uid) -> Option<&ReplicaSet> {
        self.sets.get(uid)
    }

    pub(crate) fn has_ended_pods(&self, deployment: &Deployment) -> bool {
        let mut sets = self.sets.controlled_by(deployment.metadata.uid, deployment.namespace());
        sets.any(|set| self.pods_of(set).iter().any(|pod| pod.has_ended()))
    }

    fn pods_of(&self, set: &ReplicaSet) -> Vec<&Pod> {
        self.pods.controlled_by(set.metadata.uid, set.namespace()).collect()
    }
}
