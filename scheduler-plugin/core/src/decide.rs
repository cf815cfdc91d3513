//! Filtering and scoring.

use std::rc::Rc;
use std::sync::Arc;

use super::diagnosis::{Blockers, Diagnosis};
use super::model::Pod;
use super::plugins::{device_packing, gang_topology};
use super::profile::Profile;
use super::state::{NodeId, State};
use crate::framework::{Check, Verdict};
use crate::plugins::reads_peers;
use crate::reason::{Failure, Reason, Rejection, Rule};
use crate::state::NodeSet;

/// Below this many nodes all are tried, and no search stops before it has found this many.
pub(super) const MIN_SAMPLE: usize = 100;
/// The fewest nodes that go through the filters together.
const MIN_BATCH: usize = 32;

/// Where a pod should go.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The best node.
    pub node: NodeId,
    /// The scores that made it the best.
    pub ranking: Ranking,
}

/// The feasible nodes that were found and, if there was a choice, what each plugin made of them.
#[derive(Clone, Debug, Default)]
pub struct Ranking {
    /// The nodes that were compared.
    pub nodes: Vec<NodeId>,
    /// Weighted, and in the order of `nodes`.
    pub scores: Vec<(&'static str, Vec<i64>)>,
    /// Each one's weighted total, in the order of `nodes`.
    pub totals: Vec<i64>,
}

/// What like pods share while they are placed one after another.
pub(super) struct Pass {
    /// How many feasible nodes are enough to choose from.
    pub most: usize,
    /// The nodes that have failed so far. None if placing a pod may open a node to the next.
    pub useless: Option<NodeSet>,
}

impl Pass {
    fn alone() -> Self {
        Self { most: usize::MAX, useless: None }
    }
}

/// A profile's filters, prepared for one pod and one state.
pub(super) struct Checks<'a> {
    profile: &'a Profile,
    pub pod: &'a Pod,
    checks: Vec<(usize, Rc<dyn Check + 'a>)>,
}

/// Which filter turned the pod itself down, if any did, and why.
type Rejected = (Blockers, Rejection);

impl Profile {
    /// Chooses a node for `pod`, at random among the best. Nothing is placed.
    pub fn decide(&self, pod: &Pod, state: &mut State) -> Result<Placement, Box<Diagnosis>> {
        self.decide_in(&mut Pass::alone(), pod, state)
    }

    /// As [`Profile::decide`], for a pod that is known to fit no other nodes.
    pub fn decide_among(&self, pod: &Pod, state: &mut State, nodes: Vec<NodeId>) -> Option<Placement> {
        let feasible = self.feasible(pod, state, nodes);
        let ranking = self.rank(pod, state, feasible);
        Some(Placement { node: ranking.pick(&mut state.random)?, ranking })
            .filter(|_| !state.is_over_budget())
    }

    /// As [`Profile::decide`], for one of several like pods.
    pub(super) fn decide_in(
        &self,
        pass: &mut Pass,
        pod: &Pod,
        state: &mut State,
    ) -> Result<Placement, Box<Diagnosis>> {
        state.as_attempt(|state| {
            let outcome = self.search(pass, pod, state);
            if state.is_over_budget() {
                return Err(Box::new(Diagnosis::over_budget(state.node_count())));
            }
            outcome
        })
    }

    fn search(&self, pass: &mut Pass, pod: &Pod, state: &mut State) -> Result<Placement, Box<Diagnosis>> {
        let mut diagnosis = Diagnosis { nodes: state.node_count(), ..Diagnosis::default() };
        if diagnosis.nodes == 0 {
            return Err(Box::new(Diagnosis { blockers: Blockers::NO_NODES, ..diagnosis }));
        }
        let checks = match self.prepare(pod, state) {
            Ok(checks) => checks,
            Err((blockers, why)) => {
                diagnosis.blockers = blockers;
                diagnosis.rejection = Some(why);
                return Err(Box::new(diagnosis));
            }
        };
        let nominated = state.nominated_host(pod.metadata.uid).filter(|host| host.present);
        let mut feasible: Vec<_> = nominated.map(|host| host.id).into_iter().collect();
        checks.retain(state, &mut feasible);

        let named =
            checks.checks.iter().find_map(|(position, check)| Some((*position, check.named_nodes()?)));
        let candidates = named.map_or_else(|| state.nodes(), |(_, nodes)| Arc::from(nodes));
        if feasible.is_empty() {
            feasible = checks.find(state, &candidates, pass);
        }
        let ranking = self.rank(pod, state, feasible);
        if let Some(node) = ranking.pick(&mut state.random) {
            return Ok(Placement { node, ranking });
        }
        if let Some((position, _)) = named {
            let reason = match self.filters[position].0 {
                gang_topology::NAME => Reason::Rule(Rule::OutsideGangDomain),
                plugin => Reason::NotNamed(plugin),
            };
            diagnosis.count(reason, diagnosis.nodes - candidates.len());
            diagnosis.blockers |= Blockers::filter(position);
        }
        checks.diagnose(state, &candidates, &mut diagnosis);
        Err(Box::new(diagnosis))
    }

