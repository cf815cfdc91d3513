//! What a change to a PodGroup, or to how its members have ended, means for the gang.

use std::time::Instant;

use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{GangRules, Key, Member, PodGroup};

use crate::planner::Planner;
use crate::planner::job::JobId;

impl Planner {
    /// Notes a pod that names a PodGroup or, with none, that the pod `uid` no longer does.
    pub(crate) fn apply_member(&mut self, uid: Uid, member: Option<&Member>, now: Instant) {
        let gang = member.and_then(Member::group).or_else(|| self.gangs.finished.gang_of(uid).cloned());
        let Some(gang) = gang else { return };
        let before = self.gangs.finished.of_run(&gang);
        match member {
            Some(member) => self.gangs.finished.note(member),
            None => self.gangs.finished.forget(uid),
        }
        let is_ours =
            |member: &Member| self.profiles.iter().any(|it| it.settings.name == member.spec.scheduler_name);
        if member.is_some_and(is_ours) {
            self.gangs.adopt(&gang);
        }
        self.gangs.touch(&gang);
        let counts = self.gangs.finished.of_run(&gang);
        if counts != before {
            self.state.gangs.set_succeeded(&gang, counts.succeeded);
            self.wake_gang(&gang, now);
        }
    }

    pub(crate) fn apply_group(&mut self, group: PodGroup, rules: GangRules, now: Instant) {
        let header = group.metadata.clone();
        let spec = group.spec.clone();
        let old = self.gangs.groups.insert(&header, group);
        let has_new_rules = self.state.gangs.rules.insert(&header, rules.clone()) != Some(rules);
        if has_new_rules || old.is_none_or(|old| old.spec != spec || old.metadata.uid != header.uid) {
            self.gangs.status_was_lost(&header.key());
            self.wake_gang(&header.key(), now);
        }
    }

    pub(crate) fn delete_group(&mut self, uid: Uid, now: Instant) {
        if let Some(group) = self.gangs.groups.remove(uid) {
            self.wake_gang(&group.metadata.key(), now);
        }
    }

    /// A member that leaves its node may free the rest of their domain. One that only waited changes little, and many go
    /// at once, so one more try serves for them all.
    pub(super) fn check_losses(&mut self, now: Instant) {
        for (key, had_node) in std::mem::take(&mut self.gangs.losses) {
            let waiting = self.gangs.members(&key).find(|uid| self.queue.get(*uid).is_some());
            match waiting {
                Some(_) if had_node => self.wake_gang(&key, now),
                Some(uid) => self.queue.wake_by(uid, now + self.backoff.first),
                None => self.end_wait(&JobId::Gang(key), now),
            }
        }
    }

    pub(super) fn wake_gang(&mut self, key: &Key, now: Instant) {
        for uid in self.gangs.members(key) {
            self.queue.wake(uid, now);
        }
    }
}
