//! What a change to a PodGroup, or to how its members have ended, means for the gang.

use std::time::Instant;

use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{GangRules, Key, Member, PodGroup};

use crate::planner::Planner;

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

    fn wake_gang(&mut self, key: &Key, now: Instant) {
        for uid in self.gangs.members(key) {
            self.queue.wake(uid, now);
        }
    }
}
