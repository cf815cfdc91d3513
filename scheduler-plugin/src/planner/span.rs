//! Tells how long a pod was queued, and why it got its node.

use podpath_objects::span::{Span, Step};
use podpath_scheduler_core::state::NodeId;
use podpath_scheduler_core::{Ranking, State};
use podpath_span_export::emit;

use super::queue::Entry;

/// A gang's members come without a ranking.
pub(super) fn decided(entry: &Entry, node: NodeId, ranking: &Ranking, state: &State) {
    let name = |node: NodeId| &state.host(node).node.metadata.name;
    tracing::debug!(
        pod = %entry.pod.reference(),
        node = %name(node),
        ranked = ranking.nodes.len(),
        lead = ranking.runner_up(node).map(|(other, lead)| format!("over {}: {}", name(other), describe(&lead))),
        "chose a node"
    );
    emit(|| {
        let span = Span::since(Step::Queue, entry.pod.reference().into(), entry.first_seen)
            .with("node", name(node))
            .with("attempts", entry.failures.saturating_add(1));
        match ranking.runner_up(node) {
            Some((other, lead)) => span
                .with("feasible", ranking.nodes.len())
                .with("runnerUp", name(other))
                .with("lead", describe(&lead)),
            None if ranking.nodes.is_empty() => span,
            None => span.with("feasible", 1),
        }
    });
}

fn describe(lead: &[(&str, i64)]) -> String {
    let by_plugin: Vec<_> = lead.iter().map(|(plugin, points)| format!("{plugin} {points:+}")).collect();
    by_plugin.join(", ")
}
