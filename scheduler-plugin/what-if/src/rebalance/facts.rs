//! What decides whether a pod may be moved. The scheduler's own model keeps none of it.

use std::collections::{HashMap, HashSet};

use podpath_client::api::{Client, Error};
use podpath_objects::names::MOVE;
use podpath_objects::object::{Kind, Meta};
use podpath_objects::uid::Uid;
use podpath_rules::moves::{self, NoOverlap, Strategy};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::gaps;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub(super) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[derive(Default)]
pub struct Facts {
    /// podpath's controller runs that starts a new pod before an evicted one goes.
    pub moves_are_on: bool,
    /// How many pods have no node.
    pub pending: usize,
    /// How many objects could not be read.
    pub unreadable: usize,
    pub(super) pods: HashMap<Uid, PodFacts>,
    /// The annotation by which a node is kept.
    pub(super) protected_nodes: HashMap<Uid, &'static str>,
    /// The controllers whose template has a `nodeName`.
    pub(super) naming_a_node: HashSet<Uid>,
    /// The PersistentVolumeClaims that serve one node at a time.
    pub(super) exclusive_claims: HashSet<Uid>,
    pub(super) deployments: HashMap<Uid, Option<NoOverlap>>,
    /// As `namespace/name`, each pod that is the only ready one of some Service.
    pub(super) sole_endpoints: HashSet<String>,
}

#[derive(Default)]
pub(super) struct PodFacts {
    pub is_ready: bool,
    /// The annotation by which it is kept.
    pub protection: Option<&'static str>,
    /// A volume whose data it would lose, and has not declared safe to lose.
    pub local_data: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<Spec: Default, Status: Default = IgnoredAny> {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    uid: Uid,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    do_not_disrupt: Option<String>,
    #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
    safe_to_evict: String,
    #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes")]
    safe_volumes: String,
    #[serde(rename = "cluster-autoscaler.kubernetes.io/scale-down-disabled")]
    scale_down_disabled: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: String,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: Box<str>,
    empty_dir: Option<EmptyDir>,
    host_path: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EmptyDir {
    medium: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Box<str>,
    status: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ControllerSpec {
    template: Wire<PodSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    access_modes: Vec<String>,
}

#[derive(Deserialize)]
struct Deployment {
    metadata: Meta<HashMap<String, String>>,
    spec: DeploymentSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeploymentSpec {
    replicas: u32,
    strategy: Strategy,
}

impl Annotations {
    /// Karpenter also takes a duration here, which counts as for ever.
    fn forbid_disruption(&self) -> Option<&'static str> {
        self.do_not_disrupt.as_ref().filter(|value| *value != "false").map(|_| DO_NOT_DISRUPT)
    }

    fn let_go(&self, volume: &str) -> bool {
        self.safe_to_evict == "true" || self.safe_volumes.split(',').any(|name| name.trim() == volume)
    }
}

impl Volume {
    fn stays_behind(&self) -> bool {
        self.empty_dir.as_ref().is_some_and(|it| it.medium.is_empty())
            || self.host_path.is_some()
            || self.ephemeral.is_some()
    }
}

impl Facts {
    /// Takes in an object of any kind.
    pub fn note(&mut self, kind: Kind, json: &str) {
        self.unreadable += usize::from(self.read(kind, json).is_err());
    }

    pub async fn list_deployments(&mut self, client: &Client) -> Result<(), Error> {
        let take = |json: &RawValue| self.read(Kind::DEPLOYMENT, json.get());
        client.each(Kind::DEPLOYMENT, "", &[], take).await
    }

    pub async fn list_endpoints(&mut self, client: &Client) -> Result<(), Error> {
        // A pod with two addresses is listed twice.
        let mut only = HashMap::<String, Option<String>>::new();
        let take = |service, pod: String| {
            only.entry(service).or_insert_with(|| Some(pod.clone())).take_if(|first| *first != pod);
        };
        gaps::each_ready_pod(client, take).await?;
        self.sole_endpoints = only.into_values().flatten().collect();
        Ok(())
    }

    fn read(&mut self, kind: Kind, json: &str) -> serde_json::Result<()> {
        match kind {
            Kind::POD => self.read_pod(serde_json::from_str(json)?),
            Kind::NODE => {
                let Metadata { uid, annotations } = serde_json::from_str::<Wire<IgnoredAny>>(json)?.metadata;
                let disabled = (annotations.scale_down_disabled == "true").then_some(SCALE_DOWN_DISABLED);
                self.protected_nodes.extend(annotations.forbid_disruption().or(disabled).map(|it| (uid, it)));
            }
            Kind::REPLICA_SET | Kind::STATEFUL_SET | Kind::REPLICATION_CONTROLLER => {
                let controller: Wire<ControllerSpec> = serde_json::from_str(json)?;
                if !controller.spec.template.spec.node_name.is_empty() {
                    self.naming_a_node.insert(controller.metadata.uid);
                }
            }
            Kind::PERSISTENT_VOLUME_CLAIM => {
                let claim: Wire<ClaimSpec> = serde_json::from_str(json)?;
                if moves::is_for_one_node(claim.spec.access_modes.iter().map(String::as_str)) {
                    self.exclusive_claims.insert(claim.metadata.uid);
                }
            }
            Kind::DEPLOYMENT => {
                let Deployment { metadata, spec } = serde_json::from_str(json)?;
                let setting =
                    metadata.annotations.get(MOVE).map(|value| &**value).or(metadata.labels.get(MOVE));
                self.deployments
                    .insert(metadata.uid, moves::surge(&spec.strategy, spec.replicas, setting).err());
            }
            _ => {}
        }
        Ok(())
    }

    fn read_pod(&mut self, Wire { metadata, spec, status }: Wire<PodSpec, PodStatus>) {
        let Metadata { uid, annotations } = metadata;
        let unsafe_to_evict = (annotations.safe_to_evict == "false").then_some(SAFE_TO_EVICT);
        let is_lost = |volume: &Volume| volume.stays_behind() && !annotations.let_go(&volume.name);
        self.pending += usize::from(spec.node_name.is_empty());
        let facts = PodFacts {
            is_ready: status.conditions.iter().any(|it| &*it.r#type == "Ready" && &*it.status == "True"),
            protection: annotations.forbid_disruption().or(unsafe_to_evict),
            local_data: spec.volumes.into_iter().find(is_lost).map(|volume| volume.name),
        };
        self.pods.insert(uid, facts);
    }
}
