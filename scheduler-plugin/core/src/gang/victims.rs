//! Victims that belong to gangs. Members above the minimum go singly. Otherwise the whole gang goes, or none of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use crate::decide::Checks;
use crate::diagnosis::Diagnosis;
use crate::model::{DisruptionMode, Key, Pod};
use crate::preempt::{Preemption, most_important_first, split_by_budget};
use crate::reason::{Reason, Rule};
use crate::state::{NodeId, State};

const WOULD_BREAK: Reason = Reason::Rule(Rule::GangWouldBreak);

type Pods = Vec<Arc<Pod>>;

/// Pods of one node that are spared or evicted together.
struct Unit {
    pods: Pods,
    /// If they go, so do all of these, wherever they are.
    gang: Pods,
}

impl State {
    /// Those of `pods` that a PodGroup counts on, by their gang, and the rest.
    fn by_gang(&self, pods: &[Arc<Pod>]) -> (BTreeMap<Key, Pods>, Pods) {
        let mut gangs = BTreeMap::<_, Vec<_>>::new();
        let mut rest = Vec::new();
        for pod in pods {
            let is_staying = !pod.terminating && !self.is_doomed(pod);
            match pod.group().filter(|gang| is_staying && self.gangs.rules(gang).is_some()) {
                Some(gang) => gangs.entry(gang).or_default().push(pod.clone()),
                None => rest.push(pod.clone()),
            }
        }
        (gangs, rest)
    }

    /// How many members the gang can lose singly.
    fn surplus(&self, gang: &Key) -> usize {
        let staying = self.staying_members(gang).count();
        self.spend(staying);
        match self.gangs.rules(gang).map_or(DisruptionMode::Any, |rules| rules.disruption) {
            DisruptionMode::Any => staying,
            DisruptionMode::None => 0,
            DisruptionMode::AboveMinimum => staying.saturating_sub(self.gang_minimum(gang).unwrap_or(0)),
        }
    }

    /// Whether the gang can lose so many members, and the others go on.
    pub fn can_lose(&self, gang: &Key, members: usize) -> bool {
        members <= self.surplus(gang)
    }

    pub(crate) fn breaks_a_gang(&self, victims: &[Arc<Pod>]) -> bool {
        victims.iter().any(|victim| victim.group().is_some())
            && self.by_gang(victims).0.iter().any(|(gang, members)| members.len() > self.surplus(gang))
    }
}

impl Checks<'_> {
    /// As for single pods, but each gang's minimum is put back as one. `lower` has the most important first.
    pub(crate) fn victims_among_gangs(
        &self,
        state: &mut State,
        node: NodeId,
        lower: &[Arc<Pod>],
        failed: &mut Diagnosis,
    ) -> Option<Preemption> {
        let units = self.units(state, lower);
        let mut trial = state.trial();
        units.iter().flat_map(|unit| &unit.pods).for_each(|pod| trial.take(pod.metadata.uid));
        if let Some((blocker, _)) = self.obstacle(&mut trial, node) {
            failed.blockers |= blocker;
            failed.count(WOULD_BREAK, 1);
            return None;
        }
        let mut victims = Vec::new();
        let mut chosen = HashSet::default();
        for Unit { pods, gang } in units {
            if pods.iter().all(|pod| chosen.contains(&pod.metadata.uid)) {
                continue;
            }
            pods.iter().for_each(|pod| trial.add(pod.clone(), node));
            let is_in_the_way = self.obstacle(&mut trial, node).is_some();
            if trial.is_over_budget() {
                return None;
            }
            if is_in_the_way {
                pods.iter().for_each(|pod| trial.take(pod.metadata.uid));
                victims.extend(pods.into_iter().chain(gang).filter(|pod| chosen.insert(pod.metadata.uid)));
            }
        }
        trial.spend(8 * victims.len());
        most_important_first(&mut victims);
        let violations = split_by_budget(&trial, victims.clone()).0.len();
        Some(Preemption { node, victims, violations })
    }

    /// The dearest first. A gang that has a member which the pod may not evict offers only its surplus.
    fn units(&self, state: &State, lower: &[Arc<Pod>]) -> Vec<Unit> {
        let (gangs, mut singles) = state.by_gang(lower);
        let mut units = Vec::new();
        for (key, mut pods) in gangs {
            singles.extend(pods.split_off(pods.len().saturating_sub(state.surplus(&key))));
            let gang: Vec<_> = state.staying_members(&key).map(|(pod, _)| pod.clone()).collect();
            let is_lower = gang.iter().all(|member| state.may_go_with_its_gang(self.pod, member));
            if !pods.is_empty() && is_lower && self.pod.group() != Some(key) {
                units.push(Unit { pods, gang });
            }
        }
        most_important_first(&mut singles);
        units.extend(singles.into_iter().map(|pod| Unit { pods: vec![pod], gang: Vec::new() }));

        let (protected, _) = split_by_budget(state, lower.to_vec());
        let protected: HashSet<_> = protected.iter().map(|pod| pod.metadata.uid).collect();
        units.sort_by_cached_key(|unit| {
            let is_protected = unit.pods.iter().any(|pod| protected.contains(&pod.metadata.uid));
            let priority = unit.pods.iter().chain(&unit.gang).map(|pod| pod.spec.priority).max();
            Reverse((is_protected, priority, unit.gang.len()))
        });
        units
    }
}
