//! The cluster as the watches show it, and whom each change concerns.

use std::collections::HashMap;

use jiff::Timestamp;
use podpath_kit::labels::Labels;
use podpath_kit::object::{Kind, Reference, Version};
use podpath_kit::span::{self, Span, Step, Subject};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Event;

use crate::action::Plan;
use crate::index::{Change, Index};
use crate::model::{Deployment, Node, Object, Pod, ReplicaSet, WorkloadMeta};
use crate::options::{Controller, Options};
use crate::queue::Queue;
use crate::{deployment, replica_set};

/// What the watches must show before an owner is planned again.
#[derive(Debug, Default)]
pub struct Writes {
    versions: Vec<(Kind, Version)>,
    deleted: Vec<(Kind, Uid)>,
}

impl Writes {
    pub fn wrote(&mut self, kind: Kind, version: Version) {
        match self.versions.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, newest)) => *newest = version.max(*newest),
            None => self.versions.push((kind, version)),
        }
    }

    pub fn deleted(&mut self, kind: Kind, uid: Uid) {
        self.deleted.push((kind, uid));
    }

    /// A list that begins now shows these writes, even if etcd was restored and its versions went back.
    pub fn relisted(&mut self, kind: Kind) {
        self.versions.retain(|(known, _)| *known != kind);
        self.deleted.retain(|(known, _)| *known != kind);
    }
}

pub struct Snapshot<'a> {
    options: &'a Options,
    deployments: Index<Deployment>,
    sets: Index<ReplicaSet>,
    pods: Index<Pod>,
    /// By the hash of the node's name, with the UID of the node that now has that name.
    node_labels: HashMap<Uid, (Uid, Labels)>,
    node_names: HashMap<Uid, Uid>,
    nodes_are_listed: bool,
}

