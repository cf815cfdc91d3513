//! One try at placing a pod.

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::uid::Uid;
use podpath_rules::queue::{ROOM_IS_HELD, WAITS_ITS_TURN};
use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::state::{NodeId, STEPS};
use podpath_scheduler_core::{Diagnosis, NoPreemption, Placement, Preemption};

use super::holds::Lifted;
use super::job::Job;
use super::queue::{QueueState, VolumeWait};
use super::refusal::Refusal;
use super::{Action, Planner, Report};

/// An unschedulable pod is looked at again after this long, only so that its message does not go stale.
const REFRESH: Duration = Duration::from_secs(300);
/// Or after this long for each pod of a long queue, so that it costs no more than a short one.
const REFRESH_PER_POD: Duration = Duration::from_millis(100);
/// After an attempt of more steps than this, the pod sits out its back-off even if nothing else waits.
const COSTLY: usize = STEPS / 25;
/// Every later pod may have to be matched against the queries that an attempt leaves, so more are not kept.
const MOST_NEW_QUERIES: usize = 64;

impl Planner {
    /// `offered` are the nodes on which room has come free, if the pod is known to fit one of them.
    pub(super) fn attempt(&mut self, uid: Uid, offered: Vec<NodeId>, now: Instant) {
        let Some(entry) = self.queue.get_mut(uid) else { return };
        entry.was_offered_in_vain = false;
        let pod = entry.pod.clone();
        let profile = entry.profile;
        let _span =
            tracing::debug_span!("attempt", pod = %pod.reference(), failures = entry.failures).entered();
        match entry.state() {
            QueueState::AwaitingVolumes { .. } => return self.check_volumes(uid, now),
            QueueState::AwaitingDevices { .. } => return self.check_devices(uid, now),
            QueueState::Binding => return self.bind_again(uid),
            _ => {}
        }
        if let Some(unsupported) = pod.spec.unsupported {
            return self.refuse(&pod, &unsupported.to_string(), now);
        }
        if self.stands_back(&pod, now) {
            return;
        }
        self.with_budget(|planner| {
            if !planner.attempt_gang(&pod, profile, now) {
                let job = Job::alone(pod, profile);
                let lifted = planner.lift(&job);
                planner.attempt_alone(&job, offered, &lifted, now);
                planner.let_go(lifted, now);
            }
        });
    }

    /// A new pod that would borrow lets the others that are ready go first, or it might be preempted for one at once.
    fn stands_back(&mut self, pod: &Pod, now: Instant) -> bool {
        let uid = pod.metadata.uid;
        let would_borrow =
            self.state.teams.get(&pod.metadata.namespace).is_some() && !self.state.is_entitled(pod);
        let has_others = self.queue.has_more_ready();
        let Some(entry) = self.queue.get_mut(uid).filter(|it| would_borrow && has_others && it.failures == 0)
        else {
            return false;
        };
        let stands_back = !entry.is_urgent() && !std::mem::replace(&mut entry.has_stood_back, true);
        if stands_back {
            self.queue.set(uid, QueueState::BackingOff, Some(now + self.backoff.first));
        }
        stands_back
    }

