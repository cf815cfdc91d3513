//! Draws pods to other pods, or keeps them apart.

use super::arguments::{Arguments, Build};
use crate::core::framework::{Failure, Filter, MAX_SCORE, Score, Verdict};
use crate::core::model::{Pod, PodSelector, Role, Shared, Term};
use crate::core::state::{Change, Host, NodeId, Query, State, TallyId};

const NO_COMPANY: Failure = Failure::unresolvable("node(s) didn't match pod affinity rules");
const AVOIDS: &str = "node(s) didn't match pod anti-affinity rules";
const AVOIDED: &str = "node(s) didn't satisfy existing pods anti-affinity rules";

pub(super) struct InterPodAffinity {
    hard_weight: i64,
    /// Pods with no preferences of their own are not scored.
    only_own_preferences: bool,
}

impl Build for InterPodAffinity {
    fn build(arguments: &Arguments) -> Self {
        Self {
            hard_weight: arguments.hard_pod_affinity_weight,
            only_own_preferences: arguments.ignore_preferred_terms_of_existing_pods,
        }
    }
}

pub(super) struct Prepared {
    /// Pods that match all of the required terms at once, by each term's key.
    company: Vec<TallyId>,
    /// There is no such pod, and this would be one, so it may start the group anywhere.
    is_first: bool,
    /// Pods that must not be near, and what to say if one is.
    repellent: Vec<(TallyId, &'static str)>,
}

fn terms(pod: &Pod, role: Role) -> impl Iterator<Item = &Term> {
    pod.spec.terms.iter().filter(move |term| term.role == role)
}

fn tally(all_of: Vec<Shared<PodSelector>>, term: &Term, state: &mut State) -> TallyId {
    let topology = state.topology(Some(&term.topology_key));
    state.census.tally(Query { all_of, with_terminating: true, topology })
}

impl Filter for InterPodAffinity {
    type Prepared = Prepared;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Prepared> {
        let all: Vec<_> = terms(pod, Role::Affinity).map(|term| term.pods.clone()).collect();
        let company: Vec<_> =
            terms(pod, Role::Affinity).map(|term| tally(all.clone(), term, state)).collect();
        let is_first = company.iter().all(|tally| state.census.counts(*tally).is_empty())
            && all.iter().all(|selector| state.census.selects(selector, &pod.identity));
        let mut repellent: Vec<_> = terms(pod, Role::AntiAffinity)
            .map(|term| (tally(vec![term.pods.clone()], term, state), AVOIDS))
            .collect();
        let avoiding =
            state.census.terms_selecting(&pod.identity).filter(|(role, _)| *role == Role::AntiAffinity);
        repellent.extend(avoiding.map(|(_, carriers)| (carriers, AVOIDED)));
        (company.len() + repellent.len() > 0).then_some(Prepared { company, is_first, repellent }).into()
    }

    fn failures(&self, prepared: &Prepared, state: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let around = |tally: &TallyId| state.census.around(*tally, host.id);
        let has_company = prepared
            .company
            .iter()
            .all(|tally| around(tally).is_some_and(|pods| pods > 0 || prepared.is_first));
        let near =
            prepared.repellent.iter().filter(move |(tally, _)| around(tally).is_some_and(|pods| pods > 0));
        (!has_company).then_some(NO_COMPANY).into_iter().chain(near.map(|(_, why)| Failure::resolvable(why)))
    }

    fn may_help(&self, pod: &Pod, change: &Change, state: &State) -> bool {
        let selects = |owner, role, other: &Pod| {
            terms(owner, role).any(|term| state.census.selects(&term.pods, &other.identity))
        };
        match change {
            Change::Node(_) | Change::NodeGone | Change::NamespaceLabels => true,
            Change::PodArrived(other) => selects(pod, Role::Affinity, other),
            // When the last of a group leaves, the pod may start it anew.
            Change::PodLeft(other, _) => {
                selects(pod, Role::AntiAffinity, other)
                    || selects(other, Role::AntiAffinity, pod)
                    || selects(pod, Role::Affinity, other)
            }
            _ => false,
        }
    }
}

impl Score for InterPodAffinity {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let mut pulls = Vec::new();
        for term in &pod.spec.terms {
            if let Role::Prefer(weight) = term.role {
                pulls.push((i64::from(weight), tally(vec![term.pods.clone()], term, state)));
            }
        }
        if pulls.is_empty() && self.only_own_preferences {
            return None;
        }
        pulls.extend(state.census.terms_selecting(&pod.identity).filter_map(|(role, carriers)| match role {
            Role::Prefer(weight) => Some((weight.into(), carriers)),
            Role::Affinity => Some((self.hard_weight, carriers)),
            Role::AntiAffinity => None,
        }));
        pulls.first()?;
        let pull = |node: &NodeId| {
            pulls
                .iter()
                .map(|(weight, tally)| weight * i64::from(state.census.around(*tally, *node).unwrap_or(0)))
                .sum()
        };
        let mut scores: Vec<i64> = nodes.iter().map(pull).collect();
        let least = *scores.iter().min()?;
        let most = *scores.iter().max()?;
        for score in &mut scores {
            *score = (MAX_SCORE as f64 * ((*score - least) as f64 / (most - least).max(1) as f64)) as i64;
        }
        Some(scores)
    }
}
