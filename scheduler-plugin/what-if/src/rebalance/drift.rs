//! Spread and preferences that pods no longer meet, and the moves that mend them.
//!
//! No node is cordoned, so a pod is moved only if every node that the scheduler might choose for it is better. Better
//! means by hard spread, or else by soft spread, or else by node affinity, or else by pod affinity.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use podpath_scheduler_core::model::{Pod, Role, Term};
use podpath_scheduler_core::state::{NodeId, Trial};
use podpath_scheduler_core::{Profile, State};
use serde::Serialize;

use super::Move;
use super::cause::{Cause, Hold};
use super::facts::Facts;
use super::mover::{Landing, Mover, Overlap, Scheduler};
use super::rules::{Rules, title};
use super::skew::{OpenDomains, Skew};
use crate::ClusterCopy;

/// No further move is tried after this many of the scheduler's steps.
const SEARCH_STEPS: usize = 600_000_000;
/// Pods that ask for the same and are equally ill placed fare alike, so only this many are tried in vain.
const TRIES_OF_A_SORT: u8 = 3;
/// Where the scheduler compares only some nodes, a move must be good in draws that add up to this many.
const NODES_DRAWN: usize = 1000;

#[derive(Debug, Default)]
pub struct Plan {
    pub drifts: Vec<Drift>,
    pub moves: Vec<Move>,
    pub not_judged: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub namespace: String,
    pub workload: String,
    #[serde(flatten)]
    pub rule: Rule,
    /// What stops the moves from mending it whole.
    pub obstacle: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "rule", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Rule {
    Spread {
        topology_key: String,
        max_skew: i64,
        skew: i64,
        skew_after: i64,
    },
    /// With how many pods would get more of what they prefer.
    Preference {
        pods: usize,
    },
}

/// The pods of one controller.
struct Group {
    workload: String,
    sample: Arc<Pod>,
    scheduler: Rc<Scheduler>,
    /// Those that have not moved yet.
    movers: Vec<Mover>,
    held: Vec<(NodeId, Cause)>,
    /// Why the last move that was tried failed.
    failure: Option<Cause>,
    before: Vec<Skew>,
    moved_by_preference: usize,
}

/// How ill placed a pod is. The pod with the most goes first, which takes the fewest moves.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Strain {
    hard_spread: i64,
    soft_spread: i64,
    preferences: i64,
}

struct Search<'a> {
    rules: Rules<'a>,
    open: OpenDomains,
    /// The required affinities of all placed pods.
    needs: HashSet<Term>,
    moves: Vec<Move>,
    steps: usize,
}

pub fn plan(facts: &Facts, copy: &mut ClusterCopy) -> Plan {
    let ClusterCopy { state, owners, profiles, budgets, .. } = copy;
    let terms = state.placed_pods().flat_map(|(pod, _)| &pod.spec.terms);
    let mut search = Search {
        needs: terms.filter(|term| term.role == Role::Affinity).cloned().collect(),
        rules: Rules::new(facts, owners, profiles, budgets, state),
        open: OpenDomains::default(),
        moves: Vec::new(),
        steps: 0,
    };
    let mut not_judged = Vec::new();
    let mut groups = search.groups(&mut not_judged, state);
    let mut trial = state.trial();
    // One workload's move may make room for another's.
    loop {
        let before = search.moves.len();
        groups.iter_mut().for_each(|group| search.mend(group, &mut trial));
        if search.moves.len() == before {
            break;
        }
    }
    if search.steps >= SEARCH_STEPS {
        not_judged.push("further moves, since the search ended at its limit".to_owned());
    }
    let mut drifts: Vec<_> = groups.iter().flat_map(|group| search.drifts(group, &mut trial)).collect();
    // The ReplicaSets of one Deployment share their constraints.
    drifts.dedup_by(|a, b| (&a.namespace, &a.workload, &a.rule) == (&b.namespace, &b.workload, &b.rule));
    Plan { drifts, moves: search.moves, not_judged }
}

fn has_preferences(pod: &Pod) -> bool {
    !pod.spec.preferred_nodes.is_empty() || pod.spec.terms.iter().any(|it| matches!(it.role, Role::Prefer(_)))
}

/// The pods near `node` that the term selects, but for `pod`, which is on `home`.
fn others_near(term: &Term, pod: &Pod, home: NodeId, node: NodeId, state: &mut State) -> i64 {
    let [old, new] = [home, node].map(|node| state.host(node).node.labels.get(&term.topology_key));
    let itself = old.is_some() && old == new && state.census.selects(&term.pods, &pod.identity);
    i64::from(state.pods_near(term, node)) - i64::from(itself)
}