    pub(super) fn with_budget<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let queries = self.state.census.query_count();
        self.state.begin_attempt(self.steps);
        let outcome = work(self);
        self.state.end_attempt();
        if self.state.census.query_count() > queries + MOST_NEW_QUERIES {
            self.state.census.drop_all_queries();
        }
        outcome
    }

    /// The reason is not Unschedulable, for which an autoscaler would add nodes in vain.
    pub(super) fn refuse(&mut self, pod: &Pod, why: &str, now: Instant) {
        tracing::debug!(reason = why, "refused");
        let uid = pod.metadata.uid;
        self.queue.set(uid, QueueState::Unschedulable, None);
        let report = Report::new(pod, Report::ERROR, why.into(), None);
        self.report(uid, report, Vec::new(), now);
    }

    fn attempt_alone(&mut self, job: &Job, offered: Vec<NodeId>, lifted: &Lifted, now: Instant) {
        let (pod, profile) = (job.members[0].clone(), job.profile);
        // A nominated pod has room kept for it, so what holds for its like does not hold for it.
        let is_alike = !lifted.had_nodes() && offered.is_empty();
        if is_alike
            && !self.refusals.is_empty()
            && let Some(refusal) = self.state.likeness(&pod).and_then(|it| self.refusals.of(&it)).cloned()
        {
            return self.await_room(job, refusal, lifted, now);
        }
        let among_offered = Some(offered).filter(|nodes| !nodes.is_empty());
        let among_offered =
            among_offered.and_then(|it| self.profiles[profile].decide_among(&pod, &mut self.state, it));
        let diagnosis =
            match among_offered.map_or_else(|| self.profiles[profile].decide(&pod, &mut self.state), Ok) {
                Ok(placement) => {
                    if let Some(until) = self.turn_of_others(&[(pod.clone(), placement.node)], now) {
                        self.await_hold(job, lifted, now);
                        return self.let_others_go_first(&[pod], until, now);
                    }
                    return self.assume(pod, placement, now);
                }
                Err(diagnosis) => diagnosis,
            };
        if diagnosis.is_over_budget() {
            self.denominate_all(std::slice::from_ref(&pod), now);
            let refusal = Refusal::new(diagnosis.to_string(), diagnosis.blockers).after(&diagnosis);
            if let Some(spec) = self.state.equivalence_class(&pod) {
                self.refusals.over_budget.insert(spec, refusal.clone());
            }
            return self.mark_unschedulable(&pod, refusal, Vec::new(), now);
        }
        if diagnosis.awaits_claim() && self.wait_quietly(&pod, now) {
            return;
        }
        if self.take_back_claims(std::slice::from_ref(&pod), diagnosis.has_claim_out_of_reach()) {
            let message = format!("{diagnosis} It is giving up the devices that it has.");
            return self.mark_unschedulable(&pod, Refusal::new(message, diagnosis.blockers), Vec::new(), now);
        }
        match self.profiles[profile].preempt(&pod, &mut self.state, &diagnosis) {
            Ok(preemption) => {
                let victims = self.make_way(&pod, preemption, now);
                let refusal = Refusal::new(diagnosis.to_string(), diagnosis.blockers);
                self.state.note_entitlement(&job.members);
                self.mark_unschedulable(&pod, refusal, victims, now);
                self.park(job, diagnosis.blockers);
            }
            Err(why_not) => {
                if !matches!(why_not, NoPreemption::VictimsAreLeaving) {
                    let change = self.state.denominate(pod.metadata.uid);
                    self.changed(change, now);
                }
                let refusal = self.with_outlook(without_preemption(&diagnosis, &why_not), job);
                if is_alike
                    && !diagnosis.awaits_claim()
                    && let Some(likeness) = self.state.likeness(&pod)
                {
                    self.refusals.recent.insert(likeness, refusal.clone());
                }
                self.await_room(job, refusal, lifted, now);
            }
        }
    }

    /// Refuses a job for which nobody is evicted.
    pub(super) fn await_room(&mut self, job: &Job, refusal: Refusal, lifted: &Lifted, now: Instant) {
        let is_preempting =
            job.members.iter().any(|pod| self.state.nominated_host(pod.metadata.uid).is_some());
        if refusal.has_hope && !is_preempting && self.profiles[job.profile].lacks_room(refusal.blockers) {
            self.await_hold(job, lifted, now);
        }
        for pod in &job.members {
            self.mark_unschedulable(pod, refusal.clone(), Vec::new(), now);
        }
        self.park(job, refusal.blockers);
    }

    /// Gives the pod its room, its volumes and its devices, and has it bound.
    pub(super) fn assume(&mut self, pod: Arc<Pod>, Placement { node: id, ranking }: Placement, now: Instant) {
        let uid = pod.metadata.uid;
        let Some(claims) = self.state.claims_for(&pod, id) else {
            return self.fail(uid, "running Reserve plugin \"DynamicResources\": the devices are gone", now);
        };
        let Some(entry) = self.queue.get_mut(uid) else { return };
        let node = self.state.host(id).node.metadata.name.clone();
        let version = entry.version;
        let profile = &self.profiles[entry.profile];
        super::span::decided(entry, id, &ranking, &self.state);

        let awaits_volumes =
            profile.binds_volumes() && self.state.storage.claims_of(&pod).any(|claim| !claim.bound);
        entry.volumes = None;
        entry.yielding_since = None;
        if entry.has_been_refused() {
            self.others.pass_turn();
        }
        if awaits_volumes {
            let until = now + profile.settings.arguments.volume_timeout;
            let bindings = self.state.volume_bindings(&pod, id);
            for binding in &bindings {
                self.state.storage.assume(binding, true);
            }
            entry.volumes = Some(VolumeWait { until, assumed: bindings.clone() });
            self.queue.set(uid, QueueState::AwaitingVolumes { until }, Some(until));
            self.actions.push(Action::BindVolumes { pod: uid, bindings });
            self.note_long_wait(&pod);
        }
        self.metrics.attempted("scheduled");
        let changes = self.state.place(pod.clone(), &node);
        if !claims.is_empty() {
            self.await_devices(uid, claims, now);
        } else if !awaits_volumes {
            self.bind(pod, version, node);
        }
        self.changed(changes, now);
    }

    /// Nominates the pod, and hands back those of the victims that are not yet on their way out.
    pub(super) fn make_way(&mut self, pod: &Arc<Pod>, preemption: Preemption, now: Instant) -> Vec<Arc<Pod>> {
        let Preemption { node, mut victims, .. } = preemption;
        victims.retain(|victim| !self.state.is_doomed(victim));
        for victim in &victims {
            tracing::debug!(victim = %victim.reference(), priority = victim.spec.priority, "chose a victim");
            self.state.set_doomed(victim.metadata.uid, true);
            self.evictions.expect(victim.metadata.uid, now);
        }
        self.metrics.preempted(victims.len());

        let host = self.state.host(node);
        let is_outranked = |nominee: &&Arc<Pod>| {
            let is_lower = nominee.spec.priority < pod.spec.priority;
            let is_hold = self.state.hold_of(nominee.metadata.uid).is_some();
            (is_lower || is_hold) && !self.state.must_leave_room(pod, nominee)
        };
        let outranked = host.nominees.iter().filter(is_outranked);
        let outranked: Vec<_> = outranked.cloned().collect();
        let name = host.node.metadata.name.clone();
        let mut changes = Vec::from_iter(self.state.nominate(pod.clone(), &name));
        for nominee in outranked {
            let uid = nominee.metadata.uid;
            changes.extend(self.state.denominate(uid));
            match self.queue.get(uid) {
                Some(_) => self.queue.wake(uid, now),
                None => self.actions.push(Action::Denominate(nominee)),
            }
        }
        self.refusals.recent.clear();
        self.changed(changes, now);
        victims
    }

    pub(super) fn mark_unschedulable(
        &mut self,
        pod: &Pod,
        refusal: Refusal,
        victims: Vec<Arc<Pod>>,
        now: Instant,
    ) {
        let uid = pod.metadata.uid;
        self.back_off(uid, now);
        let Some(entry) = self.queue.get_mut(uid) else { return };
        entry.was_costly = self.state.steps_spent() > COSTLY;
        entry.yielding_since = None;
        let (profile, blockers) = (&self.profiles[entry.profile], refusal.blockers);
        entry.refusal = Some(refusal);
        let waiting = self.queue.unschedulable().len().try_into().unwrap_or(u32::MAX);
        self.queue.set(uid, QueueState::Unschedulable, Some(now + REFRESH.max(REFRESH_PER_POD * waiting)));
        self.queue.block(
            uid,
            blockers,
            if profile.lacks_room(blockers) { blockers } else { profile.about_other_pods(blockers) },
        );
        self.metrics.attempted("unschedulable");
        self.tell(uid, victims, now);
    }

    /// Has the pod's status say why it was last refused, and where room is kept for it.
    pub(super) fn tell(&mut self, uid: Uid, victims: Vec<Arc<Pod>>, now: Instant) {
        let Some(entry) = self.queue.get(uid).filter(|entry| entry.state() == QueueState::Unschedulable)
        else {
            return;
        };
        let Some(Refusal { reason, message, waits_its_turn, .. }) = &entry.refusal else { return };
        let hold = self.state.hold_of(uid);
        // An autoscaler adds no node for a pod that is nominated, so it gets its chance first.
        let host = self.state.nominated_host(uid).filter(|_| hold.is_none_or(|hold| hold.is_due));
        let nominated = host.map(|host| host.node.metadata.name.clone());
        let outlook = hold.map(|_| ROOM_IS_HELD).or(waits_its_turn.then_some(WAITS_ITS_TURN));
        let message =
            outlook.map_or_else(|| message.clone(), |outlook| format!("{message} {outlook}").into());
        tracing::debug!(pod = %entry.pod.reference(), reason = &*message, nominated = nominated.as_deref(), "unschedulable");
        self.report(uid, Report::new(&entry.pod, reason, message, nominated), victims, now);
    }
}

fn without_preemption(diagnosis: &Diagnosis, why_not: &NoPreemption) -> Refusal {
    let mut blockers = diagnosis.blockers;
    if let NoPreemption::NoCandidate(failed) = why_not {
        blockers |= failed.blockers;
    }
    Refusal::new(format!("{diagnosis}{why_not}"), blockers).after(diagnosis)
}
