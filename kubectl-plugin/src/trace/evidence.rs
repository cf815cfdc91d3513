//! The steps that a pod is known to have taken: from spans where a stage is ours, and else from Events and status.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use podpath_objects::span;
use podpath_objects::span::Span;

use super::facts::{Facts, Milestone};
use super::readiness;
use super::step::{Source, Step, StepKind};
use crate::objects::{Conditions, ContainerStatusExt, EventExt, Object, PodExt, failure, time};

const SECOND: SignedDuration = SignedDuration::from_secs(1);

fn step(kind: StepKind, span: &Span) -> Step {
    let container = span.attribute("container").unwrap_or_default();
    Step { error: span.error.clone(), ..Step::new(kind, container, span.start, span.end, Source::Span) }
}

pub(super) fn set_made(set: &ReplicaSet, facts: &Facts) -> Option<Step> {
    let spanned = facts.spans_of(set.name(), set.id()).find(|span| span.step == span::Step::ReplicaSetCreate);
    let coarse = || Some(Step::instant(StepKind::ReplicaSetMade, "", (set.created()?, Source::Coarse)));
    let made = spanned.map(|span| step(StepKind::ReplicaSetMade, span)).or_else(coarse)?;
    Some(Step { detail: set.name().to_string(), ..made })
}

pub(super) struct Evidence<'a> {
    pub pod: &'a Pod,
    pub facts: &'a Facts,
}

impl<'a> Evidence<'a> {
    /// In the order in which they must have happened, each by its own machine's clock.
    pub(super) fn steps(&self) -> Vec<Step> {
        let ready = self.ready();
        let mut on_node = self.spanned_on_node();
        if on_node.is_empty() {
            on_node = self.reported_on_node();
        }
        self.made().into_iter().chain(self.scheduled()).chain(on_node).chain(ready).collect()
    }

    fn spans(&self, wanted: span::Step) -> impl DoubleEndedIterator<Item = &'a Span> + use<'a> {
        self.facts.spans_of(self.pod.name(), self.pod.id()).filter(move |span| span.step == wanted)
    }

    /// Our watch's time for the milestone if that agrees with the whole second that the object gives.
    fn refined(&self, milestone: Milestone, second: Timestamp) -> (Timestamp, Source) {
        let seen = self.facts.observations.get(&(self.pod.id(), milestone));
        let agrees =
            |seen: &&Timestamp| (SignedDuration::ZERO..SECOND * 2).contains(&seen.duration_since(second));
        seen.filter(agrees).map_or((second, Source::Coarse), |seen| (*seen, Source::Observed))
    }

    fn made(&self) -> Option<Step> {
        let created = self.pod.created()?;
        let spanned = self.spans(span::Step::PodCreate).next().map(|span| step(StepKind::PodMade, span));
        let around = spanned.as_ref().map_or(created, |made| made.start);
        // Those with no UID may be of an earlier pod of this name.
        let is_near = |span: &&Span| {
            !span.subject.uid.is_empty() || span.start.duration_since(around).abs() < SECOND * 30
        };
        let admission = |span: &Span| Step {
            detail: detail(span, &[("route", ""), ("verdict", "")]),
            ..step(StepKind::Admission, span)
        };
        let within: Vec<_> = self.spans(span::Step::Admission).filter(is_near).map(admission).collect();
        let from_admission = || {
            Some(Step::new(
                StepKind::PodMade,
                "",
                within.first()?.start,
                within.last()?.end(),
                Source::Observed,
            ))
        };
        let made = spanned.or_else(from_admission);
        Some(Step {
            within,
            ..made.unwrap_or_else(|| {
                Step::instant(StepKind::PodMade, "", self.refined(Milestone::Made, created))
            })
        })
    }

