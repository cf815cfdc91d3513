//! Holding room for a job as it comes free, so that smaller ones cannot take it bit by bit for ever.
//!
//! A hold is a nomination to nodes whose pods will end. Once it is due, it is written as `nominatedNodeName`. That is
//! how other schedulers, and the next leader, know of it.

mod list;
mod turn;

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::backoff::Backoff;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::Prospect;
use podpath_scheduler_core::model::{Pod, Text};
use podpath_scheduler_core::state::{Change, Hold, Host};

pub(super) use self::list::Holds;
use self::list::{Candidate, Stage};
use super::Planner;
use super::job::{Job, JobId};
use super::offers::Offer;

/// More holds would leave more room idle, and start no job sooner.
const MOST_HOLDERS: usize = 100;
const RETRY: Backoff = Backoff { first: Duration::from_secs(2), limit: Duration::from_secs(300) };
/// After a search in vain, the next waits this long for each of its steps. So they take a few hundredths of a core.
const REST_PER_STEP: Duration = Duration::from_nanos(400);
/// The longest that pods which are ready to be tried keep a job from getting its hold.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

/// Where a job's members were nominated before an attempt.
pub(super) struct Lifted {
    nodes: Vec<(Arc<Pod>, Text)>,
    /// The news that its held room is free, which is kept back in case the hold is renewed.
    changes: Vec<Change>,
}

impl Lifted {
    pub(super) fn had_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }
}

impl Planner {
    /// Takes the job's hold away for the time of an attempt, which then sees that room as free.
    pub(super) fn lift(&mut self, job: &Job) -> Lifted {
        let node_of =
            |pod: &Arc<Pod>| Some(self.state.nominated_host(pod.metadata.uid)?.node.metadata.name.clone());
        let nodes = job.members.iter().filter_map(|pod| Some((pod.clone(), node_of(pod)?))).collect();
        Lifted { nodes, changes: self.take_off_list(&job.id) }
    }

    /// The attempt has ended. What is no longer held is offered to others.
    pub(super) fn let_go(&mut self, Lifted { mut changes, .. }: Lifted, now: Instant) {
        let is_held_again = |pod: &Pod, node: &Text| {
            self.state.nominated_host(pod.metadata.uid).is_some_and(|host| host.node.metadata.name == *node)
        };
        changes.retain(|change| !matches!(change, Change::PodLeft(pod, node) if is_held_again(pod, node)));
        if !changes.is_empty() {
            self.holds.give_another_chance();
        }
        self.changed(changes, now);
    }

    /// The job no longer waits for room.
    pub(super) fn end_wait(&mut self, id: &JobId, now: Instant) {
        let changes = self.take_off_list(id);
        self.let_go(Lifted { nodes: Vec::new(), changes }, now);
    }

    fn take_off_list(&mut self, id: &JobId) -> Vec<Change> {
        let Some(candidate) = self.holds.remove(id) else { return Vec::new() };
        let lead = &candidate.lead.metadata;
        if self.state.stop_keeping_quota(&lead.namespace, lead.uid) {
            self.offer(Offer::Team(lead.namespace.clone()));
        }
        let held =
            Vec::from_iter(candidate.nominees.into_iter().filter(|uid| self.state.hold_of(*uid).is_some()));
        // The last of a holder's pods may have been deleted, which has ended its nomination already.
        if candidate.stage == Stage::Holding && held.is_empty() {
            self.holds.give_another_chance();
        }
        held.into_iter().filter_map(|uid| self.state.denominate(uid)).collect()
    }

    /// Puts a job that lacks room on the list. It keeps the nodes that it had, if it is still sure of them.
    pub(super) fn await_hold(&mut self, job: &Job, lifted: &Lifted, now: Instant) {
        let Some(candidate) = self.candidate(job, now) else { return };
        job.members.iter().for_each(|pod| self.state.set_turn(pod.metadata.uid, candidate.turn));
        let (from, lead) = (candidate.from, candidate.lead.clone());
        self.holds.insert(job.id.clone(), candidate);
        if from > now {
            return self.holds.set_stage(&job.id, Stage::Early, Some(from));
        }
        self.holds.set_stage(&job.id, Stage::Ripe, None);
        if self.keeps_quota_instead(job, &lead, now) || lifted.nodes.len() < job.wanted {
            return;
        }
        let id = |(pod, node): &(Arc<Pod>, Text)| Some((pod.clone(), self.state.host_named(node)?.id));
        let nodes = lifted.nodes.iter().take(job.wanted).map(id).collect::<Option<_>>();
        if let Some(prospect) =
            nodes.and_then(|it| self.profiles[job.profile].foresee_on(it, &mut self.state))
        {
            self.hold(job, prospect, now);
        }
    }

    /// No node is held for a job that waits for its own team's pods to end, since other teams can use it meanwhile.
    fn keeps_quota_instead(&mut self, job: &Job, lead: &Pod, now: Instant) -> bool {
        if self.state.past_max(job.minimum().iter().map(|pod| &**pod)).is_none() {
            return false;
        }
        self.state.keep_quota_for(lead, job.minimum());
        self.fail_to_hold(&job.id, now);
        true
    }

    fn fail_to_hold(&mut self, id: &JobId, now: Instant) {
        let Some(candidate) = self.holds.get_mut(id) else { return };
        candidate.failures = candidate.failures.saturating_add(1);
        let retry = now + RETRY.delay(candidate.failures);
        self.holds.set_stage(id, Stage::Failed, Some(retry));
    }

