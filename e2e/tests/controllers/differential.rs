//! The same random steps against stock and against ours must come to rest in the same places.
//!
//! `PODPATH_SEEDS=100..200` picks other sequences than the first 30.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use podpath_e2e::cluster::{self, Cluster, ONLY_STOCK_CONTROLLERS, Spec, Stage};
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_kit::json::{items, merged};
use podpath_kit::object::Kind;
use serde_json::{Value, json};

use crate::mirror::{Fields, Mirror, View};
use crate::space::{Space, WEB, rolling};

const STEPS: usize = 12;
const AT_ONCE: usize = 30;
/// Stock's outcome sometimes depends on which of its two controllers is the quicker, so a sequence that
/// ends differently is played again. A fault of ours differs every time.
const PLAYS: usize = 4;
/// How long two consistent states must stay as they are to count as at rest: when equal, and when not.
const CALM: [Duration; 2] = [Duration::from_millis(150), Duration::from_secs(3)];

#[derive(Debug)]
enum Step {
    Edit(Value),
    SetImage(String),
    MakeReady(Vec<PodClass>, bool),
    DeletePod(PodClass),
    Relabel(PodClass, &'static str),
}

/// Pods of one class are alike to a controller, so the two sides need not pick the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct PodClass {
    image: String,
    is_ready: bool,
    is_owned: bool,
    app: String,
}

fn class(pod: &Value) -> PodClass {
    let image = pod.image().into();
    let app = pod.text("/metadata/labels/app").into();
    PodClass { image, is_ready: pod.is_ready(), is_owned: !pod.controller().is_empty(), app }
}

fn classes(view: &View) -> Vec<PodClass> {
    let mut classes: Vec<_> = view.pods().map(class).collect();
    classes.sort();
    classes
}

fn random_spec(random: &mut Rng) -> Value {
    let mut spec = match random.u8(..8) {
        0 => json!({"strategy": {"type": "Recreate"}}),
        1 => json!({}),
        2 => rolling(0, random.u8(1..4)),
        3 => rolling(random.u8(1..4), 0),
        4 | 5 => rolling(random.u8(1..4), random.u8(1..4)),
        _ => rolling(format!("{}%", random.u8(..70)), format!("{}%", random.u8(1..70))),
    };
    spec = merged(spec, json!({"revisionHistoryLimit": random.choice([0, 1, 10])}));
    spec
}

fn random_step(random: &mut Rng, view: &View) -> Step {
    let pods = classes(view);
    let is_paused = view.deployment()["spec"]["paused"] == true;
    let mut sets: Vec<_> = view.sets().collect();
    sets.sort_by_key(|set| set.annotation("revision").parse::<i64>().ok());
    let unready: Vec<_> = pods.iter().filter(|pod| pod.is_owned && !pod.is_ready).cloned().collect();
    loop {
        return match (random.u8(..16), random.choice(pods.clone())) {
            (0..=2, _) => Step::Edit(json!({"replicas": random.u8(..9)})),
            (3..=5, _) => Step::SetImage(format!("v{}", random.u8(..4))),
            (6, _) => Step::Edit(json!({"paused": !is_paused})),
            (7 | 8, _) if is_paused => Step::Edit(json!({"paused": false})),
            // What `kubectl rollout undo` does.
            (7, _) if sets.len() > 1 => Step::SetImage(sets[sets.len() - 2].image().into()),
            (8, Some(pod)) => Step::DeletePod(pod),
            (9, Some(pod)) => Step::Relabel(pod.clone(), if pod.app == WEB { "stray" } else { WEB }),
            (10, Some(pod)) => Step::MakeReady(vec![pod.clone()], !pod.is_ready),
            (11.., _) if !unready.is_empty() => Step::MakeReady(unready, true),
            _ => continue,
        };
    }
}

/// All that must agree. Sets go by their images, since the two hash differently.
fn summary(view: &View) -> Value {
    let status = |object: &Value| {
        let mut status = object["status"].clone();
        let describe = |condition: &Value| {
            let message = condition.text("/message").to_owned();
            let message = view.sets().fold(message, |text, set| text.replace(set.name(), set.image()));
            // A message may outlive the set that it names.
            let message = if message.contains("\"web-") { "of a deleted set".to_owned() } else { message };
            (condition.text("/type").to_owned(), json!([condition["status"], condition["reason"], message]))
        };
        let conditions: BTreeMap<_, _> = items(&status["conditions"]).map(describe).collect();
        status = merged(status, json!({"conditions": null}));
        json!({"counts": status, "conditions": conditions, "annotations": object["metadata"]["annotations"]})
    };
    let set = |set: &Value| {
        let mut summary = status(set);
        // How many steps a set took to its size is a matter of timing.
        summary["counts"]["observedGeneration"] = set.is_observed().into();
        (set.image().to_owned(), json!([set["spec"]["replicas"], summary]))
    };
    let sets: BTreeMap<_, _> = view.sets().map(set).collect();
    json!({"deployment": status(view.deployment()), "count": view.sets().count(), "sets": sets, "pods": classes(view)})
}

/// Whether all statuses are true, and no pod waits to be adopted or released.
fn is_settled(view: &View) -> bool {
    let is_selected = |pod: &Value| {
        view.sets().any(|set| set["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"])
    };
    view.is_consistent() && view.pods().all(|pod| is_selected(pod) != pod.controller().is_empty())
}

/// Stock takes such a set for newly scaled for ever, and never rolls out again. Ours mends it.
fn is_stuck_scaling(view: &View) -> bool {
    let desired = view.deployment()["spec"]["replicas"].to_string();
    view.sets().any(|set| set.number("/spec/replicas") > 0 && set.annotation("desired-replicas") != desired)
}

enum Ending {
    Agreed,
    StockGotStuck,
    Differed(String),
}

