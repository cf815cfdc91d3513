//! What is done to both sides.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use jiff::Timestamp;
use podpath_e2e::wait::eventually;
use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::controllers::mirror::{Fields, View};
use crate::controllers::space::{Space, WEB, rolling};

#[derive(Clone, Debug)]
pub(super) enum Step {
    Deploy { replicas: i64, spec: Value },
    Edit(Value),
    SetImage(String),
    MakeReady(PodClass, bool),
    DeletePod(PodClass),
    Relabel(PodClass, &'static str),
}

/// Pods of one class are alike to a controller, so the two sides need not pick the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(super) struct PodClass {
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

pub(super) fn classes(view: &View) -> Vec<PodClass> {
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

pub(super) fn first_step(random: &mut Rng) -> Step {
    Step::Deploy { replicas: random.i64(1..7), spec: random_spec(random) }
}

/// Several if many pods become ready, since each is a change of its own.
pub(super) fn random_steps(random: &mut Rng, view: &View) -> Vec<Step> {
    let pods = classes(view);
    let is_paused = view.deployment()["spec"]["paused"] == true;
    let mut sets: Vec<_> = view.sets().collect();
    sets.sort_by_key(|set| set.annotation("revision").parse::<i64>().ok());
    let unready: Vec<_> = pods.iter().filter(|pod| pod.is_owned && !pod.is_ready).cloned().collect();
    loop {
        let step = match (random.u8(..16), random.choice(pods.clone())) {
            (0..=2, _) => Step::Edit(json!({"replicas": random.u8(..9)})),
            (3..=5, _) => Step::SetImage(format!("v{}", random.u8(..4))),
            (6, _) => Step::Edit(json!({"paused": !is_paused})),
            (7 | 8, _) if is_paused => Step::Edit(json!({"paused": false})),
            // What `kubectl rollout undo` does.
            (7, _) if sets.len() > 1 => Step::SetImage(sets[sets.len() - 2].image().into()),
            (8, Some(pod)) => Step::DeletePod(pod),
            (9, Some(pod)) => Step::Relabel(pod.clone(), if pod.app == WEB { "stray" } else { WEB }),
            (10, Some(pod)) => Step::MakeReady(pod.clone(), !pod.is_ready),
            (11.., _) if !unready.is_empty() => {
                return unready.into_iter().map(|pod| Step::MakeReady(pod, true)).collect();
            }
            _ => continue,
        };
        return vec![step];
    }
}

pub(super) async fn act(side: &Space<'_>, step: &Step) -> Result<()> {
    let pick = |wanted: &PodClass| side.pods(|pod| class(pod) == *wanted).pop();
    match step {
        Step::Deploy { replicas, spec } => side.deploy("v0", *replicas, spec.clone()).await,
        Step::Edit(spec) => after_newest_set(side, side.edit(spec.clone())).await,
        Step::SetImage(image) => after_newest_set(side, side.set_image(image)).await,
        Step::MakeReady(pod, ready) => match pick(pod) {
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
