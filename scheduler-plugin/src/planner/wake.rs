//! Which unschedulable pods a change is worth another try for.

use std::time::{Duration, Instant};

use podpath_objects::uid::Uid;
use podpath_scheduler_core::Profile;
use podpath_scheduler_core::model::{Node, Object, Pod, Text};
use podpath_scheduler_core::state::Change;

use super::Planner;
use super::offers::Offer;
use super::queue::Blocked;

/// How soon a hold is looked at again, once a pod that never ends has come to its node.
const DOUBT: Duration = Duration::from_secs(5);

impl Planner {
    pub(super) fn apply_node(&mut self, node: Box<Node>, now: Instant) {
        let has_waiting = self.queue.unschedulable().len() > 0;
        let known = self.state.host_named(&node.metadata.name).filter(|_| has_waiting);
        let before = known.map(|host| host.node.clone());
        let [Change::Node(id)] = self.state.apply(Object::Node(node))[..] else { return };
        let name = self.state.host(id).node.metadata.name.clone();
        self.others.note_room(Some(&name), now);
        self.holds.average_node = None;
        self.offer(Offer::Node(name));
        self.wake_those(now, |planner, Blocked { pod, blockers, is_parked, .. }, profile| {
            let state = &planner.state;
            let change = (before.as_ref(), state.host(id));
            state.nominated_host(pod.metadata.uid).is_some_and(|host| host.id == id)
                || match is_parked {
                    true => profile.node_helps_elsewhere(pod, *blockers, change),
                    false => profile.node_may_help(pod, *blockers, change, state),
                }
        });
    }

    /// Wakes the pods that `changes` may help.
    pub(super) fn changed(&mut self, changes: impl IntoIterator<Item = Change>, now: Instant) {
        for change in changes {
            self.storage_changed |= matches!(change, Change::Storage | Change::NodeGone);
            match &change {
                Change::PodLeft(pod, node) => self.pod_left(pod, node, now),
                Change::PodArrived(pod) => self.pod_arrived(pod, now),
                _ => {
                    self.wake_those(now, |planner, blocked, profile| {
                        planner.may_help(&change, blocked, profile)
                    });
                    continue;
                }
            }
            self.refusals.recent.clear();
            let is_own = |pod: &Pod| matches!(&change, Change::PodLeft(other, _) if other.metadata.uid == pod.metadata.uid);
            let helped = self.queue.watchful().filter(|(Blocked { pod, profile, .. }, blockers)| {
                !is_own(pod) && self.profiles[*profile].may_help(pod, *blockers, &change, &self.state)
            });
            self.wake_all(helped.map(|(blocked, _)| blocked.pod.metadata.uid).collect(), now);
        }
    }

    fn pod_left(&mut self, pod: &Pod, node: &Text, now: Instant) {
        self.others.note_room(Some(node), now);
        self.offer(Offer::Node(node.clone()));
        if self.state.teams.get(&pod.metadata.namespace).is_some() {
            self.offer(Offer::Team(pod.metadata.namespace.clone()));
        }
        if let Some(gang) = pod.group().filter(|_| pod.node_name.is_some()) {
            self.gangs.note_loss(gang, true);
        }
        for nominee in self.state.host_named(node).into_iter().flat_map(|host| &host.nominees) {
            let uid = nominee.metadata.uid;
            if uid != pod.metadata.uid
                && self.state.hold_of(uid).is_none()
                && !self.state.awaits_victims(nominee)
            {
                self.queue.wake(uid, now);
            }
        }
    }

    fn pod_arrived(&mut self, pod: &Pod, now: Instant) {
        let host = self.state.host_of(pod.metadata.uid).filter(|_| !pod.will_end());
        for uid in host.into_iter().flat_map(|host| &host.nominees).map(|nominee| nominee.metadata.uid) {
            if self.state.hold_of(uid).is_some() {
                self.queue.wake_by(uid, now + DOUBT);
            }
        }
    }

    fn may_help(&self, change: &Change, Blocked { pod, blockers, .. }: &Blocked, profile: &Profile) -> bool {
        match change {
            Change::Quotas => true,
            Change::NodeGone
                if self.state.nominated_host(pod.metadata.uid).is_some_and(|host| !host.present) =>
            {
                true
            }
            change => profile.may_help(pod, *blockers, change, &self.state),
        }
    }

    /// It looks at every unschedulable pod, so it is for changes that are rare.
    pub(super) fn wake_those(&mut self, now: Instant, is_helped: impl Fn(&Self, &Blocked, &Profile) -> bool) {
        self.refusals.recent.clear();
        let helped = self.queue.unschedulable().filter(|it| is_helped(self, it, &self.profiles[it.profile]));
        self.wake_all(helped.map(|blocked| blocked.pod.metadata.uid).collect(), now);
    }

    fn wake_all(&mut self, pods: Vec<Uid>, now: Instant) {
        pods.into_iter().for_each(|uid| self.queue.wake(uid, now));
    }
}