    /// Every failure of every filter on each of `nodes`, with the plugin's name; or what is wrong with the pod.
    pub fn failures(
        &self,
        pod: &Pod,
        state: &mut State,
        nodes: &[NodeId],
    ) -> Result<Vec<Vec<(&'static str, Failure)>>, Rejection> {
        state.as_attempt(|state| {
            let checks = self.prepare(pod, state).map_err(|(_, why)| why)?;
            let on_node = |&node: &NodeId| {
                let crowded =
                    checks.with_nominees(state, node, |checks, state| checks.all_failures(state, node));
                crowded
                    .filter(|failures| !failures.is_empty())
                    .unwrap_or_else(|| checks.all_failures(state, node))
            };
            let failures = nodes.iter().map(on_node).collect();
            if state.is_over_budget() { Err(Rejection::OverBudget) } else { Ok(failures) }
        })
    }

    /// Those of `nodes` that pass every filter.
    pub(super) fn feasible(&self, pod: &Pod, state: &mut State, mut nodes: Vec<NodeId>) -> Vec<NodeId> {
        let Ok(checks) = self.prepare(pod, state) else { return Vec::new() };
        checks.retain(state, &mut nodes);
        nodes
    }

    /// Those of `nodes` that pass every filter but those which the arrival of other pods can satisfy.
    pub(super) fn feasible_but_for_peers(
        &self,
        pod: &Pod,
        state: &mut State,
        mut nodes: Vec<NodeId>,
    ) -> Vec<NodeId> {
        let Ok(mut checks) = self.prepare(pod, state) else { return Vec::new() };
        checks.checks.retain(|(position, _)| !reads_peers(self.filters[*position].0));
        checks.checks.iter().for_each(|(_, check)| check.retain(state, &mut nodes));
        nodes
    }

    /// 1 if no feasible node scores higher than `node`. None if it is not feasible.
    pub fn rank_of(&self, pod: &Pod, state: &mut State, node: NodeId) -> Option<usize> {
        state.as_attempt(|state| {
            let all = state.nodes().to_vec();
            let feasible = self.feasible(pod, state, all);
            let Ranking { nodes, totals, .. } = self.rank(pod, state, feasible);
            let own = totals[nodes.iter().position(|other| *other == node)?];
            Some(1 + totals.iter().filter(|total| **total > own).count())
        })
    }

    /// Scores `nodes` for the pod, without filtering them.
    pub fn rank(&self, pod: &Pod, state: &mut State, nodes: Vec<NodeId>) -> Ranking {
        let mut scores = Vec::new();
        let mut totals = vec![0; nodes.len()];
        for (name, weight, plugin) in self.scores.iter().filter(|_| nodes.len() > 1) {
            let Some(mut points) = plugin.score(pod, state, &nodes) else { continue };
            state.spend(2 * nodes.len());
            for (points, total) in points.iter_mut().zip(&mut totals) {
                *points *= weight;
                *total += *points;
            }
            scores.push((*name, points));
        }
        Ranking { nodes, scores, totals }
    }

    pub(super) fn prepare<'a>(&'a self, pod: &'a Pod, state: &mut State) -> Result<Checks<'a>, Rejected> {
        if let Some(unsupported) = pod.spec.unsupported {
            return Err((Blockers::default(), Rejection::Other(unsupported.to_string())));
        }
        self.prepare_beside(None, pod, state)
    }

