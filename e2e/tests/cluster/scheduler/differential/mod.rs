//! Our core against the real kube-scheduler, on seeded random clusters.
//!
//! Stock schedules a round's pods. Its log is then replayed: our core decides each attempt on the same state,
//! the two are compared, and stock's pick is adopted so that the states stay in step.
//!
//! `DIFFERENTIAL_PODS` and `DIFFERENTIAL_SEED` make a longer or another run.

mod devices;
mod oracle;
mod preemption;
mod random;
mod random_devices;
mod storage;
mod validity;
mod world;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::scheduling::{self, STOCK, ZONE, create_all};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use podpath_scheduler_core::config::Config;
use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::{Placement, Profile, Ranking, State};
use serde_json::{Value, json};

use self::oracle::{Attempt, Oracle, Scores};
use self::random::Random;

const PODS_A_ROUND: u64 = 100;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// A generator for each round that it takes to make `pods`, or as many as are asked for.
fn rounds(pods: u64, a_round: u64) -> impl Iterator<Item = (u64, Random)> {
    let first = setting("DIFFERENTIAL_SEED", 1);
    (first..first + setting("DIFFERENTIAL_PODS", pods).div_ceil(a_round)).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        (seed, Random { nodes: rng.usize(5..25), rng })
    })
}

/// How often each plugin told nodes apart and each message was seen, to show that the run had teeth.
#[derive(Debug, Default)]
struct Coverage(BTreeMap<String, usize>);

impl Coverage {
    fn note(&mut self, what: &str) {
        *self.0.entry(what.to_owned()).or_default() += 1;
    }

    fn require(&self, expected: &[&str]) -> Result<()> {
        println!("{self:#?}");
        let missing: Vec<_> =
            expected.iter().filter(|what| !self.0.keys().any(|seen| seen.contains(**what))).collect();
        ensure!(missing.is_empty(), "the run never met {missing:?}");
        Ok(())
    }
}

#[test]
fn the_default_profile_decides_as_stock() {
    cluster::test(scheduling::spec(), async |cluster| {
        world::furnish(cluster).await?;
        let mut coverage = Coverage::default();
        for (seed, mut random) in rounds(500, PODS_A_ROUND) {
            world::fill(cluster, &mut random, PODS_A_ROUND).await?;
            replay(cluster, &json!({}), &mut coverage).await.with_context(|| format!("seed {seed}"))?;
        }
        #[rustfmt::skip]
        return coverage.require(&[
            "TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity",
            "BalancedAllocation", "ImageLocality", "unschedulable", "untolerated taint", "node affinity/selector",
            "plugin(s) [NodeAffinity]", "free ports", "Too many pods", "Insufficient cpu", "Insufficient memory",
            "Insufficient ephemeral-storage", "example.com/gpu", "hugepages-2Mi", "missing required label",
            "spread constraints", "pod affinity rules", "pod anti-affinity rules", "existing pods anti-affinity",
        ]);
    });
}

#[test]
fn a_large_cluster_is_sampled_as_by_stock() {
    const PODS: u64 = 60;
    cluster::test(scheduling::spec(), async |cluster| {
        world::furnish(cluster).await?;
        let mut coverage = Coverage::default();
        for (seed, mut random) in rounds(PODS, PODS) {
            random.nodes = random.rng.usize(260..320);
            world::populate(cluster, &mut random, 150, |_, pod| pod).await?;
            let pods = (0..PODS).map(|index| random.pod(&format!("new-{index}")));
            create_all(cluster, Kind::POD, "", pods).await?;
            let by_size = json!({"percentageOfNodesToScore": 0});
            replay(cluster, &by_size, &mut coverage).await.with_context(|| format!("seed {seed}"))?;
        }
        coverage.require(&["samples", "refusals", "PodTopologySpread", "InterPodAffinity"])
    });
}

