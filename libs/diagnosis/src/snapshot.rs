//! The objects that a diagnosis is made from.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::kinds::{
    AUTOSCALER, Autoscaler, Budget, EndpointSlice, INGRESS, Ingress, Node, Resource, Service,
};
use super::model::{Metadata, Workload};
use super::other::Other;
use super::pod_state::PodState;
use super::pods::Pods;
use super::related::{Answer, Need, Related};
use super::request::Policies;
use super::{Cause, Health};
use crate::target::{AnyKind, ObjectKind};

/// What a controller or a scheduler may take to react.
const REACTION: SignedDuration = SignedDuration::from_secs(10);

/// Which objects get a verdict. What they own is judged as a part of them.
pub enum Focus {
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

/// A namespace and a name.
type Key = (Box<str>, Box<str>);

#[derive(Default)]
pub struct Snapshot {
    pub now: Timestamp,
    /// How long a step that shows no error may take.
    pub patience: SignedDuration,
    pub related: Related,
    /// Whether the rules look beyond a pod's start: at the path of its requests, and at what has changed.
    pub looks_around: bool,
    /// The namespace that was listed, or empty for all. Objects of any other are only context.
    pub scope: String,
    /// The kinds of which the whole scope was listed.
    pub listed: HashSet<Kind>,
    pub(crate) pods: Pods,
    pub(crate) policies: Policies,
    pub(crate) workloads: Vec<Workload>,
    pub(crate) services: BTreeMap<Key, Service>,
    pub(crate) ingresses: Vec<Ingress>,
    pub(crate) autoscalers: Vec<Autoscaler>,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) nodes: BTreeMap<String, Node>,
    pub(crate) others: Vec<Other>,
    /// For each Service that selects no pod, what is said of the nearest. It is costly, and never changes.
    pub(crate) near_misses: RefCell<HashMap<Uid, String>>,
    /// By their Service.
    slices: HashMap<Key, Vec<EndpointSlice>>,
    /// Each workload's controller, if it has one.
    controllers: HashMap<Uid, Option<Uid>>,
    /// These two hold positions in `workloads`.
    workloads_by_owner: HashMap<Uid, Vec<usize>>,
    workloads_by_uid: HashMap<Uid, usize>,
    /// The causes that each object's annotation says are meant to be.
    expected: HashMap<Uid, Box<str>>,
    known: HashSet<Uid>,
}

impl Snapshot {
    /// Takes in an object as the apiserver wrote it, unless it is known, and returns its UID.
    pub fn add(&mut self, kind: impl Into<AnyKind>, json: &str) -> serde_json::Result<Uid> {
        let kind = kind.into();
        match kind.0 {
            Kind::POD => self.add_pod(json),
            Kind::ENDPOINT_SLICE => self.add_slice(json).and_then(|()| self.add_bare(kind, json)),
            Kind::NETWORK_POLICY => self.policies.add(json).and_then(|()| self.add_bare(kind, json)),
            Kind::SERVICE => self.add_resource(json, |snapshot, service: Service| {
                let Metadata { namespace, name, .. } = &service.metadata;
                snapshot.services.insert((namespace.as_str().into(), name.as_str().into()), service);
            }),
            Kind::NODE => self.add_node(json),
            INGRESS => self.add_resource(json, |snapshot, ingress| snapshot.ingresses.push(ingress)),
            AUTOSCALER => self.add_resource(json, |snapshot, scaler| snapshot.autoscalers.push(scaler)),
            Kind::POD_DISRUPTION_BUDGET => self.add_resource(json, |snapshot, it| snapshot.budgets.push(it)),
            _ => match ObjectKind::ALL.into_iter().find(|workload| kind == *workload) {
                Some(kind) => Ok(self.add_workload(Workload::read(kind, json)?)),
                None => self.add_resource(json, |snapshot, it| snapshot.others.push(Other::new(kind, it))),
            },
        }
    }

    /// Returns whether the object is new.
    fn register(&mut self, uid: Uid, expected: &str) -> bool {
        if !expected.is_empty() {
            self.expected.insert(uid, expected.into());
        }
        self.known.insert(uid)
    }

    fn add_resource<Spec: Default + DeserializeOwned, Status: Default + DeserializeOwned>(
        &mut self,
        json: &str,
        keep: impl FnOnce(&mut Self, Resource<Spec, Status>),
    ) -> serde_json::Result<Uid> {
        let resource: Resource<Spec, Status> = serde_json::from_str(json)?;
        let uid = resource.metadata.uid;
        if self.register(uid, &resource.metadata.annotations.expected) {
            keep(self, resource);
        }
        Ok(uid)
    }

