//! One try at placing a pod.

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::state::STEPS;
use podpath_scheduler_core::{Blockers, Diagnosis, NoPreemption, Placement, Preemption};

use super::queue::{QueueState, VolumeWait};
use super::refusal::Refusal;
use super::{Action, Planner, Report};

/// An unschedulable pod is looked at again after this long, only so that its message does not go stale.
const REFRESH: Duration = Duration::from_secs(300);
/// After an attempt of more steps than this, the pod sits out its back-off even if nothing else waits.
const COSTLY: usize = STEPS / 25;
/// Every later pod may have to be matched against the queries that an attempt leaves, so more are not kept.
const MOST_NEW_QUERIES: usize = 64;

impl Planner {
    pub(super) fn attempt(&mut self, uid: Uid, now: Instant) {
        let Some(entry) = self.queue.get(uid) else { return };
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
            return self.refuse(&pod, unsupported.message(), now);
        }
        self.with_budget(|planner| {
            if !planner.attempt_gang(&pod, profile, now) {
                planner.attempt_alone(pod, profile, now);
            }
        });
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
        self.queue.set(uid, QueueState::Unschedulable(Blockers::default()), None);
        let report = Report::new(pod, Report::ERROR, why.into(), None);
        self.report(uid, report, Vec::new(), now);
    }

    fn attempt_alone(&mut self, pod: Arc<Pod>, profile: usize, now: Instant) {
        // A nominated pod has room kept for it, so what holds for its like does not hold for it.
        let is_nominated = self.state.nominated_host(pod.metadata.uid).is_some();
        let equivalence_class = self.state.equivalence_class(&pod).map(|spec| (pod.identity.clone(), spec));
        let known =
            equivalence_class.as_ref().and_then(|equivalence_class| self.refusals.of(equivalence_class));
        if !is_nominated && let Some(refusal) = known {
            return self.mark_unschedulable(&pod, refusal.clone(), Vec::new(), now);
        }
        let diagnosis = match self.profiles[profile].decide(&pod, &mut self.state) {
            Ok(placement) => {
                if let Some(until) = self.turn_of_others(&[(pod.clone(), placement.node)], now) {
                    return self.let_others_go_first(&[pod], until, now);
                }
                return self.assume(pod, placement, now);
            }
            Err(diagnosis) => diagnosis,
        };
        if diagnosis.is_over_budget() {
            self.denominate_all(std::slice::from_ref(&pod), now);
            let refusal = Refusal::new(diagnosis.to_string(), diagnosis.blockers).after(&diagnosis);
            if let Some((_, spec)) = equivalence_class {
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
                self.mark_unschedulable(&pod, refusal, victims, now);
            }
            Err(why_not) => {
                if !matches!(why_not, NoPreemption::VictimsAreLeaving) {
                    let change = self.state.denominate(pod.metadata.uid);
                    self.changed(change, now);
                }
                let refusal = without_preemption(&diagnosis, &why_not);
                if !is_nominated
                    && !diagnosis.awaits_claim()
                    && let Some(equivalence_class) = equivalence_class
                {
                    self.refusals.recent.insert(equivalence_class, refusal.clone());
                }
                self.mark_unschedulable(&pod, refusal, Vec::new(), now);
            }
        }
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
        let outranked = host.nominees.iter().filter(|nominee| nominee.spec.priority < pod.spec.priority);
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
        if let Some(entry) = self.queue.get_mut(uid) {
            entry.was_costly = self.state.steps_spent() > COSTLY;
            entry.yielding_since = None;
        }
        self.queue.set(uid, QueueState::Unschedulable(refusal.blockers), Some(now + REFRESH));
        self.metrics.attempted("unschedulable");
        let nominated = self.state.nominated_host(uid).map(|host| host.node.metadata.name.clone());
        tracing::debug!(pod = %pod.reference(), reason = &*refusal.message, nominated = nominated.as_deref(), "unschedulable");
        let report = Report::new(pod, refusal.reason, refusal.message, nominated);
        self.report(uid, report, victims, now);
    }
}

fn without_preemption(diagnosis: &Diagnosis, why_not: &NoPreemption) -> Refusal {
    let mut blockers = diagnosis.blockers;
    if let NoPreemption::NoCandidate(failed) = why_not {
        blockers |= failed.blockers;
    }
    Refusal::new(format!("{diagnosis}{why_not}"), blockers).after(diagnosis)
}
