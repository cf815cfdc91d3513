//! The node's steps of pods' starts, as metrics.

use jiff::Timestamp;
use podpath_daemon::Metrics;
use podpath_daemon::pod_start::StepTime;
use podpath_objects::span::{Span, Step};

const STEPS: [(Step, &str); 4] = [
    (Step::Sandbox, "sandbox"),
    (Step::CniAdd, "network"),
    (Step::ImagePull, "pull"),
    (Step::ContainerStart, "container_start"),
];

pub(crate) struct Steps {
    times: [StepTime; STEPS.len()],
    /// The files are read from their start, and an earlier relay has counted what is older.
    since: Timestamp,
}

impl Steps {
    pub(crate) fn new(metrics: &Metrics, since: Timestamp) -> Self {
        Self { times: StepTime::register(metrics, STEPS.map(|(_, label)| label)), since }
    }

    pub(crate) fn count(&self, span: &Span) {
        let Some(position) = STEPS.iter().position(|(step, _)| *step == span.step) else { return };
        if span.error.is_none() && span.end >= self.since {
            self.times[position].observe(span.duration().try_into().unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::span::Subject;

    use super::*;

    #[test]
    fn a_step_counts_once_and_only_if_it_succeeded() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let pull = |end| Span::between(Step::ImagePull, Subject::default(), at(end - 3), at(end));
        let metrics = Metrics::default();
        let steps = Steps::new(&metrics, at(100));
        for span in [
            pull(99),
            pull(101),
            pull(102).failed(Some("no")),
            Span { step: Step::ContainerRun, ..pull(103) },
        ] {
            steps.count(&span);
        }
        let text = metrics.encode().unwrap();
        assert!(
            text.contains("_sum{step=\"pull\"} 3.0\n") && text.contains("_count{step=\"pull\"} 1\n"),
            "{text}"
        );
    }
}
