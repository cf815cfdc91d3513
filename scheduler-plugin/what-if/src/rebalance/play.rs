//! Carrying a plan out on the copy: cordon the nodes, and evict their pods one after another.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use podpath_scheduler_core::model::{Node, Pod, Resources, Role};
use podpath_scheduler_core::state::NodeId;
use podpath_scheduler_core::{Ranking, State};

use super::cause::{Cause, Hold};
use super::headroom::Headroom;
use super::mover::{Landing, Mover};
use crate::drain::cordoned;

/// In a rehearsal, a node within this many points of the best may win.
const NEAR_BEST: i64 = 1;
/// On a cluster with more nodes than this, a rehearsal compares fewer of them than the scheduler does.
const MOST_NODES_IN_FULL: usize = 1000;
const STEPS_A_CORDON: usize = 1000;

/// A node all of whose pods may leave.
pub(super) struct Candidate {
    pub node: NodeId,
    pub movers: Vec<Mover>,
}

/// Positions among the candidates.
pub(super) type Chosen = BTreeSet<usize>;

pub(super) struct Stage<'a> {
    pub candidates: &'a [Candidate],
    headroom: Headroom,
    /// Every candidate's pods, in the order of their eviction.
    order: Vec<(usize, &'a Mover)>,
}

#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub seed: u64,
    pub moves_are_on: bool,
    /// The scheduler errs a little, as it seems to on a cluster where other things happen too.
    pub is_rehearsal: bool,
}

#[derive(Default)]
pub(super) struct Outcome<'a> {
    /// These mean nothing if any node was refused.
    pub landings: Vec<(&'a Mover, Landing)>,
    /// The candidates that cannot go after all.
    pub refused: Vec<(usize, Cause)>,
    pub steps: usize,
}

/// Pods that only some nodes take go before others fill those, and pods that follow others go after them.
fn turn(pod: &Pod) -> u8 {
    let spec = &pod.spec;
    let is_choosy = spec.node_rules.is_some() || spec.volumes != Default::default() || pod.may_use_devices();
    if spec.terms.iter().any(|term| term.role == Role::Affinity) { 2 } else { u8::from(!is_choosy) }
}

/// The largest share of any of the cluster's resources that the pod takes, in units of 2⁻⁶⁰.
fn size(pod: &Pod, all: &Resources) -> i128 {
    let share =
        |(resource, amount): (_, i64)| (i128::from(amount) << 60) / i128::from(all.get(&resource).max(1));
    pod.spec.requests.actual.iter().map(share).max().unwrap_or(0)
}

fn near_best(ranking: &Ranking, random: &mut fastrand::Rng) -> Option<NodeId> {
    let least = ranking.totals.iter().max()? - NEAR_BEST;
    let mut near = ranking.nodes.iter().zip(&ranking.totals).filter(|(_, total)| **total >= least);
    near.nth(random.usize(..near.clone().count())).map(|(node, _)| *node)
}

impl<'a> Stage<'a> {
    pub(super) fn new(candidates: &'a [Candidate], headroom: Headroom, state: &mut State) -> Self {
        let mut all = Resources::default();
        state.nodes().iter().for_each(|node| all.add(&state.host(*node).node.allocatable, 1));
        let of =
            |(index, candidate): (usize, &'a Candidate)| candidate.movers.iter().map(move |it| (index, it));
        let mut order: Vec<_> = candidates.iter().enumerate().flat_map(of).collect();
        // A scheduler that spreads leaves gaps of equal size, so the largest pods must come while those are wide.
        order.sort_by_cached_key(|&(_, Mover { pod, .. })| {
            (turn(pod), Reverse(size(pod, &all)), &*pod.metadata.namespace, &*pod.metadata.name)
        });
        Self { candidates, headroom, order }
    }

    pub(super) fn take_away(
        &self,
        index: usize,
        headroom: &mut Headroom,
        state: &State,
    ) -> Result<(), Cause> {
        let Candidate { node, movers } = &self.candidates[index];
        headroom.take_away(state.host(*node), movers)
    }

    /// With the nodes that the headroom does not let go.
    pub(super) fn headroom_without(&self, chosen: &Chosen, state: &State) -> (Headroom, Vec<(usize, Cause)>) {
        let mut headroom = self.headroom.clone();
        let refusal = |index: &usize| Some((*index, self.take_away(*index, &mut headroom, state).err()?));
        let refused = chosen.iter().filter_map(refusal).collect();
        (headroom, refused)
    }

    /// A node whose pod finds no place takes its pods back and is uncordoned. The play goes on, so that one play
    /// finds about as many such nodes as must stay.
    pub(super) fn play(&self, chosen: &Chosen, manner: Manner, state: &mut State) -> Outcome<'a> {
        let (mut headroom, refused) = self.headroom_without(chosen, state);
        let mut outcome = Outcome { refused, steps: STEPS_A_CORDON * chosen.len(), ..Outcome::default() };
        let is_hasty = manner.is_rehearsal && state.node_count() > MOST_NODES_IN_FULL;
        let mut random = fastrand::Rng::with_seed(manner.seed);
        state.seed(random.u64(..));
        let mut trial = state.trial();

        // Each node that is going, as it was.
        let mut going: Vec<Option<Node>> = vec![None; self.candidates.len()];
        for index in chosen {
            let node = trial.host(self.candidates[*index].node).node.clone();
            trial.set_node(cordoned(&node));
            going[*index] = Some(node);
        }
        for &(index, mover) in &self.order {
            if going[index].is_none() {
                continue;
            }
            let profile = if is_hasty { &mover.scheduler.hasty } else { &mover.scheduler.exact };
            let decided =
                mover.evict(mover.overlap(manner.moves_are_on), profile, &mut trial, &mut outcome.steps);
            let landed = decided.and_then(|(placement, overlap)| {
                let drawn = manner.is_rehearsal.then(|| near_best(&placement.ranking, &mut random));
                let node = drawn.flatten().unwrap_or(placement.node);
                headroom.land(mover, node).then_some(Landing { node, overlap }).ok_or(Hold::TakesHeadroom)
            });
            match landed {
                Ok(landing) => {
                    trial.reserve(mover.pod.clone(), landing.node);
                    outcome.landings.push((mover, landing));
                }
                Err(hold) => {
                    if let Some(node) = going[index].take() {
                        trial.set_node(node);
                    }
                    self.candidates[index].movers.iter().for_each(|it| trial.add(it.pod.clone(), it.home));
                    outcome.refused.push((index, Cause::Pod(mover.pod.reference(), hold)));
                }
            }
        }
        outcome
    }
}
