//! What the commands ask of k8s-openapi's objects, in which nearly every field is optional.

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentCondition, ReplicaSet, ReplicaSetCondition};
use k8s_openapi::api::core::v1::{
    Container, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    Event, Node, NodeCondition, Pod, PodCondition,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use podpath_objects::uid::Uid;
use podpath_rules::containers::is_sidecar;

/// An optional field's text, or nothing.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

pub fn time(field: &Option<Time>) -> Option<Timestamp> {
    field.as_ref().map(|time| time.0)
}

pub trait Object: ResourceExt {
    fn name(&self) -> &str {
        text(&self.meta().name)
    }

    fn id(&self) -> Uid {
        Uid::from(text(&self.meta().uid))
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    /// `namespace/name`.
    fn full_name(&self) -> String {
        format!("{}/{}", text(&self.meta().namespace), self.name())
    }

    fn created(&self) -> Option<Timestamp> {
        time(&self.meta().creation_timestamp)
    }

    fn is_terminating(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn is_controlled_by(&self, owner: Uid) -> bool {
        let controller = self.owner_references().iter().find(|reference| reference.controller == Some(true));
        controller.is_some_and(|controller| Uid::from(controller.uid.as_str()) == owner)
    }
}

impl<K: ResourceExt> Object for K {}

/// An object whose status has conditions.
pub trait Conditions {
    type Condition;

    fn condition(&self, name: &str) -> Option<&Self::Condition>;

    /// The condition, if its status is `True`.
    fn holding(&self, name: &str) -> Option<&Self::Condition>;
}

macro_rules! conditions {
    ($($object:ty: $condition:ty),*) => {$(
        impl Conditions for $object {
            type Condition = $condition;

            fn condition(&self, name: &str) -> Option<&$condition> {
                let conditions = self.status.as_ref()?.conditions.as_ref()?;
                conditions.iter().find(|condition| condition.type_ == name)
            }

            fn holding(&self, name: &str) -> Option<&$condition> {
                self.condition(name).filter(|condition| condition.status == "True")
            }
        }
    )*};
}

conditions!(Deployment: DeploymentCondition, ReplicaSet: ReplicaSetCondition, Pod: PodCondition, Node: NodeCondition);

/// A Deployment or a ReplicaSet.
pub trait Workload: Object {
    fn observed_generation(&self) -> Option<i64>;

    /// Whether its controller has seen its latest spec.
    fn is_observed(&self) -> bool {
        self.observed_generation().unwrap_or(0) >= self.meta().generation.unwrap_or(0)
    }

    fn revision(&self) -> Option<u64> {
        self.annotations().get("deployment.kubernetes.io/revision")?.parse().ok()
    }

    /// Whether a rollback has brought this ReplicaSet back.
    fn was_reused(&self) -> bool {
        self.annotations().contains_key("deployment.kubernetes.io/revision-history")
    }
}

impl Workload for Deployment {
    fn observed_generation(&self) -> Option<i64> {
        self.status.as_ref()?.observed_generation
    }
}

impl Workload for ReplicaSet {
    fn observed_generation(&self) -> Option<i64> {
        self.status.as_ref()?.observed_generation
    }
}

pub trait PodExt {
    fn node_name(&self) -> &str;
    fn phase(&self) -> &str;
    fn init_containers(&self) -> &[Container];
    fn app_containers(&self) -> &[Container];
    fn statuses(&self) -> impl Iterator<Item = &ContainerStatus>;
    fn is_ready(&self) -> bool;

    /// Ready, or past the need to be.
    fn has_arrived(&self) -> bool {
        self.is_ready() || self.phase() == "Succeeded"
    }

    fn has_restarted(&self) -> bool {
        self.statuses().any(|status| status.restart_count > 0)
    }

    /// In the order in which kubelet starts them.
    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers().iter().chain(self.app_containers())
    }

    /// Whether the container must end before the next begins.
    fn waits_for_end_of(&self, name: &str) -> bool {
        self.init_containers().iter().any(|init| init.name == name && !is_sidecar(text(&init.restart_policy)))
    }
}

impl PodExt for Pod {
    fn node_name(&self) -> &str {
        self.spec.as_ref().map_or("", |spec| text(&spec.node_name))
    }

    fn phase(&self) -> &str {
        self.status.as_ref().map_or("", |status| text(&status.phase))
    }

    fn init_containers(&self) -> &[Container] {
        self.spec.as_ref().and_then(|spec| spec.init_containers.as_deref()).unwrap_or_default()
    }

    fn app_containers(&self) -> &[Container] {
        self.spec.as_ref().map_or(&[], |spec| &spec.containers)
    }

    fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        let lists = self
            .status
            .iter()
            .flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
        lists.flatten().flatten()
    }

    fn is_ready(&self) -> bool {
        self.holding("Ready").is_some()
    }
}

pub trait ContainerStatusExt {
    fn waiting(&self) -> Option<&ContainerStateWaiting>;
    fn running(&self) -> Option<&ContainerStateRunning>;
    fn terminated(&self) -> Option<&ContainerStateTerminated>;
    fn last_terminated(&self) -> Option<&ContainerStateTerminated>;
}

impl ContainerStatusExt for ContainerStatus {
    fn waiting(&self) -> Option<&ContainerStateWaiting> {
        self.state.as_ref()?.waiting.as_ref()
    }

    fn running(&self) -> Option<&ContainerStateRunning> {
        self.state.as_ref()?.running.as_ref()
    }

    fn terminated(&self) -> Option<&ContainerStateTerminated> {
        self.state.as_ref()?.terminated.as_ref()
    }

    fn last_terminated(&self) -> Option<&ContainerStateTerminated> {
        self.last_state.as_ref()?.terminated.as_ref()
    }
}

/// How a run failed, if it did.
pub fn failure(run: &ContainerStateTerminated) -> Option<String> {
    (run.exit_code != 0).then(|| format!("exit code {} ({})", run.exit_code, text(&run.reason)))
}

pub trait EventExt {
    /// The object that it tells of.
    fn subject(&self) -> Uid;
    fn reason(&self) -> &str;
    fn message(&self) -> &str;
    fn is_warning(&self) -> bool;
    fn is_about(&self, container: &str) -> bool;
}

impl EventExt for Event {
    fn subject(&self) -> Uid {
        Uid::from(text(&self.involved_object.uid))
    }

    fn reason(&self) -> &str {
        text(&self.reason)
    }

    fn message(&self) -> &str {
        text(&self.message)
    }

    fn is_warning(&self) -> bool {
        text(&self.type_) == "Warning"
    }

    fn is_about(&self, container: &str) -> bool {
        text(&self.involved_object.field_path).ends_with(&format!("{{{container}}}"))
    }
}
