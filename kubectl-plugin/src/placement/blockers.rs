//! Everything that keeps a pod off each node, with the numbers and the pods in the way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rust_scheduler::core::framework::{Failure, Reason};
use rust_scheduler::core::model::{Pod, Resource, Role, Taint, Text};
use rust_scheduler::core::state::{Host, NodeId};
use rust_scheduler::core::{Profile, Shortfall, State};
use serde::Serialize;

use super::{amount, node_name};
use crate::page::{Page, Style, count, some_of};

/// A zone may hold thousands, and each of its nodes would repeat them.
const MAX_NAMED: usize = 20;
pub(crate) const DEVICES: &str = "DynamicResources";

/// One thing that is wrong, and the nodes that it is wrong with.
#[derive(Debug, Serialize)]
pub(crate) struct Blocker {
    pub plugin: &'static str,
    pub reason: String,
    pub nodes: Vec<OnNode>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OnNode {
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
        (plugin, failure): &(&str, Failure),
    ) -> Vec<&'a Arc<Pod>> {
        let around = |domains: &'a Domains| {
            domains.iter().filter_map(|(key, pods)| pods.get(host.node.labels.get(key)?)).flatten().collect()
        };
        let here = host.pods.iter().chain(host.nominees_ahead_of(pod));
        match (*plugin, &failure.reason) {
            _ if !failure.resolvable => Vec::new(),
            (_, Reason::Insufficient { resource, .. }) => {
                let mut users: Vec<_> =
                    here.filter(|other| other.spec.requests.actual.get(resource) > 0).collect();
                users.sort_by_key(|other| {
                    (Reverse(other.spec.requests.actual.get(resource)), &*other.metadata.name)
                });
                users
            }
            ("NodePorts", _) => {
                let clashes = |port| pod.spec.host_ports.iter().any(|wanted| wanted.conflicts_with(port));
                here.filter(|other| other.spec.host_ports.iter().any(clashes)).collect()
            }
            ("InterPodAffinity", reason) if is_avoided_by_others(reason) => around(&self.avoiding),
            ("InterPodAffinity", _) => around(&self.avoided),
            ("PodTopologySpread", _) => around(&self.alike),
            (DEVICES, _) => here.filter(|other| may_hold_devices(other)).collect(),
            _ => here.filter(|other| other.spec.volumes != Default::default()).collect(),
        }
    }
}

fn may_hold_devices(pod: &Pod) -> bool {
    let is_extended = |resource| matches!(resource, Resource::Other(name) if name.contains('/'));
    pod.spec.has_resource_claims || pod.spec.requests.actual.iter().any(|(resource, _)| is_extended(resource))
}

pub(crate) fn is_avoided_by_others(reason: &Reason) -> bool {
    matches!(reason, Reason::Rule(text) if text.contains("existing pods"))
}

pub(crate) fn taint_text(Taint { key, value, effect }: &Taint) -> String {
    format!("{key}{}{value}:{effect:?}", if value.is_empty() { "" } else { "=" })
}

/// What is wrong, in words that like nodes share, and how it is on this one.
fn describe(
    pod: &Pod,
    host: &Host,
    (plugin, failure): &(&str, Failure),
    in_the_way: usize,
) -> (String, String) {
    let labels = &host.node.labels;
    match (*plugin, &failure.reason) {
        (_, Reason::Insufficient { resource, needed, free }) => {
            let text = |amount| amount::quantity(resource, amount::rounded(resource, amount));
            let need = format!("needs {} {}", amount::quantity(resource, *needed), amount::name(resource));
            (need, format!("{} free of {}", text(*free), text(host.node.allocatable.get(resource))))
        }
        (_, Reason::Taint(taint)) => {
            (format!("does not tolerate the taint {}", taint_text(taint)), String::new())
        }
        ("NodeUnschedulable", _) => ("the node is cordoned".to_owned(), String::new()),
        ("NodePorts", _) => {
            let taken = pod
                .spec
                .host_ports
                .iter()
                .filter(|port| host.ports.iter().any(|held| held.conflicts_with(port)));
            let taken: Vec<_> = taken.map(|port| format!("{}/{}", port.port, port.protocol)).collect();
            (format!("needs the host port {}", taken.join(", ")), String::new())
        }
        ("NodeAffinity", Reason::Rule(text)) if !text.contains("enforced") => {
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
        ("PodTopologySpread", _) => {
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
        ("InterPodAffinity", reason) => {
            let reason = match failure.resolvable {
                false => "must run near pods that are not there (pod affinity)",
                true if is_avoided_by_others(reason) => "other pods' anti-affinity keeps it away",
                true => "must keep away from pods that are there (anti-affinity)",
            };
            (reason.to_owned(), String::new())
        }
        (_, reason) => (reason.to_string(), String::new()),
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
pub(crate) fn find(
    pod: &Pod,
    profile: &Profile,
    state: &mut State,
) -> Result<(Vec<Blocker>, Vec<NodeId>), String> {
    let mut nodes = state.nodes().to_vec();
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
            let pods = neighbours.in_the_way(pod, host, failure);
            let (reason, detail) = describe(pod, host, failure, pods.len());
            let name = |other: &&Arc<Pod>| match &failure.1.reason {
                Reason::Insufficient { resource, .. } if *resource != Resource::Pods => {
                    format!(
                        "{} ({})",
                        other.reference(),
                        amount::quantity(resource, other.spec.requests.actual.get(resource))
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

/// Shows at most `limit` lines for each blocker. Nodes of which the same is said share a line.
pub(crate) fn write(blockers: &[Blocker], limit: usize, page: &mut Page) {
    for Blocker { reason, nodes, .. } in blockers {
        page.say(2, Style::Yellow, &format!("{reason}: {}", count(nodes.len(), "node")));
        let mut lines = BTreeMap::<_, Vec<&str>>::new();
        for OnNode { node, detail, pods_in_the_way: pods, more_pods } in nodes {
            let shown = pods.len().min(limit.div_ceil(2));
            let more = pods.len() - shown + more_pods;
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let pods = (shown > 0).then(|| format!("in the way: {}{more}", pods[..shown].join(", ")));
            let said: Vec<_> =
                Some(detail.clone()).filter(|detail| !detail.is_empty()).into_iter().chain(pods).collect();
            lines.entry(said.join("; ")).or_default().push(node);
        }
        let mut lines: Vec<_> = lines.into_iter().collect();
        lines.sort_by_key(|(_, nodes)| (Reverse(nodes.len()), nodes[0]));
        for (said, nodes) in lines.iter().take(limit) {
            page.say(4, Style::Plain, format!("{}: {said}", some_of(nodes, limit)).trim_end_matches(": "));
        }
        let hidden: usize = lines.iter().skip(limit).map(|(_, nodes)| nodes.len()).sum();
        if hidden > 0 {
            page.say(4, Style::Dim, &format!("and {} (--all lists them)", count(hidden, "more node")));
        }
    }
}
