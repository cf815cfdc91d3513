//! A cluster's present state, as the scheduler's core takes it.

use std::cell::RefCell;

use anyhow::{Context, Result};
use futures::future::join_all;
use podpath_client::api::{Client, Error};
use podpath_objects::object::Kind;
use podpath_objects::text::count;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{DeviceTaintRule, ElasticQuota, Key, NativeGroup, Object, Pod, Spelling};
use podpath_scheduler_core::state::NodeId;
use podpath_scheduler_core::{Profile, Settings, State};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Owners;
use crate::budgets::Budget;

const SEED: u64 = 1;

pub struct ClusterCopy {
    pub state: State,
    pub profiles: Profiles,
    /// False if the cluster serves no devices, or the user may not list them.
    pub knows_devices: bool,
    pub owners: Owners,
    pub budgets: Vec<Budget>,
    /// The kinds that the user may not list, which count as absent.
    pub refused: Vec<Kind>,
    /// How many objects could not be read.
    pub unreadable: usize,
    /// What could not be read, and so is left out.
    pub notes: Vec<String>,
}

impl Default for ClusterCopy {
    fn default() -> Self {
        let mut state = State::default();
        state.seed(SEED);
        Self {
            state,
            profiles: Profiles::default(),
            knows_devices: true,
            owners: Owners::default(),
            budgets: Vec::new(),
            refused: Vec::new(),
            unreadable: 0,
            notes: Vec::new(),
        }
    }
}

impl ClusterCopy {
    /// Nodes and pods must be readable. Any other kind that is not gets a note. `watcher` sees each object's
    /// JSON, for what the copy does not keep.
    pub async fn load(
        client: &Client,
        profiles: Profiles,
        watcher: &mut dyn FnMut(Kind, &str),
    ) -> Result<Self> {
        let mut copy = Self { profiles, ..Self::default() };
        let mut unreadable = Vec::new();
        let related = RefCell::new(Related::default());
        let watcher = RefCell::new(watcher);
        let watch = |kind, json: &str| watcher.borrow_mut()(kind, json);
        let kinds =
            Object::REQUIRED_KINDS.into_iter().chain(Object::DEVICE_KINDS).chain([ElasticQuota::KIND]);
        // The lists arrive in any order. They are applied in one, since that numbers the nodes.
        for (kind, listed) in
            join_all(kinds.map(async |kind| (kind, list(client, kind, &related, &watch).await))).await
        {
            let objects = match listed {
                // Few may list these, so only a pod that needs devices is told that they are left out.
                Err(error)
                    if Object::DEVICE_KINDS.contains(&kind) && matches!(error.code(), Some(403 | 404)) =>
                {
                    copy.knows_devices &= kind == DeviceTaintRule::KIND;
                    continue;
                }
                Err(error) if kind == ElasticQuota::KIND && matches!(error.code(), Some(403 | 404)) => {
                    continue;
                }
                Err(error) if error.is_forbidden() && ![Kind::NODE, Kind::POD].contains(&kind) => {
                    copy.refused.push(kind);
                    continue;
                }
                listed => listed.with_context(|| format!("cannot list {}", kind.plural))?,
            };
            for object in objects {
                match object {
                    Ok(object) => drop(copy.state.apply(object)),
                    Err(error) => unreadable.push((kind.name, error)),
                }
            }
        }
        Related { owners: copy.owners, budgets: copy.budgets } = related.into_inner();
        copy.unreadable = unreadable.len();
        if !copy.refused.is_empty() {
            let kinds = Vec::from_iter(copy.refused.iter().map(|kind| kind.plural)).join(", ");
            copy.notes.push(format!(
                "You may not list these across the cluster, so they count as absent: {kinds}."
            ));
        }
        if let Some((kind, error)) = unreadable.first() {
            let objects = count(unreadable.len(), "object");
            copy.notes.push(format!("Left out as unreadable: {objects}. The first is a {kind}: {error}."));
        }
        if !copy.knows_devices {
            copy.state.ignore_devices();
        }
        Ok(copy)
    }

    /// Kubernetes' own PodGroups can hold their members to a topology. They are read only if a member has a node.
    pub async fn add_native_groups(&mut self, client: &Client) -> Result<(), Error> {
        if !self.state.gangs.placed().any(|(_, name)| Spelling::of(name) == Spelling::Kubernetes) {
            return Ok(());
        }
        for version in NativeGroup::VERSIONS {
            let take = |json: &RawValue| {
                Object::read(NativeGroup::KIND, json.get()).map(|group| drop(self.state.apply(group)))
            };
            match client.each(version, "", &[], take).await {
                Err(error) if error.is_not_found() => {}
                outcome => return outcome.map(drop),
            }
        }
        Ok(())
    }

