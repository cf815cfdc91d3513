//! The same random steps against stock and against ours must come to rest in the same places.
//!
//! Ours plays each sequence once, and is judged by that. Stock's outcome sometimes depends on which of its two
//! controllers is the quicker. So a difference passes only if it has the signature of a named excuse, or if stock,
//! given the same steps again, comes to rest exactly where ours did.
//!
//! `PODPATH_SEEDS=100..200` picks other sequences than the first 30.

mod excuses;
mod steps;
mod summary;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use futures::{StreamExt, stream};
use podpath_e2e::cluster::{self, Cluster, ONLY_STOCK_CONTROLLERS, Spec, Stage};
use podpath_e2e::wait::PATIENCE;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use self::excuses::{Difference, Excuse};
use self::steps::{Step, act, first_step, random_steps};
use self::summary::if_settled;
use crate::controllers::mirror::{Fields, Mirror, View};
use crate::controllers::space::Space;

const DRAWS: usize = 12;
const AT_ONCE: usize = 30;
const REPLAYS_OF_STOCK: usize = 3;
/// How long two consistent states must stay as they are to count as at rest: when equal, and when not.
const CALM: [Duration; 2] = [Duration::from_millis(150), Duration::from_secs(3)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Agreed,
    Excused(Excuse),
    StockAgreedInAReplay,
}

/// Each step, and where ours came to rest after it.
type Story = Vec<(Step, Value)>;

/// The summaries of stock and of ours.
async fn rest(stock: &Space<'_>, ours: impl Fn() -> Option<Value>) -> Result<(Value, Value)> {
    let start = Instant::now();
    let mut since = Instant::now();
    let mut last = None;
    while start.elapsed() < PATIENCE {
        let now = stock.look(if_settled).zip(ours());
        if now != last {
            since = Instant::now();
            last = now;
        } else if let Some((stock, ours)) = now
            && since.elapsed() >= CALM[usize::from(stock != ours)]
        {
            return Ok((stock, ours));
        }
        tokio::time::sleep(CALM[0] / 3).await;
    }
    bail!("no rest\nstock:\n{}", stock.look(View::describe))
}

struct Sides<'a> {
    stock: (&'a Cluster, Mirror),
    ours: (&'a Cluster, Mirror),
}

impl Sides<'_> {
    /// `meddle` is called on our side after each step.
    async fn play(&self, seed: u64, meddle: &impl AsyncFn(u64, &Space) -> Result<()>) -> Result<Ending> {
        let name = format!("seed-{seed}");
        let stock = Space::new(self.stock.0, &self.stock.1, &name).await?;
        let ours = Space::new(self.ours.0, &self.ours.1, &name).await?;
        let mut random = Rng::with_seed(seed);
        let mut steps = VecDeque::from([first_step(&mut random)]);
        let mut draws = 0;
        let mut story = Story::new();
        while let Some(step) = steps.pop_front() {
            tokio::try_join!(act(&stock, &step), act(&ours, &step))?;
            meddle(seed, &ours).await?;
            let rested = rest(&stock, || ours.look(if_settled)).await;
            let (at_stock, at_ours) = rested
                .with_context(|| format!("{}{step:?}\nours:\n{}", tell(&story), ours.look(View::describe)))?;
            let before = story.last().map_or(&Value::Null, |(_, summary)| summary);
            let difference = Difference { step: &step, before, stock: &at_stock, ours: &at_ours };
            if let Some(excuse) = difference.excuse().filter(|_| at_stock != at_ours) {
                return Ok(Ending::Excused(excuse));
            }
            story.push((step, at_ours.clone()));
            if at_stock != at_ours {
                let how = format!("{}stock: {at_stock}\nours:  {at_ours}", tell(&story));
                ensure!(self.stock_ever_agrees(seed, &story).await?, "it differed:\n{how}");
                eprintln!("Seed {seed} met a race of stock's that has no name:\n{how}\n");
                return Ok(Ending::StockAgreedInAReplay);
            }
            if steps.is_empty() && draws < DRAWS {
                draws += 1;
                steps.extend(ours.look(|view| random_steps(&mut random, view)));
            }
        }
        Ok(Ending::Agreed)
    }

    async fn stock_ever_agrees(&self, seed: u64, story: &Story) -> Result<bool> {
        'replays: for replay in 0..REPLAYS_OF_STOCK {
            let stock = Space::new(self.stock.0, &self.stock.1, &format!("seed-{seed}-{replay}")).await?;
            for (step, expected) in story {
                act(&stock, step).await?;
                let (found, _) = rest(&stock, || Some(expected.clone())).await?;
                if found != *expected {
                    continue 'replays;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }
}

fn tell(story: &Story) -> String {
    story.iter().map(|(step, _)| format!("{step:?}\n")).collect()
}

/// How each sequence ended.
async fn play_all(
    ours: &Cluster,
    seeds: Range<u64>,
    meddle: impl AsyncFn(u64, &Space) -> Result<()>,
) -> Result<Vec<Result<Ending>>> {
    let stock = Cluster::start(Spec::default()).await?;
    stock.start_controller_manager(&ONLY_STOCK_CONTROLLERS)?;
    let sides = Sides { stock: (&stock, Mirror::start(&stock)), ours: (ours, Mirror::start(ours)) };
    let play = async |seed| sides.play(seed, &meddle).await.with_context(|| format!("seed {seed}"));
    Ok(stream::iter(seeds).map(play).buffer_unordered(AT_ONCE).collect().await)
}

#[test]
fn random_sequences_rest_where_they_do_under_stock() {
    let seeds = std::env::var("PODPATH_SEEDS").unwrap_or("0..30".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    cluster::test(Spec::apiserver_with([Stage::Controllers]), async |ours| {
        let mut tally = BTreeMap::<Ending, usize>::new();
        let mut failures = Vec::new();
        for ending in play_all(ours, seeds.clone(), async |_, _| Ok(())).await? {
            match ending {
                Ok(ending) => *tally.entry(ending).or_default() += 1,
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        println!("{tally:?}");
        ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
        let agreed = tally.get(&Ending::Agreed).unwrap_or(&0);
        ensure!(3 * agreed >= 2 * seeds.count(), "too few sequences were played to their end: {tally:?}");
        Ok(())
    });
}

#[test]
fn a_planted_race_of_ours_that_strikes_half_the_time_fails_it() {
    cluster::test(Spec::apiserver_with([Stage::Controllers]), async |ours| {
        // As if a set had been sized on a stale view of its Deployment.
        let strike = async |seed: u64, space: &Space| {
            if seed.is_multiple_of(2) {
                space.until("the set is made", |view| view.sets_made > 0).await?;
                let set = space.look(|view| view.set("v0").name().to_owned());
                let stale =
                    json!({"metadata": {"annotations": {"deployment.kubernetes.io/max-replicas": "99"}}});
                space.patch(Kind::REPLICA_SET, &set, stale).await?;
            }
            Ok(())
        };
        let endings = play_all(ours, 0..2, strike).await?;
        let failures: Vec<_> = endings.iter().filter_map(|ending| ending.as_ref().err()).collect();
        let [failure] = failures[..] else { bail!("{endings:?}") };
        ensure!(format!("{failure:#}").starts_with("seed 0: it differed"), "{failure:#}");
        Ok(())
    });
}
