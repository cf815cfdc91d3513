//! What is read of NetworkPolicies, pods and namespaces.

use std::net::IpAddr;
use std::sync::Arc;

use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::protobuf::Shape::{List, Message, Number, Text};
use podpath_objects::protobuf::{Fields, METADATA, POD_CONDITION, Shape};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_rules::containers::is_sidecar;
use serde::Deserialize;

use super::published;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(super) enum Direction {
    Ingress,
    Egress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
pub(super) struct Policy {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: PolicySpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PolicySpec {
    pub pod_selector: Selector,
    policy_types: Vec<Direction>,
    ingress: Vec<Rule>,
    egress: Vec<Rule>,
}

impl PolicySpec {
    /// None if it does not isolate in that direction.
    pub(super) fn rules(&self, direction: Direction) -> Option<&[Rule]> {
        let rules = if direction == Direction::Ingress { &self.ingress } else { &self.egress };
        self.policy_types.contains(&direction).then_some(rules)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Rule {
    #[serde(alias = "from", alias = "to")]
    pub peers: Vec<Peer>,
    pub ports: Vec<Port>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Peer {
    pub pod_selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub ip_block: Option<IpBlock>,
}

#[derive(Deserialize)]
pub(super) struct IpBlock {
    pub cidr: Box<str>,
    #[serde(default)]
    pub except: Vec<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    pub protocol: Protocol,
    pub port: Option<NumberOrName>,
    pub end_port: Option<u16>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum NumberOrName {
    Number(u16),
    Name(Box<str>),
}

impl Watched for Policy {
    const KIND: Kind = Kind::NETWORK_POLICY;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

#[derive(Deserialize)]
pub(super) struct Namespace {
    pub metadata: Meta,
}

impl Watched for Namespace {
    const KIND: Kind = Kind::NAMESPACE;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

#[derive(Deserialize)]
#[serde(from = "WirePod")]
pub(super) struct Pod {
    pub uid: Uid,
    pub version: Version,
    pub name: Box<str>,
    pub node: Box<str>,
    /// The UID by which the runtime knows a static pod.
    pub mirror_of: Option<Uid>,
    pub is_terminating: bool,
    /// As kubelet reports them, or as the pod's agent has published them ahead of that.
    pub addresses: Box<[IpAddr]>,
    /// The first that kubelet reports.
    pub reported: Option<IpAddr>,
    pub identity: Arc<Identity>,
}

/// What a policy can ask of a pod.
#[derive(Debug, PartialEq)]
pub(super) struct Identity {
    pub namespace: Box<str>,
    pub labels: Labels,
    pub ports: Box<[NamedPort]>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NamedPort {
    pub name: Box<str>,
    pub protocol: Protocol,
    pub container_port: u16,
}

/// Where protobuf has the fields of the types below. One that is missing here is never read.
const WIRE_POD: Fields = &[
    (1, "metadata", METADATA),
    (
        2,
        "spec",
        Message(&[(2, "containers", CONTAINERS), (10, "nodeName", Text), (20, "initContainers", CONTAINERS)]),
    ),
    (3, "status", Message(&[(2, "conditions", List(&POD_CONDITION)), (12, "podIPs", ADDRESSES)])),
];
const CONTAINERS: Shape = List(&Message(&[(6, "ports", PORTS), (24, "restartPolicy", Text)]));
const PORTS: Shape =
    List(&Message(&[(1, "name", Text), (3, "containerPort", Number), (4, "protocol", Text)]));
const ADDRESSES: Shape = List(&Message(&[(1, "ip", Text)]));

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    metadata: Meta<WireAnnotations>,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
struct WireAnnotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror_of: Option<Uid>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    node_name: Box<str>,
    containers: Vec<WireContainer>,
    init_containers: Vec<WireContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainer {
    ports: Vec<NamedPort>,
    restart_policy: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    #[serde(rename = "podIPs")]
    addresses: Vec<WireAddress>,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCondition {
    r#type: Box<str>,
    message: Box<str>,
}

#[derive(Deserialize)]
struct WireAddress {
    ip: Box<str>,
}

impl From<WirePod> for Pod {
    fn from(WirePod { metadata, spec, status }: WirePod) -> Self {
        let sidecars =
            spec.init_containers.into_iter().filter(|container| is_sidecar(&container.restart_policy));
        let ports = spec.containers.into_iter().chain(sidecars).flat_map(|container| container.ports);
        let ports = ports.filter(|port| !port.name.is_empty()).collect();
        let reported: Vec<_> =
            status.addresses.iter().filter_map(|address| address.ip.parse().ok()).collect();
        let first_reported = reported.first().copied();
        let condition = status.conditions.iter().find(|condition| *condition.r#type == *published::CONDITION);
        let published = condition.and_then(|condition| published::read(&condition.message, first_reported));
        Self {
            name: metadata.name,
            reported: first_reported,
            uid: metadata.uid,
            version: metadata.resource_version,
            node: spec.node_name,
            mirror_of: metadata.annotations.mirror_of,
            is_terminating: metadata.deletion_timestamp.is_some(),
            addresses: published.unwrap_or(reported).into(),
            identity: Arc::new(Identity { namespace: metadata.namespace, labels: metadata.labels, ports }),
        }
    }
}

impl Watched for Pod {
    const KIND: Kind = Kind::POD;
    const PROTOBUF: Option<Fields> = Some(WIRE_POD);
    /// A finished pod keeps in its status an address that another may have by now.
    const FIELD_SELECTOR: &str =
        "spec.nodeName!=,spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed";

    fn uid(&self) -> Uid {
        self.uid
    }

    fn version(&self) -> Version {
        self.version
    }
}
