//! A gang's members, sorted into those that no rule tells apart.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;

use crate::devices::Demand;
use crate::model::{HOSTNAME_LABEL, Identity, Key, Pod, PodClaim, PodSelector, Role, Shared, Spec, Text};
use crate::state::{Host, State, TallyId};

pub(super) struct Sort {
    pub members: Vec<Arc<Pod>>,
    /// Placing other members may open a node to these.
    pub may_open: bool,
    /// Whether one of these fits, and what it leaves for the others, is the same in any order of placing.
    pub commutes: bool,
    pub needs_devices: bool,
    pub standing: Standing,
    shares_claims: bool,
    is_one_to_a_node: bool,
}

pub(super) struct Sorts {
    /// In the order of their first members.
    pub all: Vec<Sort>,
    positions: HashMap<Uid, usize>,
}

/// What rules make of a pod's labels.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Standing {
    by_members: Vec<bool>,
    by_placed_pods: Vec<TallyId>,
    peers: Option<Shared<PodSelector>>,
}

/// Pods that have the same are refused for the same reasons.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Likeness {
    pub spec: Shared<Spec>,
    namespace: Text,
    standing: Standing,
    /// Only where its gang tells which nodes it may have.
    gang: Option<Key>,
}

impl State {
    /// It holds only until the state changes. None if the pod is like no other.
    pub fn likeness(&self, pod: &Pod) -> Option<Likeness> {
        let of_spread = pod.spec.spread.iter().map(|rule| &rule.pods);
        let selectors = pod.spec.terms.iter().map(|term| &term.pods).chain(of_spread);
        Some(Likeness {
            spec: self.equivalence_class(pod)?,
            namespace: pod.metadata.namespace.clone(),
            standing: Standing::of(pod, &Vec::from_iter(selectors), self),
            gang: self.gangs.topology_of(pod).and_then(|_| pod.group()),
        })
    }
}

impl Sorts {
    pub(super) fn of(members: &[Arc<Pod>], state: &State) -> Self {
        let shared = shared_claims(members);
        let is_shared = |claim: &PodClaim| claim.claim_name().is_some_and(|name| shared.contains(name));
        let specs: HashSet<_> = members.iter().map(|pod| &pod.spec).collect();
        let of_terms = specs.iter().flat_map(|spec| &spec.terms).map(|term| &term.pods);
        let of_spread = specs.iter().flat_map(|spec| &spec.spread).map(|rule| &rule.pods);
        let selectors = Vec::from_iter(HashSet::from_iter(of_terms.chain(of_spread)));

        let mut standings = HashMap::default();
        let mut known = HashMap::default();
        let mut sorts = Self { all: Vec::new(), positions: HashMap::default() };
        for pod in members {
            let standing =
                standings.entry(&pod.identity).or_insert_with(|| Standing::of(pod, &selectors, state));
            let class = state.equivalence_class_by(pod, |claim| !is_shared(claim)).ok_or(pod.metadata.uid);
            let position = *known.entry((class, standing.clone())).or_insert(sorts.all.len());
            if position == sorts.all.len() {
                sorts.all.push(Sort::new(
                    pod,
                    standing.clone(),
                    pod.spec.resource_claims.iter().any(is_shared),
                    state,
                ));
            }
            sorts.all[position].members.push(pod.clone());
            sorts.positions.insert(pod.metadata.uid, position);
        }
        sorts.relate(state);
        sorts
    }

    fn relate(&mut self, state: &State) {
        let leads: Vec<_> = self.all.iter().map(|sort| sort.members[0].clone()).collect();
        let mut is_counted = vec![false; leads.len()];
        for (position, (sort, lead)) in self.all.iter_mut().zip(&leads).enumerate() {
            sort.may_open = lead.spec.spread.iter().any(|rule| rule.hard);
            let drawing =
                lead.spec.terms.iter().filter(|term| term.role == Role::Affinity).map(|term| &term.pods);
            for pods in drawing.chain(lead.spec.spread.iter().filter(|rule| rule.hard).map(|rule| &rule.pods))
            {
                if !state.spend(pods.steps().saturating_mul(leads.len())) {
                    return;
                }
                for other in (0..leads.len()).filter(|other| *other != position) {
                    if state.census.selects(pods, &leads[other].identity) {
                        sort.may_open = true;
                        is_counted[other] = true;
                    }
                }
            }
        }
        // One sort may be given the very devices that another needs.
        let vie_for_devices = self.all.iter().filter(|sort| sort.needs_devices).count() > 1;
        for (sort, is_counted) in self.all.iter_mut().zip(is_counted) {
            sort.commutes = !(sort.may_open || is_counted || (sort.needs_devices && vie_for_devices));
        }
    }

