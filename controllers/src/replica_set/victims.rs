//! Which pods a ReplicaSet gives up when it shrinks.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;
use podpath_objects::labels::Labels;

use super::ReplicaSetInputs;
use crate::model::{NameHash, Pod, ReplicaSet, SpreadConstraint};

/// What comes before the topology. The least goes first.
fn worth(pod: &Pod) -> impl Ord + use<> {
    (pod.node.is_some(), pod.phase, pod.ready, pod.deletion_cost)
}

/// Ages within a factor of two count as equal, so that pods made together do not all go together.
fn age_class(since: i64, now: Timestamp) -> Option<u32> {
    (now.as_nanosecond() - i128::from(since) * 1_000_000_000).checked_ilog2()
}

pub(super) fn choose<'a>(
    set: &ReplicaSet,
    mut pods: Vec<&'a Pod>,
    count: usize,
    inputs: &ReplicaSetInputs,
) -> Vec<&'a Pod> {
    let mut family = (inputs.family)();
    family.iter_mut().for_each(|family| family.retain(|pod| pod.is_active()));
    let mut on_node = HashMap::<_, usize>::new();
    family.iter().flatten().for_each(|pod| *on_node.entry(pod.node).or_default() += 1);
    pods.sort_by_cached_key(|pod| {
        let ready_for = pod.ready_since.and_then(|since| age_class(since, inputs.now));
        let crowding = Reverse(on_node.get(&pod.node).copied());
        (worth(pod), crowding, ready_for, Reverse(pod.restarts), age_class(pod.created, inputs.now), pod.uid)
    });

    let constraints = set.spec.template.spread_constraints();
    let Some(node_labels) = inputs.node_labels.filter(|_| !constraints.is_empty() && count < pods.len())
    else {
        pods.truncate(count);
        return pods;
    };
    let counted = family.as_ref().unwrap_or(&pods);
    let mut spreads: Vec<_> = constraints
        .iter()
        .map(|constraint| Spread::new(constraint, set.spec.template.labels(), counted, &pods, node_labels))
        .collect();
    // Where two disagree, the required one wins, and then the coarser: zones before hosts.
    spreads.sort_by_key(|spread| (!spread.is_required, spread.pods_in_domain.len()));

    let mut left: Vec<_> = (0..pods.len()).collect();
    let mut victims = Vec::new();
    while victims.len() < count {
        let peers = left.partition_point(|pod| worth(pods[*pod]) == worth(pods[left[0]]));
        let crowding = |pod: usize| spreads.iter().map(move |spread| spread.crowding(pod));
        let Some(place) = (0..peers).min_by(|a, b| crowding(left[*b]).cmp(crowding(left[*a]))) else { break };
        let victim = left.remove(place);
        spreads.iter_mut().for_each(|spread| spread.remove(victim));
        victims.push(pods[victim]);
    }
    victims
}

/// How pods lie over the domains of one constraint.
struct Spread {
    is_required: bool,
    pods_in_domain: Vec<usize>,
    /// For each candidate, its place in `pods_in_domain`.
    domain_of: Vec<Option<usize>>,
}

impl Spread {
    fn new<'a>(
        constraint: &SpreadConstraint,
        template_labels: &Labels,
        counted: &[&Pod],
        candidates: &[&Pod],
        node_labels: &dyn Fn(NameHash) -> Option<&'a Labels>,
    ) -> Self {
        let domain = |pod: &Pod| {
            let same =
                |key: &String| template_labels.get(key).is_none_or(|own| pod.labels.get(key) == Some(own));
            let is_selected = constraint.label_selector.as_ref()?.matches(&pod.labels)
                && constraint.match_label_keys.iter().all(same);
            node_labels(pod.node?)?.get(&constraint.topology_key).filter(|_| is_selected)
        };
        let mut places = HashMap::new();
        let mut pods_in_domain = Vec::new();
        for name in counted.iter().filter_map(|pod| domain(pod)) {
            let place = *places.entry(name).or_insert(pods_in_domain.len());
            pods_in_domain.resize(places.len(), 0);
            pods_in_domain[place] += 1;
        }
        let domain_of = candidates.iter().map(|pod| places.get(domain(pod)?).copied()).collect();
        Self { is_required: constraint.when_unsatisfiable == "DoNotSchedule", pods_in_domain, domain_of }
    }

    /// A pod in no domain does nothing for the spread, so it counts as the most crowded.
    fn crowding(&self, candidate: usize) -> usize {
        self.domain_of[candidate].map_or(usize::MAX, |domain| self.pods_in_domain[domain])
    }

    fn remove(&mut self, candidate: usize) {
        if let Some(domain) = self.domain_of[candidate] {
            self.pods_in_domain[domain] = self.pods_in_domain[domain].saturating_sub(1);
        }
    }
}
