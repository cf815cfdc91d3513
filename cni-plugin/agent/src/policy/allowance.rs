//! What one policy allows in one direction, as chains and sets.

use podpath_cni::netlink::{Rule as KernelRule, Side, Step, Verdict};
use podpath_rules::cidr;

use super::blocks;
use super::group::Members;
use super::layout::Layout;
use super::objects::{NumberOrName, Peer, Port, Protocol, Rule};
use crate::family::IpFamily;

pub(super) struct Allowance {
    /// None if it allows nothing.
    pub chain: Option<String>,
    pub layout: Layout,
}

impl Allowance {
    /// `peer_side` is where a packet has the address of the isolated pod's peer.
    pub(super) fn of(rules: &[Rule], namespace: &str, peer_side: Side, families: &[IpFamily]) -> Self {
        let mut builder = Builder { layout: Layout::default(), namespace, peer_side, families };
        let rules: Vec<_> = rules.iter().flat_map(|rule| builder.rule(rule)).collect();
        let chain = (!rules.is_empty()).then(|| builder.layout.add_chain("policy", rules));
        Self { chain, layout: builder.layout }
    }
}

struct Builder<'a> {
    layout: Layout,
    namespace: &'a str,
    peer_side: Side,
    families: &'a [IpFamily],
}

impl Builder<'_> {
    fn rule(&mut self, rule: &Rule) -> Vec<KernelRule> {
        let accept = |steps| KernelRule { steps, verdict: Verdict::Accept };
        let ports: Vec<_> = rule.ports.iter().flat_map(|port| self.port(port)).collect();
        let mut on_peers: Vec<_> =
            self.peers(&rule.peers).into_iter().map(|peer| accept(vec![peer])).collect();
        if rule.peers.is_empty() {
            on_peers.push(accept(Vec::new()));
        }
        if rule.ports.is_empty() {
            return on_peers;
        }
        // Ports come first, since comparing one costs less than a lookup.
        let verdict = match on_peers.len() {
            0 => return Vec::new(),
            _ if rule.peers.is_empty() => Verdict::Accept,
            _ => Verdict::Jump(self.layout.add_chain("peers", on_peers)),
        };
        ports.into_iter().map(|steps| KernelRule { steps, verdict: verdict.clone() }).collect()
    }

    /// A match for each set of peers. A peer of a kind that we do not know has none, as the API asks.
    fn peers(&mut self, peers: &[Peer]) -> Vec<Step> {
        let side = self.peer_side;
        let is_in = |family: IpFamily, set| Step::AddressIn { is_v4: family == IpFamily::V4, side, set };
        let mut matches = Vec::new();
        let mut ranges = Vec::new();
        for peer in peers {
            let pods = peer.pod_selector.clone().unwrap_or_default();
            let members = match (&peer.namespace_selector, &peer.pod_selector, &peer.ip_block) {
                (Some(namespaces), ..) => Members::InNamespaces { namespaces: namespaces.clone(), pods },
                (None, Some(_), _) => Members::InNamespace { namespace: self.namespace.into(), pods },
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
                matches.push(is_in(*family, self.layout.add_group(*family, &members)));
            }
        }
        for family in self.families {
            let intervals = blocks::intervals(&ranges, *family);
            if !intervals.is_empty() {
                matches.push(is_in(*family, self.layout.add_blocks(*family, intervals)));
            }
        }
        matches
    }

    /// The steps of each rule that the port needs.
    fn port(&mut self, port: &Port) -> Vec<Vec<Step>> {
        let protocol = Step::Protocol(match port.protocol {
            Protocol::Tcp => 6,
            Protocol::Udp => 17,
            Protocol::Sctp => 132,
            Protocol::Unknown => return Vec::new(),
        });
        match &port.port {
            None => vec![vec![protocol]],
            Some(NumberOrName::Number(first)) => {
                vec![vec![protocol, Step::Ports(*first, port.end_port.unwrap_or_default().max(*first))]]
            }
            Some(NumberOrName::Name(name)) => {
                let members = Members::Port { name: name.clone(), protocol: port.protocol };
                let steps = |family: &IpFamily| {
                    let set = self.layout.add_group(*family, &members);
                    vec![protocol.clone(), Step::EndpointIn { is_v4: *family == IpFamily::V4, set }]
                };
                self.families.iter().map(steps).collect()
            }
        }
    }
}