    /// What the copy lacks, where it bears on placing `pods`, or on any eviction.
    pub fn unseen(&self, pods: &[&Pod], evicts: bool) -> Vec<String> {
        let any = |has: fn(&Pod) -> bool| pods.iter().any(|pod| has(pod));
        let matters = |kind: &&Kind| match **kind {
            Kind::POD_DISRUPTION_BUDGET => evicts,
            Kind::NAMESPACE => {
                any(|pod| pod.spec.terms.iter().any(|term| term.pods.namespace_labels.is_some()))
            }
            // These bear on scores, and on which pods are replaced. Neither lets more fit.
            Kind::SERVICE | Kind::REPLICA_SET | Kind::STATEFUL_SET | Kind::REPLICATION_CONTROLLER => false,
            _ => any(|pod| pod.spec.volumes != Default::default()),
        };
        let mut kinds: Vec<_> = self.refused.iter().filter(matters).map(|kind| kind.plural).collect();
        if !self.knows_devices && any(|pod| pod.spec.has_resource_claims) {
            kinds.push("the devices of resource claims");
        }
        let refused = (!kinds.is_empty())
            .then(|| format!("{}, which cannot be listed across the cluster", kinds.join(", ")));
        let unreadable = (self.unreadable > 0)
            .then(|| format!("{} that could not be read", count(self.unreadable, "object")));
        refused.into_iter().chain(unreadable).collect()
    }

    /// The next question gets the answer that it would have got as the first.
    pub fn draw_afresh(&mut self) {
        self.state.seed(SEED);
    }

    /// Takes in one more object, which names its own kind.
    pub fn add(&mut self, manifest: &Value) -> serde_json::Result<()> {
        let object = Object::from_manifest(manifest)?;
        let mut related =
            Related { owners: std::mem::take(&mut self.owners), budgets: std::mem::take(&mut self.budgets) };
        related.note(&object, &manifest.to_string());
        Related { owners: self.owners, budgets: self.budgets } = related;
        self.state.apply(object);
        Ok(())
    }
}

/// What is kept of the objects beside the scheduler's own state.
#[derive(Default)]
struct Related {
    owners: Owners,
    budgets: Vec<Budget>,
}

impl Related {
    fn note(&mut self, object: &Object, json: &str) {
        match object {
            Object::Pod(_) | Object::Owner(..) => self.owners.note(json),
            Object::Budget(_) => self.budgets.extend(Budget::read(json)),
            _ => {}
        }
    }
}

async fn list(
    client: &Client,
    kind: Kind,
    related: &RefCell<Related>,
    watch: &dyn Fn(Kind, &str),
) -> Result<Vec<serde_json::Result<Object>>, Error> {
    let unfinished = if kind == Kind::POD { Pod::FIELD_SELECTOR } else { "" };
    let mut objects = Vec::new();
    let take = |object: &RawValue| {
        watch(kind, object.get());
        objects.push(
            Object::read(kind, object.get()).inspect(|read| related.borrow_mut().note(read, object.get())),
        );
        Ok(())
    };
    client.each(kind, "", &[("fieldSelector", unfinished)], take).await?;
    Ok(objects)
}

/// The profiles of the scheduler's configuration. With none, kube-scheduler's default one is used.
#[derive(Default)]
pub struct Profiles(pub Vec<Settings>);

impl Profiles {
    /// The one that the pod names, or else the first.
    pub fn of(&self, pod: &Pod) -> Profile {
        let named = self.0.iter().find(|profile| profile.name == pod.spec.scheduler_name);
        let settings = named.or(self.0.first()).cloned().unwrap_or_default();
        Profile::from(if is_stocks(pod) { settings.as_stocks() } else { settings })
    }
}

/// kube-scheduler neither packs devices nor preempts for them, and knows nothing of a PodGroup's label.
pub fn is_stocks(pod: &Pod) -> bool {
    &*pod.spec.scheduler_name == "default-scheduler"
}

/// The gang that the pod joins, if its scheduler knows that kind of gang.
pub(crate) fn gang_of(pod: &Pod) -> Option<Key> {
    pod.group().filter(|(_, name)| !is_stocks(pod) || Spelling::of(name) == Spelling::Kubernetes)
}

pub fn node_name(state: &State, node: NodeId) -> String {
    state.host(node).node.metadata.name.to_string()
}