    fn scheduled(&self) -> Option<Step> {
        let node = Some(self.pod.node_name()).filter(|node| !node.is_empty())?;
        let queue = self.spans(span::Step::Queue).next_back();
        if let Some(bind) = self.spans(span::Step::Bind).next_back() {
            let choice = queue.map(|queue| match (queue.attribute("runnerUp"), queue.attribute("lead")) {
                (Some(other), Some(lead)) => format!(", ahead of {other} by {lead}"),
                (Some(other), None) => format!(", tied with {other} and drawn by lot"),
                (None, _) if queue.attribute("feasible").is_some() => ", the only node that fits".to_owned(),
                (None, _) => ", with its gang".to_owned(),
            });
            let scheduled = Step::new(
                StepKind::Scheduled,
                "",
                queue.map_or(bind.start, |queue| queue.end),
                bind.end,
                Source::Span,
            );
            return Some(Step { detail: format!("{node}{}", choice.unwrap_or_default()), ..scheduled });
        }
        let told = self.facts.events_of(self.pod.id()).filter(|event| event.reason() == "Scheduled");
        let told = told.filter_map(|event| Some((event.event_time.as_ref()?.0, Source::Observed))).next();
        let condition =
            self.pod.holding("PodScheduled").and_then(|condition| time(&condition.last_transition_time));
        let bound = told.or_else(|| Some(self.refined(Milestone::Bound, condition?)))?;
        Some(Step { detail: node.to_owned(), ..Step::instant(StepKind::Scheduled, "", bound) })
    }

    fn ready(&self) -> Option<Step> {
        let since = time(&self.pod.holding("Ready")?.last_transition_time);
        let estimate = || self.estimated_readiness().map(|first| (first, Source::Coarse));
        let first = self
            .first_readiness()
            .or_else(estimate)
            .or_else(|| Some(self.refined(Milestone::Ready, since?)))?;
        Some(Step::instant(StepKind::Ready, "", first))
    }

    /// From a span, or from our watch if the pod has been unready since.
    fn first_readiness(&self) -> Option<(Timestamp, Source)> {
        let told = time(&self.pod.holding("Ready")?.last_transition_time);
        let seen = self.facts.observations.get(&(self.pod.id(), Milestone::Ready)).copied();
        let seen =
            seen.filter(|seen| Some(*seen) > self.pod.created() && seen.checked_add(SECOND * 2).ok() < told);
        let spanned = self.spans(span::Step::Ready).next().map(|span| (span.end, Source::Span));
        spanned.or(seen.map(|seen| (seen, Source::Observed)))
    }

    /// Set where nothing tells when the pod was first ready, but that was before its condition says.
    pub(super) fn estimated_readiness(&self) -> Option<Timestamp> {
        readiness::earlier_than_told(self.pod, self.facts).filter(|_| self.first_readiness().is_none())
    }

    fn spanned_on_node(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for span in self.facts.spans_of(self.pod.name(), self.pod.id()) {
            let container = span.attribute("container").unwrap_or_default();
            steps.push(match span.step {
                span::Step::Sandbox => {
                    let inside = self
                        .spans(span::Step::CniAdd)
                        .filter(|call| span.start <= call.start && call.start <= span.end);
                    Step { within: inside.map(cni).collect(), ..step(StepKind::Sandbox, span) }
                }
                span::Step::ImagePull => {
                    let size = span.attribute("bytes").and_then(|bytes| bytes.parse::<f64>().ok());
                    let size = size.map(|bytes| format!("{:.1} MB ", bytes / 1e6)).unwrap_or_default();
                    let label = StepKind::ImagePull.label(span.attribute("image").unwrap_or_default());
                    let detail = format!("{size}{}", detail(span, &[("pulledFrom", "from ")]));
                    Step { label, detail: detail.trim_end().to_owned(), ..step(StepKind::ImagePull, span) }
                }
                span::Step::ContainerCreate => step(StepKind::ContainerCreate, span),
                span::Step::ContainerStart => step(StepKind::ContainerStart, span),
                span::Step::ContainerRun if self.pod.waits_for_end_of(container) => {
                    step(StepKind::InitContainer, span)
                }
                span::Step::ContainerRun => step(StepKind::ContainerRun, span),
                _ => continue,
            });
        }
        // What a pod does once it has been ready is no part of its start.
        let ready = self.ready().map(|ready| ready.start.checked_add(SECOND).unwrap_or(ready.start));
        let reported = self
            .pod
            .holding("Ready")
            .and_then(|ready| time(&ready.last_transition_time)?.checked_add(SECOND).ok());
        if let Some((ready, reported)) = ready.zip(reported) {
            let last = if self.pod.has_restarted() { ready.min(reported) } else { reported };
            steps.retain(|step| step.end() <= last);
        }
        // Of many tries at one step, the first and the last tell the story.
        let failed: Vec<_> = (0..steps.len()).filter(|index| steps[*index].error.is_some()).collect();
        if let [first, .., second_last, _] = failed[..] {
            steps.drain(first + 1..=second_last);
        }
        steps
    }