    /// Takes from `earlier` what does not depend on where pods are.
    fn prepare_beside<'a>(
        &'a self,
        earlier: Option<&Checks<'a>>,
        pod: &'a Pod,
        state: &mut State,
    ) -> Result<Checks<'a>, Rejected> {
        let mut checks = Vec::with_capacity(self.filters.len());
        for (position, (_, filter)) in self.filters.iter().enumerate() {
            if let Some(earlier) = earlier.filter(|_| !filter.counts_pods()) {
                checks.extend(earlier.checks.iter().find(|(known, _)| *known == position).cloned());
                continue;
            }
            let verdict = filter.check(pod, state);
            if !state.spend(12) {
                return Err((Blockers::default(), Rejection::OverBudget));
            }
            match verdict {
                Verdict::Skip => {}
                Verdict::Check(check) => checks.push((position, check)),
                Verdict::Reject(why) => return Err((Blockers::filter(position), why)),
            }
        }
        Ok(Checks { profile: self, pod, checks })
    }

    /// How many feasible nodes are enough to choose from.
    pub fn sample_size(&self, nodes: usize) -> usize {
        let percentage = match self.settings.percentage_of_nodes_to_score {
            0 => 50usize.saturating_sub(nodes / 125).max(5),
            percentage => percentage.into(),
        };
        (nodes * percentage / 100).max(MIN_SAMPLE).min(nodes)
    }
}

impl Ranking {
    /// The nodes with the highest total.
    pub fn best(&self) -> impl Iterator<Item = NodeId> + Clone {
        let highest = self.totals.iter().max();
        self.nodes
            .iter()
            .zip(&self.totals)
            .filter(move |(_, total)| Some(*total) == highest)
            .map(|(node, _)| *node)
    }

    /// The best node after `chosen`, and by how much `chosen` leads it in each score that differs, most first.
    pub fn runner_up(&self, chosen: NodeId) -> Option<(NodeId, Vec<(&'static str, i64)>)> {
        let winner = self.nodes.iter().position(|node| *node == chosen)?;
        let second =
            (0..self.nodes.len()).filter(|index| *index != winner).max_by_key(|index| self.totals[*index])?;
        let leads = self.scores.iter().map(|(plugin, points)| (*plugin, points[winner] - points[second]));
        let mut leads: Vec<_> = leads.filter(|(_, lead)| *lead != 0).collect();
        leads.sort_by_key(|(_, lead)| -lead);
        Some((self.nodes[second], leads))
    }

    fn pick(&self, random: &mut fastrand::Rng) -> Option<NodeId> {
        let mut best = self.best();
        best.nth(random.usize(..best.clone().count().max(1)))
    }
}

impl Checks<'_> {
    /// The same checks, now that pods have come or gone.
    pub(super) fn refreshed(&self, state: &mut State) -> Result<Self, Rejected> {
        self.profile.prepare_beside(Some(self), self.pod, state)
    }

    /// The feasible nodes to choose from. Those beside the pod's gang, or with devices in use, come first.
    fn find(&self, state: &mut State, candidates: &[NodeId], pass: &mut Pass) -> Vec<NodeId> {
        if !self.pod.may_use_devices() && state.gangs.topology_of(self.pod).is_none() {
            return self.sample(state, candidates, pass);
        }
        let beside_gang = gang_topology::nodes_beside_gang(self.pod, state).unwrap_or_default();
        let feasible = self.sample(state, &beside_gang, pass);
        if !feasible.is_empty() {
            return feasible;
        }
        let packs = self.profile.scores.iter().any(|(name, ..)| *name == device_packing::NAME);
        let in_use = if packs { device_packing::nodes_in_use(self.pod, state) } else { None };
        let (mut in_use, are_best) = in_use.unwrap_or_default();
        if let Some(within) = state.gangs.nodes_for(self.pod) {
            in_use.retain(|node| within.set.contains(*node));
        }
        let mut feasible = self.sample(state, &in_use, pass);
        if feasible.is_empty() || !are_best {
            feasible.extend(self.sample(state, candidates, pass));
            feasible.sort_unstable();
            feasible.dedup();
        }
        feasible
    }

