//! Which nodes a pod or a volume asks for.

use podpath_kit::labels::{Labels, Operator, Requirement};
use serde::Deserialize;

use super::Node;

const NAME_FIELD: &str = "metadata.name";

/// The steps that it takes to match these labels and requirements against one object.
pub(super) fn steps_to_match(labels: usize, requirements: &[Requirement]) -> usize {
    const LOOKUP: usize = 4;
    let values: usize = requirements.iter().map(|requirement| requirement.values.len()).sum();
    1 + LOOKUP * (labels + requirements.len()) + values / 2
}

/// A `NodeSelectorTerm`. All of its requirements must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    /// On the node's labels.
    pub match_expressions: Vec<Requirement>,
    /// On the node's name.
    pub match_fields: Vec<Requirement>,
}

impl NodeTerm {
    /// An empty term matches nothing.
    pub fn matches(&self, node: &Node) -> bool {
        let field = |key: &str| if key == NAME_FIELD { &*node.metadata.name } else { "" };
        self.match_expressions.len() + self.match_fields.len() > 0
            && self.match_expressions.iter().all(|rule| rule.accepts(node.labels.get(&rule.key)))
            && self.match_fields.iter().all(|rule| rule.accepts(Some(field(&rule.key))))
    }

    pub(crate) fn steps(&self) -> usize {
        steps_to_match(0, &self.match_expressions) + steps_to_match(0, &self.match_fields)
    }

    /// The only names that can match, if the term lists any.
    fn names(&self) -> Option<impl Iterator<Item = &str>> {
        let lists =
            self.match_fields.iter().filter(|rule| &*rule.key == NAME_FIELD && rule.operator == Operator::In);
        let names = lists.clone().next()?.values.iter().map(|name| &**name);
        Some(names.filter(move |name| lists.clone().all(|list| list.accepts(Some(name)))))
    }
}

/// Chooses nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    /// Any one of them must match.
    pub node_selector_terms: Vec<NodeTerm>,
}

impl NodeSelector {
    /// Whether it chooses `node`.
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(node))
    }

    pub(crate) fn steps(&self) -> usize {
        self.node_selector_terms.iter().map(NodeTerm::steps).sum()
    }

    /// A copy holds no spare capacity, where each list that was read has room for four.
    pub(super) fn compact(&self) -> Self {
        self.clone()
    }

    /// The only values of the label `key` that can match, if its one term lists some.
    pub fn values_of(&self, key: &str) -> Option<&[Box<str>]> {
        let [term] = self.node_selector_terms.as_slice() else { return None };
        Some(
            &term
                .match_expressions
                .iter()
                .find(|rule| &*rule.key == key && rule.operator == Operator::In)?
                .values,
        )
    }

    /// The only names that can match, if every term lists some, as a DaemonSet's do.
    pub fn names(&self) -> Option<Vec<&str>> {
        let lists: Option<Vec<_>> = self.node_selector_terms.iter().map(NodeTerm::names).collect();
        Some(lists.filter(|lists| !lists.is_empty())?.into_iter().flatten().collect())
    }
}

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

/// A `nodeSelector` and a required node affinity, which must both hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    /// `spec.nodeSelector`.
    pub labels: Labels,
    /// The required node affinity.
    pub affinity: Option<NodeSelector>,
}

impl NodeRules {
    pub(crate) fn steps(&self) -> usize {
        steps_to_match(self.labels.len(), &[]) + self.affinity.as_ref().map_or(0, NodeSelector::steps)
    }

    /// Whether `node` meets both.
    pub fn matches(&self, node: &Node) -> bool {
        node.labels.contains_all(&self.labels)
            && self.affinity.as_ref().is_none_or(|terms| terms.matches(node))
    }
}
