//! From policies and this node's pods to the rules that judge packets.
//!
//! Egress and ingress have a hook each, so that accepting in one does not skip the other:
//!
//! ```text
//! hook ── the pod's address ──▶ isolated_… ──▶ policy_… ── a port matches ──▶ peers_… ── accept
//!                                   └── none of its policies accepted: drop
//! ```

use std::collections::HashMap;

use podpath_cni::netlink::Element;
use podpath_objects::uid::Uid;
use podpath_rules::cidr;

use super::blocks;
use super::family::{IpFamily, address_key};
use super::group::Members;
use super::index::Local;
use super::layout::{Hook, Layout, LocalSet};
use super::objects::{Direction, NumberOrName, Peer, Policy, Port, Protocol, Rule};
use super::wiring::{self, NEIGHBOUR_DISCOVERY};

/// What the rules depend on, besides policies and pods.
#[derive(Clone, PartialEq)]
pub(super) struct Setting {
    pub families: Vec<IpFamily>,
    /// Whether packets for Services reach the input hook before they are translated, as with IPVS.
    pub has_local_services: bool,
}

/// The tables of the families `inet` and `bridge`.
pub(super) struct Layouts {
    pub inet: Layout,
    pub bridge: Layout,
}

impl Direction {
    fn name(self) -> &'static str {
        if self == Self::Ingress { "ingress" } else { "egress" }
    }

    /// The fields that hold the address of the isolated pod, and of its peer.
    fn fields(self) -> [&'static str; 2] {
        if self == Self::Ingress { ["daddr", "saddr"] } else { ["saddr", "daddr"] }
    }
}

pub(super) fn compile<'a>(
    policies: impl Iterator<Item = &'a Policy>,
    locals: &[Local],
    setting: &Setting,
) -> Layouts {
    let mut by_namespace: HashMap<&str, Vec<&Policy>> = HashMap::new();
    for policy in policies {
        by_namespace.entry(&policy.metadata.namespace).or_default().push(policy);
    }
    let mut inet = Layout::default();
    let mut isolated_links = Vec::new();
    for direction in [Direction::Egress, Direction::Ingress] {
        let mut compiler =
            Compiler { layout: &mut inet, direction, families: &setting.families, chains: HashMap::new() };
        let mut isolated = Vec::new();
        for local in locals {
            let policies = by_namespace.get(local.namespace).map_or(&[][..], Vec::as_slice);
            if let Some(chain) = compiler.isolation(local, policies) {
                isolated.push((local, chain));
            }
        }
        let rules = compiler.dispatch(&isolated);
        if direction == Direction::Ingress {
            isolated_links.extend(isolated.iter().filter_map(|(local, _)| local.link));
        } else if !setting.has_local_services {
            // The node may use its own address in the pods' range.
            let rules = ["iif lo accept".to_owned()].into_iter().chain(rules.clone()).collect();
            inet.hooks.push(Hook { name: "egress_to_node", place: "input priority 0", rules });
        }
        inet.hooks.push(Hook { name: direction.name(), place: "forward priority 0", rules });
        inet.counters.push(direction.name());
    }
    wiring::guard_routed(&mut inet, locals);
    Layouts { inet, bridge: wiring::guard_bridged(locals, &isolated_links) }
}

struct Compiler<'a> {
    layout: &'a mut Layout,
    direction: Direction,
    families: &'a [IpFamily],
    /// Of the policies compiled so far. One that allows nothing has none.
    chains: HashMap<Uid, Option<String>>,
}

