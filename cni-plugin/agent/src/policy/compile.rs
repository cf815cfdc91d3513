//! From policies and this node's pods to the rules that judge packets.
//!
//! Egress and ingress have a hook each, so that accepting in one does not skip the other:
//!
//! ```text
//! hook ── the pod's address ──▶ isolated_… ──▶ policy_… ── a port matches ──▶ peers_… ── accept
//!                                   └── none of its policies accepted: drop
//! ```

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use podpath_cni::netlink::{Element, Rule, SetType, Side, Step, Verdict};
use podpath_objects::uid::Uid;

use super::allowance::Allowance;
use super::index::Local;
use super::layout::{Hook, Layout};
use super::objects::{Direction, Policy};
use super::wiring;
use crate::family::IpFamily;

/// What the rules depend on, besides policies and pods.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Setting {
    pub families: Vec<IpFamily>,
    /// The node's own addresses, where those of Services are local to it as well, as with IPVS.
    pub beside_services: Option<Vec<IpAddr>>,
    /// Whether the table of the family `bridge` is in force.
    pub has_bridge_rules: bool,
}

impl Direction {
    fn name(self) -> &'static str {
        if self == Self::Ingress { "ingress" } else { "egress" }
    }

    /// The field that holds the address of the isolated pod.
    fn field(self) -> &'static str {
        if self == Self::Ingress { "daddr" } else { "saddr" }
    }

    fn peer_side(self) -> Side {
        if self == Self::Ingress { Side::Source } else { Side::Destination }
    }
}

/// It keeps what it has made of each policy, so it is good only while the policies stay the same.
#[derive(Default)]
pub(super) struct Compiler {
    pub setting: Setting,
    allowances: HashMap<(Uid, Direction), Allowance>,
}

/// The table of the family `inet`.
#[derive(Default)]
pub(super) struct Compiled {
    pub layout: Arc<Layout>,
    /// The addresses here that a policy selects.
    pub isolated: HashSet<IpAddr>,
    /// The bridge whose strays are dropped.
    pub sealed_bridge: Option<u32>,
}

impl Compiler {
    pub(super) fn new(setting: Setting) -> Self {
        Self { setting, allowances: HashMap::new() }
    }

    pub(super) fn compile<'a>(
        &mut self,
        policies: impl Iterator<Item = &'a Policy>,
        locals: &[Local],
    ) -> Compiled {
        let mut by_namespace: HashMap<&str, Vec<&Policy>> = HashMap::new();
        for policy in policies {
            by_namespace.entry(&policy.metadata.namespace).or_default().push(policy);
        }
        let mut layout = Layout::default();
        let mut isolated = HashSet::new();
        let sealed_bridge = wiring::sealed_bridge(locals);
        for direction in [Direction::Egress, Direction::Ingress] {
            let mut jumps = Vec::new();
            for local in locals {
                let policies = by_namespace.get(local.namespace).map_or(&[][..], Vec::as_slice);
                if let Some(rules) = self.isolation(&mut layout, direction, local, policies) {
                    jumps.push((local.address, layout.add_chain("isolated", rules)));
                    isolated.insert(local.address);
                }
            }
            let mut rules = self.dispatch(&mut layout, direction, &jumps);
            if direction == Direction::Egress {
                let rules = [self.not_to_the_node(), rules.clone()].concat();
                layout.hooks.push(Hook { name: "egress_to_node", place: "input priority 0", rules });
            } else {
                rules.extend(sealed_bridge.map(|bridge| format!("oif {bridge} drop")));
            }
            layout.hooks.push(Hook { name: direction.name(), place: "forward priority 0", rules });
            layout.counters.push(direction.name());
        }
        wiring::guard_routed(&mut layout, locals);
        if !self.setting.has_bridge_rules {
            wiring::guard_by_mac(&mut layout, locals);
        }
        Compiled { layout: Arc::new(layout), isolated, sealed_bridge }
    }

    /// Rules for what reaches the input hook and is no pod's call to its node.
    fn not_to_the_node(&self) -> Vec<String> {
        let mut rules = vec![
            // The node may use its own address in the pods' range.
            "iif lo accept".to_owned(),
            // A bridge hands frames for these MACs straight to the node, so their source has not been checked.
            "ether daddr & ff:ff:ff:ff:ff:f0 == 01:80:c2:00:00:00 drop".to_owned(),
        ];
        let Some(own) = &self.setting.beside_services else { return rules };
        for family in IpFamily::BOTH {
            let of_family = own.iter().filter(|address| IpFamily::of(**address) == family);
            let others: String =
                of_family.map(|address| format!("{} daddr != {address} ", family.header())).collect();
            rules.extend((!others.is_empty()).then(|| others + "accept"));
        }
        rules
    }

    /// A hook's rules. Every packet but a reply is judged, so a connection that is no longer allowed is cut.
    fn dispatch(&self, layout: &mut Layout, direction: Direction, jumps: &[(IpAddr, String)]) -> Vec<String> {
        let mut rules = vec!["ct direction reply accept".to_owned()];
        for family in &self.setting.families {
            let name = format!("{}_{}", direction.name(), family.header());
            let of_family = jumps.iter().filter(|(address, _)| IpFamily::of(*address) == *family);
            let elements =
                of_family.map(|(address, chain)| Element { jump: Some(chain.clone()), ..(*address).into() });
            layout.add_set(&name, SetType::Jumps(family.key()), elements);
            rules.push(format!("{} {} vmap @{name}", family.header(), direction.field()));
        }
        rules
    }

    /// The rules that judge the pod, if it is isolated. One whose labels are not known is shut in if it might be.
    fn isolation(
        &mut self,
        layout: &mut Layout,
        direction: Direction,
        local: &Local,
        of_namespace: &[&Policy],
    ) -> Option<Vec<Rule>> {
        let mut is_isolated = false;
        let mut rules = Vec::new();
        for policy in of_namespace {
            let Some(allowed) = policy.spec.rules(direction) else { continue };
            let Some(labels) = local.labels else {
                is_isolated = true;
                break;
            };
            if policy.spec.pod_selector.matches(labels) {
                is_isolated = true;
                let make =
                    || Allowance::of(allowed, local.namespace, direction.peer_side(), &self.setting.families);
                let allowance = self.allowances.entry((policy.metadata.uid, direction)).or_insert_with(make);
                let Some(chain) = &allowance.chain else { continue };
                if !layout.chains.contains_key(chain.as_str()) {
                    layout.include(&allowance.layout);
                }
                rules.push(Rule { steps: Vec::new(), verdict: Verdict::Jump(chain.clone()) });
            }
        }
        rules.sort();
        rules.dedup();
        let last = [
            (Step::Related, Verdict::Accept),
            (Step::NeighbourDiscovery, Verdict::Accept),
            (Step::Count(direction.name()), Verdict::Drop),
        ];
        rules.extend(last.map(|(step, verdict)| Rule { steps: vec![step], verdict }));
        is_isolated.then_some(rules)
    }
}
