//! One try at placing a pod.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use podpath_kit::uid::Uid;

use super::queue::Stage;
use super::{Action, Planner, Report};
use crate::core::model::{Identity, Pod, Shared, Spec};
use crate::core::{Blockers, NoPreemption, Placement, Preemption};

/// A parked pod is looked at again after this long, only so that its message does not go stale.
const REFRESH: Duration = Duration::from_secs(300);
const NO_RESOURCE_CLAIMS: &str = "resource claims (dynamic resource allocation) are not supported by this scheduler; use the default scheduler";

#[derive(Clone)]
pub(super) struct Refusal {
    pub message: Arc<str>,
    pub blockers: Blockers,
}

/// What pods were told since the state last changed. A pod just like one of them gets the same answer.
pub(super) type Refusals = HashMap<(Shared<Identity>, Shared<Spec>), Refusal>;

impl Planner {
    pub(super) fn attempt(&mut self, uid: Uid, now: Instant) {
        let Some(entry) = self.queue.get(uid) else { return };
        if matches!(entry.stage(), Stage::AwaitingVolumes { .. }) {
            return self.check_volumes(uid, now);
        }
        let (pod, profile) = (entry.pod.clone(), entry.profile);
        if pod.spec.has_resource_claims {
            // Not Unschedulable, for which an autoscaler would add nodes in vain.
            self.queue.set(uid, Stage::Parked(Blockers::default()), None);
            return self.tell(
                uid,
                Report::new(&pod, Report::ERROR, NO_RESOURCE_CLAIMS.into(), None),
                Vec::new(),
                now,
            );
        }
        if self.attempt_gang(&pod, profile, now) {
            return;
        }
        let profile = &self.profiles[profile];
        let likeness =
            self.state.nominated_host(uid).is_none().then(|| (pod.identity.clone(), pod.spec.clone()));
        if let Some(refusal) = likeness.as_ref().and_then(|likeness| self.refusals.get(likeness)) {
            return self.park(&pod, refusal.clone(), Vec::new(), now);
        }
        let diagnosis = match profile.decide(&pod, &mut self.state) {
            Ok(placement) => return self.assume(pod, placement, now),
            Err(diagnosis) => diagnosis,
        };
        let mut blockers = diagnosis.blockers;
        let why_not = match profile.preempt(&pod, &mut self.state, &diagnosis) {
            Ok(preemption) => {
                let victims = self.make_way(&pod, preemption, now);
                return self.park(
                    &pod,
                    Refusal { message: diagnosis.to_string().into(), blockers },
                    victims,
                    now,
                );
            }
            Err(why_not) => why_not,
        };
        if let NoPreemption::NoCandidate(failed) = &why_not {
            blockers |= failed.blockers;
        }
        if !matches!(why_not, NoPreemption::VictimsAreLeaving) {
            let change = self.state.denominate(uid);
            self.changed(change, now);
        }
        let refusal = Refusal { message: format!("{diagnosis}{why_not}").into(), blockers };
        self.refusals.extend(likeness.map(|likeness| (likeness, refusal.clone())));
        self.park(&pod, refusal, Vec::new(), now);
    }

    /// Gives the pod its room and its volumes, and has it bound.
    pub(super) fn assume(&mut self, pod: Arc<Pod>, Placement { node: id, ranking }: Placement, now: Instant) {
        let (uid, node) = (pod.metadata.uid, self.state.host(id).node.metadata.name.clone());
        let Some(entry) = self.queue.get(uid) else { return };
        let (version, profile) = (entry.version, &self.profiles[entry.profile]);
        super::span::decided(entry, id, &ranking, &self.state);

        if profile.binds_volumes() && self.state.storage.claims_of(&pod).any(|claim| !claim.bound) {
            let (promises, until) =
                (self.state.promises(&pod, id), now + profile.settings.arguments.volume_timeout);
            promises.iter().for_each(|promise| self.state.storage.assume(promise, true));
            self.queue.set(uid, Stage::AwaitingVolumes { until }, Some(until));
            self.actions.push(Action::Keep { pod: uid, promises });
        } else {
            self.queue.set(uid, Stage::Binding, None);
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
        victims.iter().for_each(|victim| self.state.set_doomed(victim.metadata.uid, true));
        self.metrics.preempted(victims.len());

        let host = self.state.host(node);
        let outranked = host.nominees.iter().filter(|nominee| nominee.spec.priority < pod.spec.priority);
        let (outranked, name): (Vec<_>, _) = (outranked.cloned().collect(), host.node.metadata.name.clone());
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

    pub(super) fn park(&mut self, pod: &Pod, refusal: Refusal, victims: Vec<Arc<Pod>>, now: Instant) {
        let uid = pod.metadata.uid;
        self.back_off(uid, now);
        self.queue.set(uid, Stage::Parked(refusal.blockers), Some(now + REFRESH));
        self.metrics.attempted("unschedulable");
        let nominated = self.state.nominated_host(uid).map(|host| host.node.metadata.name.clone());
        self.tell(uid, Report::new(pod, Report::UNSCHEDULABLE, refusal.message, nominated), victims, now);
    }
}
