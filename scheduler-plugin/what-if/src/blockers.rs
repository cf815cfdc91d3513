//! Everything that keeps a pod off each node, with the numbers and the pods in the way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use podpath_objects::text::count;
use podpath_rules::amount;
use podpath_scheduler_core::model::{Pod, Resource, Role, Taint, Text};
use podpath_scheduler_core::reason::{Failure, Reason, Rejection, Rule};
use podpath_scheduler_core::state::{Host, NodeId};
use podpath_scheduler_core::{Profile, Shortfall, State};
use serde::Serialize;

use crate::drain::is_taken_away;
use crate::node_name;

/// A zone may hold thousands, and each of its nodes would repeat them.
const MAX_NAMED: usize = 20;
pub const DEVICES: &str = "DynamicResources";

/// One thing that is wrong, and the nodes that it is wrong with.
#[derive(Debug, Serialize)]
pub struct Blocker {
    pub plugin: &'static str,
    pub reason: String,
    pub nodes: Vec<OnNode>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OnNode {
    pub node: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    pub pods_in_the_way: Vec<String>,
    /// Beyond those that are named.
    pub more_pods: usize,
}

/// A topology key, and the pods that matter in each of its domains.
type Domains = BTreeMap<Text, HashMap<Box<str>, Vec<Arc<Pod>>>>;

/// The placed pods that one pod's affinity and spread rules, or theirs, are about.
#[derive(Default)]
pub(crate) struct Neighbours {
    avoided: Domains,
    avoiding: Domains,
    alike: Domains,
}

impl Neighbours {
    pub(crate) fn of(pod: &Pod, state: &mut State) -> Self {
        let mut found = Self::default();
        for node in state.nodes().iter() {
            let host = state.host(*node);
            for other in &host.pods {
                let note = |domains: &mut Domains, key: &Text| {
                    if let Some(value) = host.node.labels.get(key) {
                        domains
                            .entry(key.clone())
                            .or_default()
                            .entry(value.into())
                            .or_default()
                            .push(other.clone());
                    }
                };
                for (owner, target, domains) in
                    [(pod, &**other, &mut found.avoided), (other, pod, &mut found.avoiding)]
                {
                    let repelling = owner.spec.terms.iter().filter(|term| term.role == Role::AntiAffinity);
                    let hits = repelling.filter(|term| state.census.selects(&term.pods, &target.identity));
                    hits.for_each(|term| note(domains, &term.topology_key));
                }
                let spreads = pod.spec.spread.iter().filter(|spread| spread.hard && !other.terminating);
                let hits = spreads.filter(|spread| state.census.selects(&spread.pods, &other.identity));
                hits.for_each(|spread| note(&mut found.alike, &spread.topology_key));
            }
        }
        found
    }

    /// The pods whose leaving would help with `failure` on `host`, the weightiest first.
    pub(crate) fn in_the_way<'a>(
        &'a self,
        pod: &Pod,
        host: &'a Host,
        failure: &Failure,
    ) -> Vec<&'a Arc<Pod>> {
        let around = |domains: &'a Domains| {
            domains.iter().filter_map(|(key, pods)| pods.get(host.node.labels.get(key)?)).flatten().collect()
        };
        let is_ahead = |other: &&Arc<Pod>| {
            other.spec.priority >= pod.spec.priority && other.metadata.uid != pod.metadata.uid
        };
        let here = host.pods.iter().chain(host.nominees.iter().filter(is_ahead));
        match &failure.reason {
            _ if !failure.resolvable => Vec::new(),
            Reason::Insufficient { resource, .. } => {
                let mut users: Vec<_> =
                    here.filter(|other| other.spec.requests.actual.get(resource) > 0).collect();
                users.sort_by_key(|other| {
                    (Reverse(other.spec.requests.actual.get(resource)), &*other.metadata.name)
                });
                users
            }
            Reason::Rule(Rule::HostPorts) => {
                let clashes = |port| pod.spec.host_ports.iter().any(|wanted| wanted.conflicts_with(port));
                here.filter(|other| other.spec.host_ports.iter().any(clashes)).collect()
            }
            Reason::Rule(Rule::ExistingPodsAntiAffinity) => around(&self.avoiding),
            Reason::Rule(Rule::PodAntiAffinity) => around(&self.avoided),
            Reason::Rule(Rule::Spread) => around(&self.alike),
            Reason::Rule(Rule::NoDevices) => here.filter(|other| may_hold_devices(other)).collect(),
            _ => here.filter(|other| other.spec.volumes != Default::default()).collect(),
        }
    }
}

