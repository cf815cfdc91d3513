//! The objects that a diagnosis is made from.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use podpath_objects::uid::Uid;

use super::model::{EndpointSlice, Service, Workload};
use super::pod_state::PodState;
use super::related::Related;
use crate::target::ObjectKind;

/// What a controller or a scheduler may take to react.
const REACTION: SignedDuration = SignedDuration::from_secs(10);

/// Which objects get a verdict. What they own is judged as a part of them.
pub(crate) enum Focus {
    Everything,
    Chosen(HashSet<Uid>),
    /// An object that was asked about by name.
    One(Uid),
}

impl Focus {
    fn has(&self, object: Uid) -> bool {
        match self {
            Self::Everything => true,
            Self::Chosen(objects) => objects.contains(&object),
            Self::One(one) => *one == object,
        }
    }
}

#[derive(Default)]
pub(crate) struct Snapshot {
    pub now: Timestamp,
    /// How long a step that shows no error may take.
    pub patience: SignedDuration,
    pub related: Related,
    /// Whether EndpointSlices could be listed.
    pub knows_endpoints: bool,
    workloads: Vec<Workload>,
    pods: Vec<PodState>,
    services: Vec<Service>,
    /// By their Service's namespace and name.
    slices: HashMap<(Box<str>, Box<str>), Vec<EndpointSlice>>,
    /// Each workload's controller, if it has one.
    controllers: HashMap<Uid, Option<Uid>>,
    /// The rest hold positions in `workloads` and `pods`.
    workloads_by_owner: HashMap<Uid, Vec<usize>>,
    pods_by_owner: HashMap<Uid, Vec<usize>>,
    pods_by_namespace: HashMap<Box<str>, Vec<usize>>,
}

impl Snapshot {
    /// Takes in an object as the apiserver wrote it, and returns its UID.
    pub(crate) fn add(&mut self, kind: ObjectKind, json: &str) -> serde_json::Result<Uid> {
        match kind {
            ObjectKind::Pod => Ok(self.add_pod(PodState::read(json)?)),
            ObjectKind::Service => {
                let service: Service = serde_json::from_str(json)?;
                let uid = service.metadata.uid;
                self.services.push(service);
                Ok(uid)
            }
            _ => Ok(self.add_workload(Workload::read(kind, json)?)),
        }
    }

    pub(crate) fn add_workload(&mut self, workload: Workload) -> Uid {
        let uid = workload.metadata.uid;
        self.controllers.insert(uid, workload.controller());
        if let Some(owner) = workload.controller() {
            self.workloads_by_owner.entry(owner).or_default().push(self.workloads.len());
        }
        self.workloads.push(workload);
        uid
    }

    fn add_pod(&mut self, pod: PodState) -> Uid {
        let uid = pod.metadata.uid;
        if let Some(owner) = pod.metadata.controller() {
            self.pods_by_owner.entry(owner.uid).or_default().push(self.pods.len());
        }
        self.pods_by_namespace.entry(pod.metadata.namespace.clone()).or_default().push(self.pods.len());
        self.pods.push(pod);
        uid
    }

    pub(crate) fn add_slice(&mut self, slice: EndpointSlice) {
        if let Some(service) = slice.metadata.labels.get("kubernetes.io/service-name") {
            let key = (slice.metadata.namespace.clone(), service.into());
            self.slices.entry(key).or_default().push(slice);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.pods.is_empty() && self.services.is_empty()
    }

    /// Leaves out a kind of workload, so that what it owns is judged alone.
    pub(crate) fn forget(&mut self, kind: ObjectKind) {
        self.controllers.clear();
        self.workloads_by_owner.clear();
        for workload in std::mem::take(&mut self.workloads) {
            if workload.kind != kind {
                self.add_workload(workload);
            }
        }
    }

    pub(super) fn workloads_in(&self, focus: &Focus) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(|it| self.gets_a_verdict(it.metadata.uid, it.controller(), focus))
    }

    pub(super) fn pods_in(&self, focus: &Focus) -> impl Iterator<Item = &PodState> {
        self.pods.iter().filter(|pod| {
            let owner = pod.metadata.controller().map(|owner| owner.uid);
            self.gets_a_verdict(pod.metadata.uid, owner, focus)
        })
    }

    pub(super) fn services_in(&self, focus: &Focus) -> impl Iterator<Item = &Service> {
        self.services.iter().filter(|service| focus.has(service.metadata.uid))
    }

    fn gets_a_verdict(&self, object: Uid, owner: Option<Uid>, focus: &Focus) -> bool {
        let grand_owner = owner.and_then(|owner| *self.controllers.get(&owner)?);
        let is_judged = |owner: Uid| self.controllers.contains_key(&owner) && focus.has(owner);
        focus.has(object) && !owner.is_some_and(is_judged) && !grand_owner.is_some_and(is_judged)
    }

    pub(super) fn workloads_of(&self, owner: &Workload) -> Vec<&Workload> {
        let positions = self.workloads_by_owner.get(&owner.metadata.uid).into_iter().flatten();
        positions.map(|position| &self.workloads[*position]).collect()
    }

    pub(super) fn pods_of(&self, owner: &Workload) -> Vec<&PodState> {
        let positions = self.pods_by_owner.get(&owner.metadata.uid).into_iter().flatten();
        positions.map(|position| &self.pods[*position]).collect()
    }

    pub(super) fn pods_within(&self, namespace: &str) -> impl Iterator<Item = &PodState> + Clone {
        self.pods_by_namespace.get(namespace).into_iter().flatten().map(|position| &self.pods[*position])
    }

    pub(super) fn slices_of(&self, service: &Service) -> &[EndpointSlice] {
        let key = (service.metadata.namespace.clone(), service.metadata.name.clone());
        self.slices.get(&key).map_or(&[], Vec::as_slice)
    }

    /// Zero for a time that is not known.
    pub(super) fn since(&self, time: Option<Timestamp>) -> SignedDuration {
        time.map_or(SignedDuration::ZERO, |time| self.now.duration_since(time))
    }

    /// Whether a step that began then has taken too long.
    pub(super) fn is_overdue(&self, began: Option<Timestamp>) -> bool {
        self.since(began) > self.patience
    }

    /// Whether a controller or a scheduler should by now have reacted to what happened then.
    pub(super) fn is_past_reaction(&self, happened: Option<Timestamp>) -> bool {
        self.since(happened) > REACTION.min(self.patience)
    }
}
