//! What pulling ahead, the prompt relist and prompt readiness saved.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Event, Pod};
use podpath_objects::names::PULL_AHEAD_CONTAINER_PREFIX;
use podpath_objects::span::Step;
use podpath_objects::text::count;

use super::evidence::pull_told_in;
use super::facts::Facts;
use super::step::{Source, took};
use crate::objects::{EventExt, Object, PodExt, text};

/// kubelet's pause between two relists.
const RELIST_PERIOD: SignedDuration = SignedDuration::from_secs(1);

pub(super) fn notes(pods: &[&Pod], facts: &Facts) -> Vec<String> {
    let mut notes = Vec::new();
    // Without it, too, only the first pod of each node would have pulled.
    let mut oldest_first = pods.to_vec();
    oldest_first.sort_by_key(|pod| pod.created());
    let mut nodes = BTreeSet::new();
    oldest_first.retain(|pod| nodes.insert(pod.node_name()));
    let ahead: Vec<_> = facts.events.values().flatten().filter(|event| is_about_a_puller(event)).collect();
    let pulls: Vec<_> =
        oldest_first.iter().filter_map(|pod| saved_by_pulling_ahead(pod, &ahead, facts)).collect();
    if !pulls.is_empty() {
        let total = took(sum(&pulls), Source::Observed);
        notes.push(format!("Pulling ahead saved {} {total} of pulls in all.", count(pulls.len(), "pod")));
    }
    let waits: Vec<_> = pods.iter().filter_map(|pod| saved_by_the_relist(pod, facts)).collect();
    if !waits.is_empty() {
        let total = took(sum(&waits), Source::Observed);
        notes.push(format!("The prompt relist saved {} about {total} in all.", count(waits.len(), "pod")));
    }
    let periods: Vec<_> = pods.iter().filter_map(|pod| saved_by_prompts(pod, facts)).collect();
    if !periods.is_empty() {
        let total = took(sum(&periods), Source::Observed);
        notes.push(format!("Prompt readiness saved {} about {total} in all.", count(periods.len(), "pod")));
    }
    notes
}

fn sum(times: &[SignedDuration]) -> SignedDuration {
    times.iter().copied().fold(SignedDuration::ZERO, SignedDuration::saturating_add)
}

fn is_about_a_puller(event: &Event) -> bool {
    text(&event.involved_object.field_path)
        .starts_with(&format!("spec.containers{{{PULL_AHEAD_CONTAINER_PREFIX}"))
}

/// What a puller's pulls took on the pod's node, less what the pod's own still did.
fn saved_by_pulling_ahead(pod: &Pod, ahead: &[&Event], facts: &Facts) -> Option<SignedDuration> {
    let is_there =
        |event: &&Event| event.source.as_ref().is_some_and(|source| text(&source.host) == pod.node_name());
    let on_its_node = ahead.iter().copied().filter(is_there);
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let of_volumes = volumes.filter_map(|volume| volume.image.as_ref()?.reference.as_deref());
    let images: BTreeSet<_> =
        pod.containers().map(|container| text(&container.image)).chain(of_volumes).collect();
    let mut saved = SignedDuration::ZERO;
    for image in images {
        let Some(pulled_ahead) = longest_pull(image, on_its_node.clone()) else { continue };
        let pulled_itself = longest_pull(image, facts.events_of(pod.id())).unwrap_or_default();
        saved = saved.saturating_add(pulled_ahead.saturating_sub(pulled_itself).max(SignedDuration::ZERO));
    }
    (pod.has_arrived() && saved.is_positive()).then_some(saved)
}

fn longest_pull<'a>(image: &str, events: impl Iterator<Item = &'a Event>) -> Option<SignedDuration> {
    let pulls = events.filter_map(|event| pull_told_in(event.message()));
    pulls.filter(|(pulled, _)| *pulled == image).map(|(_, duration)| duration).max()
}

/// Had the relist not been held, the next would have come a period after it arrived.
fn saved_by_the_relist(pod: &Pod, facts: &Facts) -> Option<SignedDuration> {
    let start = facts.spans_of(pod.name(), pod.id()).rfind(|span| span.step == Step::ContainerStart)?;
    let held: u16 = start.attribute("relistHeldMs")?.parse().ok()?;
    // A probe's result, which comes in its own time, is what such a pod waits for.
    let is_probed =
        pod.app_containers().iter().any(|it| it.readiness_probe.is_some() || it.startup_probe.is_some());
    (!is_probed && pod.has_arrived()).then(|| RELIST_PERIOD - SignedDuration::from_millis(held.into()))
}

fn saved_by_prompts(pod: &Pod, facts: &Facts) -> Option<SignedDuration> {
    let span = facts.spans_of(pod.name(), pod.id()).find(|span| span.step == Step::ReadinessPrompt)?;
    let saved: u32 = span.attribute("savedMs")?.parse().ok()?;
    (saved > 0).then(|| SignedDuration::from_millis(saved.into()))
}
