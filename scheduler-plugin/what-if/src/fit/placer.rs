//! Placing the replicas of one workload.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use podpath_rules::quota::Quotas;
use podpath_scheduler_core::state::{NodeId, Trial};
use podpath_scheduler_core::{Profile, State};

use super::storage::Binder;
use super::workload::Workload;
use super::{Count, room};
use crate::blockers::Obstacle;
use crate::drain::is_taken_away;
use crate::node_name;

pub(super) struct Placer<'a> {
    pub workload: &'a Workload,
    pub profile: Profile,
    pub count: Count,
    /// The ordinals of the pods that would be made, and have no node yet.
    pub waiting: BTreeSet<usize>,
    /// Why its gang cannot start.
    pub gang_obstacle: Option<String>,
}

impl<'a> Placer<'a> {
    pub(super) fn new(workload: &'a Workload, profile: Profile) -> Self {
        let count = Count {
            workload: workload.title(),
            namespace: workload.namespace.clone(),
            wanted: workload.replicas,
            max_replicas: workload.most_replicas,
            is_for_each_node: workload.is_daemon_set(),
            ..Count::default()
        };
        Self { workload, profile, count, waiting: BTreeSet::new(), gang_obstacle: None }
    }

    pub(super) fn add(&mut self, node: NodeId, state: &State) {
        self.count.fit += 1;
        *self.count.nodes.entry(node_name(state, node)).or_default() += 1;
    }

    /// How many of `wanted` the apiserver takes, and why no more. A pod takes its share even if it finds no node.
    pub(super) fn admit(
        &self,
        wanted: usize,
        quotas: &mut Quotas,
        state: &State,
    ) -> (usize, Option<Obstacle>) {
        if let Some(refusal) = &self.workload.refusal {
            return (0, Some(Obstacle::refusal(refusal.clone())));
        }
        for ordinal in 0..wanted {
            if let Err(refusal) = quotas.admit(&self.workload.namespace, &self.workload.usage(ordinal, state))
            {
                return (ordinal, Some(Obstacle::refusal(refusal)));
            }
        }
        (wanted, None)
    }

    /// Ends at the first that finds no node.
    pub(super) fn place(
        &self,
        ordinals: impl Iterator<Item = usize>,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<Vec<NodeId>> {
        let mut nodes = Vec::new();
        for ordinal in ordinals {
            let pod = self.workload.replica(ordinal, binder, trial)?;
            let Ok(placement) = self.profile.decide(&pod, trial) else { break };
            trial.reserve(pod, placement.node);
            nodes.push(placement.node);
        }
        Ok(nodes)
    }

    fn obstacle_to(&self, ordinal: usize, binder: &mut Binder, trial: &mut Trial) -> Result<Obstacle> {
        let pod = self.workload.replica(ordinal, binder, trial)?;
        Ok(Obstacle::to(&pod, &self.profile, trial))
    }

    /// Finds what stops the next replica, and how many more would fit if all that are wanted do.
    pub(super) fn explain(
        &mut self,
        quotas: &Quotas,
        most_tried: usize,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<()> {
        if let Some(obstacle) = self.gang_obstacle.take() {
            self.count.next = Obstacle::refusal(obstacle);
        } else if let Some(ordinal) = self.waiting.first() {
            self.count.next = self.obstacle_to(*ordinal, binder, trial)?;
        } else if !self.count.next.is_known() && !self.workload.is_daemon_set() {
            self.count_more(quotas, most_tried, &mut trial.trial())?;
        }
        Ok(())
    }

    /// Sets `count.wanted` to the number of nodes that should have a pod.
    pub(super) fn place_on_each_node(
        &mut self,
        quotas: &mut Quotas,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<()> {
        let mut nodes: BTreeMap<_, _> = (trial.nodes().iter())
            .filter(|node| !is_taken_away(&trial.host(**node).node))
            .map(|node| (node_name(trial, *node), *node))
            .collect();
        self.count.wanted = nodes.len();
        let sample = self.workload.replica(0, binder, trial)?;
        let before = Obstacle::to(&sample, &self.profile, trial);
        if before.rejection.is_some() {
            self.count.next = before;
            return Ok(());
        }
        let unwanted =
            before.blockers.iter().filter(|it| ["NodeAffinity", "TaintToleration"].contains(&it.plugin));
        for on in unwanted.flat_map(|blocker| &blocker.nodes) {
            nodes.remove(&on.node);
        }
        self.count.wanted = nodes.len();

        let (admitted, refusal) = self.admit(self.count.wanted, quotas, trial);
        let mut refusing = BTreeSet::new();
        for (name, node) in nodes {
            // Its pods may need or repel one another, so each is tried beside those before it.
            let pod = self.workload.replica_for(&name, self.count.fit, binder, trial)?;
            if !self.profile.failures(&pod, trial, &[node]).is_ok_and(|all| all.iter().all(Vec::is_empty)) {
                refusing.insert(name);
            } else if self.count.fit < admitted {
                trial.reserve(pod, node);
                self.add(node, trial);
            }
        }
        self.count.next = refusal.unwrap_or_default();
        if !refusing.is_empty() {
            let mut blockers = self.obstacle_to(self.count.fit, binder, trial)?.blockers;
            blockers.iter_mut().for_each(|blocker| blocker.nodes.retain(|on| refusing.contains(&on.node)));
            blockers.retain(|blocker| !blocker.nodes.is_empty());
            self.count.next.blockers = blockers;
        }
        Ok(())
    }

    fn count_more(&mut self, quotas: &Quotas, most_tried: usize, trial: &mut Trial) -> Result<()> {
        let Self { workload, profile, .. } = &*self;
        let quota = quotas.headroom(&workload.namespace, &workload.usage(self.count.wanted, trial));
        let (more, obstacle) = if !workload.has_own_claims()
            && !trial.needs_devices(&workload.sample)
            && trial.teams.get(&workload.sample.metadata.namespace).is_none()
            && room::only_requests_matter(&workload.sample, profile)
        {
            let more = room::fill(&workload.sample, profile, trial);
            (more, Some(Obstacle::to(&workload.sample, profile, trial)))
        } else {
            let tried = quota.as_ref().map_or(most_tried, |room| room.count.min(most_tried));
            let mut binder = Binder::default();
            let first = self.count.wanted;
            let more = self.place(first..first + tried, &mut binder, trial)?.len();
            (more, (more < tried).then(|| self.obstacle_to(first + more, &mut binder, trial)).transpose()?)
        };
        (self.count.room_for_more, self.count.next) = match quota.filter(|room| room.count <= more) {
            Some(room) => (room.count, Obstacle::refusal(room.refusal)),
            None => (more, obstacle.unwrap_or_default()),
        };
        self.count.room_is_at_least = !self.count.next.is_known();
        Ok(())
    }
}