impl Compiler<'_> {
    /// A hook's rules. Every packet but a reply is judged, so a connection that is no longer allowed is cut.
    fn dispatch(&mut self, isolated: &[(&Local, String)]) -> Vec<String> {
        let [field, _] = self.direction.fields();
        let mut rules = vec!["ct direction reply accept".to_owned()];
        for family in self.families {
            let name = format!("{}_{}", self.direction.name(), family.header());
            let of_family = isolated.iter().filter(|(local, _)| IpFamily::of(local.address) == *family);
            let elements = of_family
                .map(|(local, chain)| Element { key: address_key(local.address), jump: Some(chain.clone()) });
            let map = LocalSet {
                key_type: family.address_type().to_owned(),
                is_map: true,
                elements: elements.collect(),
            };
            rules.push(format!("{} {field} vmap @{name}", family.header()));
            self.layout.local_sets.insert(name, map);
        }
        rules
    }

    /// The chain that judges the pod, if it is isolated. One whose labels are not known is shut in if it might be.
    fn isolation(&mut self, local: &Local, of_namespace: &[&Policy]) -> Option<String> {
        let mut is_isolated = false;
        let mut rules = Vec::new();
        for policy in of_namespace {
            let Some(allowed) = policy.spec.rules(self.direction) else { continue };
            let Some(labels) = local.labels else {
                is_isolated = true;
                break;
            };
            if policy.spec.pod_selector.matches(labels) {
                is_isolated = true;
                rules.extend(self.policy(policy, allowed).map(|chain| format!("jump {chain}")));
            }
        }
        if !is_isolated {
            return None;
        }
        rules.sort();
        rules.dedup();
        rules.push("ct state related accept".to_owned());
        rules.push(format!("{NEIGHBOUR_DISCOVERY} accept"));
        rules.push(format!("counter name \"{}\" drop", self.direction.name()));
        Some(self.layout.add_chain("isolated", rules))
    }

    fn policy(&mut self, policy: &Policy, allowed: &[Rule]) -> Option<String> {
        if let Some(chain) = self.chains.get(&policy.metadata.uid) {
            return chain.clone();
        }
        let rules: Vec<_> =
            allowed.iter().flat_map(|rule| self.rule(rule, &policy.metadata.namespace)).collect();
        let chain = (!rules.is_empty()).then(|| self.layout.add_chain("policy", rules));
        self.chains.insert(policy.metadata.uid, chain.clone());
        chain
    }

    fn rule(&mut self, rule: &Rule, namespace: &str) -> Vec<String> {
        let ports: Vec<_> = rule.ports.iter().flat_map(|port| self.port(port)).collect();
        let mut on_peers: Vec<_> =
            self.peers(&rule.peers, namespace).iter().map(|peer| format!("{peer} accept")).collect();
        if rule.peers.is_empty() {
            on_peers.push("accept".to_owned());
        }
        if rule.ports.is_empty() {
            return on_peers;
        }
        // Ports come first, since comparing one costs less than a lookup.
        let then = match on_peers.len() {
            0 => return Vec::new(),
            _ if rule.peers.is_empty() => "accept".to_owned(),
            _ => format!("jump {}", self.layout.add_chain("peers", on_peers)),
        };
        ports.iter().map(|port| format!("{port} {then}")).collect()
    }

    /// A match for each set of peers. A peer of a kind that we do not know has none, as the API asks.
    fn peers(&mut self, peers: &[Peer], namespace: &str) -> Vec<String> {
        let [_, field] = self.direction.fields();
        let mut matches = Vec::new();
        let mut ranges = Vec::new();
        for peer in peers {
            let pods = peer.pod_selector.clone().unwrap_or_default();
            let members = match (&peer.namespace_selector, &peer.pod_selector, &peer.ip_block) {
                (Some(namespaces), ..) => Members::InNamespaces { namespaces: namespaces.clone(), pods },
                (None, Some(_), _) => Members::InNamespace { namespace: namespace.into(), pods },
                (None, None, Some(block)) => {
                    let except: Option<Vec<_>> = block.except.iter().map(|text| cidr::parse(text)).collect();
                    if let Some((range, except)) = cidr::parse(&block.cidr).zip(except) {
                        ranges.extend(blocks::without(range, &except));
                    }
                    continue;
                }
                (None, None, None) => continue,
            };
            for family in self.families {
                let set = self.layout.add_group(*family, &members);
                matches.push(format!("{} {field} @{set}", family.header()));
            }
        }
        for family in self.families {
            if let Some(set) = blocks::as_set(&ranges, *family) {
                matches.push(format!("{} {field} {set}", family.header()));
            }
        }
        matches
    }

    fn port(&mut self, port: &Port) -> Vec<String> {
        let protocol = match port.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Sctp => "sctp",
            Protocol::Unknown => return Vec::new(),
        };
        match &port.port {
            None => vec![format!("meta l4proto {protocol}")],
            Some(NumberOrName::Number(first)) => match port.end_port.filter(|last| last > first) {
                Some(last) => vec![format!("{protocol} dport {first}-{last}")],
                None => vec![format!("{protocol} dport {first}")],
            },
            Some(NumberOrName::Name(name)) => {
                let members = Members::Port { name: name.clone(), protocol: port.protocol };
                let rule = |family: &IpFamily| {
                    let set = self.layout.add_group(*family, &members);
                    format!("{} daddr . {protocol} dport @{set}", family.header())
                };
                self.families.iter().map(rule).collect()
            }
        }
    }
}
