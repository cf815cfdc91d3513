//! Spreads like pods over zones, hosts or any other domains.

use super::arguments::{Arguments, Build};
use crate::framework::{Filter, MAX_SCORE, Score, Verdict};
use crate::model::{HOSTNAME_LABEL, Node, Pod, Spread, SpreadSpec, ZONE_LABEL};
use crate::profile::Profile;
use crate::reason::{Failure, Rule};
use crate::state::{Change, Counts, Domain, Host, NodeId, Query, Scope, State, TallyId, TopologyId};

const SKEWED: Failure = Failure::resolvable(Rule::Spread);
const UNLABELLED: Failure = Failure::unresolvable(Rule::SpreadLabel);

pub(super) struct TopologySpread {
    defaults: Vec<SpreadSpec>,
    /// The defaults are the built-in ones, which also suit nodes that lack a key.
    built_in: bool,
}

impl Build for TopologySpread {
    fn build(arguments: &Arguments) -> Self {
        let soft = |(key, max_skew): (&str, _)| SpreadSpec {
            topology_key: key.into(),
            max_skew,
            ..SpreadSpec::default()
        };
        let built_in = || [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)].map(soft).into();
        Self {
            defaults: arguments.default_spread.clone().unwrap_or_else(built_in),
            built_in: arguments.default_spread.is_none(),
        }
    }
}

impl TopologySpread {
    /// The pod's hard or soft constraints or, if it has none of either, the default ones.
    fn constraints(&self, pod: &Pod, state: &State, hard: bool) -> Vec<Spread> {
        if !pod.spec.spread.is_empty() {
            return pod.spec.spread.iter().filter(|constraint| constraint.hard == hard).cloned().collect();
        }
        let defaults = self.defaults.iter().filter(|constraint| constraint.is_hard() == hard);
        let peers = defaults.clone().next().and_then(|_| state.workloads.peers_of(pod));
        peers.map_or_else(Vec::new, |peers| {
            defaults.map(|constraint| constraint.over(peers.clone())).collect()
        })
    }
}

/// A constraint's pods in each domain, on the nodes that the constraint takes into account.
enum Population {
    /// That is all nodes, so the counts are at hand.
    Kept(TallyId),
    Summed(Counts),
}

impl Population {
    fn tally(constraint: &Spread, topology: TopologyId, state: &mut State) -> Option<TallyId> {
        constraint.pods.labels.as_ref()?;
        state.try_tally(Query { all_of: vec![constraint.pods.clone()], with_terminating: false, topology })
    }

    fn by_node(constraint: &Spread, state: &mut State) -> Self {
        let nodes = state.topology(None);
        Self::tally(constraint, nodes, state).map_or(Self::Summed(Counts::default()), Self::Kept)
    }

    /// With the number of domains. Only nodes that have all of the keys `within` count. None once the budget
    /// is spent.
    fn of(
        constraint: &Spread,
        topology: TopologyId,
        within: &[TopologyId],
        pod: &Pod,
        state: &mut State,
    ) -> Option<(Self, u32)> {
        let is_unknown = |key: &TopologyId| state.census.topology(*key).covered() == 0;
        if is_unknown(&topology) || within.first().is_some_and(is_unknown) {
            return Some((Self::Summed(Counts::default()), 0));
        }
        let selection = state.try_select(Scope {
            rules: pod.spec.node_rules.clone().filter(|_| constraint.honours_affinity),
            tolerations: constraint.honours_taints.then(|| pod.spec.tolerations.clone()),
            within: within.to_vec(),
            across: Some(topology),
        })?;
        if selection.whole
            && let Some(tally) = Self::tally(constraint, topology, state)
        {
            return Some((Self::Kept(tally), selection.domains));
        }
        let by_node = Self::by_node(constraint, state);
        let mut counts = Counts::default();
        for (node, pods) in
            by_node.counts(state).by_node().filter(|(node, _)| selection.nodes.contains(*node))
        {
            counts.add(state.census.topology(topology).domain(node), pods.cast_signed());
        }
        state
            .spend(3 * by_node.counts(state).iter().len())
            .then_some((Self::Summed(counts), selection.domains))
    }

