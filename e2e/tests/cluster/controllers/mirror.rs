//! A copy of every namespace's Deployments, ReplicaSets and pods, kept by watches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_e2e::cluster::Cluster;
use podpath_objects::json::items;
use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde_json::Value;
use tokio::task::JoinSet;

const KINDS: [Kind; 3] = [Kind::DEPLOYMENT, Kind::REPLICA_SET, Kind::POD];

/// Reading the JSON of an object.
pub(crate) trait Fields {
    fn text(&self, pointer: &str) -> &str;
    fn number(&self, pointer: &str) -> i64;
    fn condition(&self, r#type: &str) -> &Value;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Of a pod, or of a template's pods.
    fn image(&self) -> &str {
        self.text("/spec/containers/0/image").max(self.text("/spec/template/spec/containers/0/image"))
    }

    fn annotation(&self, key: &str) -> &str {
        self.text(&format!("/metadata/annotations/deployment.kubernetes.io~1{key}"))
    }

    fn controller(&self) -> &str {
        self.text("/metadata/ownerReferences/0/name")
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    fn has_ended(&self) -> bool {
        ["Failed", "Succeeded"].contains(&self.text("/status/phase"))
    }

    fn is_active(&self) -> bool {
        !self.has_ended() && self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn is_observed(&self) -> bool {
        self.number("/status/observedGeneration") == self.number("/metadata/generation")
    }
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> i64 {
        self.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
    }

    fn condition(&self, r#type: &str) -> &Value {
        let mut conditions = items(&self["status"]["conditions"]);
        conditions.find(|condition| condition["type"] == r#type).unwrap_or(&Value::Null)
    }
}

/// The pods of a namespace after one change to them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub active: usize,
    pub ready: usize,
    /// Terminating pods too.
    pub live: usize,
    pub live_images: usize,
}

/// One namespace.
#[derive(Default)]
pub(crate) struct View {
    objects: [BTreeMap<Uid, Value>; 3],
    pub sets_made: usize,
    pub pods_made: usize,
    pub moments: Vec<Moment>,
}

impl View {
    pub(crate) fn deployment(&self) -> &Value {
        self.objects[0].values().next().unwrap_or(&Value::Null)
    }

    pub(crate) fn progress(&self) -> &str {
        self.deployment().condition("Progressing").text("/reason")
    }

    pub(crate) fn sets(&self) -> impl Iterator<Item = &Value> {
        self.objects[1].values()
    }

    pub(crate) fn set(&self, image: &str) -> &Value {
        self.sets().find(|set| set.image() == image).unwrap_or(&Value::Null)
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &Value> {
        self.objects[2].values()
    }

    pub(crate) fn active(&self) -> impl Iterator<Item = &Value> {
        self.pods().filter(|pod| pod.is_active())
    }

    /// Whether every status tells the truth, and every set has its pods.
    pub(crate) fn is_consistent(&self) -> bool {
        let is_settled = |set: &Value| {
            let pods = || self.active().filter(|pod| pod.controller() == set.name());
            set.is_observed()
                && [set.number("/spec/replicas"), set.number("/status/replicas")]
                    == [pods().count() as i64; 2]
                && set.number("/status/readyReplicas") == pods().filter(|pod| pod.is_ready()).count() as i64
        };
        let deployment = self.deployment();
        let is_summed =
            |field| deployment.number(field) == self.sets().map(|set| set.number(field)).sum::<i64>();
        let sums = ["/status/replicas", "/status/readyReplicas", "/status/availableReplicas"];
        self.sets().all(is_settled)
            && (deployment.is_null() || deployment.is_observed() && sums.into_iter().all(is_summed))
    }

    pub(crate) fn is_complete(&self) -> bool {
        let count = |field| self.deployment().number(field);
        let counts = ["/status/replicas", "/status/updatedReplicas", "/status/availableReplicas"].map(count);
        self.is_consistent()
            && counts == [count("/spec/replicas"); 3]
            && self.progress() == "NewReplicaSetAvailable"
    }

    pub(crate) fn describe(&self) -> String {
        let line = |it: &Value| {
            format!("{} {} {} {}\n", it.name(), it.image(), it["spec"]["replicas"], it["status"])
        };
        self.objects.iter().flat_map(BTreeMap::values).map(line).collect()
    }

    fn note_moment(&mut self) {
        let live = || self.pods().filter(|pod| !pod.has_ended());
        self.moments.push(Moment {
            active: self.active().count(),
            ready: self.active().filter(|pod| pod.is_ready()).count(),
            live: live().count(),
            live_images: live().map(Fields::image).collect::<BTreeSet<_>>().len(),
        });
    }
}

#[derive(Default)]
pub(crate) struct State {
    views: HashMap<String, View>,
    namespace_of: HashMap<Uid, String>,
    reached: [Version; 3],
}

impl State {
    pub(crate) fn view(&mut self, namespace: &str) -> &mut View {
        self.views.entry(namespace.to_owned()).or_default()
    }

    pub(crate) fn shows(&self, kind: Kind, version: Version) -> bool {
        KINDS.iter().zip(self.reached).all(|(each, reached)| *each != kind || reached >= version)
    }

    fn apply<const KIND: usize>(&mut self, event: Event<Whole<KIND>>) {
        let (uid, object) = match event {
            Event::Applied(whole) => (whole.uid(), Some(whole.0)),
            Event::Deleted(uid) => (uid, None),
            Event::Reached(version) => return self.reached[KIND] = version,
            _ => return,
        };
        let namespace = object.as_ref().map_or("", |object| object.text("/metadata/namespace"));
        let namespace = self.namespace_of.entry(uid).or_insert_with(|| namespace.to_owned()).clone();
        let view = self.view(&namespace);
        let is_new = match object {
            Some(object) => view.objects[KIND].insert(uid, object).is_none(),
            None => view.objects[KIND].remove(&uid).is_none(),
        };
        match KINDS[KIND] {
            Kind::REPLICA_SET => view.sets_made += usize::from(is_new),
            Kind::POD => {
                view.pods_made += usize::from(is_new);
                view.note_moment();
            }
            _ => {}
        }
    }
}

#[derive(Deserialize)]
struct Whole<const KIND: usize>(Value);

impl<const KIND: usize> Watched for Whole<KIND> {
    const KIND: Kind = KINDS[KIND];

    fn uid(&self) -> Uid {
        self.0.text("/metadata/uid").into()
    }

    fn version(&self) -> Version {
        version_of(&self.0)
    }
}

pub(crate) fn version_of(object: &Value) -> Version {
    Version(object.text("/metadata/resourceVersion").parse().unwrap_or_default())
}

pub(crate) struct Mirror {
    state: Arc<Mutex<State>>,
    watches: JoinSet<()>,
}

impl Mirror {
    pub(crate) fn start(cluster: &Cluster) -> Self {
        let mut mirror = Self { state: Arc::default(), watches: JoinSet::new() };
        mirror.follow::<0>(cluster);
        mirror.follow::<1>(cluster);
        mirror.follow::<2>(cluster);
        mirror
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn follow<const KIND: usize>(&mut self, cluster: &Cluster) {
        let mut batches = watch::<Whole<KIND>>(cluster.client(), &Readiness::default());
        let state = self.state.clone();
        self.watches.spawn(async move {
            while let Some(batch) = batches.next().await {
                let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
                batch.into_iter().for_each(|event| state.apply(event));
            }
        });
    }
}