    /// Looks for a hold for the job whose turn it is, unless `next` in the queue goes first. False if it did not.
    pub(super) fn check_holds(&mut self, next: Option<Uid>, now: Instant) -> bool {
        for holder in self.holds.pass_time(now) {
            self.queue.make_ready(holder);
        }
        let Some((turn, id)) = self.holds.first_ripe(MOST_HOLDERS, now) else { return false };
        let is_outranked =
            |uid| self.queue.get(uid).is_some_and(|entry| entry.pod.spec.priority >= turn.priority.0);
        if next.is_some_and(is_outranked) && self.holds.looked.is_some_and(|time| time + LONGEST_DELAY > now)
        {
            return false;
        }
        self.holds.looked = Some(now);
        let Some((job, lead)) = self.job(&id, now).zip(self.holds.get_mut(&id).map(|it| it.lead.clone()))
        else {
            self.end_wait(&id, now);
            return true;
        };
        if self.keeps_quota_instead(&job, &lead, now) {
            return true;
        }
        let foresee = |planner: &mut Self| {
            planner.state.has_ending_pods().then_some(())?;
            planner.profiles[job.profile].foresee(&job.members, job.wanted, &mut planner.state)
        };
        let Some(prospect) = self.with_budget(foresee) else {
            tracing::debug!(pod = %lead.reference(), steps = self.state.steps_spent(), "found no room to hold");
            self.holds.resting_until =
                Some(now + REST_PER_STEP * self.state.steps_spent().try_into().unwrap_or(u32::MAX));
            self.fail_to_hold(&id, now);
            return true;
        };
        self.state.stop_keeping_quota(&lead.metadata.namespace, lead.metadata.uid);
        let nodes = Vec::from_iter(prospect.nodes.iter().map(|(_, node)| *node));
        self.hold(&job, prospect, now);
        job.members.iter().for_each(|pod| self.tell(pod.metadata.uid, Vec::new(), now));
        // Each looks at its nodes again, and gives them up if it is no longer sure of them.
        let later = nodes.iter().flat_map(|node| &self.state.host(*node).nominees);
        for nominee in
            later.filter(|it| self.state.hold_of(it.metadata.uid).is_some() && self.state.turn(it) > turn)
        {
            self.queue.make_ready(nominee.metadata.uid);
        }
        if self.holds.is_ready(&id) {
            self.queue.make_ready(lead.metadata.uid);
        }
        if let Some(last) = self.holds.last_holder_past(MOST_HOLDERS) {
            let job = self.job(&last, now);
            self.end_wait(&last, now);
            job.iter().flat_map(|job| &job.members).for_each(|pod| self.queue.make_ready(pod.metadata.uid));
        }
        true
    }

    fn hold(&mut self, job: &Job, Prospect { nodes, until }: Prospect, now: Instant) {
        let Some(due) = self.holds.get_mut(&job.id).map(|candidate| candidate.due) else { return };
        let hold = Hold { until, is_due: due <= now };
        let mut changes = Vec::new();
        for (pod, node) in &nodes {
            let name = self.state.host(*node).node.metadata.name.clone();
            changes.extend(self.state.hold(pod.clone(), &name, hold));
        }
        let pods = Vec::from_iter(nodes.iter().map(|(pod, _)| pod.clone()));
        self.state.note_entitlement(&pods);
        let ready =
            nodes.iter().filter(|(pod, node)| self.has_its_room(pod, self.state.host(*node), job.profile));
        let ready = ready.map(|(pod, _)| pod.metadata.uid).collect();
        if let Some(candidate) = self.holds.get_mut(&job.id) {
            *candidate = Candidate {
                nominees: pods.iter().map(|pod| pod.metadata.uid).collect(),
                ready,
                ..candidate.clone()
            };
        }
        self.holds.set_stage(&job.id, Stage::Holding, Some(due).filter(|due| *due > now));
        self.refusals.recent.clear();
        self.changed(changes, now);
    }

    fn has_its_room(&self, pod: &Pod, host: &Host, profile: usize) -> bool {
        let is_ahead = |other: &&Arc<Pod>| {
            let is_mate = other.is_in_gang_with(pod);
            other.metadata.uid != pod.metadata.uid && (is_mate || self.state.must_leave_room(pod, other))
        };
        let room = self.profiles[profile].room(pod, host, &self.state);
        let left = room.map(|room| room.after(-1, host.nominees.iter().filter(is_ahead), &self.state));
        left.is_some_and(|room| room.holds(&pod.spec.requests.actual) > 0)
    }

    /// Room has come free on `node`. A job whose held room is all free now is tried.
    pub(super) fn look_at_holds_on(&mut self, node: &Text) {
        let Some(host) = self.state.host_named(node) else { return };
        for pod in host.nominees.iter().filter(|pod| self.state.hold_of(pod.metadata.uid).is_some()) {
            let uid = pod.metadata.uid;
            let Some(entry) = self.queue.get(uid).filter(|it| self.has_its_room(pod, host, it.profile))
            else {
                continue;
            };
            let id = Some(JobId::Pod(uid))
                .filter(|id| self.holds.contains(id))
                .or(entry.pod.group().map(JobId::Gang));
            if id.is_some_and(|id| self.holds.note_ready(&id, uid)) {
                self.queue.make_ready(uid);
            }
        }
    }

    /// The job as it is now, if it still waits.
    fn job(&self, id: &JobId, now: Instant) -> Option<Job> {
        match id {
            JobId::Pod(uid) => {
                let entry = self.queue.get(*uid).filter(|entry| !entry.state().has_room())?;
                Some(Job::alone(entry.pod.clone(), entry.profile))
            }
            JobId::Gang(key) => self.gang_job(key, now),
        }
    }
}
