//! Packets under random policies, beside the evaluator that `kubectl podpath reach` uses.

use std::net::IpAddr;

use anyhow::{Context, Result};
use podpath_client::api::Request;
use podpath_e2e::network_lab::{self, FAR, Lab, LabPod, POLICY, Party, Probe, node_addresses};
use podpath_objects::object::Kind;
use podpath_reach::Direction;
use serde_json::json;

use super::generator::{Generator, NAMESPACES};
use super::oracle::{Door, Oracle};
use super::{come_to_hold, forge, hold_at_once, ptp};

const HOST_PORT: u16 = 8080;
const NODE_PORT: u16 = 30_080;
/// The first pods are never replaced: the routed one, and the one that the ports lead to.
const LASTING_PODS: usize = 2;

struct Game<'a> {
    lab: &'a Lab,
    random: Generator,
    pods: Vec<LabPod>,
    /// The world outside, and node1.
    others: [Party; 2],
    policies: Vec<String>,
    names: usize,
}

impl Game<'_> {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn matrix(&self, oracle: &Oracle) -> Vec<Probe<'_>> {
        let mut probes = Vec::new();
        for from in &self.pods {
            let pods = self.pods.iter().filter(|to| to.path != from.path).map(|to| &to.party);
            probes.extend(pods.chain(&self.others).flat_map(|to| oracle.probes(&from.party, to)));
        }
        for from in &self.others {
            let routed_to = self.pods.iter().filter(|to| to.node != FAR);
            probes.extend(routed_to.flat_map(|to| oracle.probes(from, &to.party)));
        }
        probes
    }

    /// The server's host port, and its node port on each node.
    fn doors(&self) -> Result<Vec<Door<'_>>> {
        let server = &self.pods[1];
        let door = |(node, port, families): (usize, u16, usize)| {
            let addresses = node_addresses(node)
                .iter()
                .take(families)
                .map(|text| text.parse())
                .collect::<Result<Vec<IpAddr>, _>>()?;
            Ok(Door { party: server.party.reached_at(&addresses)?, node, port, server })
        };
        [(1, HOST_PORT, 2), (1, NODE_PORT, 1), (2, NODE_PORT, 1), (FAR, NODE_PORT, 1)]
            .into_iter()
            .map(door)
            .collect()
    }

    async fn check_doors(&self, oracle: &Oracle) -> Result<[usize; 2]> {
        let doors = self.doors()?;
        let mut probes = Vec::new();
        for from in self.pods.iter().filter(|from| from.path != self.pods[1].path) {
            // From behind the tunnel, a host port sees the pod's node.
            let doors = doors.iter().filter(|door| door.port != HOST_PORT || from.node != FAR);
            probes.extend(doors.flat_map(|door| oracle.probes_through(from, door)));
        }
        come_to_hold(&probes).await.context("through a node's port")?;
        Ok([false, true].map(|passes| probes.iter().filter(|probe| probe.should_pass == passes).count()))
    }

    /// One pod on node1's bridge poses as another, towards a third.
    fn check_forgery(&self, matrix: &[Probe], round: usize) -> Result<()> {
        let bridged: Vec<_> = self.pods[1..].iter().filter(|pod| pod.node == 1).collect();
        let [forger, victim, target] = [0, 1, 2].map(|offset| bridged[(round + offset) % bridged.len()]);
        let involves = |probe: &Probe, pod: &LabPod| {
            [probe.from, probe.to].iter().any(|party| party.role == pod.party.role)
        };
        let probes = matrix.iter().filter(|probe| involves(probe, victim) && !involves(probe, forger));
        forge(self.lab, forger, victim, &Vec::from_iter(probes.copied()), Some(&target.party))
    }

    async fn change(&mut self) -> Result<()> {
        let lab = self.lab;
        let namespace = self.random.pick(&NAMESPACES);
        let labels = json!({"metadata": {"labels": self.random.labels()}});
        match self.random.0.u8(..6) {
            0 => lab.patch(&Kind::NAMESPACE.path("", namespace), labels).await,
            1 | 2 => lab.patch(&self.pods[self.random.0.usize(..self.pods.len())].path, labels).await,
            3 if !self.policies.is_empty() => {
                let path = &self.policies[self.random.0.usize(..self.policies.len())];
                lab.patch(path, json!({"spec": {"ingress": self.random.policy()["ingress"]}})).await
            }
            _ => {
                let name = self.name();
                lab.add_policy(namespace, &name, self.random.policy()).await?;
                self.policies.push(POLICY.path(namespace, &name));
                if self.policies.len() > 5 {
                    let path = self.policies.swap_remove(self.random.0.usize(..5));
                    lab.cluster.client().send(&Request::new(http::Method::DELETE, path, "")).await?;
                }
                Ok(())
            }
        }
    }

    /// A new pod takes the addresses of one whose status still has them. Its first packets get one try.
    async fn replace_a_pod(&mut self) -> Result<usize> {
        let lab = self.lab;
        let old = self.pods.remove(self.random.0.usize(LASTING_PODS..self.pods.len()));
        lab.unwire(&old)?;
        let name = self.name();
        let namespace = self.random.pick(&NAMESPACES);
        let manifest = self.random.pod(namespace, &name, old.node);
        let new = lab.add_pod(&manifest, json!({"runtimeConfig": {"ips": old.party.addresses}})).await?;

        let oracle = Oracle::read(lab).await?;
        let mut probes = Vec::new();
        for (direction, is_out) in [(Direction::Egress, true), (Direction::Ingress, false)] {
            for other in &self.pods {
                let (from, to) = if is_out { (&new.party, &other.party) } else { (&other.party, &new.party) };
                // Another node may not have heard of it yet.
                let is_decided_here = |probe: &Probe| {
                    other.node == new.node
                        || !oracle.connection(probe).decide(direction, &oracle.policies).allows()
                };
                // TCP would try again.
                let first = oracle.probes(from, to).into_iter().filter(|probe| probe.protocol != "TCP");
                probes.extend(first.filter(is_decided_here));
            }
        }
        hold_at_once(&probes).context("a new pod's first packets")?;
        let count = probes.len();
        lab.patch(&format!("{}/status", old.path), json!({"status": {"phase": "Succeeded"}})).await?;
        lab.publish(&new).await?;
        self.pods.push(new);
        Ok(count)
    }
}