fn may_hold_devices(pod: &Pod) -> bool {
    let is_extended = |resource| matches!(resource, Resource::Other(name) if name.contains('/'));
    pod.spec.has_resource_claims || pod.spec.requests.actual.iter().any(|(resource, _)| is_extended(resource))
}

pub(crate) fn taint_text(Taint { key, value, effect }: &Taint) -> String {
    format!("{key}{}{value}:{effect:?}", if value.is_empty() { "" } else { "=" })
}

/// What is wrong, in words that like nodes share, and how it is on this one.
fn describe(pod: &Pod, host: &Host, failure: &Failure, in_the_way: usize) -> (String, String) {
    let labels = &host.node.labels;
    match &failure.reason {
        Reason::Insufficient { resource, needed, free } => {
            let text = |amount| amount::quantity(resource.name(), amount::rounded(resource.name(), amount));
            let need = format!(
                "needs {} {}",
                amount::quantity(resource.name(), *needed),
                amount::name(resource.name())
            );
            (need, format!("{} free of {}", text(*free), text(host.node.allocatable.get(resource))))
        }
        Reason::Taint(taint) => (format!("does not tolerate the taint {}", taint_text(taint)), String::new()),
        Reason::Rule(Rule::Cordoned) => ("the node is cordoned".to_owned(), String::new()),
        Reason::Rule(Rule::HostPorts) => {
            let taken = pod
                .spec
                .host_ports
                .iter()
                .filter(|port| host.ports.iter().any(|held| held.conflicts_with(port)));
            let taken: Vec<_> = taken.map(|port| format!("{}/{}", port.port, port.protocol)).collect();
            (format!("needs the host port {}", taken.join(", ")), String::new())
        }
        Reason::Rule(Rule::NodeAffinity) => {
            let wanted = pod.spec.node_rules.iter().flat_map(|rules| rules.labels.iter());
            let (missing, found): (Vec<_>, Vec<_>) = (wanted
                .filter(|(key, value)| labels.get(key) != Some(value)))
            .map(|(key, value)| {
                (format!("{key}={value}"), labels.get(key).map(|has| format!("has {key}={has}")))
            })
            .unzip();
            let reason = match &missing[..] {
                [] => "needs a node that matches its node affinity".to_owned(),
                _ => format!("needs the node label {}", missing.join(", ")),
            };
            (reason, found.into_iter().flatten().collect::<Vec<_>>().join(", "))
        }
        Reason::Rule(Rule::Spread | Rule::SpreadLabel) => {
            let hard = || pod.spec.spread.iter().filter(|spread| spread.hard);
            let rules: Vec<_> = hard()
                .map(|spread| format!("{} with maxSkew {}", spread.topology_key, spread.max_skew))
                .collect();
            let domains: Vec<_> = (hard().map(|spread| &spread.topology_key))
                .map(|key| {
                    labels
                        .get(key)
                        .map_or_else(|| format!("no label {key}"), |value| format!("{key}={value}"))
                })
                .collect();
            let crowd = if failure.resolvable {
                format!(" has {}", count(in_the_way, "such pod"))
            } else {
                String::new()
            };
            (format!("must spread by {}", rules.join(" and ")), domains.join(", ") + &crowd)
        }
        Reason::Rule(Rule::PodAffinity) => {
            ("must run near pods that are not there (pod affinity)".to_owned(), String::new())
        }
        Reason::Rule(Rule::ExistingPodsAntiAffinity) => {
            ("other pods' anti-affinity keeps it away".to_owned(), String::new())
        }
        Reason::Rule(Rule::PodAntiAffinity) => {
            ("must keep away from pods that are there (anti-affinity)".to_owned(), String::new())
        }
        reason => (reason.to_string(), String::new()),
    }
}

