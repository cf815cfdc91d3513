//! What should become of a packet, by the evaluator that `kubectl podpath reach` uses.

use std::net::IpAddr;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{Api, ResourceExt};
use podpath_e2e::network_lab::{Lab, LabPod, PORTS, PROTOCOLS, Party, Probe, Role};
use podpath_reach::{Connection, Direction, End, Host};

/// A node's port that leads to port 80 of a pod.
pub(super) struct Door<'a> {
    /// The pod, at the node's addresses.
    pub party: Party,
    pub node: usize,
    pub port: u16,
    pub server: &'a LabPod,
}

pub(super) struct Oracle {
    pods: Vec<Pod>,
    namespaces: Vec<Namespace>,
    pub policies: Vec<NetworkPolicy>,
}

impl Oracle {
    pub(super) async fn read(lab: &Lab) -> Result<Self> {
        let all = Default::default();
        Ok(Self {
            pods: Api::all(lab.cluster.kube()).list(&all).await?.items,
            namespaces: Api::all(lab.cluster.kube()).list(&all).await?.items,
            policies: Api::all(lab.cluster.kube()).list(&all).await?.items,
        })
    }

    fn end<'a>(&'a self, party: &'a Party, family: usize) -> End<'a> {
        let host = match &party.role {
            Role::Pod { namespace, name } => Host::Pod {
                pod: self.pods.iter().find(|pod| pod.name_any() == *name).unwrap(),
                namespace_labels: self
                    .namespaces
                    .iter()
                    .find(|it| it.name_any() == *namespace)
                    .unwrap()
                    .labels(),
            },
            Role::Node(name) => Host::Node(name),
            Role::Outside => Host::Outside,
        };
        End { host, address: party.addresses[family] }
    }

    pub(super) fn connection<'a>(&'a self, probe: &Probe<'a>) -> Connection<'a> {
        let Probe { from, to, family, protocol, port, .. } = *probe;
        Connection { from: self.end(from, family), to: self.end(to, family), protocol, port }
    }

    pub(super) fn probes<'a>(&self, from: &'a Party, to: &'a Party) -> Vec<Probe<'a>> {
        let mut probes = Vec::new();
        for family in 0..2 {
            for (protocol, port) in
                PROTOCOLS.into_iter().flat_map(|protocol| PORTS.map(|port| (protocol, port)))
            {
                let probe = Probe { from, to, family, protocol, port, should_pass: true };
                probes
                    .push(Probe { should_pass: self.connection(&probe).is_allowed(&self.policies), ..probe });
            }
        }
        probes
    }

    /// Egress is judged on the sender's node, by what that knows of the destination. A door that leads on to another node
    /// gives the packet its own gateway's address.
    pub(super) fn probes_through<'a>(&self, from: &'a LabPod, door: &'a Door) -> Vec<Probe<'a>> {
        let node_name = format!("node{}", door.node);
        let mut probes = Vec::new();
        for family in 0..door.party.addresses.len() {
            for protocol in ["TCP", "UDP"] {
                let probe = Probe {
                    from: &from.party,
                    to: &door.party,
                    family,
                    protocol,
                    port: door.port,
                    should_pass: true,
                };
                let translated = || self.connection(&Probe { to: &door.server.party, port: 80, ..probe });
                let mut leaving = translated();
                if from.node != door.node {
                    leaving.to = End { host: Host::Node(&node_name), address: door.party.addresses[family] };
                    leaving.port = door.port;
                }
                let mut arriving = translated();
                if door.node != door.server.node {
                    arriving.from =
                        End { host: Host::Outside, address: IpAddr::from([10, 244, door.node as u8, 1]) };
                }
                let should_pass = leaving.decide(Direction::Egress, &self.policies).allows()
                    && arriving.decide(Direction::Ingress, &self.policies).allows();
                probes.push(Probe { should_pass, ..probe });
            }
        }
        probes
    }
}
