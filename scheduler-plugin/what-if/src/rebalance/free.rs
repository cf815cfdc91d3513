//! The search for the most nodes that can go.
//!
//! It takes as many nodes as the headroom allows, those with the fewest pods first, and rehearses their drain. A node
//! whose pod finds no place is put back. Once the rest have passed many rehearsals in a row, it tries to add others.

use std::collections::{HashMap, VecDeque};

use podpath_rules::taint::CORDON;
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::ZONE_LABEL;
use podpath_scheduler_core::state::Host;

use super::Move;
use super::cause::{Cause, Hold};
use super::facts::Facts;
use super::headroom::Headroom;
use super::play::{Candidate, Chosen, Manner, Outcome, Stage};
use super::rules::{Rules, is_ready};
use crate::{ClusterCopy, node_name};

/// No further nodes are tried after this many of the scheduler's steps.
const SEARCH_STEPS: usize = 200_000_000;
/// A choice of nodes is rehearsed this many times or, if that takes long, for so many steps.
const REHEARSALS: usize = 64;
const REHEARSAL_STEPS: usize = SEARCH_STEPS / 4;

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

#[derive(Debug, Default)]
pub struct Plan {
    /// To be cordoned before the first move.
    pub nodes: Vec<String>,
    pub moves: Vec<Move>,
    /// Every other node.
    pub kept: Vec<(String, Cause)>,
    /// The work that the plan took, in the scheduler's steps.
    pub steps: usize,
}

/// `headroom` is the percentage of each resource that stays free.
pub fn plan(headroom: u8, facts: &Facts, copy: &mut ClusterCopy) -> Plan {
    let ClusterCopy { state, owners, profiles, budgets, .. } = copy;
    let mut rules = Rules::new(facts, owners, profiles, budgets, state);
    let mut plan = Plan::default();
    let mut candidates = Vec::new();
    for node in state.nodes().iter() {
        match candidate(state.host(*node), &mut rules, state) {
            Ok(candidate) => candidates.push(candidate),
            Err(cause) => plan.kept.push((node_name(state, *node), cause)),
        }
    }
    let candidates = in_order(candidates, state);
    let stage = Stage::new(&candidates, Headroom::of(headroom, state), state);
    let mut search = Search::new(&stage, facts.moves_are_on);
    search.run(state);
    let landings = search.confirm(state).landings;

    let (headroom, _) = stage.headroom_without(&search.best, state);
    for (index, Candidate { node, .. }) in candidates.iter().enumerate() {
        let name = node_name(state, *node);
        if search.best.contains(&index) {
            plan.nodes.push(name);
        } else {
            let shortage = stage.take_away(index, &mut headroom.clone(), state).err();
            let refusal = search.refusals.remove(&index).map(|refusal| refusal.cause);
            plan.kept.push((name, shortage.or(refusal).unwrap_or(Cause::NotTried)));
        }
    }
    plan.nodes.sort();
    plan.kept.sort_by(|a, b| a.0.cmp(&b.0));
    plan.moves = landings.into_iter().map(|(mover, landing)| rules.describe(mover, landing, state)).collect();
    Plan { steps: search.steps, ..plan }
}

fn candidate(host: &Host, rules: &mut Rules, state: &State) -> Result<Candidate, Cause> {
    let node = &host.node;
    if let Some(annotation) = rules.facts.protected_nodes.get(&node.metadata.uid) {
        return Err(Cause::Annotation(annotation));
    }
    if CONTROL_PLANE.iter().any(|label| node.labels.get(label).is_some()) {
        return Err(Cause::ControlPlane);
    }
    if !is_ready(node) {
        return Err(Cause::NotReady);
    }
    let mut movers = Vec::new();
    for pod in &host.pods {
        let held = |hold| Cause::Pod(pod.reference(), hold);
        if rules.is_leaving(pod) {
            continue;
        }
        if rules.owners.belongs_to_its_node(pod) {
            rules.protection(pod).map(held).map_or(Ok(()), Err)?;
            continue;
        }
        movers.push(rules.mover(pod, host, state).map_err(held)?);
        if !CORDON.bars(pod.spec.tolerations.iter()) {
            return Err(held(Hold::ToleratesCordon));
        }
    }
    if node.unschedulable && movers.is_empty() {
        return Err(Cause::AlreadyFree);
    }
    Ok(Candidate { node: host.id, movers })
}

/// Cordoned nodes come first, so that a plan which was broken off goes on. Then each zone gives up the same share of
/// its nodes, those with the fewest pods first.
fn in_order(mut candidates: Vec<Candidate>, state: &mut State) -> Vec<Candidate> {
    let nodes = state.nodes();
    let mut zones = HashMap::<_, Zone>::new();
    for node in nodes.iter().map(|node| &state.host(*node).node).filter(|node| !node.unschedulable) {
        zones.entry(node.labels.get(ZONE_LABEL)).or_default().nodes += 1;
    }
    candidates.sort_by_key(|candidate| {
        let host = state.host(candidate.node);
        (candidate.movers.len(), host.requested.cpu, host.requested.memory, &*host.node.metadata.name)
    });
    let turn = |candidate: Candidate| {
        let node = &state.host(candidate.node).node;
        let zone = zones.get_mut(&node.labels.get(ZONE_LABEL)).filter(|_| !node.unschedulable);
        (zone.map_or(0.0, Zone::give_one), candidate)
    };
    let mut turns: Vec<_> = candidates.into_iter().map(turn).collect();
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    turns.into_iter().map(|(_, candidate)| candidate).collect()
}

