//! Tells how long a pod was queued, and why it got its node.

use podpath_kit::span::{Span, Step, emit};

use super::queue::Entry;
use crate::core::state::NodeId;
use crate::core::{Ranking, State};

/// A gang's members come without a ranking.
pub(super) fn decided(entry: &Entry, node: NodeId, ranking: &Ranking, state: &State) {
    emit(|| {
        let name = |node: NodeId| &state.host(node).node.metadata.name;
        let span = Span::since(Step::Queue, entry.pod.reference().into(), entry.first_seen)
            .with("node", name(node))
            .with("attempts", entry.failures.saturating_add(1));
        match ranking.runner_up(node) {
            Some((other, lead)) => {
                let lead: Vec<_> =
                    lead.iter().map(|(plugin, points)| format!("{plugin} {points:+}")).collect();
                span.with("feasible", ranking.nodes.len())
                    .with("runnerUp", name(other))
                    .with("lead", lead.join(", "))
            }
            None if ranking.nodes.is_empty() => span,
            None => span.with("feasible", 1),
        }
    });
}