    pub(super) fn position(&self, member: &Pod) -> usize {
        self.positions[&member.metadata.uid]
    }

    pub(super) fn sort_of(&self, member: &Pod) -> &Sort {
        &self.all[self.position(member)]
    }
}

impl Sort {
    fn new(lead: &Pod, standing: Standing, shares_claims: bool, state: &State) -> Self {
        let mut shunning = lead.spec.terms.iter().filter(|term| term.role == Role::AntiAffinity);
        let shuns_its_like = shunning.any(|term| {
            &*term.topology_key == HOSTNAME_LABEL && state.census.selects(&term.pods, &lead.identity)
        });
        Self {
            members: Vec::new(),
            may_open: true,
            commutes: false,
            needs_devices: state.needs_devices(lead),
            standing,
            shares_claims,
            is_one_to_a_node: shuns_its_like || !lead.spec.host_ports.is_empty(),
        }
    }

    /// Whether, volumes aside, any node that one takes leaves as much room for its like as any other.
    pub(super) fn has_no_bad_choice(&self) -> bool {
        let mut required =
            self.members[0].spec.terms.iter().filter(|term| !matches!(term.role, Role::Prefer(_)));
        !self.may_open
            && !self.shares_claims
            && required.all(|term| &*term.topology_key == HOSTNAME_LABEL && term.role == Role::AntiAffinity)
    }

    /// Tells how many members like `member` a node may have room for, at the most. One is known to fit.
    pub(super) fn room<'a>(&'a self, member: &'a Pod, state: &'a State) -> impl Fn(&Host) -> usize + 'a {
        let demand = Demand::of(member, state).ok().flatten().filter(|_| !self.shares_claims);
        move |host| {
            let mut room = if self.is_one_to_a_node { 1 } else { usize::from(u16::MAX) };
            for (resource, needed) in member.spec.requests.actual.iter() {
                let total = host.node.allocatable.get(&resource);
                if total > 0 {
                    room = room
                        .min(usize::try_from((total - host.requested.get(&resource)) / needed).unwrap_or(0));
                }
            }
            if let Some(demand) = &demand {
                let supply = demand.supply(&host.node, state);
                if supply.matching > 0 && !supply.has_shares {
                    room = room.min(supply.free / demand.size().max(1));
                }
            }
            room.max(1)
        }
    }
}

impl Standing {
    fn of(pod: &Pod, selectors: &[&Shared<PodSelector>], state: &State) -> Self {
        let identity: &Identity = &pod.identity;
        let steps: usize = selectors.iter().map(|pods| pods.steps()).sum();
        let mut standing = Self { by_members: Vec::new(), by_placed_pods: Vec::new(), peers: None };
        if state.spend(100 + steps + state.census.steps_to_find_terms(identity)) {
            standing.by_members.extend(selectors.iter().map(|pods| state.census.selects(pods, identity)));
            standing.by_placed_pods.extend(state.census.terms_selecting(identity).map(|(_, id)| id));
            standing.by_placed_pods.sort_unstable();
            standing.peers = state.workloads.peers_of(pod).filter(|_| pod.spec.spread.is_empty());
        }
        standing
    }
}

fn shared_claims(members: &[Arc<Pod>]) -> HashSet<&Text> {
    let mut seen = HashSet::default();
    let names = members.iter().flat_map(|pod| &pod.spec.resource_claims).filter_map(PodClaim::claim_name);
    names.filter(|name| !seen.insert(*name)).collect()
}