/// The weight of the pod's preferences that would not be met on `node`.
fn unmet(Mover { pod, home, .. }: &Mover, node: NodeId, state: &mut State) -> i64 {
    let nodes = pod.spec.preferred_nodes.iter().filter(|it| !it.preference.matches(&state.host(node).node));
    let mut unmet: i64 = nodes.map(|term| i64::from(term.weight)).sum();
    for term in &pod.spec.terms {
        let Role::Prefer(weight) = term.role else { continue };
        let near = others_near(term, pod, *home, node, state);
        unmet += if weight < 0 { near } else { i64::from(near == 0) } * i64::from(weight).abs();
    }
    unmet
}

/// The sums of `measure` over the hard constraints, and over the soft ones.
fn by_hardness(skews: &[Skew], measure: impl Fn(&Skew) -> i64) -> [i64; 2] {
    [true, false].map(|hard| skews.iter().filter(|it| it.spread.constraint.hard == hard).map(&measure).sum())
}

impl Search<'_> {
    /// Those that have a spread constraint or a preference.
    fn groups(&mut self, not_judged: &mut Vec<String>, state: &mut State) -> Vec<Group> {
        let mut by_controller = BTreeMap::<_, Vec<_>>::new();
        for (pod, host) in state.placed_pods().filter(|(pod, host)| host.present && !pod.terminating) {
            let Ok(controller) = self.rules.remaker(pod) else { continue };
            let workload = self.rules.owners.workload_of(pod).unwrap_or(controller);
            let key = (pod.metadata.namespace.to_string(), &workload.name, controller.uid);
            by_controller.entry(key).or_default().push((pod.clone(), host.id));
        }
        let mut groups = Vec::new();
        for pods in by_controller.into_values() {
            let Some((sample, _)) = pods.first().cloned() else { continue };
            let workload = self.rules.owners.workload_of(&sample).map(title).unwrap_or_default();
            let scheduler = match self.rules.scheduler(&sample) {
                Ok(scheduler) => scheduler,
                Err(_) if sample.spec.spread.is_empty() && !has_preferences(&sample) => continue,
                Err(hold) => {
                    not_judged.push(format!("{workload} in {}, which {hold}", sample.metadata.namespace));
                    continue;
                }
            };
            let before = Skew::all(&sample, &scheduler.exact, &mut self.open, state);
            if before.is_empty() && !has_preferences(&sample) {
                continue;
            }
            let (mut movers, mut held) = (Vec::new(), Vec::new());
            for (pod, node) in pods {
                match self.rules.mover(&pod, state.host(node), state) {
                    Ok(mover) => movers.push(mover),
                    Err(hold) => held.push((node, Cause::Pod(pod.reference(), hold))),
                }
            }
            groups.push(Group {
                workload,
                sample,
                scheduler,
                movers,
                held,
                failure: None,
                before,
                moved_by_preference: 0,
            });
        }
        groups
    }

    fn mend(&mut self, group: &mut Group, trial: &mut Trial) {
        let mut failures = HashMap::new();
        while self.steps < SEARCH_STEPS {
            let skews = Skew::all(&group.sample, &group.scheduler.exact, &mut self.open, trial);
            let mut worst = None;
            for (index, mover) in group.movers.iter().enumerate() {
                let [hard_spread, soft_spread] = by_hardness(&skews, |skew| skew.crowding(mover.home, trial));
                let strain =
                    Strain { hard_spread, soft_spread, preferences: unmet(mover, mover.home, trial) };
                self.steps += 10 + 40 * mover.pod.spec.terms.len();
                if strain > worst.map_or_else(Strain::default, |(_, strain)| strain)
                    && failures.get(&(mover.pod.spec.clone(), strain)) < Some(&TRIES_OF_A_SORT)
                {
                    worst = Some((index, strain));
                }
            }
            let Some((index, strain)) = worst else { return };
            let mover = group.movers.remove(index);
            match self.try_move(&mover, &skews, trial) {
                Ok(landing) => {
                    let harm = by_hardness(&skews, |skew| skew.harm(mover.home, landing.node, trial));
                    group.moved_by_preference += usize::from(harm == [0, 0]);
                    self.moves.push(self.rules.describe(&mover, landing, trial));
                    trial.delete_pod(&mover.pod);
                    trial.reserve(mover.pod, landing.node);
                }
                Err(hold) => {
                    *failures.entry((mover.pod.spec.clone(), strain)).or_default() += 1;
                    group.failure = Some(Cause::Pod(mover.pod.reference(), hold));
                    group.movers.push(mover);
                }
            }
        }
    }

    /// Where the pod lands, if that is a better place however soon the old pod goes. Nothing is moved.
    fn try_move(&mut self, mover: &Mover, skews: &[Skew], state: &mut State) -> Result<Landing, Hold> {
        let Mover { pod, home, scheduler, .. } = mover;
        let profile = &scheduler.exact;
        let first = mover.overlap(self.rules.facts.moves_are_on);
        let latest = if mover.without_moves == Overlap::Beside { Overlap::Beside } else { Overlap::Gone };
        let is_other = |it: &Overlap| *it != first && (mover.with_moves..=latest).contains(it);
        let others = [Overlap::Beside, Overlap::Ending, Overlap::Gone].into_iter().filter(is_other);
        let overlaps: Vec<_> = [first].into_iter().chain(others).collect();
        let compared = profile.sample_size(state.node_count());
        let draws = if compared < state.node_count() { NODES_DRAWN.div_ceil(compared) } else { 1 };

        let mut found = None;
        for overlap in overlaps.iter().cycle().take(draws.max(overlaps.len())) {
            let (placement, overlap) = mover.evict(*overlap, profile, &mut state.trial(), &mut self.steps)?;
            let best: Vec<_> = placement.ranking.best().collect();
            self.steps += 10 * best.len();
            if !are_all_better(mover, &best, skews, profile, state) {
                return Err(Hold::NoBetterNode);
            }
            found.get_or_insert(Landing { node: placement.node, overlap });
        }
        let is_last_one = |term: &Term| {
            state.census.selects(&term.pods, &pod.identity)
                && others_near(term, pod, *home, *home, state) == 0
        };
        self.steps += 10 * self.needs.len();
        if self.needs.iter().filter(|term| !pod.spec.terms.contains(term)).any(is_last_one) {
            return Err(Hold::NeededNearby);
        }
        found.ok_or(Hold::NoBetterNode)
    }

    fn drifts(&mut self, group: &Group, state: &mut State) -> Vec<Drift> {
        let drift = |rule, obstacle| Drift {
            namespace: group.sample.metadata.namespace.to_string(),
            workload: group.workload.clone(),
            rule,
            obstacle,
        };
        let after = Skew::all(&group.sample, &group.scheduler.exact, &mut self.open, state);
        let mut drifts = Vec::new();
        for (before, after) in group.before.iter().zip(&after).filter(|(before, _)| before.is_broken()) {
            let constraint = &before.spread.constraint;
            let rule = Rule::Spread {
                topology_key: constraint.topology_key.to_string(),
                max_skew: constraint.max_skew,
                skew: before.value(),
                skew_after: after.value(),
            };
            let held = group.held.iter().find(|(node, _)| after.crowding(*node, state) > 0);
            let obstacle = held.map(|(_, cause)| cause).or(group.failure.as_ref()).map(Cause::to_string);
            let obstacle = obstacle.unwrap_or_else(|| "no further move of its own pods helps".to_owned());
            drifts.push(drift(rule, after.is_broken().then_some(obstacle)));
        }
        if group.moved_by_preference > 0 {
            drifts.push(drift(Rule::Preference { pods: group.moved_by_preference }, None));
        }
        drifts
    }
}

fn are_all_better(
    mover: &Mover,
    nodes: &[NodeId],
    skews: &[Skew],
    profile: &Profile,
    state: &mut State,
) -> bool {
    let mut level = vec![mover.home];
    for node in nodes {
        match by_hardness(skews, |skew| skew.harm(mover.home, *node, state)) {
            [0, 0] => level.push(*node),
            harm if harm > [0, 0] => return false,
            _ => {}
        }
    }
    if level.len() == 1 {
        return true;
    }
    let at_home = unmet(mover, mover.home, state);
    if level[1..].iter().any(|node| unmet(mover, *node, state) >= at_home) {
        return false;
    }
    // The scheduler's scores count what other pods prefer too.
    let mut without = state.trial();
    without.take(mover.pod.metadata.uid);
    let ranking = profile.rank(&mover.pod.unbound(), &mut without, level);
    let points = |index: usize| {
        ["NodeAffinity", "InterPodAffinity"]
            .map(|plugin| ranking.scores.iter().find(|(name, _)| *name == plugin).map(|(_, all)| all[index]))
    };
    (1..ranking.nodes.len()).all(|index| points(index) > points(0))
}
