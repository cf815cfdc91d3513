//! Node selectors, and required and preferred node affinity.

use std::sync::Arc;

use super::arguments::{Arguments, Build};
use crate::framework::{Filter, Score, Verdict, scale_to_highest};
use crate::model::{MatchCost, NodeRules, Pod, PreferredTerm, Shared};
use crate::reason::{Failure, Rejection, Rule};
use crate::state::{Host, NodeId, Scope, Selection, State};

const NOT_ENFORCED: Failure = Failure::unresolvable(Rule::EnforcedNodeAffinity);
const NOT_SELECTED: Failure = Failure::unresolvable(Rule::NodeAffinity);

pub(super) struct NodeAffinity {
    enforced: Option<Shared<NodeRules>>,
    preferred: Vec<PreferredTerm>,
}

impl Build for NodeAffinity {
    fn build(arguments: &Arguments) -> Self {
        let added = arguments.added_affinity.clone();
        let rules = |terms| Shared::new(NodeRules { affinity: Some(terms), ..NodeRules::default() });
        Self { enforced: added.required.map(rules), preferred: added.preferred }
    }
}

pub(super) struct Prepared {
    enforced: Option<Arc<Selection>>,
    own: Own,
}

enum Own {
    Anywhere,
    Among(Arc<Selection>),
    /// No two such pods are alike, so their rules are matched against just the nodes that they name.
    Named {
        nodes: Vec<NodeId>,
        rules: Shared<NodeRules>,
        steps: usize,
    },
}

fn select(state: &mut State, rules: &Shared<NodeRules>) -> Option<Arc<Selection>> {
    state.try_select(Scope { rules: Some(rules.clone()), ..Scope::default() })
}

impl Filter for NodeAffinity {
    type Prepared = Prepared;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Prepared> {
        let own = match &pod.spec.node_rules {
            None if self.enforced.is_none() => return Verdict::Skip,
            None => Own::Anywhere,
            Some(rules) => match rules.affinity.as_ref().and_then(|terms| terms.names()) {
                None => match select(state, rules) {
                    Some(selection) => Own::Among(selection),
                    None => return Verdict::Reject(Rejection::OverBudget),
                },
                Some(names) if names.is_empty() => {
                    return Verdict::Reject(Rejection::Other("pod affinity terms conflict".into()));
                }
                Some(names) => {
                    state.spend(16 * names.len());
                    let find = |name: &str| Some(state.host_named(&name.into())?.id);
                    let mut nodes: Vec<_> = names.into_iter().filter_map(find).collect();
                    nodes.sort_unstable();
                    nodes.dedup();
                    Own::Named { nodes, rules: rules.clone(), steps: rules.steps() }
                }
            },
        };
        Verdict::Check(Prepared {
            enforced: self.enforced.as_ref().and_then(|rules| select(state, rules)),
            own,
        })
    }

    fn failures(&self, prepared: &Prepared, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let enforced = prepared.enforced.as_ref().is_none_or(|selection| selection.nodes.contains(host.id));
        let selected = match &prepared.own {
            Own::Anywhere => true,
            Own::Among(selection) => selection.nodes.contains(host.id),
            Own::Named { rules, .. } => rules.matches(&host.node),
        };
        (!enforced).then_some(NOT_ENFORCED).into_iter().chain((!selected).then_some(NOT_SELECTED))
    }

    fn named_nodes<'a>(&self, prepared: &'a Prepared) -> Option<&'a [NodeId]> {
        match &prepared.own {
            Own::Named { nodes, .. } => Some(nodes),
            Own::Anywhere | Own::Among(_) => None,
        }
    }

    fn steps(&self, prepared: &Prepared, _: &Host) -> usize {
        match &prepared.own {
            Own::Named { steps, .. } => *steps,
            Own::Anywhere | Own::Among(_) => 1,
        }
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        self.enforced.iter().chain(&pod.spec.node_rules).any(|rules| !rules.matches(&host.node))
    }
}

impl Score for NodeAffinity {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let terms = self.preferred.iter().chain(&pod.spec.preferred_nodes);
        let steps: usize = terms.clone().map(|term| term.preference.steps()).sum();
        if steps == 0 || !state.spend(steps.saturating_mul(nodes.len())) {
            return None;
        }
        let weight = |node: &NodeId| {
            let matching = terms.clone().filter(|term| term.preference.matches(&state.host(*node).node));
            matching.map(|term| i64::from(term.weight)).sum()
        };
        let mut scores: Vec<_> = nodes.iter().map(weight).collect();
        scale_to_highest(&mut scores);
        Some(scores)
    }
}
