//! Devices. Stock's log is replayed for the feasible nodes. Then our scheduler gets the same pods, and the
//! allocations of both must be valid. Any of several equal devices is right, so their names are not compared.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::devices::{self, CLAIM, CLASS, SLICE};
use podpath_e2e::scheduling::{self, STOCK, create_all};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::Kind;
use podpath_scheduler_core::Profile;
use podpath_scheduler_core::model::Object;
use serde_json::{Value, json};

use super::oracle::Oracle;
use super::random_devices::{NODES, RandomDevices};
use super::validity::Validity;
use super::{Coverage, rounds, world};
use crate::scheduler::scene::condition;

const PODS_A_ROUND: u64 = 20;

struct Round {
    namespace: String,
    slices: Vec<Value>,
    claims: Vec<Value>,
    pods: Vec<Value>,
}

#[test]
fn devices_are_found_as_by_stock() {
    cluster::test(devices::spec(), async |cluster| {
        create_nodes(cluster).await?;
        let mut coverage = Coverage::default();
        let seeds: Vec<_> = rounds(160, PODS_A_ROUND).collect();
        // Rounds have drivers of their own, so several share one start of each scheduler.
        for (index, batch) in seeds.chunks(3).enumerate() {
            let is_gated = index % 3 != 0;
            let has_shares = index % 3 == 2;
            let mut made = Vec::new();
            for (seed, random) in batch {
                let random = RandomDevices {
                    rng: random.rng.clone(),
                    driver: format!("d{seed}.example.com"),
                    is_gated,
                    has_partitions: is_gated && !has_shares && seed % 2 == 0,
                    has_shares,
                    is_for_stock: true,
                };
                made.push(Round::make(cluster, *seed, random).await?);
            }
            let gates = devices::GATES.replace("Capacity=true", &format!("Capacity={has_shares}"));
            compare(cluster, &made, is_gated.then_some(gates.as_str()), &mut coverage).await?;
        }
        #[rustfmt::skip]
        return coverage.require(&[
            "placements", "refusals", "a choice of nodes", "ExactCount", "All", "firstAvailable", "matchAttribute",
            "adminAccess", "a pool that spans nodes", "a tolerated taint", "a share", "a partition",
        ]);
    });
}

#[test]
fn partitions_with_taints_and_constraints_are_allocated_validly() {
    cluster::test(devices::spec(), async |cluster| {
        create_nodes(cluster).await?;
        let mut made = Vec::new();
        for (seed, random) in rounds(160, PODS_A_ROUND) {
            let random = RandomDevices {
                rng: random.rng,
                driver: format!("d{seed}.example.com"),
                is_gated: true,
                has_partitions: true,
                has_shares: false,
                is_for_stock: false,
            };
            made.push(Round::make(cluster, seed, random).await?);
        }
        let mut coverage = Coverage::default();
        give_to_ours(cluster, &made, &mut coverage).await?;
        coverage.require(&["a tainted partition", "an aligned partition"])
    });
}

async fn create_nodes(cluster: &Cluster) -> Result<()> {
    let node = |index: usize| {
        let rack = json!({"metadata": {"labels": {"rack": (index % 2).to_string()}}});
        scheduling::node(&format!("node-{index}"), rack)
    };
    create_all(cluster, Kind::NODE, "", (0..NODES).map(node)).await
}

async fn compare(
    cluster: &Cluster,
    rounds: &[Round],
    gates: Option<&str>,
    coverage: &mut Coverage,
) -> Result<()> {
    for round in rounds {
        round.submit(cluster, "stock").await?;
    }
    replay(cluster, gates, coverage).await?;
    for round in rounds {
        round.check(cluster, "stock", &mut Coverage::default()).await.context("of stock")?;
        round.withdraw(cluster, "stock").await?;
    }
    give_to_ours(cluster, rounds, coverage).await
}

