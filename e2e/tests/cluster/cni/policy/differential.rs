//! Packets under random policies, beside the evaluator that `kubectl podpath reach` uses.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{Api, ResourceExt};
use podpath_client::api::Request;
use podpath_e2e::network_lab::{self, FAR, Lab, LabPod, POLICY, PORTS, PROTOCOLS, Party, Probe, Role};
use podpath_objects::object::Kind;
use podpath_reach::{Connection, Direction, End, Host};
use serde_json::json;

use super::generator::{Generator, NAMESPACES};
use super::{come_to_hold, hold_at_once, ptp};

struct Oracle {
    pods: Vec<Pod>,
    namespaces: Vec<Namespace>,
    policies: Vec<NetworkPolicy>,
}

impl Oracle {
    async fn read(lab: &Lab) -> Result<Self> {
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

    fn connection<'a>(&'a self, probe: &Probe<'a>) -> Connection<'a> {
        let Probe { from, to, family, protocol, port, .. } = *probe;
        Connection { from: self.end(from, family), to: self.end(to, family), protocol, port }
    }

    fn probes<'a>(&self, from: &'a Party, to: &'a Party) -> Vec<Probe<'a>> {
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
}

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
        // The first is the routed one.
        let old = self.pods.remove(self.random.0.usize(1..self.pods.len()));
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
        lab.start_agents(&[]).await?;
        let others = [lab.outside()?, lab.node_party(1)?];
        let mut game = Game { lab, random, pods: vec![routed], others, policies: Vec::new(), names: 0 };
        for (index, node) in [1, 1, 1, 2, 2, 3, 3].into_iter().enumerate() {
            let name = game.name();
            game.pods.push(lab.run_pod(&game.random.pod(NAMESPACES[index % 3], &name, node)).await?);
        }
        let mut counts = [0; 2];
        let mut first_packets = 0;
        for round in 0..number("PODPATH_ROUNDS", 20) {
            let context = || format!("round {round} of seed {seed}");
            for _ in 0..4 {
                game.change().await?;
            }
            let probes = game.matrix(&Oracle::read(lab).await?);
            come_to_hold(&probes).await.with_context(context)?;
            probes.iter().for_each(|probe| counts[usize::from(probe.should_pass)] += 1);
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
        eprintln!("{allowed} allowed, {denied} denied, {first_packets} first packets");
        assert!(
            denied.min(allowed) * 10 > denied + allowed && first_packets > 0,
            "the policies tell little apart"
        );
        Ok(())
    });
}