struct Pair<'a> {
    stock: Space<'a>,
    ours: Space<'a>,
}

impl Pair<'_> {
    async fn rest(&self) -> Result<Ending> {
        let start = Instant::now();
        let mut since = Instant::now();
        let mut last = None;
        while start.elapsed() < PATIENCE {
            let look = |side: &Space| side.look(|view| is_settled(view).then(|| summary(view)));
            let now = look(&self.stock).zip(look(&self.ours));
            match &now {
                _ if now != last => (since, last) = (Instant::now(), now),
                Some((stock, ours)) if since.elapsed() >= CALM[usize::from(stock != ours)] => {
                    return Ok(match stock == ours {
                        true => Ending::Agreed,
                        false if self.stock.look(is_stuck_scaling) => Ending::StockGotStuck,
                        false => Ending::Differed(format!("stock: {stock}\nours:  {ours}")),
                    });
                }
                _ => {}
            }
            tokio::time::sleep(CALM[0] / 3).await;
        }
        bail!("no rest\nstock:\n{}ours:\n{}", self.stock.look(View::describe), self.ours.look(View::describe))
    }

    /// Each pod of a step is a change of its own, with a resting point after it.
    async fn take(&self, step: &Step, rests: &mut usize) -> Result<Ending> {
        let parts = if let Step::MakeReady(pods, _) = step { pods.len() } else { 1 };
        for part in 0..parts {
            tokio::try_join!(act(&self.stock, step, part), act(&self.ours, step, part))?;
            match self.rest().await? {
                Ending::Agreed => *rests += 1,
                other => return Ok(other),
            }
        }
        Ok(Ending::Agreed)
    }

    /// The ending, and how many resting points agreed.
    async fn play(&self, seed: u64) -> Result<(Ending, usize)> {
        let mut random = Rng::with_seed(seed);
        let replicas = random.i64(1..7);
        let spec = random_spec(&mut random);
        let mut story = format!("{replicas} replicas, {spec}\n");
        tokio::try_join!(
            self.stock.deploy("v0", replicas, spec.clone()),
            self.ours.deploy("v0", replicas, spec)
        )?;
        let mut ending = self.rest().await?;
        let mut rests = 1;
        for _ in 0..STEPS {
            let Ending::Agreed = ending else { break };
            let step = self.ours.look(|view| random_step(&mut random, view));
            story += &format!("{step:?}\n");
            ending = self.take(&step, &mut rests).await.with_context(|| story.clone())?;
        }
        Ok((if let Ending::Differed(how) = ending { Ending::Differed(story + &how) } else { ending }, rests))
    }
}

async fn act(side: &Space<'_>, step: &Step, part: usize) -> Result<()> {
    let pick = |wanted: &PodClass| side.pods(|pod| class(pod) == *wanted).pop();
    match step {
        Step::Edit(spec) => after_newest_set(side, side.edit(spec.clone())).await,
        Step::SetImage(image) => after_newest_set(side, side.set_image(image)).await,
        Step::MakeReady(pods, ready) => match pick(&pods[part]) {
            Some(pod) => side.set_ready(&pod, *ready).await,
            None => Ok(()),
        },
        Step::DeletePod(pod) => side.remove_pod(&pick(pod).context("no such pod")?).await,
        Step::Relabel(pod, app) => {
            let patch = json!({"metadata": {"labels": {"app": app}}});
            side.patch(Kind::POD, &pick(pod).context("no such pod")?, patch).await.map(drop)
        }
    }
}

/// Sets made in the same second are ordered by name, and so by hash.
async fn after_newest_set(side: &Space<'_>, edit: impl Future<Output = Result<()>>) -> Result<()> {
    let created =
        |set: &Value| set.text("/metadata/creationTimestamp").parse().ok().map(Timestamp::as_second);
    let newest = side.look(|view| view.sets().filter_map(created).max());
    eventually("a new second begins", async || {
        ensure!(Some(Timestamp::now().as_second()) > newest);
        Ok(())
    })
    .await?;
    edit.await
}

#[test]
fn random_sequences_rest_where_they_do_under_stock() {
    let seeds = std::env::var("PODPATH_SEEDS").unwrap_or("0..30".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    cluster::test(Spec::apiserver_with([Stage::Controllers]), async |ours| {
        let stock = Cluster::start(Spec::default()).await?;
        stock.start_controller_manager(&ONLY_STOCK_CONTROLLERS)?;
        let mirrors = [Mirror::start(&stock), Mirror::start(ours)];
        let sequence = async |seed| {
            for play in 0..PLAYS {
                let name = format!("seed-{seed}-{play}");
                let stock = Space::new(&stock, &mirrors[0], &name);
                let ours = Space::new(ours, &mirrors[1], &name);
                match (Pair { stock: stock.await?, ours: ours.await? }).play(seed).await? {
                    (Ending::Differed(how), _) => eprintln!("Seed {seed} differed in play {play}: {how}\n"),
                    (ending, rests) => {
                        return Ok([
                            rests,
                            usize::from(play > 0),
                            matches!(ending, Ending::StockGotStuck).into(),
                        ]);
                    }
                }
            }
            bail!("seed {seed} differed in all {PLAYS} plays")
        };
        let tallies: Vec<_> =
            stream::iter(seeds).map(sequence).buffer_unordered(AT_ONCE).try_collect().await?;
        let [rests, replayed, stuck] =
            [0, 1, 2].map(|column| tallies.iter().map(|row| row[column]).sum::<usize>());
        let count = tallies.len();
        println!(
            "{count} sequences agreed at {rests} resting points; {replayed} were replayed; stock got stuck in {stuck}"
        );
        ensure!(replayed + stuck <= count / 3, "too few sequences agreed outright");
        Ok(())
    });
}
