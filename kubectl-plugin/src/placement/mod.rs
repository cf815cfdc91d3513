//! The scheduler's core on the cluster's present state, for `why` and `fit`.

pub(crate) mod amount;
pub(crate) mod blockers;
mod change;
pub(crate) mod remedies;

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::future::join_all;
use podpath_kit::object::Kind;
use podpath_kit::watch::Watched;
use rust_scheduler::config::Config;
use rust_scheduler::core::model::{Input, Object, Pod, PodGroup};
use rust_scheduler::core::state::NodeId;
use rust_scheduler::core::{Profile, Settings, State};
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::page::count;

#[derive(clap::Args)]
pub(crate) struct WorldArgs {
    /// The scheduler's KubeSchedulerConfiguration, if it has one [default: kube-scheduler's default profile]
    #[arg(long, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,

    /// List every node and pod, however many
    #[arg(long)]
    all: bool,
}

impl WorldArgs {
    /// How many of a long list the text shows.
    pub(crate) fn limit(&self) -> usize {
        if self.all { usize::MAX } else { 6 }
    }
}

#[derive(Default)]
pub(crate) struct World {
    pub state: State,
    profiles: Vec<Settings>,
    /// False if the cluster serves no devices, or the user may not list them.
    pub knows_devices: bool,
    /// What could not be read, and so is left out.
    pub notes: Vec<String>,
}

impl World {
    /// Nodes and pods must be readable. Any other kind that is not gets a note.
    pub(crate) async fn load(args: &WorldArgs, cluster: &Cluster) -> Result<Self> {
        let load = |path: &PathBuf| {
            Config::load(path).with_context(|| format!("--scheduler-config {}", path.display()))
        };
        let profiles = args.scheduler_config.as_ref().map(load).transpose()?.map(|config| config.profiles);
        let state = RefCell::new(State::default());
        let unreadable = RefCell::new(Vec::new());
        let read = async |kind: &Kind| {
            let unfinished = if *kind == Kind::POD { Pod::FIELD_SELECTOR } else { "" };
            let take = |object: &RawValue| {
                match Input::read(kind.name, object.get()) {
                    Ok(input) => drop(state.borrow_mut().take_in(input)),
                    Err(error) => unreadable.borrow_mut().push((kind.name, error)),
                }
                Ok(())
            };
            (*kind, cluster.each(*kind, "", &[("fieldSelector", unfinished)], take).await)
        };
        let mut refused = Vec::new();
        let mut knows_devices = true;
        let kinds = Object::KINDS.iter().filter(|kind| **kind != PodGroup::KIND).chain(Input::OPTIONAL_KINDS);
        for (kind, outcome) in join_all(kinds.map(read)).await {
            match outcome {
                // Few may list these, so only a pod that needs devices is told that they are left out.
                Err(error)
                    if Input::OPTIONAL_KINDS.contains(&kind) && matches!(error.code(), Some(403 | 404)) =>
                {
                    knows_devices &= kind.name == "DeviceTaintRule";
                }
                Err(error) if error.code() == Some(403) && ![Kind::NODE, Kind::POD].contains(&kind) => {
                    refused.push(kind.plural)
                }
                outcome => outcome.with_context(|| format!("cannot list {}", kind.plural))?,
            }
        }
        let note = format!(
            "You may not list these across the cluster, so they count as absent: {}.",
            refused.join(", ")
        );
        let mut notes = Vec::from_iter((!refused.is_empty()).then_some(note));
        let unreadable = unreadable.into_inner();
        if let Some((kind, error)) = unreadable.first() {
            let objects = count(unreadable.len(), "object");
            notes.push(format!("Left out as unreadable: {objects}. The first is a {kind}: {error}."));
        }
        let mut state = state.into_inner();
        if !knows_devices {
            state.ignore_devices();
        }
        Ok(Self { state, profiles: profiles.unwrap_or_default(), knows_devices, notes })
    }

    pub(crate) fn profile_for(&self, pod: &Pod) -> Profile {
        let named = self.profiles.iter().find(|profile| profile.name == pod.spec.scheduler_name);
        let mut settings = named.or(self.profiles.first()).cloned().unwrap_or_default();
        if is_stocks(pod) {
            settings.scores.retain(|(plugin, _)| *plugin != "DevicePacking");
        }
        settings.into()
    }
}

/// kube-scheduler neither packs devices nor preempts for them, and knows nothing of a PodGroup's label.
pub(crate) fn is_stocks(pod: &Pod) -> bool {
    &*pod.spec.scheduler_name == "default-scheduler"
}

pub(crate) fn node_name(state: &State, node: NodeId) -> String {
    state.host(node).node.metadata.name.to_string()
}

/// A DaemonSet's pod or a static one, which would come straight back.
pub(crate) fn belongs_to_its_node(pod: &Pod) -> bool {
    let affinity = pod.spec.node_rules.as_ref().and_then(|rules| rules.affinity.as_ref());
    let is_mirror =
        pod.node_name.as_ref().is_some_and(|node| pod.metadata.name.ends_with(&format!("-{node}")));
    affinity.is_some_and(|terms| terms.names().is_some()) || (is_mirror && pod.spec.owner.is_none())
}

#[cfg(test)]
pub(crate) mod fixtures {
    use podpath_kit::json::merged;
    use serde_json::{Value, json};

    use super::*;

    fn header(name: &str) -> Value {
        json!({"name": name, "uid": name, "namespace": "shop", "labels": {"kubernetes.io/hostname": name}})
    }

    /// With 4 CPUs.
    pub(crate) fn node(name: &str, fields: Value) -> Value {
        merged(
            json!({"kind": "Node", "metadata": header(name), "status": {"allocatable": {"cpu": "4", "pods": "110"}}}),
            fields,
        )
    }

    pub(crate) fn pod(name: &str, cpu: &str, node: &str, fields: Value) -> Value {
        let containers = json!([{"name": "main", "image": "a", "resources": {"requests": {"cpu": cpu}}}]);
        merged(
            json!({"kind": "Pod", "metadata": header(name), "spec": {"nodeName": node, "containers": containers}}),
            fields,
        )
    }

    pub(crate) fn world(objects: &[Value]) -> World {
        let mut world = World::default();
        for object in objects {
            world.state.apply(Object::read(object["kind"].as_str().unwrap(), object).unwrap());
        }
        world
    }
}