/// Starts a pod on node1 with a host port and a node port, and kube-proxy in the mode that kind and kubeadm choose.
async fn start_server(lab: &Lab, random: &mut Generator) -> Result<LabPod> {
    let protocols = ["TCP", "UDP"];
    let mappings = protocols
        .map(|it| json!({"hostPort": HOST_PORT, "containerPort": 80, "protocol": it.to_lowercase()}));
    let server = lab
        .add_pod(&random.pod("x", "server", 1), json!({"runtimeConfig": {"portMappings": mappings}}))
        .await?;
    lab.publish(&server).await?;
    let ports = protocols
        .map(|it| json!({"name": it.to_lowercase(), "protocol": it, "port": 80, "nodePort": NODE_PORT}));
    let service = json!({"metadata": {"name": "server"}, "spec": {"type": "NodePort", "ports": ports}});
    lab.cluster.create(Kind::SERVICE, "x", &service).await?;
    let slice = json!({
        "metadata": {"name": "server", "labels": {"kubernetes.io/service-name": "server"}},
        "addressType": "IPv4", "endpoints": [{"addresses": [server.party.addresses[0]]}], "ports": ports,
    });
    lab.cluster.create(Kind::ENDPOINT_SLICE, "x", &slice).await?;
    for node in lab.cluster.nodes() {
        // Otherwise it drops what is invalid to connection tracking, as the probes' SCTP packets are.
        lab.cluster.start_kube_proxy(node, &["--proxy-mode=iptables", "--conntrack-tcp-be-liberal"])?;
    }
    Ok(server)
}

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn packets_pass_just_where_the_evaluator_allows() {
    network_lab::test(3, async |lab| {
        let seed = number("PODPATH_SEED", 1);
        let mut random = Generator(fastrand::Rng::with_seed(seed));
        for namespace in NAMESPACES {
            lab.cluster.create_namespace(namespace, json!({})).await?;
        }
        let routed = lab.add_stock_pod(&random.pod("x", "routed", 1), &ptp(1)).await?;
        // So that the agents enforce throughout.
        lab.add_policy("default", "idle", json!({})).await?;
        // From halfway on, it is node2 that lacks it.
        lab.set_bridge_filtering(1, false)?;
        lab.start_agents(&[]).await?;
        let server = start_server(lab, &mut random).await?;
        let others = [lab.outside()?, lab.node_party(1)?];
        let mut game =
            Game { lab, random, pods: vec![routed, server], others, policies: Vec::new(), names: 0 };
        for (index, node) in [1, 1, 2, 2, 3, 3].into_iter().enumerate() {
            let name = game.name();
            game.pods.push(lab.run_pod(&game.random.pod(NAMESPACES[index % 3], &name, node)).await?);
        }
        let mut counts = [0; 2];
        let mut first_packets = 0;
        let mut door_counts = [0; 2];
        let rounds = number("PODPATH_ROUNDS", 20);
        for round in 0..rounds {
            let context = || format!("round {round} of seed {seed}");
            if round == rounds / 2 {
                lab.set_bridge_filtering(1, true)?;
                lab.set_bridge_filtering(2, false)?;
                lab.start_agents(&[]).await?;
            }
            for _ in 0..4 {
                game.change().await?;
            }
            let oracle = Oracle::read(lab).await?;
            let probes = game.matrix(&oracle);
            come_to_hold(&probes).await.with_context(context)?;
            probes.iter().for_each(|probe| counts[usize::from(probe.should_pass)] += 1);
            let [denied, allowed] = game.check_doors(&oracle).await.with_context(context)?;
            door_counts = [door_counts[0] + denied, door_counts[1] + allowed];
            if round % 2 == 0 {
                game.check_forgery(&probes, round as usize).with_context(context)?;
            }
            if round % 5 == 4 {
                (1..=3)
                    .try_for_each(|node| lab.cluster.sandbox().kill(&format!("node{node}-podpath-node")))?;
                hold_at_once(&probes).context("with no agent").with_context(context)?;
                lab.start_agents(&[]).await?;
                hold_at_once(&probes).context("after a restart").with_context(context)?;
            }
            if round % 2 == 1 {
                // Changes that the matrix does not show may still be on their way, and a fresh agent has them all.
                lab.start_agents(&[]).await?;
                first_packets += game.replace_a_pod().await.with_context(context)?;
            }
        }
        let [denied, allowed] = counts;
        eprintln!(
            "{allowed} allowed, {denied} denied, {first_packets} first packets, {door_counts:?} through ports"
        );
        assert!(
            denied.min(allowed) * 10 > denied + allowed && first_packets > 0 && !door_counts.contains(&0),
            "the policies tell little apart"
        );
        Ok(())
    });
}
