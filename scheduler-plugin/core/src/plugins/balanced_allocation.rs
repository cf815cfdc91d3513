//! Prefers nodes whose resources would be used in equal shares.

use super::arguments::{Arguments, Build};
use crate::framework::{MAX_SCORE, Score};
use crate::model::{Pod, Resource};
use crate::state::{NodeId, State};

pub(super) struct BalancedAllocation(Vec<Resource>);

impl Build for BalancedAllocation {
    fn build(arguments: &Arguments) -> Self {
        Self(arguments.balanced_resources.clone())
    }
}

impl Score for BalancedAllocation {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let needs = self.0.iter().map(|resource| (resource, pod.spec.requests.actual.get(resource)));
        let needs: Vec<_> = needs
            .filter(|(resource, needed)| *needed > 0 || !matches!(resource, Resource::Other(_)))
            .collect();
        // A pod that asks for nothing changes no balance, and all such pods would pile onto one node.
        needs.iter().find(|(_, needed)| *needed > 0)?;
        let mut shares = Vec::with_capacity(needs.len());
        let score = |node: &NodeId| {
            let host = state.host(*node);
            shares.clear();
            for (resource, needed) in &needs {
                let total = host.node.allocatable.get(resource);
                let used = host.requested.get(resource);
                if total > 0 {
                    shares.push((used.saturating_add(*needed) as f64 / total as f64).min(1.0));
                }
            }
            ((1.0 - deviation(&shares)) * MAX_SCORE as f64) as i64
        };
        Some(nodes.iter().map(score).collect())
    }
}

fn deviation(shares: &[f64]) -> f64 {
    match shares {
        [] | [_] => 0.0,
        [first, second] => ((first - second) / 2.0).abs(),
        _ => {
            let count = shares.len() as f64;
            let mean = shares.iter().sum::<f64>() / count;
            (shares.iter().map(|share| (share - mean) * (share - mean)).sum::<f64>() / count).sqrt()
        }
    }
}
