//! What NetworkPolicies say of one connection, read straight from the API's objects.
//!
//! `kubectl podpath reach` answers by it, and the node agent's rules are tested against it. So it must share no logic
//! with the agent: the two have only the reading of a CIDR in common.

#[cfg(test)]
mod cases;
mod manifest;
mod remedy;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerPort, Pod};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use podpath_rules::cidr;
use serde::Serialize;

pub use self::manifest::read_policy;
pub use self::remedy::{add_remedy, remedy};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub enum Host<'a> {
    Pod {
        pod: &'a Pod,
        namespace_labels: &'a Labels,
    },
    /// By its name. A pod in the host's network is its node.
    Node(&'a str),
    Outside,
}

#[derive(Clone, Copy)]
pub struct End<'a> {
    pub host: Host<'a>,
    pub address: IpAddr,
}

/// As it is after a Service's translation.
#[derive(Clone, Copy)]
pub struct Connection<'a> {
    pub from: End<'a>,
    pub to: End<'a>,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: &'a str,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Egress,
    Ingress,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "decision", rename_all = "camelCase")]
pub enum Decision {
    /// No policy selects this end, in this direction.
    NotIsolated,
    /// A pod's own node can always reach it.
    OwnNode,
    /// `rule` is an index into the policy's `ingress` or `egress`.
    Allowed { policy: String, rule: usize },
    /// These select the pod, and none of their rules matches.
    Denied { policies: Vec<String> },
}

impl Decision {
    pub fn allows(&self) -> bool {
        !matches!(self, Self::Denied { .. })
    }
}

impl<'a> Connection<'a> {
    pub fn is_allowed(&self, policies: &[NetworkPolicy]) -> bool {
        self.decide(Direction::Egress, policies).allows()
            && self.decide(Direction::Ingress, policies).allows()
    }

    pub fn decide(&self, direction: Direction, policies: &[NetworkPolicy]) -> Decision {
        let (subject, peer) = self.ends(direction);
        let Host::Pod { pod, .. } = subject.host else { return Decision::NotIsolated };
        let mut isolating = Vec::new();
        for (policy, spec) in isolating_policies(pod, direction, policies) {
            let allows = |rule: &Rule| {
                let has_peer =
                    rule.peers.is_empty() || rule.peers.iter().any(|listed| is_peer(listed, pod, peer));
                has_peer && (rule.ports.is_empty() || rule.ports.iter().any(|port| self.is_to(port)))
            };
            if let Some(rule) = rules(spec, direction).iter().position(allows) {
                return Decision::Allowed { policy: policy.name_any(), rule };
            }
            isolating.push(policy.name_any());
        }
        if isolating.is_empty() {
            return Decision::NotIsolated;
        }
        let own_node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        if direction == Direction::Ingress && matches!(peer.host, Host::Node(node) if Some(node) == own_node)
        {
            return Decision::OwnNode;
        }
        Decision::Denied { policies: isolating }
    }

    /// The end whose policies count in this direction, and the other.
    fn ends(&self, direction: Direction) -> (End<'a>, End<'a>) {
        if direction == Direction::Egress { (self.from, self.to) } else { (self.to, self.from) }
    }

    fn is_to(&self, port: &NetworkPolicyPort) -> bool {
        if port.protocol.as_deref().unwrap_or("TCP") != self.protocol {
            return false;
        }
        let number = i32::from(self.port);
        match (&port.port, self.to.host) {
            (None, _) => true,
            (Some(IntOrString::Int(first)), _) => {
                (*first..=port.end_port.unwrap_or(*first)).contains(&number)
            }
            (Some(IntOrString::String(name)), Host::Pod { pod, .. }) => declared_ports(pod).any(|declared| {
                declared.name.as_ref() == Some(name)
                    && declared.protocol.as_deref().unwrap_or("TCP") == self.protocol
                    && declared.container_port == number
            }),
            (Some(IntOrString::String(_)), _) => false,
        }
    }
}

/// Those of its containers and its sidecars.
pub fn declared_ports(pod: &Pod) -> impl Iterator<Item = &ContainerPort> {
    let containers = pod.spec.iter().flat_map(|spec| {
        let sidecars =
            spec.init_containers.iter().flatten().filter(|it| it.restart_policy.as_deref() == Some("Always"));
        spec.containers.iter().chain(sidecars)
    });
    containers.flat_map(|container| container.ports.iter().flatten())
}

struct Rule<'a> {
    peers: &'a [NetworkPolicyPeer],
    ports: &'a [NetworkPolicyPort],
}

fn rules(spec: &NetworkPolicySpec, direction: Direction) -> Vec<Rule<'_>> {
    let lists: Vec<_> = match direction {
        Direction::Egress => spec.egress.iter().flatten().map(|rule| (&rule.to, &rule.ports)).collect(),
        Direction::Ingress => spec.ingress.iter().flatten().map(|rule| (&rule.from, &rule.ports)).collect(),
    };
    let lists = lists.into_iter().map(|(peers, ports)| (peers.as_deref(), ports.as_deref()));
    lists
        .map(|(peers, ports)| Rule { peers: peers.unwrap_or_default(), ports: ports.unwrap_or_default() })
        .collect()
}

fn isolating_policies<'a>(
    pod: &'a Pod,
    direction: Direction,
    policies: &'a [NetworkPolicy],
) -> impl Iterator<Item = (&'a NetworkPolicy, &'a NetworkPolicySpec)> {
    let of_namespace = policies.iter().filter(|policy| policy.metadata.namespace == pod.metadata.namespace);
    let specs = of_namespace.filter_map(|policy| Some((policy, policy.spec.as_ref()?)));
    specs.filter(move |(_, spec)| {
        has_type(spec, direction) && selects(spec.pod_selector.as_ref(), pod.labels())
    })
}

/// A file's policy may leave its types to the apiserver's defaults.
fn has_type(spec: &NetworkPolicySpec, direction: Direction) -> bool {
    match spec.policy_types.as_deref().unwrap_or_default() {
        [] => direction == Direction::Ingress || !rules(spec, Direction::Egress).is_empty(),
        types => types.contains(&format!("{direction:?}")),
    }
}

fn selects(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    selector.is_none_or(|selector| {
        Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
    })
}

fn is_peer(listed: &NetworkPolicyPeer, subject: &Pod, peer: End) -> bool {
    if let Some(block) = &listed.ip_block {
        let holds = |text: &String| cidr::parse(text).is_some_and(|range| range.contains(&peer.address));
        return holds(&block.cidr) && !block.except.iter().flatten().any(holds);
    }
    let Host::Pod { pod, namespace_labels } = peer.host else { return false };
    let is_in_namespace = match &listed.namespace_selector {
        Some(selector) => selects(Some(selector), namespace_labels),
        None => listed.pod_selector.is_some() && pod.metadata.namespace == subject.metadata.namespace,
    };
    is_in_namespace && selects(listed.pod_selector.as_ref(), pod.labels())
}
