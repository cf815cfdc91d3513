//! Draws pods to other pods, or keeps them apart.

use foldhash::{HashMap, HashSet};

use super::arguments::{Arguments, Build};
use crate::framework::{Filter, MAX_SCORE, Score, Verdict};
use crate::model::{Node, Pod, PodSelector, Role, Shared, Term};
use crate::reason::{Failure, Rule};
use crate::state::{Change, Domain, Host, NodeId, Query, State, TallyId, TopologyId};

const NO_COMPANY: Failure = Failure::unresolvable(Rule::PodAffinity);

/// With more terms against a pod than this, their domains are gathered once, and not looked up for each node.
const FEW_TERMS: usize = 4;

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
    /// No node has the key of one of those terms.
    lacks_key: bool,
    /// There is no such pod, and this would be one, so it may start the group anywhere.
    is_first: bool,
    /// Pods that must not be near, and what to say if one is.
    repellent: Vec<(TallyId, Rule)>,
    /// The domains that placed pods keep this one out of, if many terms do.
    closed: HashMap<TopologyId, HashSet<Domain>>,
}

fn terms(pod: &Pod, role: Role) -> impl Iterator<Item = &Term> {
    pod.spec.terms.iter().filter(move |term| term.role == role)
}

fn tally(all_of: Vec<Shared<PodSelector>>, topology: TopologyId, state: &mut State) -> Option<TallyId> {
    state.try_tally(Query { all_of, with_terminating: true, topology })
}

/// The pods that `term` selects, unless there are none in any domain. None too once the budget is spent.
fn selected_by(term: &Term, state: &mut State) -> Option<TallyId> {
    let topology = state.try_topology(&term.topology_key)?;
    if state.census.topology(topology).covered() == 0 {
        return None;
    }
    tally(vec![term.pods.clone()], topology, state).filter(|tally| !state.census.counts(*tally).is_empty())
}

impl State {
    /// How many pods that `term` selects are in the domain of `node`.
    pub fn pods_near(&mut self, term: &Term, node: NodeId) -> u32 {
        selected_by(term, self).and_then(|tally| self.census.around(tally, node)).unwrap_or(0)
    }
}

/// The terms of placed pods that select `pod`, unless their carriers are in no domain.
fn selecting(pod: &Pod, state: &State) -> impl Iterator<Item = (Role, TallyId)> {
    let can_afford = state.spend(state.census.steps_to_find_terms(&pod.identity));
    let terms = state.census.terms_selecting(&pod.identity).take_while(move |_| can_afford);
    terms.filter(|(_, carriers)| !state.census.counts(*carriers).is_empty())
}

impl Prepared {
    /// None once the budget is spent.
    fn of(pod: &Pod, state: &mut State) -> Option<Self> {
        let all: Vec<_> = terms(pod, Role::Affinity).map(|term| term.pods.clone()).collect();
        let keys: HashSet<_> = terms(pod, Role::Affinity).map(|term| &term.topology_key).collect();
        let topologies: Vec<_> =
            keys.into_iter().map(|key| state.try_topology(key)).collect::<Option<_>>()?;
        let lacks_key = topologies.iter().any(|topology| state.census.topology(*topology).covered() == 0);
        let mut company = Vec::new();
        for topology in topologies.into_iter().filter(|_| !lacks_key) {
            company.push(tally(all.clone(), topology, state)?);
        }
        state.spend(pod.spec.terms.len() + all.iter().map(|selector| selector.steps()).sum::<usize>());
        let is_first = company.iter().all(|tally| state.census.counts(*tally).is_empty())
            && all.iter().all(|selector| state.census.selects(selector, &pod.identity));
        let avoided = terms(pod, Role::AntiAffinity).filter_map(|term| selected_by(term, state));
        let mut repellent: Vec<_> = avoided.map(|tally| (tally, Rule::PodAntiAffinity)).collect();
        let avoiding = selecting(pod, state).filter(|(role, _)| *role == Role::AntiAffinity);
        let avoiding: Vec<_> = avoiding.map(|(_, carriers)| carriers).collect();
        let mut closed = HashMap::<_, HashSet<_>>::default();
        if avoiding.len() <= FEW_TERMS {
            repellent.extend(avoiding.iter().map(|carriers| (*carriers, Rule::ExistingPodsAntiAffinity)));
        } else {
            for carriers in avoiding {
                let domains = state.census.counts(carriers).iter().map(|(domain, _)| domain);
                state.spend(2 * domains.len());
                closed.entry(state.census.topology_of(carriers)).or_default().extend(domains);
            }
        }
        Some(Self { company, lacks_key, is_first, repellent, closed })
    }
}

impl Filter for InterPodAffinity {
    type Prepared = Prepared;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Prepared> {
        let has_rules = |it: &Prepared| {
            it.lacks_key || !it.company.is_empty() || !it.repellent.is_empty() || !it.closed.is_empty()
        };
        Prepared::of(pod, state).filter(has_rules).into()
    }

    fn failures(&self, prepared: &Prepared, state: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let around = |tally: &TallyId| state.census.around(*tally, host.id);
        let has_company = !prepared.lacks_key
            && prepared
                .company
                .iter()
                .all(|tally| around(tally).is_some_and(|pods| pods > 0 || prepared.is_first));
        let near =
            prepared.repellent.iter().filter(move |(tally, _)| around(tally).is_some_and(|pods| pods > 0));
        let closed = prepared.closed.iter().filter(|(topology, domains)| {
            state.census.topology(**topology).domain(host.id).is_some_and(|domain| domains.contains(&domain))
        });
        let repelled = near.map(|(_, why)| *why).chain(closed.map(|_| Rule::ExistingPodsAntiAffinity));
        (!has_company).then_some(NO_COMPANY).into_iter().chain(repelled.map(Failure::resolvable))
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

    fn steps(&self, prepared: &Prepared, _: &Host) -> usize {
        1 + prepared.company.len() + prepared.repellent.len() + prepared.closed.len()
    }

    fn rules_out(&self, pod: &Pod, host: &Host, _: &State) -> bool {
        terms(pod, Role::Affinity).any(|term| host.node.labels.get(&term.topology_key).is_none())
    }

    /// The node's pods may have moved to another domain.
    fn helps_elsewhere(&self, _: &Pod, before: Option<&Node>, host: &Host) -> bool {
        !host.pods.is_empty() && before.is_none_or(|before| before.labels != host.node.labels)
    }
}

impl Score for InterPodAffinity {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let mut pulls = Vec::new();
        let mut has_preferences = false;
        for term in &pod.spec.terms {
            if let Role::Prefer(weight) = term.role {
                has_preferences = true;
                pulls.extend(selected_by(term, state).map(|tally| (i64::from(weight), tally)));
            }
        }
        if !has_preferences && self.only_own_preferences {
            return None;
        }
        pulls.extend(selecting(pod, state).filter_map(|(role, carriers)| match role {
            Role::Prefer(weight) => Some((weight.into(), carriers)),
            Role::Affinity => Some((self.hard_weight, carriers)),
            Role::AntiAffinity => None,
        }));
        if pulls.is_empty() || !state.spend(pulls.len() * nodes.len()) {
            return None;
        }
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