    /// Takes in the metadata alone, so that the object can be named, or be found held by a finalizer.
    fn add_bare(&mut self, kind: AnyKind, json: &str) -> serde_json::Result<Uid> {
        self.add_resource(json, |snapshot, it: Resource<IgnoredAny, IgnoredAny>| {
            snapshot.others.push(Other::new(kind, Resource { metadata: it.metadata, ..Resource::default() }));
        })
    }

    pub fn add_workload(&mut self, workload: Workload) -> Uid {
        let uid = workload.metadata.uid;
        if self.register(uid, &workload.metadata.annotations.expected) {
            self.index(workload);
        }
        uid
    }

    fn index(&mut self, workload: Workload) {
        self.controllers.insert(workload.metadata.uid, workload.controller());
        self.workloads_by_uid.insert(workload.metadata.uid, self.workloads.len());
        if let Some(owner) = workload.controller() {
            self.workloads_by_owner.entry(owner).or_default().push(self.workloads.len());
        }
        self.workloads.push(workload);
    }

    pub fn add_node(&mut self, json: &str) -> serde_json::Result<Uid> {
        self.add_resource(json, |snapshot, node: Node| {
            snapshot.nodes.insert(node.metadata.name.clone(), node);
        })
    }

    pub fn add_pod(&mut self, json: &str) -> serde_json::Result<Uid> {
        let pod = PodState::read(json)?;
        let uid = pod.metadata.uid;
        if self.register(uid, &pod.metadata.annotations.expected) {
            self.pods.add(pod, json);
        }
        Ok(uid)
    }

    fn add_slice(&mut self, json: &str) -> serde_json::Result<()> {
        let slice: EndpointSlice = serde_json::from_str(json)?;
        if let Some(service) = slice.metadata.labels.get("kubernetes.io/service-name") {
            let key = (slice.metadata.namespace.clone(), service.into());
            self.slices.entry(key).or_default().push(slice);
        }
        Ok(())
    }

    /// Leaves out a kind of workload, so that what it owns is judged alone.
    pub fn forget(&mut self, kind: ObjectKind) {
        self.listed.remove(&kind.api());
        self.controllers.clear();
        self.workloads_by_owner.clear();
        self.workloads_by_uid.clear();
        for workload in std::mem::take(&mut self.workloads) {
            if workload.kind != kind {
                self.index(workload);
            }
        }
    }