    #[inline]
    fn counts<'a>(&'a self, state: &'a State) -> &'a Counts {
        match self {
            Self::Kept(tally) => state.census.counts(*tally),
            Self::Summed(counts) => counts,
        }
    }
}

fn topologies(constraints: &[Spread], state: &mut State) -> Option<Vec<TopologyId>> {
    constraints.iter().map(|constraint| state.try_topology(&constraint.topology_key)).collect()
}

/// Those of `keys` that some node lacks, the rarest first.
fn scarce(keys: &[TopologyId], state: &State) -> Vec<TopologyId> {
    let covered = |key: &TopologyId| state.census.topology(*key).covered();
    let mut scarce: Vec<_> = keys.iter().copied().filter(|key| covered(key) < state.node_count()).collect();
    scarce.sort_by_key(covered);
    scarce
}

/// One of a pod's constraints, and the pods that it counts in each domain.
pub struct SpreadCounts {
    pub constraint: Spread,
    pub counts: Counts,
    topology: TopologyId,
}

impl SpreadCounts {
    /// None if the node lacks the constraint's label.
    pub fn domain(&self, node: NodeId, state: &State) -> Option<Domain> {
        state.census.topology(self.topology).domain(node)
    }
}

impl Profile {
    /// For the pod's own constraints, or else those that the profile's configuration gives it.
    pub fn spread_counts(&self, pod: &Pod, state: &mut State) -> Vec<SpreadCounts> {
        let defaults = self.settings.arguments.default_spread.clone().unwrap_or_default();
        let plugin = TopologySpread { defaults, built_in: false };
        let mut all = Vec::new();
        for hard in [true, false] {
            let constraints = plugin.constraints(pod, state, hard);
            let keys = topologies(&constraints, state).unwrap_or_default();
            let within = scarce(&keys, state);
            all.extend(constraints.into_iter().zip(keys).filter_map(|(constraint, topology)| {
                let (population, _) = Population::of(&constraint, topology, &within, pod, state)?;
                Some(SpreadCounts { counts: population.counts(state).clone(), constraint, topology })
            }));
        }
        all
    }
}

/// The most pods that a domain may hold for the new one to join them.
pub(super) struct Limit {
    topology: TopologyId,
    population: Population,
    most: i64,
}

impl Limit {
    /// None once the budget is spent.
    fn all(constraints: &[Spread], pod: &Pod, state: &mut State) -> Option<Vec<Self>> {
        let keys = topologies(constraints, state)?;
        let within = scarce(&keys, state);
        let limit = |(constraint, &topology): (&Spread, _)| {
            let (population, domains) = Population::of(constraint, topology, &within, pod, state)?;
            let counts = population.counts(state);
            let has_empty_domain = counts.iter().len() < domains as usize || domains < constraint.min_domains;
            let mut least = 0;
            if !has_empty_domain {
                state.spend(counts.iter().len() / 4);
                least = counts.iter().map(|(_, pods)| pods).min().unwrap_or(0);
            }
            state.spend(16 + constraint.pods.steps());
            let itself = i64::from(state.census.selects(&constraint.pods, &pod.identity));
            Some(Self { topology, population, most: i64::from(least) + constraint.max_skew - itself })
        };
        constraints.iter().zip(&keys).map(limit).collect()
    }
}

impl Filter for TopologySpread {
    type Prepared = Vec<Limit>;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Vec<Limit>> {
        let constraints = self.constraints(pod, state, true);
        if constraints.is_empty() {
            return Verdict::Skip;
        }
        Limit::all(&constraints, pod, state).into()
    }

    fn failures(&self, limits: &Vec<Limit>, state: &State, host: &Host) -> impl Iterator<Item = Failure> {
        limits.iter().filter_map(|limit| match state.census.topology(limit.topology).domain(host.id) {
            None => Some(UNLABELLED),
            Some(domain) if i64::from(limit.population.counts(state).get(domain)) > limit.most => {
                Some(SKEWED)
            }
            Some(_) => None,
        })
    }