async fn give_to_ours(cluster: &Cluster, rounds: &[Round], coverage: &mut Coverage) -> Result<()> {
    for round in rounds {
        round.submit(cluster, "ours").await?;
    }
    cluster.start_stage_with(Stage::Scheduler, &["--leader-elect=false"]).await?;
    eventually("ours has tried every pod", async || {
        let is_tried = |pod: &Value| {
            pod["spec"]["nodeName"].is_string() || condition(pod, "PodScheduled")["reason"] == "Unschedulable"
        };
        let untried = cluster.list(Kind::POD, "").await?.into_iter().find(|pod| !is_tried(pod));
        untried.map_or(Ok(()), |pod| Err(anyhow::anyhow!("{}", pod["status"])))
    })
    .await?;
    cluster.sandbox().kill(Stage::Scheduler.program())?;
    for round in rounds {
        round.check(cluster, "ours", coverage).await.context("of ours")?;
        round.withdraw(cluster, "ours").await?;
    }
    world::clear(cluster, SLICE, &[""]).await
}

async fn replay(cluster: &Cluster, gates: Option<&str>, coverage: &mut Coverage) -> Result<()> {
    let (mut state, pending) = world::read(cluster).await?;
    for kind in [CLASS, SLICE, CLAIM] {
        for object in cluster.list(kind, "").await? {
            state.apply(Object::read(kind, &object.to_string())?);
        }
    }
    let mut oracle = Oracle::start_with(cluster, &json!({}), gates.as_slice())?;
    for pod in cluster.list(Kind::POD, "").await? {
        give_to_stock(cluster, &pod, &mut oracle).await?;
    }
    cluster.sandbox().kill(STOCK)?;
    let key = |claim: &Value| {
        format!("{}/{}", text(&claim["metadata"]["namespace"]), text(&claim["metadata"]["name"]))
    };
    let claims: HashMap<_, _> =
        cluster.list(CLAIM, "").await?.into_iter().map(|claim| (key(&claim), claim)).collect();
    let nodes = state.nodes();
    for attempt in oracle.concluded() {
        let own: Vec<_> =
            [0, 1].iter().filter_map(|index| claims.get(&format!("{}-{index}", attempt.pod))).collect();
        let failures = Profile::default()
            .failures(&pending[&attempt.pod], &mut state, &nodes)
            .map_err(anyhow::Error::msg)?;
        let feasible = nodes.iter().zip(failures).filter(|(_, failures)| failures.is_empty());
        let ours: BTreeSet<_> =
            feasible.map(|(node, _)| state.host(*node).node.metadata.name.to_string()).collect();
        let chosen = attempt.result.as_ref().context("no result")?;
        let stock: BTreeSet<_> = attempt.scores.keys().chain(chosen).cloned().collect();
        let specs = Value::from_iter(own.iter().map(|claim| claim["spec"].clone()));
        if let Some(node) = ours.symmetric_difference(&stock).next() {
            let mut slices = cluster.list(SLICE, "").await?;
            let driver = |slice: &Value| specs.to_string().contains(text(&slice["spec"]["driver"]));
            slices.retain(|slice| slice["spec"]["nodeName"] == **node && driver(slice));
            let slices = Value::from_iter(slices.iter().map(|slice| slice["spec"].clone()));
            bail!("for {} we find {ours:?}, and stock {stock:?}: {chosen:?}\n{specs}\n{slices}", attempt.pod);
        }
        coverage.note(["refusals", "placements", "a choice of nodes"][stock.len().min(2)]);
        for claim in own.iter().filter(|_| chosen.is_ok()) {
            state.apply(Object::read(CLAIM, &claim.to_string())?);
        }
    }
    Ok(())
}

/// One at a time: stock 1.34 may give a device twice if it decides while an earlier claim is being written.
async fn give_to_stock(cluster: &Cluster, pod: &Value, oracle: &mut Oracle<'_>) -> Result<()> {
    let namespace = text(&pod["metadata"]["namespace"]);
    let name = text(&pod["metadata"]["name"]);
    let path = Kind::POD.path(namespace, name);
    let client = cluster.client();
    client.send(&Request::merge_patch(path.clone(), &json!({"spec": {"schedulingGates": null}}))).await?;
    let is_placed = eventually("stock is done with the pod", async || {
        oracle.read_on()?;
        assert!(cluster.sandbox().exit_status(STOCK)?.is_none(), "stock has died");
        let attempt = oracle.concluded().find(|attempt| attempt.pod == format!("{namespace}/{name}"));
        let is_placed = attempt.context("it has not tried it")?.result.as_ref().is_some_and(Result::is_ok);
        ensure!(!is_placed || cluster.get(&path).await?["spec"]["nodeName"].is_string(), "it is binding");
        Ok(is_placed)
    });
    if !is_placed.await? {
        client.send(&Request::new(http::Method::DELETE, path, "")).await?;
    }
    Ok(())
}

