//! Choosing pods of lower priority to make way.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::diagnosis::{Blockers, Diagnosis};
use super::framework::{Failure, Reason};
use super::model::Pod;
use super::profile::Profile;
use super::state::{NodeId, State};

const NO_VICTIMS: Reason = Reason::Rule("No preemption victims found for incoming pod");
const NOT_HELPFUL: Reason = Reason::Rule("Preemption is not helpful for scheduling");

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

fn most_important_first(pods: &mut [Arc<Pod>]) {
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
        if !pod.spec.may_preempt {
            return Err(NoPreemption::PolicyIsNever);
        }
        if state.nominated_host(pod.metadata.uid).is_some_and(|host| diagnosis.resolvable.contains(&host.id))
            && state.awaits_victims(pod)
        {
            return Err(NoPreemption::VictimsAreLeaving);
        }
        self.least_harmful(pod, state, diagnosis).map_err(NoPreemption::NoCandidate)
    }

    pub(super) fn least_harmful(
        &self,
        pod: &Pod,
        state: &mut State,
        diagnosis: &Diagnosis,
    ) -> Result<Preemption, Box<Diagnosis>> {
        let nodes = &diagnosis.resolvable;
        let mut failed = Diagnosis { nodes: diagnosis.nodes, ..Diagnosis::default() };
        failed.count(NOT_HELPFUL, diagnosis.nodes - nodes.len());
        if !state.has_pods_below(pod.spec.priority) {
            failed.count(NO_VICTIMS, nodes.len());
            return Err(Box::new(failed));
        }
        let wanted = self.settings.arguments.preemption.candidates_among(nodes.len());
        let (tail, head) = nodes.split_at(fastrand::usize(..=nodes.len()));
        let mut candidates = Vec::new();
        let mut any_clean = false;
        for &node in head.iter().chain(tail) {
            if any_clean && candidates.len() >= wanted {
                break;
            }
            if let Some(candidate) = self.victims_on(pod, state, node, &mut failed) {
                any_clean |= candidate.violations == 0;
                candidates.push(candidate);
            }
        }
        candidates.into_iter().min_by_key(Preemption::harm).ok_or_else(|| Box::new(failed))
    }

    /// Takes every lower pod off `node`, and puts back as many as leave room. If that fails, `failed` says why.
    pub fn victims_on(
        &self,
        pod: &Pod,
        state: &mut State,
        node: NodeId,
        failed: &mut Diagnosis,
    ) -> Option<Preemption> {
        let lower = |other: &&Arc<Pod>| other.spec.priority < pod.spec.priority;
        let mut lower: Vec<_> = state.host(node).pods.iter().filter(lower).cloned().collect();
        if lower.is_empty() {
            failed.count(NO_VICTIMS, 1);
            return None;
        }
        let mut trial = state.trial();
        lower.iter().for_each(|other| trial.take(other.metadata.uid));
        if let Some((blocker, failures)) = self.obstacle(pod, &mut trial, node) {
            failed.blockers |= blocker;
            failures.into_iter().for_each(|failure| failed.count(failure.reason, 1));
            return None;
        }
        most_important_first(&mut lower);
        let (protected, unprotected) = split_by_budget(&trial, lower);
        let mut preemption = Preemption { node, victims: Vec::new(), violations: 0 };
        for (others, violation) in [(protected, 1), (unprotected, 0)] {
            for other in others {
                trial.add(other.clone(), node);
                if self.obstacle(pod, &mut trial, node).is_some() {
                    trial.take(other.metadata.uid);
                    preemption.victims.push(other);
                    preemption.violations += violation;
                }
            }
        }
        most_important_first(&mut preemption.victims);
        Some(preemption)
    }

    /// What first keeps `pod` off `node`, if anything does.
    pub fn obstacle(&self, pod: &Pod, state: &mut State, node: NodeId) -> Option<(Blockers, Vec<Failure>)> {
        let mut failures = Vec::new();
        let blocker = match self.prepare(pod, state) {
            Ok(checks) => checks.first_failure(state, node, &mut failures)?,
            Err((position, _)) => Blockers::filter(position),
        };
        Some((blocker, failures))
    }
}

impl State {
    /// Whether pods that were preempted are still on the node that `pod` is nominated to.
    pub fn awaits_victims(&self, pod: &Pod) -> bool {
        let leaving = |other: &Arc<Pod>| other.spec.priority < pod.spec.priority && self.is_doomed(other);
        self.nominated_host(pod.metadata.uid).is_some_and(|host| host.pods.iter().any(leaving))
    }
}

/// Those whose eviction, in this order, would overdraw a disruption budget, and the rest.
fn split_by_budget(state: &State, pods: Vec<Arc<Pod>>) -> (Vec<Arc<Pod>>, Vec<Arc<Pod>>) {
    let mut allowed = HashMap::default();
    pods.into_iter().partition(|pod| {
        let labels = &pod.identity.labels;
        let mut overdrawn = false;
        for budget in state.budgets.within(&pod.metadata.namespace).filter(|_| !labels.is_empty()) {
            let selector = &budget.spec.selector;
            if !selector.is_empty()
                && selector.matches(labels)
                && !budget.status.disrupted_pods.contains_key(&pod.metadata.name)
            {
                let left = allowed
                    .entry(budget.metadata.uid)
                    .or_insert(i64::from(budget.status.disruptions_allowed));
                *left -= 1;
                overdrawn |= *left < 0;
            }
        }
        overdrawn
    })
}
