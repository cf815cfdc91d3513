//! How far a spread constraint is from being met, and what one move would change.

use std::collections::{HashMap, HashSet};

use podpath_scheduler_core::model::{Pod, Text};
use podpath_scheduler_core::state::{Domain, NodeId, Scope};
use podpath_scheduler_core::{Profile, SpreadCounts, State};

pub(super) struct Skew {
    pub spread: SpreadCounts,
    fullest: Extreme,
    emptiest: Extreme,
    /// The sum of the squares of the counts, which every move to an emptier domain lowers.
    squares: i64,
}

/// A count, and how many domains have it.
#[derive(Clone, Copy)]
struct Extreme {
    pods: i64,
    domains: usize,
}

/// The domains in which a pod with some node selector and tolerations could run.
#[derive(Default)]
pub(super) struct OpenDomains(HashMap<(Scope, Text), HashSet<Domain>>);

impl OpenDomains {
    fn of(&mut self, pod: &Pod, spread: &SpreadCounts, state: &mut State) -> &HashSet<Domain> {
        let tolerations = Some(pod.spec.tolerations.clone());
        let scope = Scope { rules: pod.spec.node_rules.clone(), tolerations, ..Scope::default() };
        self.0.entry((scope, spread.constraint.topology_key.clone())).or_insert_with_key(|(scope, _)| {
            let selection = state.select(scope.clone());
            let nodes = state.nodes();
            let is_open =
                |node: &&NodeId| selection.nodes.contains(**node) && !state.host(**node).node.unschedulable;
            nodes.iter().filter(is_open).filter_map(|node| spread.domain(*node, state)).collect()
        })
    }
}

impl Skew {
    /// One for each of the pod's constraints that counts the pod itself. A domain that is empty, and where the pod
    /// could not run, is no sign of drift.
    pub(super) fn all(pod: &Pod, profile: &Profile, open: &mut OpenDomains, state: &mut State) -> Vec<Self> {
        let mut spreads = profile.spread_counts(pod, state);
        spreads.retain(|spread| state.census.selects(&spread.constraint.pods, &pod.identity));
        let skew = |spread: SpreadCounts| {
            let open = open.of(pod, &spread, state);
            let empty = open.len() - spread.counts.iter().filter(|(domain, _)| open.contains(domain)).count();
            let counts: Vec<_> = spread.counts.iter().map(|(_, pods)| i64::from(pods)).collect();
            let having =
                |pods: i64| Extreme { pods, domains: counts.iter().filter(|it| **it == pods).count() };
            let fullest = having(*counts.iter().max()?);
            let emptiest =
                if empty > 0 { Extreme { pods: 0, domains: empty } } else { having(*counts.iter().min()?) };
            Some(Self { spread, fullest, emptiest, squares: counts.iter().map(|pods| pods * pods).sum() })
        };
        spreads.into_iter().filter_map(skew).collect()
    }

    pub(super) fn value(&self) -> i64 {
        self.fullest.pods - self.emptiest.pods
    }

    pub(super) fn is_broken(&self) -> bool {
        self.value() > self.spread.constraint.max_skew
    }

    fn pods_around(&self, node: NodeId, state: &State) -> Option<(Domain, i64)> {
        let domain = self.spread.domain(node, state)?;
        Some((domain, self.spread.counts.get(domain).into()))
    }

    /// Above zero if the constraint is broken, and a pod that left `node` could help.
    pub(super) fn crowding(&self, node: NodeId, state: &State) -> i64 {
        let around = self.pods_around(node, state).filter(|_| self.is_broken());
        around.map_or(0, |(_, pods)| (pods - self.emptiest.pods - 1).max(0))
    }

    /// Below zero if the move helps, and above if it harms. It is the change in a measure that is zero while the
    /// constraint is met, so no series of helpful moves comes back to where it began.
    pub(super) fn harm(&self, from: NodeId, to: NodeId, state: &State) -> i64 {
        let (left, joined) = match (self.pods_around(from, state), self.pods_around(to, state)) {
            (Some((old, left @ 1..)), Some((new, joined))) if old != new => (left, joined),
            (Some(_), None) => return self.squares,
            _ => return 0,
        };
        let is_alone = |extreme: Extreme, pods| i64::from(extreme.pods == pods && extreme.domains == 1);
        let most = (self.fullest.pods - is_alone(self.fullest, left)).max(joined + 1);
        let least = (self.emptiest.pods + is_alone(self.emptiest, joined)).min(left - 1);
        let after = if most - least > self.spread.constraint.max_skew {
            self.squares + 2 * (joined - left + 1)
        } else {
            0
        };
        after - if self.is_broken() { self.squares } else { 0 }
    }
}
