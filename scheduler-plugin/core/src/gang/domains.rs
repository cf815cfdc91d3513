//! Choosing the domains of a node label that a gang goes into.
//!
//! A domain's room is estimated by division, as a number of members. That only sets the order in which domains
//! are tried: whether the gang fits is always found by placing it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Eviction, GangPlacement, GangSearch};
use crate::diagnosis::{Blockers, Diagnosis};
use crate::model::{Pod, TopologyRequest};
use crate::reason::Rejection;
use crate::state::{Host, NodeId, State};

/// How many domains a gang that must preempt compares.
const MOST_COMPARED: usize = 8;

#[derive(Default)]
struct Domain {
    nodes: Vec<NodeId>,
    room: usize,
    has_members: bool,
    has_nominees: bool,
}

/// The search for the domains of some of a gang's members.
pub(super) struct DomainSearch<'a> {
    pub gang: &'a GangSearch<'a>,
    /// Those that ask to be together, the largest first. There is at least one.
    pub asking: &'a [Arc<Pod>],
    pub request: &'a TopologyRequest,
}

impl DomainSearch<'_> {
    pub(super) fn run(&self, state: &mut State) -> GangPlacement {
        let domains = self.domains(&self.asking[0], self.request, state);
        if domains.is_empty() && self.request.is_required {
            return refused(
                format!("no node has the label {:?}, which the gang requires", self.request.label).into(),
                state,
            );
        }
        let size = self.asking.len();
        let surplus = self.gang.members.len().saturating_sub(self.gang.wanted);
        let is_room_known = self.gang.are_alike(self.asking) && self.gang.eviction == Eviction::Never;
        let least_room = if is_room_known { size.saturating_sub(surplus) } else { 0 };
        state.gangs.confined = self.asking.iter().map(|pod| pod.metadata.uid).collect();
        let found = if self.request.is_required {
            self.place_in_one(domains, size, least_room, state)
        } else {
            self.place_in_few(domains, size, state)
        };
        state.gangs.confined.clear();
        found
    }

    fn domains(&self, lead: &Pod, request: &TopologyRequest, state: &mut State) -> Vec<Domain> {
        let nodes = state.nodes();
        let sort = self.gang.sorts.sort_of(lead);
        let feasible = match sort.may_open {
            true => self.gang.profile.feasible_but_for_peers(lead, state, nodes.to_vec()),
            false => self.gang.profile.feasible(lead, state, nodes.to_vec()),
        };
        let room = sort.room(lead, state);
        let value = |host: &Host| host.node.labels.get(&request.label).map(Box::<str>::from);
        state.spend(16 * nodes.len());
        let mut domains = BTreeMap::<_, Domain>::new();
        for node in nodes.iter() {
            if let Some(value) = value(state.host(*node)) {
                domains.entry(value).or_default().nodes.push(*node);
            }
        }
        for host in feasible.into_iter().map(|node| state.host(node)) {
            if let Some(domain) = value(host).and_then(|value| domains.get_mut(&value)) {
                domain.room += room(host);
            }
        }
        for host in self.asking.iter().filter_map(|pod| state.nominated_host(pod.metadata.uid)) {
            if let Some(domain) = value(host).and_then(|value| domains.get_mut(&value)) {
                domain.has_nominees = true;
            }
        }
        for value in lead.group().iter().flat_map(|gang| state.gang_domains(gang, request)) {
            if let Some(domain) = domains.get_mut(value) {
                domain.has_members = true;
            }
        }
        domains.into_values().collect()
    }

    /// In the domain of the members that have a node; else in the smallest that holds `size`; else in the
    /// largest. Those with less than `least_room` cannot hold the minimum.
    fn place_in_one(
        &self,
        mut domains: Vec<Domain>,
        size: usize,
        least_room: usize,
        state: &mut State,
    ) -> GangPlacement {
        if domains.iter().any(|domain| domain.has_members) {
            domains.retain(|domain| domain.has_members);
        }
        domains.sort_by_key(|domain| (!domain.has_nominees, domain.room < size, domain.room.abs_diff(size)));
        let mut nearest: Option<GangPlacement> = None;
        let mut blockers = Blockers::default();
        let mut whole = Vec::new();
        for domain in &domains {
            let is_hopeless = domain.room < least_room && nearest.is_some();
            if is_hopeless || whole.len() == MOST_COMPARED || state.is_over_budget() {
                break;
            }
            let found = self.place_within(&domain.nodes, state);
            blockers |= found.blockers;
            if self.gang.is_met_by(&found) {
                if found.placements.iter().all(|(_, placement)| placement.victims.is_empty()) {
                    return found;
                }
                whole.push(found);
            } else if nearest.as_ref().is_none_or(|nearest| found.placements.len() > nearest.placements.len())
            {
                nearest = Some(found);
            }
        }
        // What stops the gang in the domains that were not tried is not known, so any new room is worth a try.
        blockers |= Blockers::ROOM;
        let best = whole.into_iter().min_by_key(GangPlacement::harm).or(nearest).unwrap_or_default();
        GangPlacement { blockers, ..best }
    }

    /// In the domains that it is in, and then in as few more as it can. If the estimates were too hopeful,
    /// twice as many are tried, and at last every node.
    fn place_in_few(&self, mut domains: Vec<Domain>, size: usize, state: &mut State) -> GangPlacement {
        domains.retain(|domain| domain.room > 0 || domain.has_members);
        domains.sort_by_key(|domain| (!domain.has_members, Reverse(domain.room)));
        let mut count = domains.iter().take_while(|domain| domain.has_members).count();
        let mut left = size.saturating_sub(domains[..count].iter().map(|domain| domain.room).sum());
        while left > 0 && count < domains.len() {
            // The last to be taken is the smallest that holds the rest.
            let holding = domains[count..].partition_point(|domain| domain.room >= left);
            domains[count..count + holding.max(1)].rotate_right(1);
            left = left.saturating_sub(domains[count].room);
            count += 1;
        }
        while left == 0 && count > 0 && self.gang.eviction == Eviction::Never {
            let nodes: Vec<_> = domains[..count].iter().flat_map(|domain| &domain.nodes).copied().collect();
            let found = self.place_within(&nodes, state);
            if self.gang.is_met_by(&found) {
                return found;
            }
            if count == domains.len() {
                break;
            }
            count = domains.len().min(2 * count);
        }
        let everywhere = state.nodes();
        self.place_within(&everywhere, state)
    }

    fn place_within(&self, nodes: &[NodeId], state: &mut State) -> GangPlacement {
        state.gangs.within = Some(Arc::new(nodes.iter().copied().collect()));
        let found = self.gang.place_in_turn(state);
        state.gangs.within = None;
        found
    }
}

fn refused(why: Rejection, state: &State) -> GangPlacement {
    let obstacle = Diagnosis { nodes: state.node_count(), rejection: Some(why), ..Diagnosis::default() };
    GangPlacement { placements: Vec::new(), obstacle: Some(Box::new(obstacle)), blockers: Blockers::ROOM }
}