    /// Feasible nodes, until there are enough. Each search takes up where the last left off.
    fn sample(&self, state: &mut State, candidates: &[NodeId], pass: &mut Pass) -> Vec<NodeId> {
        let wanted = self.profile.sample_size(candidates.len()).min(pass.most);
        let start = state.next_start.checked_rem(candidates.len()).unwrap_or(0);
        let mut feasible = Vec::with_capacity(wanted + MIN_BATCH);
        let mut batch = Vec::new();
        for mut stretch in [&candidates[start..], &candidates[..start]] {
            while feasible.len() < wanted && !stretch.is_empty() {
                let (next, rest) = stretch
                    .split_at((wanted - feasible.len()).max(MIN_BATCH.min(pass.most)).min(stretch.len()));
                match &mut pass.useless {
                    None => {
                        batch.extend_from_slice(next);
                        self.retain(state, &mut batch);
                    }
                    Some(useless) => {
                        state.spend(next.len() / 4);
                        batch.extend(next.iter().filter(|node| !useless.contains(**node)));
                        // Room that is kept for a nominee opens again if that is placed elsewhere.
                        batch
                            .iter()
                            .for_each(|node| _ = useless.set(*node, state.host(*node).nominees.is_empty()));
                        self.retain(state, &mut batch);
                        batch.iter().for_each(|node| _ = useless.set(*node, false));
                    }
                }
                feasible.append(&mut batch);
                state.next_start = state.next_start.wrapping_add(next.len());
                stretch = rest;
            }
        }
        feasible
    }

    fn retain(&self, state: &mut State, nodes: &mut Vec<NodeId>) {
        self.checks.iter().for_each(|(_, check)| check.retain(state, nodes));
        if state.has_nominees() {
            nodes.retain(|&node| {
                state.host(node).nominees.is_empty()
                    || self.first_failure(state, node, &mut Vec::new()).is_none()
            });
        }
    }

    fn diagnose(&self, state: &mut State, nodes: &[NodeId], diagnosis: &mut Diagnosis) {
        let mut failures = Vec::new();
        let mut short_of_devices = Vec::new();
        for &node in nodes {
            let Some(blocker) = self.first_failure(state, node, &mut failures) else { continue };
            diagnosis.blockers |= blocker;
            if failures.iter().all(|failure| failure.resolvable) {
                diagnosis.resolvable.push(node);
            }
            if self.pod.may_use_devices()
                && failures.iter().any(|it| it.reason == Reason::Rule(Rule::NoDevices))
            {
                short_of_devices.push(node);
            }
            failures.drain(..).for_each(|failure| diagnosis.count(failure.reason, 1));
        }
        if !short_of_devices.is_empty()
            && let Some((message, is_error)) = self.shortfall(state, &short_of_devices)
        {
            diagnosis.shortfall = Some(message);
            diagnosis.has_failed_selector = is_error;
        }
    }

    /// Tells of the node that has the most devices for the pod.
    fn shortfall(&self, state: &mut State, nodes: &[NodeId]) -> Option<(String, bool)> {
        let node = state.closest_node(self.pod, nodes)?;
        let tell = |_: &Checks, state: &State| state.shortfall_message(self.pod, node);
        tell(self, state).or_else(|| self.with_nominees(state, node, tell)?)
    }

    /// The first filter that `node` fails, with its nominees or without, for they may never come.
    pub(super) fn first_failure(
        &self,
        state: &mut State,
        node: NodeId,
        failures: &mut Vec<Failure>,
    ) -> Option<Blockers> {
        let mut first = |checks: &Checks, state: &State| {
            let failed = checks.checks.iter().find(|(_, check)| {
                check.explain(state, node, false, failures);
                !failures.is_empty()
            });
            failed.map(|(position, _)| Blockers::filter(*position))
        };
        self.with_nominees(state, node, &mut first).flatten().or_else(|| first(self, state))
    }

    fn all_failures(&self, state: &State, node: NodeId) -> Vec<(&'static str, Failure)> {
        let of_check = |(position, check): &(usize, Rc<dyn Check + '_>)| {
            let name = self.profile.filters[*position].0;
            let mut failures = Vec::new();
            check.explain(state, node, true, &mut failures);
            failures.into_iter().map(move |failure| (name, failure))
        };
        self.checks.iter().flat_map(of_check).collect()
    }

    /// Runs `look` as if the nominees that the pod must yield to were on `node`, if there are any.
    fn with_nominees<T>(
        &self,
        state: &mut State,
        node: NodeId,
        look: impl FnOnce(&Checks, &State) -> T,
    ) -> Option<T> {
        let nominees = state.waiting_nominees(self.pod, node);
        if nominees.is_empty() || state.is_over_budget() {
            return None;
        }
        let mut trial = state.trial();
        for nominee in nominees {
            if self.pod.may_use_devices() {
                trial.keep_devices(&nominee, node);
            }
            trial.add(nominee, node);
        }
        let checks = self.refreshed(&mut trial).ok()?;
        Some(look(&checks, &trial))
    }
}