impl<'a> Snapshot<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            deployments: Index::default(),
            sets: Index::default(),
            pods: Index::default(),
            node_labels: HashMap::new(),
            node_names: HashMap::new(),
            nodes_are_listed: false,
        }
    }

    pub fn needs(&self, kind: Kind) -> bool {
        let runs = |controller| self.options.controllers.contains(&controller);
        match kind {
            Kind::DEPLOYMENT => runs(Controller::Deployment),
            Kind::NODE => runs(Controller::ReplicaSet) && self.options.spread_scale_down,
            _ => true,
        }
    }

    pub fn is_complete(&self) -> bool {
        (self.nodes_are_listed || !self.needs(Kind::NODE))
            && (self.deployments.shows(Version(0)) || !self.needs(Kind::DEPLOYMENT))
            && self.sets.shows(Version(0))
            && self.pods.shows(Version(0))
    }

    pub fn shows(&self, writes: &Writes) -> bool {
        writes.versions.iter().all(|&(kind, version)| match kind {
            Kind::DEPLOYMENT => self.deployments.shows(version),
            Kind::REPLICA_SET => self.sets.shows(version),
            _ => self.pods.shows(version),
        }) && writes.deleted.iter().all(|&(kind, uid)| match kind {
            Kind::REPLICA_SET => self.sets.shows_deleted(uid),
            _ => self.pods.shows_deleted(uid),
        })
    }

    pub fn shows_pod(&self, set: &Reference, name: &str) -> bool {
        self.pods.controlled_by(set.uid, &set.namespace).any(|pod| *pod.name == *name)
    }

    pub fn wake_all(&self, queue: &mut Queue) {
        self.deployments.uids().chain(self.sets.uids()).for_each(|uid| queue.wake(uid));
    }

    pub fn apply_deployment(&mut self, event: Event<Deployment>, queue: &mut Queue) {
        self.deployments.apply(event).into_iter().for_each(|change| queue.wake(change.uid));
    }

    pub fn apply_set(&mut self, event: Event<ReplicaSet>, queue: &mut Queue) {
        let Some(Change { uid, before }) = self.sets.apply(event) else { return };
        queue.wake(uid);
        for set in before.as_deref().into_iter().chain(self.sets.get(uid)) {
            match set.controller() {
                Some(owner) => queue.wake(owner),
                None => (self.deployments.in_namespace(set.namespace()))
                    .filter(|deployment| deployment.spec.selector.matches(set.labels()))
                    .for_each(|deployment| queue.wake(deployment.metadata.uid)),
            }
        }
    }

    pub fn apply_pod(&mut self, mut event: Event<Pod>, queue: &mut Queue) {
        if let Event::Applied(pod) = &mut event {
            self.share_with_sibling(pod);
        }
        let Some(Change { uid, mut before }) = self.pods.apply(event) else { return };
        let after = self.pods.get(uid);
        if let (Some(before), Some(after)) = (&mut before, after) {
            before.version = after.version;
        }
        let before = before.as_deref();
        if before == after {
            return;
        }
        if let Some(pod) = after.filter(|pod| pod.ready && before.is_some_and(|before| !before.ready)) {
            let subject = || Subject::new(&pod.namespace, &pod.name, pod.uid);
            span::emit(|| Span::since(Step::Ready, subject(), std::time::Instant::now()));
        }
        for pod in before.into_iter().chain(after) {
            match pod.controller {
                Some(owner) if self.sets.get(owner).is_some() => queue.wake(owner),
                Some(_) => {}
                None => (self.sets.in_namespace(&pod.namespace))
                    .filter(|set| set.spec.selector.matches(&pod.labels))
                    .for_each(|set| queue.wake(set.metadata.uid)),
            }
        }
        if let Some(before) = before.filter(|pod| !pod.has_ended())
            && after.is_none_or(|after| after.has_ended() || after.controller != before.controller)
        {
            self.pod_left(before, queue);
        }
    }

    /// The pods of one controller mostly have the same labels, and need only one copy.
    fn share_with_sibling(&self, pod: &mut Pod) {
        const TRIED: usize = 4;
        let Some(owner) = pod.controller else { return };
        let twin =
            self.pods.controlled_by(owner, &pod.namespace).take(TRIED).find(|it| it.labels == pod.labels);
        if let Some(twin) = twin {
            (pod.labels, pod.namespace) = (twin.labels.clone(), twin.namespace.clone());
        }
    }

    /// A rollout may have been waiting for this pod to go, or a sibling set for its quota.
    fn pod_left(&self, pod: &Pod, queue: &mut Queue) {
        let Some(set) = pod.controller.and_then(|set| self.sets.get(set)) else { return };
        queue.retry_now(set.metadata.uid);
        let Some(owner) = set.controller() else { return };
        self.sets.controlled_by(owner, &pod.namespace).for_each(|set| queue.retry_now(set.metadata.uid));
        if self
            .deployments
            .get(owner)
            .is_some_and(|it| it.spec.recreates() || self.options.surge_counts_terminating)
        {
            queue.wake(owner);
        }
    }

    pub fn apply_node(&mut self, event: Event<Node>) {
        match event {
            Event::Applied(Node { metadata }) => {
                let name = Uid::from(&*metadata.name);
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

    pub fn owner(&self, uid: Uid) -> Option<(Controller, &WorkloadMeta)> {
        let deployment = self.deployments.get(uid).map(|it| (Controller::Deployment, &it.metadata));
        deployment.or_else(|| self.sets.get(uid).map(|it| (Controller::ReplicaSet, &it.metadata)))
    }

    pub fn plan(&self, uid: Uid, taken_name: Option<&str>, now: Timestamp) -> Plan {
        let pods_of = |set: &ReplicaSet| -> Vec<&Pod> {
            self.pods.controlled_by(set.metadata.uid, set.namespace()).collect()
        };
        if let Some(owner) = self.deployments.get(uid) {
            let context = deployment::Context {
                sets: self.sets.controlled_by(uid, owner.namespace()).collect(),
                orphans: self.sets.orphans(owner.namespace()).collect(),
                pods_of: &pods_of,
                taken_name,
                surge_counts_terminating: self.options.surge_counts_terminating,
                now,
            };
            return deployment::plan(owner, &context);
        }
        let Some(set) = self.sets.get(uid) else { return Plan::default() };
        let node_labels = |node| self.node_labels.get(&node).map(|(_, labels)| labels);
        let context = replica_set::Context {
            pods: pods_of(set),
            orphans: self.pods.orphans(set.namespace()).collect(),
            family: &|| {
                Some(self.sets.controlled_by(set.controller()?, set.namespace()).flat_map(pods_of).collect())
            },
            node_labels: if self.options.spread_scale_down { Some(&node_labels) } else { None },
            now,
        };
        replica_set::plan(set, &context)
    }
}
