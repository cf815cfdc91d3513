//! Choosing pods to make way: those of a lower priority, or of a team that borrows.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::decide::Checks;
use super::diagnosis::{Blockers, Diagnosis};
use super::model::Pod;
use super::profile::Profile;
use super::state::{NodeId, State};
use crate::reason::{Failure, Reason, Rule};

const NO_VICTIMS: Reason = Reason::Rule(Rule::NoVictims);
const NOT_HELPFUL: Reason = Reason::Rule(Rule::PreemptionNotHelpful);

/// A node on which a pod fits once the victims are gone.
#[derive(Clone, Debug)]
pub struct Preemption {
    /// Where the pod goes once the victims have left.
    pub node: NodeId,
    /// The most important first.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them a disruption budget does not allow for.
    pub violations: usize,
}

/// Why nobody is evicted for a pod.
#[derive(Clone, Debug)]
pub enum NoPreemption {
    /// The profile does not preempt, or there is no node.
    Off,
    /// The pod's `preemptionPolicy` forbids it.
    PolicyIsNever,
    /// Earlier victims are still leaving the nominated node.
    VictimsAreLeaving,
    /// On no node would evicting help, for these reasons.
    NoCandidate(Box<Diagnosis>),
}

/// Prints as what kube-scheduler adds to a [`Diagnosis`].
impl fmt::Display for NoPreemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LEAD: &str = " no new claims to deallocate, preemption:";
        match self {
            Self::Off => Ok(()),
            Self::PolicyIsNever => write!(f, "{LEAD} not eligible due to preemptionPolicy=Never."),
            Self::VictimsAreLeaving => {
                write!(f, "{LEAD} not eligible due to a terminating pod on the nominated node.")
            }
            Self::NoCandidate(diagnosis) => write!(f, "{LEAD} {diagnosis}"),
        }
    }
}

/// A pod that has not started counts as the youngest.
fn start(pod: &Pod) -> Timestamp {
    pod.started.unwrap_or(Timestamp::MAX)
}

pub(super) fn most_important_first(pods: &mut [Arc<Pod>]) {
    pods.sort_by_key(|pod| (Reverse(pod.spec.priority), start(pod), pod.metadata.uid));
}

impl Preemption {
    /// The candidate with the least harm is chosen.
    pub fn harm(&self) -> impl Ord + use<> {
        let top = self.victims.first();
        // Shifted to be positive, so that a further victim never lowers the sum.
        let sum: i64 = self.victims.iter().map(|victim| i64::from(victim.spec.priority) + (1 << 31)).sum();
        (
            self.violations,
            top.map(|top| top.spec.priority),
            sum,
            self.victims.len(),
            Reverse(top.map(|top| start(top))),
        )
    }
}

impl Profile {
    /// Finds the least harmful way to make room for a pod that got `diagnosis`. Nothing is evicted.
    pub fn preempt(
        &self,
        pod: &Pod,
        state: &mut State,
        diagnosis: &Diagnosis,
    ) -> Result<Preemption, NoPreemption> {
        if !self.settings.preempts || diagnosis.nodes == 0 {
            return Err(NoPreemption::Off);
        }
        if !state.gangs.may_preempt(pod) {
            return Err(NoPreemption::PolicyIsNever);
        }
        if state.nominated_host(pod.metadata.uid).is_some_and(|host| diagnosis.resolvable.contains(&host.id))
            && (state.awaits_victims(pod) || self.awaits_devices(pod, state))
        {
            return Err(NoPreemption::VictimsAreLeaving);
        }
        let wanted = self.settings.arguments.preemption.candidates_among(diagnosis.resolvable.len());
        let mut search = Search::new(pod, diagnosis, wanted, state);
        state.as_attempt(|state| search.least_harmful(self, pod, state)).map_err(NoPreemption::NoCandidate)
    }

    /// Whether `pod` will fit its nominated node once the claims of pods that have gone are cleared.
    pub fn awaits_devices(&self, pod: &Pod, state: &mut State) -> bool {
        let nominated = state.nominated_host(pod.metadata.uid).map(|host| host.id);
        let Some(node) = nominated.filter(|_| pod.may_use_devices()) else { return false };
        if state.claims_without_leavers(node, false).is_empty() {
            return false;
        }
        let mut trial = state.trial();
        trial.free_devices(node, false);
        self.obstacle(pod, &mut trial, node).is_none()
    }

    /// What first keeps `pod` off `node`, if anything does.
    pub fn obstacle(&self, pod: &Pod, state: &mut State, node: NodeId) -> Option<(Blockers, Vec<Failure>)> {
        let mut failures = Vec::new();
        let blocker = match self.prepare(pod, state) {
            Ok(checks) => checks.first_failure(state, node, &mut failures)?,
            Err((blockers, _)) => blockers,
        };
        Some((blocker, failures))
    }
}

/// The nodes on which evicting may help. A gang's like members go on with one search, each where the last left off.
pub(super) struct Search {
    nodes: VecDeque<NodeId>,
    /// How many candidates are enough, once one of them overdraws no disruption budget.
    wanted: usize,
    /// False once every node was tried, and all overdraw one.
    may_find_clean: bool,
}

impl Search {
    pub(super) fn new(pod: &Pod, diagnosis: &Diagnosis, wanted: usize, state: &mut State) -> Self {
        let mut nodes = VecDeque::from(diagnosis.resolvable.clone());
        if state.asker.is_foreseeing {
            state.put_nearest_first(pod, nodes.make_contiguous());
            return Self { nodes, wanted: 1, may_find_clean: false };
        }
        nodes.rotate_left(state.random.usize(..=nodes.len()));
        Self { nodes, wanted: wanted.max(1), may_find_clean: true }
    }