fn short_of_devices(node: String, shortfall: &Shortfall) -> OnNode {
    let holders = shortfall.holders.iter().map(|(namespace, name)| format!("{namespace}/{name}"));
    OnNode {
        node,
        detail: shortfall.to_string(),
        pods_in_the_way: holders.take(MAX_NAMED).collect(),
        more_pods: shortfall.holders.len().saturating_sub(MAX_NAMED),
    }
}

/// The blockers, the most widespread first, and the nodes that have none; or what is wrong with the pod itself.
pub fn find(
    pod: &Pod,
    profile: &Profile,
    state: &mut State,
) -> Result<(Vec<Blocker>, Vec<NodeId>), Rejection> {
    let mut nodes = state.nodes().to_vec();
    nodes.retain(|node| !is_taken_away(&state.host(*node).node));
    nodes.sort_by_cached_key(|node| node_name(state, *node));
    let failures = profile.failures(pod, state, &nodes)?;
    let neighbours = Neighbours::of(pod, state);
    let mut groups = BTreeMap::<_, Vec<OnNode>>::new();
    let mut feasible = Vec::new();
    let shortfalls = state.device_shortfalls(pod, &nodes);
    for ((node, mut failures), shortfall) in nodes.into_iter().zip(failures).zip(shortfalls) {
        if failures.is_empty() {
            feasible.push(node);
        }
        failures.dedup();
        for failure in &failures {
            if let Some(shortfall) = shortfall.as_ref().filter(|_| failure.0 == DEVICES) {
                let reason = format!("its {}", shortfall.request);
                groups
                    .entry((DEVICES, reason))
                    .or_default()
                    .push(short_of_devices(node_name(state, node), shortfall));
                continue;
            }
            let host = state.host(node);
            let pods = neighbours.in_the_way(pod, host, &failure.1);
            let (reason, detail) = describe(pod, host, &failure.1, pods.len());
            let name = |other: &&Arc<Pod>| match &failure.1.reason {
                Reason::Insufficient { resource, .. } if *resource != Resource::Pods => {
                    format!(
                        "{} ({})",
                        other.reference(),
                        amount::quantity(resource.name(), other.spec.requests.actual.get(resource))
                    )
                }
                _ => other.reference().to_string(),
            };
            groups.entry((failure.0, reason)).or_default().push(OnNode {
                node: node_name(state, node),
                detail,
                pods_in_the_way: pods.iter().take(MAX_NAMED).map(name).collect(),
                more_pods: pods.len().saturating_sub(MAX_NAMED),
            });
        }
    }
    let mut blockers: Vec<_> =
        groups.into_iter().map(|((plugin, reason), nodes)| Blocker { plugin, reason, nodes }).collect();
    blockers.sort_by_key(|blocker| Reverse(blocker.nodes.len()));
    Ok((blockers, feasible))
}

/// Why a pod fits nowhere.
#[derive(Default, Serialize)]
pub struct Obstacle {
    /// What is wrong with the pod itself, so that no node was tried.
    pub rejection: Option<String>,
    pub blockers: Vec<Blocker>,
}

impl Obstacle {
    pub fn refusal(reason: String) -> Self {
        Self { rejection: Some(reason), blockers: Vec::new() }
    }

    pub fn is_known(&self) -> bool {
        self.rejection.is_some() || !self.blockers.is_empty()
    }

    pub fn to(pod: &Pod, profile: &Profile, state: &mut State) -> Self {
        match find(pod, profile, state) {
            Ok((blockers, feasible)) if blockers.is_empty() && feasible.is_empty() => {
                Self::refusal("there is no node to try".to_owned())
            }
            Ok((blockers, _)) => Self { rejection: None, blockers },
            Err(rejection) => Self::refusal(rejection.to_string()),
        }
    }
}
