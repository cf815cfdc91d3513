//! Which unschedulable pods a change is worth another try for.

use std::time::Instant;

use podpath_scheduler_core::model::{Node, Object, Pod};
use podpath_scheduler_core::state::Change;
use podpath_scheduler_core::{Blockers, Profile};

use super::Planner;

impl Planner {
    pub(super) fn apply_node(&mut self, node: Box<Node>, now: Instant) {
        let has_waiting = self.queue.unschedulable().next().is_some();
        let known = self.state.host_named(&node.metadata.name).filter(|_| has_waiting);
        let before = known.map(|host| host.node.clone());
        let [Change::Node(id)] = self.state.apply(Object::Node(node))[..] else { return };
        self.others.note_room(Some(&self.state.host(id).node.metadata.name), now);
        self.wake_those(now, |planner, pod, profile, blockers| {
            let state = &planner.state;
            state.nominated_host(pod.metadata.uid).is_some_and(|host| host.id == id)
                || profile.node_may_help(pod, blockers, (before.as_ref(), state.host(id)), state)
        });
    }

    /// Wakes the pods that `changes` may help.
    pub(super) fn changed(&mut self, changes: impl IntoIterator<Item = Change>, now: Instant) {
        for change in changes {
            if let Change::PodLeft(_, node) = &change {
                self.others.note_room(Some(node), now);
            }
            self.storage_changed |= matches!(change, Change::Storage | Change::NodeGone);
            self.wake_those(now, |planner, pod, profile, blockers| {
                planner.may_help(&change, pod, profile, blockers)
            });
        }
    }

    fn may_help(&self, change: &Change, pod: &Pod, profile: &Profile, blockers: Blockers) -> bool {
        let state = &self.state;
        let nominated = || state.nominated_host(pod.metadata.uid);
        match change {
            Change::PodLeft(other, _) if other.metadata.uid == pod.metadata.uid => false,
            Change::PodLeft(_, node)
                if nominated().is_some_and(|host| host.node.metadata.name == *node)
                    && !state.awaits_victims(pod) =>
            {
                true
            }
            Change::NodeGone if nominated().is_some_and(|host| !host.present) => true,
            change => profile.may_help(pod, blockers, change, state),
        }
    }

    pub(super) fn wake_those(
        &mut self,
        now: Instant,
        is_helped: impl Fn(&Self, &Pod, &Profile, Blockers) -> bool,
    ) {
        self.refusals.recent.clear();
        let mut helped = Vec::new();
        for (pod, profile, blockers) in self.queue.unschedulable() {
            if is_helped(self, pod, &self.profiles[*profile], *blockers) {
                helped.push(pod.metadata.uid);
            }
        }
        for uid in helped {
            self.queue.wake(uid, now);
        }
    }
}
