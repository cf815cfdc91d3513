//! Trying every way to place a gang, for when an early member's first choice has left too little for the rest.
//!
//! Each sort of member keeps the nodes that it still has hope of. A branch ends as soon as those have too little room
//! for the members that are wanted. Sorts that commute take their nodes in one order only, and the others in any.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use super::sorts::Sorts;
use super::{GangPlacement, without_victims};
use crate::diagnosis::Blockers;
use crate::profile::Profile;
use crate::state::{NodeId, NodeSet, State};

/// A gang that does not fit spends these at each try, and they are about a tenth of a second.
const STEPS: usize = 5_000_000;
/// Each member takes a frame of the stack.
const MOST_MEMBERS: usize = 512;

/// For each sort. The most wanted node is the last.
type Hopes = Vec<Vec<NodeId>>;

struct Backtrack<'a> {
    profile: &'a Profile,
    sorts: &'a Sorts,
    wanted: usize,
    /// The sort and the node of each member so far.
    path: Vec<(usize, NodeId)>,
    /// How many of each sort those are.
    placed: Vec<usize>,
    /// Hashes of the paths that were followed, since most can be reached in several orders.
    followed: HashSet<u64>,
    /// The hopes that the last choice for the first member left.
    after_first: Hopes,
}

impl Profile {
    /// Mends `found`, which falls short, if there is a way that evicts nobody.
    pub(super) fn backtrack(
        &self,
        sorts: &Sorts,
        wanted: usize,
        found: &mut GangPlacement,
        state: &mut State,
    ) {
        if wanted > MOST_MEMBERS {
            return;
        }
        let mut search = Backtrack {
            profile: self,
            sorts,
            wanted,
            path: Vec::new(),
            placed: vec![0; sorts.all.len()],
            followed: HashSet::default(),
            after_first: Hopes::new(),
        };
        let fits = state.for_at_most(STEPS, |state| {
            let hopes = search.first_hopes(state);
            search.go_on(hopes, state)
        });
        if fits {
            let mut members: Vec<_> = sorts.all.iter().map(|sort| sort.members.iter()).collect();
            let placement =
                |(sort, node): (usize, _)| Some((members[sort].next()?.clone(), without_victims(node)));
            found.placements = search.path.into_iter().filter_map(placement).collect();
        } else if search.followed.len() > 1 {
            // What stopped the other ways is not known, so any new room is worth a try.
            found.blockers |= Blockers::ROOM;
        }
    }
}

impl Backtrack<'_> {
    fn first_hopes(&self, state: &mut State) -> Hopes {
        let nodes = state.nodes();
        let mut hopes = vec![nodes.to_vec(); self.sorts.all.len().min(STEPS / nodes.len().max(1))];
        hopes.resize(self.sorts.all.len(), Vec::new());
        self.narrow(&mut hopes, state);
        for (sort, nodes) in self.sorts.all.iter().zip(&mut hopes) {
            let ranking = self.profile.rank(&sort.members[0], state, std::mem::take(nodes));
            let mut ranked: Vec<_> = ranking.totals.into_iter().zip(ranking.nodes).collect();
            ranked.sort_unstable();
            nodes.extend(ranked.into_iter().map(|(_, node)| node));
        }
        hopes
    }

    fn narrow(&self, hopes: &mut Hopes, state: &mut State) {
        for ((sort, placed), nodes) in self.sorts.all.iter().zip(&self.placed).zip(hopes) {
            let before = std::mem::take(nodes);
            *nodes = match sort.members.get(*placed).filter(|_| !before.is_empty()) {
                Some(next) if sort.may_open => self.profile.feasible_but_for_peers(next, state, before),
                Some(next) => self.profile.feasible(next, state, before),
                None => Vec::new(),
            };
        }
    }

    /// How many of a sort `nodes` may have room for.
    fn room(&self, position: usize, nodes: &[NodeId], state: &State) -> usize {
        let sort = &self.sorts.all[position];
        let Some(next) = sort.members.get(self.placed[position]) else { return 0 };
        let room = sort.room(next, state);
        state.spend(4 * nodes.len());
        nodes.iter().map(|node| room(state.host(*node))).sum()
    }

    fn go_on(&mut self, mut hopes: Hopes, state: &mut State) -> bool {
        if self.path.len() >= self.wanted {
            return true;
        }
        let hash = self.hash();
        if !state.spend(8 * (self.path.len() + hopes.len())) || !self.followed.insert(hash) {
            return false;
        }
        self.narrow(&mut hopes, state);
        if self.path.len() == 1 {
            self.after_first.clone_from(&hopes);
        }
        let sorts = &self.sorts.all;
        let left: Vec<_> =
            sorts.iter().zip(&self.placed).map(|(sort, placed)| sort.members.len() - placed).collect();
        let mut room: Vec<_> = (0..sorts.len()).map(|sort| self.room(sort, &hopes[sort], state)).collect();
        loop {
            let most: usize = left.iter().zip(&room).map(|(left, room)| left.min(room)).sum();
            if self.path.len() + most < self.wanted || state.is_over_budget() {
                return false;
            }
            // The sort with the least room to spare goes first.
            let commuting = (0..sorts.len()).filter(|sort| sorts[*sort].commutes);
            let next = commuting.filter_map(|sort| Some((sort, *hopes[sort].last()?)));
            let Some((sort, node)) = next.min_by_key(|(sort, _)| room[*sort] / left[*sort]) else { break };
            if self.place(sort, node, &hopes, state) {
                return true;
            }
            hopes[sort].pop();
            room[sort] -= self.room(sort, &[node], state);
            if self.path.is_empty() {
                self.put_off_its_domain(sort, &mut hopes[sort]);
            }
        }
        (0..sorts.len()).filter(|sort| !hopes[*sort].is_empty()).any(|sort| {
            let next = &sorts[sort].members[self.placed[sort]];
            let feasible = self.profile.feasible(next, state, hopes[sort].clone());
            feasible
                .into_iter()
                .rev()
                .any(|node| !state.is_over_budget() && self.place(sort, node, &hopes, state))
        })
    }

    fn place(&mut self, sort: usize, node: NodeId, hopes: &Hopes, state: &mut State) -> bool {
        let mut trial = state.trial();
        trial.spend(hopes.iter().map(Vec::len).sum::<usize>() / 4);
        trial.reserve(self.sorts.all[sort].members[self.placed[sort]].clone(), node);
        self.path.push((sort, node));
        self.placed[sort] += 1;
        let fits = self.go_on(hopes.clone(), &mut trial);
        if !fits {
            self.path.pop();
            self.placed[sort] -= 1;
        }
        fits
    }

    /// A first member may fix a domain for the rest, as by a claim that they share. The next try is made in another.
    fn put_off_its_domain(&self, sort: usize, nodes: &mut [NodeId]) {
        let mut domain = NodeSet::default();
        self.after_first.get(sort).into_iter().flatten().for_each(|node| _ = domain.set(*node, true));
        nodes.sort_by_key(|node| !domain.contains(*node));
    }

    /// The order counts only among members whose devices may depend on it.
    fn hash(&self) -> u64 {
        let mut turn = 0;
        let mut hash = 0u64;
        for (position, node) in &self.path {
            let sort = &self.sorts.all[*position];
            let is_ordered = sort.needs_devices && !sort.commutes;
            turn += usize::from(is_ordered);
            hash = hash.wrapping_add(FixedState::default().hash_one((
                position,
                node,
                is_ordered.then_some(turn),
            )));
        }
        hash
    }
}
