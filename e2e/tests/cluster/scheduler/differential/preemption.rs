//! The same node and the same victims. Stock starts afresh for each preemptor, so that its cache is never behind.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::scheduling::{self, STOCK, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use podpath_scheduler_core::{Profile, Settings};
use serde_json::{Value, json};

use super::oracle::Oracle;
use super::random::{APPS, NAMESPACES, Random};
use super::{Coverage, compare, rounds, world};

const PREEMPTORS_A_ROUND: u64 = 8;

#[test]
fn preemption_chooses_as_stock() {
    cluster::test(scheduling::spec(), async |cluster| {
        world::furnish(cluster).await?;
        let mut coverage = Coverage::default();
        for (seed, mut random) in rounds(24, PREEMPTORS_A_ROUND) {
            random.nodes = 5;
            world::populate(cluster, &mut random, 50, |random, pod| ranked(pod, random.rng.u8(1..=4)))
                .await?;
            budget(cluster, &mut random).await?;
            for index in 0..PREEMPTORS_A_ROUND {
                let pod = random.pod(&format!("new-{index}"));
                let mut pod = ranked(pod, random.rng.u8(3..=5));
                pod["spec"]["resources"] = Value::Null;
                pod["spec"]["containers"][0]["resources"] =
                    json!({"requests": {"cpu": random.pick(&["1500m", "3", "6"])}});
                try_preemptor(cluster, pod, &mut coverage)
                    .await
                    .with_context(|| format!("seed {seed}, pod {index}"))?;
            }
        }
        coverage.require(&["preemptions", "several victims", "over budget", "refusals"])
    });
}

fn ranked(pod: Value, priority: u8) -> Value {
    merged(pod, json!({"spec": {"priorityClassName": format!("p{priority}")}}))
}

async fn budget(cluster: &Cluster, random: &mut Random) -> Result<()> {
    let kind = world::kind("PodDisruptionBudget");
    world::clear(cluster, kind, &NAMESPACES).await?;
    for namespace in NAMESPACES {
        for app in &APPS[..2] {
            let budget =
                json!({"metadata": {"name": app}, "spec": {"selector": {"matchLabels": {"app": app}}}});
            cluster.create(kind, namespace, &budget).await?;
            let status = json!({"status": {"disruptionsAllowed": random.rng.u8(..2)}});
            cluster
                .client()
                .send(&Request::merge_patch(kind.path(namespace, app) + "/status", &status))
                .await?;
        }
    }
    Ok(())
}

async fn try_preemptor(cluster: &Cluster, pod: Value, coverage: &mut Coverage) -> Result<()> {
    scheduling::create_all(cluster, Kind::POD, "", [pod]).await?;
    let (mut state, pending) = world::read(cluster).await?;
    let (name, pod) = pending.iter().next().context("no pod")?;
    let profile = Profile::from(Settings::default().as_stocks());
    let mut oracle = Oracle::start(cluster, &json!({}))?;
    eventually("stock has tried the pod", async || {
        oracle.read_on()?;
        oracle.concluded().next().map(drop).context("it has not")
    })
    .await?;
    let ours =
        profile.decide(pod, &mut state).err().and_then(|why| profile.preempt(pod, &mut state, &why).ok());
    let node = ours.as_ref().map(|ours| state.host(ours.node).node.metadata.name.to_string());
    compare(&profile, &mut state, pod, &oracle.attempts[0], coverage)?;
    if let Some((ours, node)) = ours.zip(node) {
        let nominated = eventually("stock has nominated a node", async || {
            let status = cluster.get(&pod.reference().path()).await?["status"].take();
            Ok(status["nominatedNodeName"].as_str().context("it has not")?.to_owned())
        });
        let nominated = nominated.await?;
        ensure!(nominated == node, "we choose {node}, and stock {nominated}");
        // Only those that are not terminating need be deleted.
        let is_live = |victim: &String| {
            state
                .host(ours.node)
                .pods
                .iter()
                .any(|pod| pod.reference().to_string() == *victim && !pod.terminating)
        };
        let victims: BTreeSet<_> =
            ours.victims.iter().map(|victim| victim.reference().to_string()).filter(is_live).collect();
        eventually("stock has evicted our victims", async || {
            oracle.read_on()?;
            let stock: BTreeSet<_> = oracle
                .victims
                .get(name)
                .into_iter()
                .flatten()
                .filter(|victim| is_live(victim))
                .cloned()
                .collect();
            assert!(stock.is_subset(&victims), "we evict {victims:?}, and stock {stock:?}");
            ensure!(stock == victims, "we evict {victims:?}, and stock {stock:?}");
            Ok(())
        })
        .await?;
        let met = [
            ("preemptions", true),
            ("several victims", victims.len() > 1),
            ("over budget", ours.violations > 0),
        ];
        met.iter().filter(|(_, is_met)| *is_met).for_each(|(what, _)| coverage.note(what));
    }
    cluster.sandbox().kill(STOCK)?;
    let now = json!({"gracePeriodSeconds": 0}).to_string();
    Ok(cluster
        .client()
        .send(&Request::new(http::Method::DELETE, pod.reference().path(), now))
        .await
        .map(drop)?)
}
