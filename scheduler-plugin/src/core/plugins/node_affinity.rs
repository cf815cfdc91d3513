//! Node selectors, and required and preferred node affinity.

use std::sync::Arc;

use super::arguments::{Arguments, Build};
use crate::core::framework::{Failure, Filter, Score, Verdict, scale_to_highest};
use crate::core::model::{NodeRules, Pod, PreferredTerm, Shared};
use crate::core::state::{Host, NodeId, Scope, Selection, State};

const NOT_ENFORCED: Failure = Failure::unresolvable("node(s) didn't match scheduler-enforced node affinity");
const NOT_SELECTED: Failure = Failure::unresolvable("node(s) didn't match Pod's node affinity/selector");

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
    Named(Vec<NodeId>, Shared<NodeRules>),
}

fn select(state: &mut State, rules: &Shared<NodeRules>) -> Arc<Selection> {
    state.select(Scope { rules: Some(rules.clone()), ..Scope::default() })
}

impl Filter for NodeAffinity {
    type Prepared = Prepared;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Prepared> {
        let own = match &pod.spec.node_rules {
            None if self.enforced.is_none() => return Verdict::Skip,
            None => Own::Anywhere,
            Some(rules) => match rules.affinity.as_ref().and_then(|terms| terms.names()) {
                None => Own::Among(select(state, rules)),
                Some(names) if names.is_empty() => {
                    return Verdict::Reject("pod affinity terms conflict".into());
                }
                Some(names) => {
                    let find = |name: &str| Some(state.host_named(&name.into())?.id);
                    let mut nodes: Vec<_> = names.into_iter().filter_map(find).collect();
                    nodes.sort_unstable();
                    nodes.dedup();
                    Own::Named(nodes, rules.clone())
                }
            },
        };
        Verdict::Check(Prepared { enforced: self.enforced.as_ref().map(|rules| select(state, rules)), own })
    }

    fn failures(&self, prepared: &Prepared, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let enforced = prepared.enforced.as_ref().is_none_or(|selection| selection.nodes.contains(host.id));
        let selected = match &prepared.own {
            Own::Anywhere => true,
            Own::Among(selection) => selection.nodes.contains(host.id),
            Own::Named(_, rules) => rules.matches(&host.node),
        };
        (!enforced).then_some(NOT_ENFORCED).into_iter().chain((!selected).then_some(NOT_SELECTED))
    }

    fn named_nodes<'a>(&self, prepared: &'a Prepared) -> Option<&'a [NodeId]> {
        match &prepared.own {
            Own::Named(nodes, _) => Some(nodes),
            Own::Anywhere | Own::Among(_) => None,
        }
    }
}

impl Score for NodeAffinity {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let terms = self.preferred.iter().chain(&pod.spec.preferred_nodes);
        terms.clone().next()?;
        let weight = |node: &NodeId| {
            let matching = terms.clone().filter(|term| term.preference.matches(&state.host(*node).node));
            matching.map(|term| i64::from(term.weight)).sum()
        };
        let mut scores: Vec<_> = nodes.iter().map(weight).collect();
        scale_to_highest(&mut scores);
        Some(scores)
    }
}