    /// If the attempt's budget runs out, the best so far is taken.
    pub(super) fn least_harmful(
        &mut self,
        profile: &Profile,
        pod: &Pod,
        state: &mut State,
    ) -> Result<Preemption, Box<Diagnosis>> {
        let mut failed = Diagnosis { nodes: state.node_count(), ..Diagnosis::default() };
        failed.count(NOT_HELPFUL, failed.nodes.saturating_sub(self.nodes.len()));
        if !state.has_victims_for(pod) {
            failed.count(NO_VICTIMS, self.nodes.len());
            return Err(Box::new(failed));
        }
        let candidates = match profile.prepare(pod, state) {
            Ok(checks) => self.candidates(&checks, state, &mut failed),
            Err(_) => Vec::new(),
        };
        if state.is_over_budget() {
            failed = Diagnosis::over_budget(failed.nodes);
        }
        candidates.into_iter().min_by_key(Preemption::harm).ok_or_else(|| Box::new(failed))
    }

    fn candidates(&mut self, checks: &Checks, state: &mut State, failed: &mut Diagnosis) -> Vec<Preemption> {
        let mut candidates = Vec::new();
        let mut any_clean = false;
        for _ in 0..self.nodes.len() {
            let has_enough = candidates.len() >= self.wanted && (any_clean || !self.may_find_clean);
            if has_enough || state.is_over_budget() {
                return candidates;
            }
            let Some(node) = self.nodes.pop_front() else { break };
            if let Some(candidate) = checks.victims_on(state, node, failed) {
                any_clean |= candidate.violations == 0;
                candidates.push(candidate);
                self.nodes.push_back(node);
            }
        }
        self.may_find_clean = any_clean;
        candidates
    }
}

impl Checks<'_> {
    pub(super) fn victims_on(
        &self,
        state: &mut State,
        node: NodeId,
        failed: &mut Diagnosis,
    ) -> Option<Preemption> {
        state.spend(4 + state.host(node).pods.len());
        let lower = state.displaceable(self.pod, state.host(node));
        if lower.is_empty() {
            failed.count(NO_VICTIMS, 1);
            return None;
        }
        let mut trial = state.trial();
        if self.pod.may_use_devices() {
            trial.free_devices(node, false);
        }
        let singly = self.single_victims(&mut trial, node, lower.clone(), failed)?;
        if !trial.asker.is_foreseeing && trial.breaks_a_gang(&singly.victims) {
            return self.victims_among_gangs(&mut trial, node, &lower, failed);
        }
        Some(singly)
    }

    /// `lower` has the most important first.
    fn single_victims(
        &self,
        state: &mut State,
        node: NodeId,
        lower: Vec<Arc<Pod>>,
        failed: &mut Diagnosis,
    ) -> Option<Preemption> {
        let mut trial = state.trial();
        lower.iter().for_each(|other| trial.take(other.metadata.uid));
        if let Some((blocker, failures)) = self.obstacle(&mut trial, node) {
            failed.blockers |= blocker;
            failures.into_iter().for_each(|failure| failed.count(failure.reason, 1));
            return None;
        }
        let (protected, unprotected) =
            if trial.asker.is_foreseeing { (Vec::new(), lower) } else { split_by_budget(&trial, lower) };
        let mut preemption = Preemption { node, victims: Vec::new(), violations: 0 };
        for (others, violation) in [(protected, 1), (unprotected, 0)] {
            for other in others {
                trial.add(other.clone(), node);
                let is_in_the_way = self.obstacle(&mut trial, node).is_some();
                // Past the budget nothing fits, and every pod would be a victim.
                if trial.is_over_budget() {
                    return None;
                }
                if is_in_the_way {
                    trial.take(other.metadata.uid);
                    preemption.victims.push(other);
                    preemption.violations += violation;
                }
            }
        }
        most_important_first(&mut preemption.victims);
        Some(preemption)
    }

    pub(super) fn obstacle(&self, state: &mut State, node: NodeId) -> Option<(Blockers, Vec<Failure>)> {
        let mut failures = Vec::new();
        let blocker = match self.refreshed(state) {
            Ok(checks) => checks.first_failure(state, node, &mut failures)?,
            Err((blockers, _)) => blockers,
        };
        Some((blocker, failures))
    }
}

impl State {
    /// Whether pods that were preempted are still on the node that `pod` is nominated to.
    pub fn awaits_victims(&self, pod: &Pod) -> bool {
        let may_have_reclaimed = self.teams.get(&pod.metadata.namespace).is_some();
        let leaving = |other: &Arc<Pod>| {
            (other.spec.priority < pod.spec.priority || may_have_reclaimed) && self.is_doomed(other)
        };
        self.nominated_host(pod.metadata.uid).is_some_and(|host| host.pods.iter().any(leaving))
    }
}

/// Those whose eviction, in this order, would overdraw a disruption budget, and the rest.
pub(super) fn split_by_budget(state: &State, pods: Vec<Arc<Pod>>) -> (Vec<Arc<Pod>>, Vec<Arc<Pod>>) {
    let mut allowed = HashMap::default();
    pods.into_iter().partition(|pod| {
        let labels = &pod.identity.labels;
        let mut overdrawn = false;
        state.spend(6 * state.budgets.count_within(&pod.metadata.namespace));
        for budget in state.budgets.within(&pod.metadata.namespace) {
            if budget.is_charged_for_preempting(&pod.metadata.name, labels) {
                let left = allowed.entry(budget.metadata.uid).or_insert(budget.disruptions_allowed() as i64);
                *left -= 1;
                overdrawn |= *left < 0;
            }
        }
        overdrawn
    })
}
