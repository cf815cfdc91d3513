//! From facts to a trace, with no I/O.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use podpath_objects::text::count;
use serde::Serialize;

use super::evidence::{self, Evidence};
use super::facts::Facts;
use super::layout::{Layout, lay_out};
use super::savings;
use super::step::{Source, Step, StepKind, as_millis, took};
use super::stuck::Stuck;
use crate::diagnosis::{Diagnosis, Standing, Workload};
use crate::objects::{Object, PodExt, Workload as _, text, time};
use crate::target::ObjectKind;

/// A smaller shift is no skew, only the order in which things were seen.
const NOTABLE_SHIFT: SignedDuration = SignedDuration::from_millis(20);

/// A pod that is made longer than this after the last was ready did not wait for it.
const LONGEST_TURN: SignedDuration = SignedDuration::from_mins(2);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Trace {
    pub object: String,
    pub namespace: String,
    pub revision: Option<u64>,
    pub wanted: usize,
    pub ready: usize,
    pub complete: bool,
    #[serde(rename = "durationMs", serialize_with = "as_millis")]
    pub duration: SignedDuration,
    /// Whether `duration` is known. It is zero otherwise.
    #[serde(rename = "timed")]
    pub is_timed: bool,
    pub stuck: Vec<Stuck>,
    /// What it waits for, if it is under way and not stuck.
    pub waits_for: Option<String>,
    /// Over all pods.
    pub steps: Vec<Summary>,
    /// The last to be ready comes first.
    pub pods: Vec<Path>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Path {
    pub name: String,
    pub node: String,
    pub ready: bool,
    pub slowest_step: Option<String>,
    pub steps: Vec<Step>,
}

impl Path {
    pub(super) fn start(&self) -> Timestamp {
        self.steps.first().map_or(Timestamp::UNIX_EPOCH, |step| step.start)
    }

    pub(super) fn end(&self) -> Timestamp {
        self.steps.last().map_or(Timestamp::UNIX_EPOCH, Step::end)
    }

    /// Those within others too.
    pub(super) fn every_step(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().flat_map(|step| std::iter::once(step).chain(&step.within))
    }

    pub(super) fn slowest(&self) -> Option<&Step> {
        self.steps.iter().max_by_key(|step| step.duration).filter(|step| step.duration.is_positive())
    }

    /// How far the path's whole length can be trusted.
    pub(super) fn source(&self) -> Source {
        [self.steps.first(), self.steps.last()]
            .into_iter()
            .flatten()
            .map(|step| step.source)
            .max()
            .unwrap_or(Source::Span)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    pub label: String,
    pub pods: usize,
    #[serde(rename = "medianMs", serialize_with = "as_millis")]
    pub median: SignedDuration,
    #[serde(rename = "worstMs", serialize_with = "as_millis")]
    pub worst: SignedDuration,
    pub source: Source,
}

impl Trace {
    pub(super) fn of(object: String, namespace: String, facts: &Facts, diagnosis: Diagnosis) -> Self {
        let mut notes = facts.notes.clone();
        let (pods, set_made) = rollout(facts, &mut notes);
        notes.extend(savings::notes(&pods, facts));
        let estimated =
            pods.iter().filter(|pod| Evidence { pod, facts }.estimated_readiness().is_some()).count();
        if estimated > 0 {
            notes.push(format!("Kubernetes keeps only a pod's last readiness, so the first is drawn at its earliest for {} with a later spell of being unready.", count(estimated, "pod")));
        }
        let mut shifted = std::collections::BTreeMap::new();
        let path = |pod: &Pod| {
            let Layout { steps, node_shift } = lay_out(set_made.clone(), &Evidence { pod, facts });
            if node_shift.abs() > NOTABLE_SHIFT {
                shifted.insert(pod.node_name().to_owned(), node_shift);
            }
            let name = pod.name().to_string();
            let node = pod.node_name().to_owned();
            let path = Path { name, node, ready: pod.has_arrived(), slowest_step: None, steps };
            Path { slowest_step: path.slowest().map(|step| step.label.clone()), ..path }
        };
        let mut pods: Vec<_> = pods.into_iter().map(path).filter(|path| !path.steps.is_empty()).collect();
        pods.sort_by_key(|path| (path.ready, std::cmp::Reverse(path.end())));
        notes.extend(shifted.into_iter().map(|(node, shift)| {
            let way = if shift.is_positive() { "behind" } else { "ahead" };
            format!(
                "The clock of {node} is {way} by at least {}, so its steps were moved.",
                took(shift.abs(), Source::Span)
            )
        }));
        let steps = summarise(&pods);
        if steps.iter().any(|step| step.source == Source::Coarse) {
            notes.push("A time with ~ rests on fields that Kubernetes cuts to the whole second.".to_owned());
        }
        let wanted = facts.workload.as_ref().map_or(1, wanted);
        let ready = facts.pods.iter().filter(|pod| pod.has_arrived()).count();
        let complete = match &facts.workload {
            Some(job) if job.kind == ObjectKind::Job => job.has_succeeded(),
            Some(workload) => workload.is_observed() && ready >= wanted,
            None => ready >= wanted,
        };
        let under_way = diagnosis.verdicts.into_iter().find(|it| it.state == Standing::Starting && !complete);
        let start = pods.iter().map(Path::start).min();
        let end = pods.iter().map(Path::end).max();
        let duration = start.zip(end).map_or(SignedDuration::ZERO, |(start, end)| end.duration_since(start));
        let is_timed = is_one_rollout(facts, &pods);
        if !is_timed {
            notes.push(
                "Its pods did not all start in one rollout, so no time is given for the whole.".to_owned(),
            );
        }
        Self {
            object,
            namespace,
            revision: facts.set.as_ref().and_then(|set| set.revision()),
            wanted,
            ready,
            complete,
            duration: if is_timed { duration } else { SignedDuration::ZERO },
            is_timed,
            stuck: diagnosis.findings.into_iter().map(Stuck::from).collect(),
            waits_for: under_way.map(|verdict| verdict.detail),
            steps,
            pods,
            notes,
        }
    }
}

/// Whether the time from the first pod's start to the last one's end is that of a rollout. Where no new
/// ReplicaSet or Job marks its beginning, each pod must have followed closely on an earlier one.
fn is_one_rollout(facts: &Facts, paths: &[Path]) -> bool {
    let Some(workload) = &facts.workload else { return true };
    if workload.kind == ObjectKind::Job || facts.set.as_ref().is_some_and(|set| !set.was_reused()) {
        return true;
    }
    let mut spans: Vec<_> = paths.iter().map(|path| (path.start(), path.end())).collect();
    spans.sort();
    let Some(&(_, mut reached)) = spans.first() else { return true };
    // A rollback that found its pods still there started none.
    if facts.set.is_some() && Some(reached) < workload.edited() {
        return false;
    }
    for (start, end) in spans {
        if start.duration_since(reached) > LONGEST_TURN {
            return false;
        }
        reached = reached.max(end);
    }
    true
}

/// How many pods the whole rollout has.
fn wanted(workload: &Workload) -> usize {
    match workload.kind {
        ObjectKind::Job => workload.spec.completions.or(workload.spec.parallelism).unwrap_or(1),
        _ if workload.is_updating() => {
            workload.wanted().saturating_sub(workload.spec.strategy.rolling_update.partition)
        }
        _ => workload.wanted(),
    }
}

/// The pods that the rollout itself made, and its first step. Later pods, of a scale-up or an eviction, did not wait
/// for it, so they are left out unless they are all that is left or are not ready.
fn rollout<'a>(facts: &'a Facts, notes: &mut Vec<String>) -> (Vec<&'a Pod>, Option<Step>) {
    if let Some(job) = facts.workload.as_ref().filter(|it| it.kind == ObjectKind::Job) {
        let made = job.metadata.creation_timestamp;
        let step = made.map(|made| Step::instant(StepKind::JobMade, "", (made, Source::Coarse)));
        return (facts.pods.iter().collect(), step);
    }
    let progress = facts.workload.as_ref().and_then(|deployment| deployment.condition("Progressing"));
    let ended = progress
        .filter(|it| text(&it.reason) == "NewReplicaSetAvailable")
        .and_then(|it| time(&it.last_update_time));
    let (own, later): (Vec<_>, Vec<_>) =
        facts.pods.iter().partition(|pod| ended.is_none() || pod.created() <= ended);
    if !later.is_empty() && (own.is_empty() || later.iter().any(|pod| !pod.has_arrived())) {
        notes.push("These pods were made after the rollout had ended.".to_owned());
        return (later, None);
    }
    if !later.is_empty() {
        notes.push(format!("Pods made after the rollout had ended are left out: {}.", later.len()));
    }
    (own, facts.set.as_ref().filter(|set| !set.was_reused()).and_then(|set| evidence::set_made(set, facts)))
}

/// In the order in which pods take them. A step that a pod takes several times counts as their sum.
fn summarise(pods: &[Path]) -> Vec<Summary> {
    let all = |path| Path::every_step(path).filter(|step| step.kind != StepKind::Ready);
    let mut labels: Vec<&String> = Vec::new();
    for path in pods {
        let mut next = 0;
        for label in all(path).map(|step| &step.label) {
            let known = labels.iter().position(|known| *known == label);
            if known.is_none() {
                labels.insert(next, label);
            }
            next = next.max(known.unwrap_or(next) + 1);
        }
    }
    let summary = |label: &String| {
        let of = |path| all(path).filter(|step| step.label == *label);
        let mut times: Vec<_> = pods
            .iter()
            .filter_map(|path| of(path).map(|step| step.duration).reduce(SignedDuration::saturating_add))
            .collect();
        times.sort();
        Some(Summary {
            label: label.clone(),
            pods: times.len(),
            median: times.get(times.len() / 2)?.saturating_add(times[(times.len() - 1) / 2]) / 2,
            worst: *times.last()?,
            source: pods.iter().flat_map(of).map(|step| step.source).max()?,
        })
    };
    labels.into_iter().filter_map(summary).collect()
}