    fn reported_on_node(&self) -> Vec<Step> {
        let mut steps: Vec<_> = self.spans(span::Step::CniAdd).next_back().map(cni).into_iter().collect();
        for container in self.pod.containers().map(|container| &container.name) {
            let mut events = self.facts.events_of(self.pod.id()).filter(|event| event.is_about(container));
            let began = events
                .clone()
                .find(|event| event.reason() == "Pulling")
                .and_then(|event| time(&event.first_timestamp));
            if let Some((began, (image, duration))) =
                began.zip(events.find_map(|event| pull_told_in(event.message())))
            {
                steps.push(Step {
                    duration,
                    ..Step::instant(StepKind::ImagePull, image, (began, Source::Coarse))
                });
            }
            // The status tells of a later run than the one that made the pod ready.
            if self.pod.has_restarted() && self.estimated_readiness().is_some() {
                let started = readiness::first_start(self.pod, container, self.facts);
                steps.extend(
                    started
                        .map(|at| Step::instant(StepKind::ContainerStart, container, (at, Source::Coarse))),
                );
                continue;
            }
            let Some(status) = self.pod.statuses().find(|status| status.name == *container) else { continue };
            let (started, ended) = match status.running() {
                Some(running) => (time(&running.started_at), None),
                None => {
                    let run = status.terminated().or(status.last_terminated());
                    (run.and_then(|run| time(&run.started_at)), run)
                }
            };
            // A container that could not start has the time zero.
            let Some(started) = started.filter(|time| time.as_second() > 0) else { continue };
            steps.push(Step::instant(StepKind::ContainerStart, container, (started, Source::Coarse)));
            let kind = if self.pod.waits_for_end_of(container) {
                StepKind::InitContainer
            } else {
                StepKind::ContainerRun
            };
            if let Some(run) = ended
                && let Some(end) = time(&run.finished_at)
            {
                steps.push(Step {
                    error: failure(run),
                    ..Step::new(kind, container, started, end, Source::Coarse)
                });
            }
        }
        steps
    }
}

fn cni(span: &Span) -> Step {
    Step { detail: detail(span, &[("addresses", "")]), ..step(StepKind::Cni, span) }
}

/// The span's values for these keys, each after its words.
fn detail(span: &Span, parts: &[(&str, &str)]) -> String {
    parts
        .iter()
        .filter_map(|(key, words)| Some(format!("{words}{}", span.attribute(key)?)))
        .collect::<Vec<_>>()
        .join(" ")
}

/// From kubelet's `Successfully pulled image "nginx" in 1.2s (1.2s including waiting)`.
pub(super) fn pull_told_in(message: &str) -> Option<(&str, SignedDuration)> {
    let (image, rest) = message.strip_prefix("Successfully pulled image \"")?.split_once("\" in ")?;
    let waited = rest
        .split_once('(')
        .and_then(|(_, rest)| rest.split_once(" including waiting"))
        .map(|(time, _)| time);
    Some((image, waited.or(rest.split(' ').next())?.parse::<SignedDuration>().ok()?.abs()))
}