#[test]
fn configured_profiles_decide_as_stock() {
    let args = |name: &str, args: Value| json!({"name": name, "args": args});
    let weights = json!([{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": "example.com/gpu", "weight": 5}, {"name": "ephemeral-storage"}, {"name": "pods"}]);
    let most =
        args("NodeResourcesFit", json!({"scoringStrategy": {"type": "MostAllocated", "resources": weights}}));
    let shape = [(10, 2), (60, 10), (90, 0)].map(|(x, y)| json!({"utilization": x, "score": y}));
    let ratio = json!({"type": "RequestedToCapacityRatio", "resources": weights, "requestedToCapacityRatio": {"shape": shape}});
    let spread = |key, when| json!({"maxSkew": 2, "topologyKey": key, "whenUnsatisfiable": when, "matchLabelKeys": ["rev"]});
    let disk =
        |operator| json!({"matchExpressions": [{"key": "disk", "operator": operator, "values": ["hdd"]}]});
    let added = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [disk("NotIn")]},
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 7, "preference": {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}}],
    });
    let profiles = [
        json!({"pluginConfig": [most]}),
        json!({
            "pluginConfig": [
                args("NodeResourcesFit", json!({"scoringStrategy": ratio, "ignoredResourceGroups": ["example.com"]})),
                args("NodeResourcesBalancedAllocation", json!({"resources": [{"name": "cpu"}, {"name": "memory"}, {"name": "ephemeral-storage"}]})),
                args("InterPodAffinity", json!({"hardPodAffinityWeight": 40, "ignorePreferredTermsOfExistingPods": true})),
            ],
            "plugins": {
                "multiPoint": {"enabled": [{"name": "TaintToleration"}, {"name": "ImageLocality", "weight": 4}], "disabled": [{"name": "NodePorts"}]},
                "filter": {"enabled": [{"name": "NodeResourcesFit"}]},
                "score": {"enabled": [{"name": "NodeResourcesFit", "weight": 9}], "disabled": [{"name": "NodeAffinity"}]},
            },
        }),
        json!({"pluginConfig": [
            args("NodeAffinity", json!({"addedAffinity": added})),
            args("PodTopologySpread", json!({"defaultingType": "List", "defaultConstraints": [spread(ZONE, "DoNotSchedule"), spread("rack", "ScheduleAnyway")]})),
        ]}),
    ];
    cluster::test(scheduling::spec(), async |cluster| {
        world::furnish(cluster).await?;
        let mut coverage = Coverage::default();
        for ((seed, mut random), profile) in rounds(300, PODS_A_ROUND).zip(profiles.iter().cycle()) {
            world::fill(cluster, &mut random, PODS_A_ROUND).await?;
            replay(cluster, profile, &mut coverage)
                .await
                .with_context(|| format!("seed {seed}, {profile}"))?;
        }
        coverage.require(&["NodeResourcesFit", "scheduler-enforced", "PodTopologySpread"])
    });
}

#[test]
fn volumes_are_found_as_by_stock() {
    cluster::test(scheduling::spec(), async |cluster| {
        tokio::try_join!(world::furnish(cluster), storage::furnish(cluster))?;
        let mut coverage = Coverage::default();
        for (seed, mut random) in rounds(200, PODS_A_ROUND) {
            world::populate(cluster, &mut random, 12, storage::with_bound_volumes).await?;
            storage::populate(cluster, &mut random, PODS_A_ROUND).await?;
            replay(cluster, &json!({}), &mut coverage).await.with_context(|| format!("seed {seed}"))?;
        }
        #[rustfmt::skip]
        return coverage.require(&[
            "placements", "PersistentVolume's node affinity", "available persistent volumes", "free storage", "volume zone",
            "max volume count", "ReadWriteOncePod", "unbound immediate", "ephemeral volume controller", "not owner", "not found",
        ]);
    });
}

/// Has stock, with these fields in its profile, try every pending pod, and checks each of its attempts.
async fn replay(cluster: &Cluster, fields: &Value, coverage: &mut Coverage) -> Result<()> {
    let (mut state, pending) = world::read(cluster).await?;
    let mut oracle = Oracle::start(cluster, fields)?;
    eventually("stock has tried every pod", async || {
        oracle.read_on()?;
        let tried: HashSet<_> = oracle.concluded().map(|attempt| &attempt.pod).collect();
        ensure!(tried.len() == pending.len(), "it has tried {} of {}", tried.len(), pending.len());
        Ok(())
    })
    .await?;
    cluster.sandbox().kill(STOCK)?;
    let file = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [fields]});
    let profile = Profile::from(Config::parse(&file.to_string())?.profiles.remove(0).as_stocks());
    pending.keys().for_each(|_| coverage.note("pods"));
    for attempt in oracle.concluded() {
        let pod = &pending[&attempt.pod];
        compare(&profile, &mut state, pod, attempt, coverage).with_context(|| format!("{pod:?}"))?;
    }
    Ok(())
}