impl Round {
    async fn make(cluster: &Cluster, seed: u64, mut random: RandomDevices) -> Result<Self> {
        cluster.create(CLASS, "", &random.class()).await?;
        let mut round = Self {
            namespace: format!("seed-{seed}"),
            slices: random.slices(),
            claims: Vec::new(),
            pods: Vec::new(),
        };
        create_all(cluster, SLICE, "", round.slices.clone()).await?;
        for pod in (0..PODS_A_ROUND).map(|index| format!("p{index}")) {
            let mut specs = vec![random.claim_spec()];
            let second = random.claim_spec();
            // In stock, admin access takes a device from the pod's later claims.
            if random.rng.u8(..4) == 0 && !format!("{}{second}", specs[0]).contains("adminAccess") {
                specs.push(second);
            }
            let mut uses = Vec::new();
            for (index, spec) in specs.into_iter().enumerate() {
                let name = format!("{pod}-{index}");
                uses.push(json!({"name": name, "resourceClaimName": name}));
                round.claims.push(devices::claim(&name, spec));
            }
            round.pods.push(scheduling::pod(&pod, "1m", json!({"spec": {"resourceClaims": uses}})));
        }
        Ok(round)
    }

    fn namespace(&self, side: &str) -> String {
        format!("{}-{side}", self.namespace)
    }

    async fn submit(&self, cluster: &Cluster, side: &str) -> Result<()> {
        let namespace = self.namespace(side);
        cluster.create_namespace(&namespace, json!({"resource.kubernetes.io/admin-access": "true"})).await?;
        create_all(cluster, CLAIM, &namespace, self.claims.clone()).await?;
        let gates = if side == "stock" { json!([{"name": "example.com/turn"}]) } else { json!([]) };
        let pods =
            self.pods.iter().map(|pod| merged(pod.clone(), json!({"spec": {"schedulingGates": gates}})));
        create_all(cluster, Kind::POD, &namespace, pods).await
    }

    async fn check(&self, cluster: &Cluster, side: &str, coverage: &mut Coverage) -> Result<()> {
        let namespace = self.namespace(side);
        let nodes = cluster.list(Kind::NODE, "").await?;
        let claims = cluster.list(CLAIM, &namespace).await?;
        let mut validity = Validity::of(&self.slices, side == "stock");
        for pod in cluster.list(Kind::POD, &namespace).await? {
            let Some(node) = nodes.iter().find(|node| node["metadata"]["name"] == pod["spec"]["nodeName"])
            else {
                continue;
            };
            for used in items(&pod["spec"]["resourceClaims"]) {
                let claim = claims
                    .iter()
                    .find(|claim| claim["metadata"]["name"] == used["name"])
                    .context("no claim")?;
                ensure!(
                    claim["status"]["reservedFor"][0]["uid"] == pod["metadata"]["uid"],
                    "{claim} is not reserved"
                );
                let about = || format!("in {namespace}: {} has {}", claim["spec"], claim["status"]);
                validity.check(claim, node, coverage).with_context(about)?;
            }
        }
        Ok(())
    }

    /// As kube-controller-manager would, which does not run here.
    async fn withdraw(&self, cluster: &Cluster, side: &str) -> Result<()> {
        let namespace = self.namespace(side);
        world::clear(cluster, Kind::POD, &[&namespace]).await?;
        for claim in
            cluster.list(CLAIM, &namespace).await?.iter().filter(|it| it["status"]["allocation"].is_object())
        {
            let path = CLAIM.path(&namespace, text(&claim["metadata"]["name"])) + "/status";
            cluster.client().send(&Request::merge_patch(path, &json!({"status": null}))).await?;
        }
        Ok(())
    }
}