    /// Whether every pod that is known still waits for a node.
    pub fn has_no_placed_pod(&self) -> bool {
        self.pods.all().iter().all(|pod| pod.node.is_empty())
    }

    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.scope.is_empty() || namespace.is_empty() || self.scope == namespace
    }

    /// A neighbour is taken in only with all that is behind it.
    pub(crate) fn knows(&self, kind: Kind, namespace: &str) -> bool {
        self.listed.contains(&kind) || !self.covers(namespace)
    }

    pub(crate) fn is_asked_about(&self, metadata: &Metadata, focus: &Focus) -> bool {
        self.covers(&metadata.namespace) && focus.has(metadata.uid)
    }

    pub(crate) fn workloads_in(&self, focus: &Focus) -> impl Iterator<Item = &Workload> {
        let asked = self.workloads.iter().filter(|it| self.is_asked_about(&it.metadata, focus));
        asked.filter(|it| !self.is_judged_with(it.controller(), focus))
    }

    pub(crate) fn pods_in(&self, focus: &Focus) -> impl Iterator<Item = &PodState> {
        let asked = self
            .pods
            .all()
            .iter()
            .filter(|it| self.covers(&it.metadata.namespace) && focus.has(it.metadata.uid));
        asked.filter(|pod| !self.is_judged_with(pod.metadata.controller().map(|owner| owner.uid), focus))
    }

    /// The workloads of a namespace that no other workload owns.
    pub(crate) fn workloads_within(&self, namespace: &str) -> impl Iterator<Item = &Workload> {
        let within = self.workloads.iter().filter(move |it| it.metadata.namespace == namespace);
        within.filter(|it| it.controller().is_none_or(|owner| !self.controllers.contains_key(&owner)))
    }

    fn is_judged_with(&self, owner: Option<Uid>, focus: &Focus) -> bool {
        self.lineage(owner).any(|owner| self.controllers.contains_key(&owner) && focus.has(owner))
    }

    /// An object, and the workload that controls it. Kubernetes' own workloads go no deeper.
    fn lineage(&self, object: Option<Uid>) -> impl Iterator<Item = Uid> {
        object.into_iter().chain(object.and_then(|object| *self.controllers.get(&object)?))
    }

    pub(crate) fn workload(&self, uid: Uid) -> Option<&Workload> {
        self.workloads_by_uid.get(&uid).map(|position| &self.workloads[*position])
    }

    /// The Deployment of a ReplicaSet's pod, for one.
    pub(crate) fn top_owner(&self, pod: &PodState) -> Option<&Workload> {
        self.lineage(Some(pod.owner())).filter_map(|owner| self.workload(owner)).last()
    }

    pub(crate) fn workloads_of(&self, owner: &Workload) -> Vec<&Workload> {
        let positions = self.workloads_by_owner.get(&owner.metadata.uid).into_iter().flatten();
        positions.map(|position| &self.workloads[*position]).collect()
    }

    pub(crate) fn pods_of(&self, owner: &Workload) -> Vec<&PodState> {
        self.pods.of_owner(owner.metadata.uid)
    }

    /// Its own pods, and those of the workloads that it owns.
    pub(crate) fn pods_under(&self, owner: &Workload) -> Vec<&PodState> {
        let owners = self.workloads_of(owner).into_iter().chain([owner]);
        owners.flat_map(|owner| self.pods_of(owner)).collect()
    }

    pub(crate) fn service(&self, namespace: &str, name: &str) -> Answer<&Service> {
        if !self.covers(namespace) {
            match self.related.neighbours.get(Kind::SERVICE, namespace, name, Need::Routine) {
                Answer::Found(()) => {}
                Answer::Absent => return Answer::Absent,
                Answer::Unknown => return Answer::Unknown,
            }
        }
        match self.services.get(&(namespace.into(), name.into())) {
            Some(service) => Answer::Found(service),
            None if self.listed.contains(&Kind::SERVICE) => Answer::Absent,
            None => Answer::Unknown,
        }
    }

    pub(crate) fn slices_of(&self, service: &Service) -> &[EndpointSlice] {
        let Metadata { namespace, name, .. } = &service.metadata;
        self.slices.get(&(namespace.as_str().into(), name.as_str().into())).map_or(&[], Vec::as_slice)
    }

    /// The pods that a Service selects and that count as replicas.
    pub(crate) fn pods_behind(&self, service: &Service) -> Vec<&PodState> {
        let selector = &service.spec.selector;
        if selector.is_empty() {
            Vec::new()
        } else {
            self.pods.active_with(&service.metadata.namespace, selector)
        }
    }

    pub(crate) fn node(&self, name: &str, need: Need) -> Answer<&Node> {
        self.nodes.get(name).map_or_else(|| self.related.nodes.get(Kind::NODE, "", name, need), Answer::Found)
    }

    /// Whether the annotation of one of these objects, or of its controller, names the cause.
    pub(crate) fn is_expected(&self, objects: &[Uid], cause: Cause) -> bool {
        let objects = objects.iter().flat_map(|object| self.lineage(Some(*object)));
        let mut names =
            objects.filter_map(|object| self.expected.get(&object)).flat_map(|list| list.split(','));
        names.any(|name| name.trim() == cause.name())
    }

    /// `health`, without the findings that are expected of these objects.
    pub(crate) fn unless_expected(&self, objects: &[Uid], health: Health) -> Health {
        let Health::Broken(mut findings) = health else { return health };
        let first = findings.first().map(|finding| finding.cause);
        findings.retain(|finding| !self.is_expected(objects, finding.cause));
        match first {
            Some(cause) if findings.is_empty() => Health::Expected(cause),
            _ => Health::Broken(findings),
        }
    }

    /// Zero for a time that is not known.
    pub(crate) fn since(&self, time: Option<Timestamp>) -> SignedDuration {
        time.map_or(SignedDuration::ZERO, |time| self.now.duration_since(time))
    }

    /// Whether a step that began then has taken too long.
    pub(crate) fn is_overdue(&self, began: Option<Timestamp>) -> bool {
        self.since(began) > self.patience
    }

    /// Whether a controller or a scheduler should by now have reacted to what happened then.
    pub(crate) fn is_past_reaction(&self, happened: Option<Timestamp>) -> bool {
        self.since(happened) > REACTION.min(self.patience)
    }
}
