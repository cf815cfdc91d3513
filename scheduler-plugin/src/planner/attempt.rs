//! One try at placing a pod.

use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_kit::uid::Uid;

use super::queue::QueueState;
use super::refusal::Refusal;
use super::{Action, Planner, Report};
use crate::core::model::Pod;
use crate::core::{Blockers, Diagnosis, NoPreemption, Placement, Preemption};

/// An unschedulable pod is looked at again after this long, only so that its message does not go stale.
const REFRESH: Duration = Duration::from_secs(300);
const NO_RESOURCE_CLAIMS: &str = "resource claims (dynamic resource allocation) are not supported by this scheduler; use the default scheduler";

impl Planner {
    pub(super) fn attempt(&mut self, uid: Uid, now: Instant) {
        let Some(entry) = self.queue.get(uid) else { return };
        let pod = entry.pod.clone();
        let profile = entry.profile;
        let _span =
            tracing::debug_span!("attempt", pod = %pod.reference(), failures = entry.failures).entered();
        if matches!(entry.state(), QueueState::AwaitingVolumes { .. }) {
            self.check_volumes(uid, now);
        } else if pod.spec.has_resource_claims {
            self.refuse_resource_claims(&pod, now);
        } else if !self.attempt_gang(&pod, profile, now) {
            self.attempt_alone(pod, profile, now);
        }
    }

    /// The reason is not Unschedulable, for which an autoscaler would add nodes in vain.
    fn refuse_resource_claims(&mut self, pod: &Pod, now: Instant) {
        tracing::debug!(reason = NO_RESOURCE_CLAIMS, "refused");
        let uid = pod.metadata.uid;
        self.queue.set(uid, QueueState::Unschedulable(Blockers::default()), None);
        let report = Report::new(pod, Report::ERROR, NO_RESOURCE_CLAIMS.into(), None);
        self.report(uid, report, Vec::new(), now);
    }

    fn attempt_alone(&mut self, pod: Arc<Pod>, profile: usize, now: Instant) {
        // A nominated pod has room kept for it, so what holds for its like does not hold for it.
        let is_nominated = self.state.nominated_host(pod.metadata.uid).is_some();
        let likeness = (pod.identity.clone(), pod.spec.clone());
        if !is_nominated && let Some(refusal) = self.refusals.get(&likeness) {
            return self.mark_unschedulable(&pod, refusal.clone(), Vec::new(), now);
        }
        let profile = &self.profiles[profile];
        let diagnosis = match profile.decide(&pod, &mut self.state) {
            Ok(placement) => return self.assume(pod, placement, now),
            Err(diagnosis) => diagnosis,
        };
        match profile.preempt(&pod, &mut self.state, &diagnosis) {
            Ok(preemption) => {
                let victims = self.make_way(&pod, preemption, now);
                let refusal = Refusal { message: diagnosis.to_string().into(), blockers: diagnosis.blockers };
                self.mark_unschedulable(&pod, refusal, victims, now);
            }
            Err(why_not) => {
                if !matches!(why_not, NoPreemption::VictimsAreLeaving) {
                    let change = self.state.denominate(pod.metadata.uid);
                    self.changed(change, now);
                }
                let refusal = without_preemption(&diagnosis, &why_not);
                if !is_nominated {
                    self.refusals.insert(likeness, refusal.clone());
                }
                self.mark_unschedulable(&pod, refusal, Vec::new(), now);
            }
        }
    }

    /// Gives the pod its room and its volumes, and has it bound.
    pub(super) fn assume(&mut self, pod: Arc<Pod>, Placement { node: id, ranking }: Placement, now: Instant) {
        let uid = pod.metadata.uid;
        let Some(entry) = self.queue.get(uid) else { return };
        let node = self.state.host(id).node.metadata.name.clone();
        let version = entry.version;
        let profile = &self.profiles[entry.profile];
        super::span::decided(entry, id, &ranking, &self.state);

        if profile.binds_volumes() && self.state.storage.claims_of(&pod).any(|claim| !claim.bound) {
            let until = now + profile.settings.arguments.volume_timeout;
            let bindings = self.state.volume_bindings(&pod, id);
            for binding in &bindings {
                self.state.storage.assume(binding, true);
            }
            self.queue.set(uid, QueueState::AwaitingVolumes { until }, Some(until));
            self.actions.push(Action::BindVolumes { pod: uid, bindings });
        } else {
            self.queue.set(uid, QueueState::Binding, None);
            self.actions.push(Action::Bind { pod: pod.clone(), version, node: node.clone() });
        }
        self.metrics.attempted("scheduled");
        let changes = self.state.place(pod, &node);
        self.changed(changes, now);
    }

    /// Nominates the pod, and hands back those of the victims that are not yet on their way out.
    pub(super) fn make_way(&mut self, pod: &Arc<Pod>, preemption: Preemption, now: Instant) -> Vec<Arc<Pod>> {
        let Preemption { node, mut victims, .. } = preemption;
        victims.retain(|victim| !self.state.is_doomed(victim));
        for victim in &victims {
            tracing::debug!(victim = %victim.reference(), priority = victim.spec.priority, "chose a victim");
            self.state.set_doomed(victim.metadata.uid, true);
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
        self.refusals.clear();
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
        self.queue.set(uid, QueueState::Unschedulable(refusal.blockers), Some(now + REFRESH));
        self.metrics.attempted("unschedulable");
        let nominated = self.state.nominated_host(uid).map(|host| host.node.metadata.name.clone());
        tracing::debug!(pod = %pod.reference(), reason = &*refusal.message, nominated = nominated.as_deref(), "unschedulable");
        let report = Report::new(pod, Report::UNSCHEDULABLE, refusal.message, nominated);
        self.report(uid, report, victims, now);
    }
}

fn without_preemption(diagnosis: &Diagnosis, why_not: &NoPreemption) -> Refusal {
    let mut blockers = diagnosis.blockers;
    if let NoPreemption::NoCandidate(failed) = why_not {
        blockers |= failed.blockers;
    }
    Refusal { message: format!("{diagnosis}{why_not}").into(), blockers }
}