fn compare(
    profile: &Profile,
    state: &mut State,
    pod: &Arc<Pod>,
    stock: &Attempt,
    coverage: &mut Coverage,
) -> Result<()> {
    match (profile.decide(pod, state), stock.result.as_ref().context("no result")?) {
        (Ok(ours), Ok(node)) => {
            let ours = on_stocks_sample(ours, profile, state, pod, stock, coverage)?;
            let scores = scores(&ours.ranking, state);
            for name in scores.keys().chain(stock.scores.keys()) {
                let ours = scores.get(name);
                let stock = stock.scores.get(name);
                ensure!(ours == stock, "on {name} we score {ours:?}, and stock {stock:?}");
            }
            let best: Vec<_> = ours.ranking.best().collect();
            let is_best = state.host_named(&node.as_str().into()).is_some_and(|host| best.contains(&host.id));
            ensure!(is_best && best.contains(&ours.node), "{node} and our pick are not both among the best");
            let telling = ours
                .ranking
                .scores
                .iter()
                .filter(|(_, points)| points.iter().any(|other| *other != points[0]));
            telling.for_each(|(plugin, _)| coverage.note(plugin));
            coverage.note("placements");
            let id = state.host_named(&node.as_str().into()).context("no such node")?.id;
            state.volume_bindings(pod, id).iter().for_each(|promise| state.storage.assume(promise, true));
            state.place(pod.clone(), &node.as_str().into());
        }
        (Err(diagnosis), Err(message)) => {
            let why_not = profile.preempt(pod, state, &diagnosis).err().map(|why| why.to_string());
            let ours = format!("{diagnosis}{}", why_not.unwrap_or_default());
            // After turning the pod itself down, stock goes on with an internal error in place of a reason.
            let same = ours == *message
                || (diagnosis.rejection.is_some() && *message == format!("{diagnosis} not found"));
            ensure!(same, "we say\n  {ours}\nand stock\n  {message}");
            diagnosis.reasons.iter().for_each(|(reason, _)| coverage.note(&reason.to_string()));
            diagnosis
                .rejection
                .iter()
                .for_each(|why| coverage.note(&why.to_string().replace(|c: char| c.is_ascii_digit(), "")));
            coverage.note("refusals");
        }
        (Ok(ours), Err(message)) => {
            bail!("we find {:?}, and stock says {message}", scores(&ours.ranking, state).keys())
        }
        (Err(diagnosis), Ok(node)) => bail!("we say {diagnosis} and stock finds {node}"),
    }
    Ok(())
}

/// Where more nodes are feasible than are sampled, each side has a sample of its own. Both must be feasible and
/// of the right size, and ours is then replaced by what we make of stock's.
fn on_stocks_sample(
    ours: Placement,
    profile: &Profile,
    state: &mut State,
    pod: &Pod,
    stock: &Attempt,
    coverage: &mut Coverage,
) -> Result<Placement> {
    let nodes = state.nodes();
    let failures = profile.failures(pod, state, &nodes).map_err(anyhow::Error::msg)?;
    let feasible = nodes.iter().zip(failures).filter(|(_, failures)| failures.is_empty());
    let feasible: HashSet<_> = feasible.map(|(node, _)| *node).collect();
    let size = profile.sample_size(nodes.len());
    if feasible.len() <= size {
        return Ok(ours);
    }
    let id = |name: &String| Ok(state.host_named(&name.as_str().into()).context("no such node")?.id);
    let sample = stock.scores.keys().map(id).collect::<Result<Vec<_>>>()?;
    ensure!(sample.len() == size, "stock scores {} nodes, and we want {size}", sample.len());
    let distinct = HashSet::<_>::from_iter(&ours.ranking.nodes).len();
    ensure!((size..size + 32).contains(&distinct), "we score {distinct} nodes, and stock {size}");
    ensure!(
        sample.iter().chain(&ours.ranking.nodes).all(|node| feasible.contains(node)),
        "a sampled node is not feasible"
    );
    ensure!(ours.ranking.best().any(|node| node == ours.node), "our pick is not the best of our sample");
    coverage.note("samples");
    let ranking = profile.rank(pod, state, sample);
    let node = ranking.best().next().context("no node is best")?;
    Ok(Placement { node, ranking })
}

fn scores(ranking: &Ranking, state: &State) -> Scores {
    let of_node = |(position, node): (usize, _)| {
        let points = ranking.scores.iter().map(|(plugin, points)| (plugin.to_string(), points[position]));
        (state.host(node).node.metadata.name.to_string(), points.filter(|(_, points)| *points != 0).collect())
    };
    // A lone feasible node is not scored.
    ranking.nodes.iter().copied().enumerate().filter(|_| ranking.nodes.len() > 1).map(of_node).collect()
}
