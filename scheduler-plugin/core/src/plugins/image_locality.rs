//! Prefers nodes that have the pod's images.

use crate::framework::{MAX_SCORE, Score};
use crate::model::Pod;
use crate::state::{NodeId, State};

/// Less than this is quick to pull anyway.
const NEGLIGIBLE_BYTES: i64 = 23 << 20;
const MOST_BYTES_A_CONTAINER: i64 = 1000 << 20;

#[derive(Default)]
pub(super) struct ImageLocality;

impl Score for ImageLocality {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        // An image counts for less the fewer nodes have it, or its pods would all go to those few.
        let discounted = pod.spec.images.iter().filter_map(|name| state.image(name)).map(|image| {
            let share = f64::from(image.node_count) / state.node_count() as f64;
            (&image.nodes, (image.bytes as f64 * share) as i64)
        });
        let images: Vec<_> = discounted.collect();
        if images.is_empty() || !state.spend(8 * pod.spec.images.len() + images.len() * nodes.len() / 2) {
            return None;
        }
        let most = MOST_BYTES_A_CONTAINER * pod.spec.images.len() as i64;
        let score = |node: &NodeId| {
            let held = images.iter().filter(|(holders, _)| holders.contains(*node));
            let bytes = held.fold(0i64, |sum, (_, bytes)| sum.saturating_add(*bytes));
            MAX_SCORE * (bytes.clamp(NEGLIGIBLE_BYTES, most) - NEGLIGIBLE_BYTES) / (most - NEGLIGIBLE_BYTES)
        };
        Some(nodes.iter().map(score).collect())
    }
}