#[derive(Default)]
struct Zone {
    nodes: u32,
    given: u32,
}

impl Zone {
    /// The share of its nodes that it has then given.
    fn give_one(&mut self) -> f64 {
        self.given += 1;
        f64::from(self.given) / f64::from(self.nodes)
    }
}

struct Search<'a> {
    stage: &'a Stage<'a>,
    moves_are_on: bool,
    /// The most nodes that have passed their rehearsals.
    best: Chosen,
    refusals: HashMap<usize, Refusal>,
    plays: u64,
    steps: usize,
}

struct Refusal {
    cause: Cause,
    /// The size of the best choice at the time. The node is not tried again until that has grown.
    beside: usize,
}

impl<'a> Search<'a> {
    fn new(stage: &'a Stage<'a>, moves_are_on: bool) -> Self {
        Self { stage, moves_are_on, best: Chosen::new(), refusals: HashMap::new(), plays: 0, steps: 0 }
    }

    fn run(&mut self, state: &mut State) {
        loop {
            let before = self.best.len();
            self.sweep(state);
            if self.best.len() == before {
                return;
            }
        }
    }

    /// Tries each node once. Nodes that fail together are tried again in smaller batches.
    fn sweep(&mut self, state: &mut State) {
        let mut queue: VecDeque<_> = (0..self.stage.candidates.len()).filter(|it| self.is_due(*it)).collect();
        let mut batch = usize::MAX;
        while self.steps < SEARCH_STEPS {
            let (mut headroom, _) = self.stage.headroom_without(&self.best, state);
            let mut added = Vec::new();
            queue.retain(|index| {
                let is_taken =
                    added.len() < batch && self.stage.take_away(*index, &mut headroom, state).is_ok();
                added.extend(is_taken.then_some(*index));
                !is_taken
            });
            if added.is_empty() {
                return;
            }
            let mut chosen: Chosen = self.best.iter().chain(&added).copied().collect();
            let Err(cause) = self.rehearse(&mut chosen, state) else {
                self.best = chosen;
                batch = batch.saturating_mul(2);
                continue;
            };
            let blameless: Vec<_> = added.iter().copied().filter(|index| self.is_due(*index)).collect();
            match blameless[..] {
                [] => {}
                // It was another node's pod that found no place.
                [only] if added.len() == 1 => self.refuse(only, cause),
                _ => {
                    batch = added.len() / 2;
                    blameless.into_iter().rev().for_each(|index| queue.push_front(index));
                }
            }
        }
    }

    /// Puts nodes back until the rest pass every rehearsal, with podpath's moves and without. It fails once they are
    /// no more than the best choice.
    fn rehearse(&mut self, chosen: &mut Chosen, state: &mut State) -> Result<(), Cause> {
        let (mut passed, mut steps, mut failures) = (0, 0, 0);
        while passed < 2 || (passed < REHEARSALS && steps < REHEARSAL_STEPS) {
            let manner =
                Manner { seed: self.plays, moves_are_on: self.plays.is_multiple_of(2), is_rehearsal: true };
            let outcome = self.play(chosen, manner, &mut failures, state);
            match outcome.refused.into_iter().next() {
                None if outcome.landings.is_empty() => break,
                None => (passed, steps) = (passed + 1, steps + outcome.steps),
                Some((_, cause)) if chosen.len() <= self.best.len() => return Err(cause),
                Some(_) => (passed, steps) = (0, 0),
            }
        }
        Ok(())
    }

    /// Plays the best choice just as the cluster would.
    fn confirm(&mut self, state: &mut State) -> Outcome<'a> {
        let mut chosen = std::mem::take(&mut self.best);
        let mut failures = 1;
        loop {
            let manner = Manner { seed: self.plays, moves_are_on: self.moves_are_on, is_rehearsal: false };
            let outcome = self.play(&mut chosen, manner, &mut failures, state);
            if outcome.refused.is_empty() {
                self.best = chosen;
                return outcome;
            }
        }
    }

    /// Takes the refused nodes out of `chosen`. A large choice that fails again and again also loses ever more of its
    /// last nodes, so that a few plays are enough.
    fn play(
        &mut self,
        chosen: &mut Chosen,
        manner: Manner,
        failures: &mut u32,
        state: &mut State,
    ) -> Outcome<'a> {
        let outcome = self.stage.play(chosen, manner, state);
        self.plays += 1;
        self.steps += outcome.steps;
        for (index, cause) in &outcome.refused {
            chosen.remove(index);
            self.refuse(*index, cause.clone());
        }
        if !outcome.refused.is_empty() {
            let spared = (chosen.len() / 200).saturating_mul(2usize.saturating_pow(*failures) - 1);
            (0..spared.min(chosen.len())).for_each(|_| _ = chosen.pop_last());
            *failures += 1;
        }
        outcome
    }

    fn is_due(&self, index: usize) -> bool {
        !self.best.contains(&index) && self.refusals.get(&index).is_none_or(|it| it.beside < self.best.len())
    }

    fn refuse(&mut self, index: usize, cause: Cause) {
        self.refusals.insert(index, Refusal { cause, beside: self.best.len() });
    }
}
