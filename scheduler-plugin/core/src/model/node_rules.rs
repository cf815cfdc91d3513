//! A pod's node affinity, and what it costs to match.

use podpath_objects::labels::Requirement;
pub use podpath_rules::node::{NodeRules, NodeSelector, NodeTerm};
use serde::Deserialize;

/// A `PreferredSchedulingTerm`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct PreferredTerm {
    /// What a node that matches gains.
    pub weight: i32,
    /// The nodes that are preferred.
    pub preference: NodeTerm,
}

/// A pod's `affinity.nodeAffinity`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    /// The nodes that it may go to.
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    /// The nodes that it would rather go to.
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<PreferredTerm>,
}

/// The steps that it takes to match these labels and requirements against one object.
pub(super) fn steps_to_match(labels: usize, requirements: &[Requirement]) -> usize {
    const LOOKUP: usize = 4;
    let values: usize = requirements.iter().map(|requirement| requirement.values.len()).sum();
    1 + LOOKUP * (labels + requirements.len()) + values / 2
}

/// How many steps of an attempt's budget it takes to match this against one node.
pub(crate) trait MatchCost {
    fn steps(&self) -> usize;
}

impl MatchCost for NodeTerm {
    fn steps(&self) -> usize {
        steps_to_match(0, &self.match_expressions) + steps_to_match(0, &self.match_fields)
    }
}

impl MatchCost for NodeSelector {
    fn steps(&self) -> usize {
        self.node_selector_terms.iter().map(NodeTerm::steps).sum()
    }
}

impl MatchCost for NodeRules {
    fn steps(&self) -> usize {
        steps_to_match(self.labels.len(), &[]) + self.affinity.as_ref().map_or(0, NodeSelector::steps)
    }
}