    fn may_help(&self, pod: &Pod, change: &Change, state: &State) -> bool {
        match change {
            Change::Node(_) | Change::NodeGone => true,
            Change::Workloads => pod.spec.spread.is_empty(),
            Change::PodArrived(other) | Change::PodLeft(other, _) if pod.spec.spread.is_empty() => {
                other.identity.namespace == pod.identity.namespace
            }
            Change::PodArrived(other) | Change::PodLeft(other, _) => pod
                .spec
                .spread
                .iter()
                .any(|rule| rule.hard && state.census.selects(&rule.pods, &other.identity)),
            _ => false,
        }
    }

    fn steps(&self, limits: &Vec<Limit>, _: &Host) -> usize {
        1 + limits.len()
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        pod.spec.spread.iter().any(|rule| rule.hard && host.node.labels.get(&rule.topology_key).is_none())
    }

    /// The emptiest domain may be gone, or fuller. A new node without pods can only add an emptier one.
    fn helps_elsewhere(&self, pod: &Pod, before: Option<&Node>, host: &Host) -> bool {
        let Some(before) = before else { return !host.pods.is_empty() };
        let node = &host.node;
        let is_selected = |node| pod.spec.node_rules.as_ref().is_none_or(|rules| rules.matches(node));
        let is_barred = |node: &Node| node.taints.iter().any(|taint| taint.bars(&pod.spec.tolerations));
        let own = pod.spec.spread.iter().map(|rule| &rule.topology_key);
        let mut keys = own.chain(self.defaults.iter().map(|rule| &rule.topology_key));
        // A node that has come to count, as one does that gets ready, is like a new one.
        let has_left = (is_selected(before) && !is_selected(node)) || (!is_barred(before) && is_barred(node));
        let has_joined = is_selected(before) != is_selected(node) || is_barred(before) != is_barred(node);
        has_left
            || (has_joined && !host.pods.is_empty())
            || keys.any(|key| before.labels.get(key) != node.labels.get(key))
    }
}

impl Score for TopologySpread {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let constraints = self.constraints(pod, state, false);
        constraints.first()?;
        let keys = topologies(&constraints, state)?;
        let required =
            if self.built_in && pod.spec.spread.is_empty() { Vec::new() } else { scarce(&keys, state) };
        if !state.spend((2 * keys.len() + required.len()) * nodes.len()) {
            return None;
        }
        let has_keys =
            |node: NodeId| required.iter().all(|key| state.census.topology(*key).domain(node).is_some());
        // The position, the node, and how crowded it is.
        let mut ranked: Vec<_> = (0..)
            .zip(nodes)
            .filter(|(_, node)| has_keys(**node))
            .map(|(at, node)| (at, *node, 0.0))
            .collect();

        if ranked.is_empty() {
            return Some(vec![0; nodes.len()]);
        }

        for (constraint, &key) in constraints.iter().zip(&keys) {
            let by_node = &*constraint.topology_key == HOSTNAME_LABEL;
            let population = if by_node {
                Population::by_node(constraint, state)
            } else {
                Population::of(constraint, key, &required, pod, state)?.0
            };
            let topology = state.census.topology(key);
            let counts = population.counts(state);
            let domains = if by_node {
                ranked.len()
            } else {
                topology.distinct(ranked.iter().map(|(_, node, _)| *node))
            };
            // With many domains, one pod more or less says more.
            let weight = (domains as f64 + 2.0).ln();
            for (_, node, crowding) in &mut ranked {
                let Some(domain) = topology.domain(*node) else { continue };
                let pods = if by_node { counts.on_node(*node) } else { counts.get(domain) };
                *crowding += f64::from(pods) * weight + (constraint.max_skew - 1) as f64;
            }
        }

        let crowding: Vec<_> =
            ranked.iter().map(|(_, _, crowding): &(usize, _, f64)| crowding.round() as i64).collect();
        let least = crowding.iter().min().unwrap_or(&0);
        let most = crowding.iter().max().unwrap_or(&0);
        let mut scores = vec![0; nodes.len()];
        for ((position, ..), crowding) in ranked.iter().zip(&crowding) {
            scores[*position] =
                (MAX_SCORE * (most + least - crowding)).checked_div(*most).unwrap_or(MAX_SCORE);
        }
        Some(scores)
    }
}
