//! What each PodGroup is told of its gang.

use std::time::{Duration, Instant};

use podpath_scheduler_core::model::{Counts, Key, PodGroup, PodGroupStatus, Spelling};

use super::{Gang, GangTracker, Standing};
use crate::planner::action::Action;
use crate::planner::writes::When;

/// The least time between two rounds of writes to PodGroups.
const STATUS_PERIOD: Duration = Duration::from_secs(1);

impl GangTracker {
    pub(crate) fn status_was_lost(&mut self, key: &Key) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.writes.last = None;
            self.touch(key);
        }
    }

    pub(crate) fn reported(&mut self, key: &Key, has_held: bool, now: Instant) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.writes.ended(has_held, now);
            self.unreported.insert(key.clone());
        }
    }

    pub(crate) fn next_report(&self, now: Instant) -> Option<Instant> {
        let due =
            (!self.unreported.is_empty()).then_some(now).or(self.postponed.first().map(|(time, _)| *time));
        due.map(|due| due.max(self.quiet_until.unwrap_or(now)))
    }

    /// The writes that bring PodGroups' statuses up to date, if a round of them is due.
    pub(crate) fn take_reports(&mut self, now: Instant) -> Vec<Action> {
        let mut reports = Vec::new();
        if self.next_report(now).is_none_or(|due| due > now) {
            return reports;
        }
        self.quiet_until = Some(now + STATUS_PERIOD);
        while self.postponed.first().is_some_and(|(time, _)| *time <= now) {
            self.unreported.extend(self.postponed.pop_first().map(|(_, key)| key));
        }
        for key in std::mem::take(&mut self.unreported) {
            reports.extend(self.report(&key, now));
            let is_told = self.gangs.get(&key).is_some_and(|gang| gang.writes.is_settled());
            if (is_told || self.group(&key).is_none())
                && self.size(&key) == 0
                && !self.finished.has_members(&key)
            {
                self.gangs.remove(&key);
            }
        }
        reports
    }

    fn report(&mut self, key: &Key, now: Instant) -> Option<Action> {
        let gang = self.gangs.get_mut(key).filter(|_| Spelling::of(&key.1) == Spelling::SchedulerPlugins)?;
        let group = self.groups.get(&key.0, &key.1)?;
        let counts = self.finished.of_all_runs(key);
        let status = if !gang.members.is_empty() {
            gang.status(remaining(group, self.finished.of_run(key).succeeded))
        } else if self.finished.has_live_members(key) {
            // Its last members are leaving, or the news of how they ended is on its way.
            return None;
        } else if has_ended(group) && !gang.has_more_finished(counts) {
            // Its pods may be cleaned up one by one, which changes nothing of how it ended.
            return None;
        } else {
            last_status(group, counts)
        };
        let status = PodGroupStatus {
            succeeded: as_count(counts.succeeded),
            failed: as_count(counts.failed),
            ..status
        };
        let shown = gang.writes.last.as_ref().unwrap_or(&group.status);
        let is_rewording = !gang.members.is_empty()
            && !shown.message.is_empty()
            && PodGroupStatus { message: shown.message.clone(), ..status.clone() } == *shown;
        match gang.writes.ask(&status, &group.status, is_rewording, now) {
            When::Now => {
                return Some(Action::ReportGroup { group: group.metadata.clone(), status, is_rewording });
            }
            When::At(time) => _ = self.postponed.insert((time, key.clone())),
            When::NotNow => {}
        }
        None
    }
}

fn remaining(group: &PodGroup, succeeded: usize) -> usize {
    group.minimum().saturating_sub(succeeded).max(1)
}

fn as_count(members: usize) -> i32 {
    members.try_into().unwrap_or(i32::MAX)
}

fn has_ended(group: &PodGroup) -> bool {
    ["Finished", "Failed"].contains(&group.status.phase.as_str())
}

/// The status of a gang that has no member left to run.
fn last_status(group: &PodGroup, counts: Counts) -> PodGroupStatus {
    let phase = match counts {
        Counts { succeeded: 0, failed: 0 } => return Gang::default().status(group.minimum()),
        Counts { succeeded, failed } if failed == 0 || succeeded >= group.minimum() => "Finished",
        _ => "Failed",
    };
    PodGroupStatus { phase: phase.into(), ..PodGroupStatus::default() }
}

impl Gang {
    /// Whether more members have finished than the gang last reported.
    /// Between two waves of a Job's pods a gang only seems to have ended.
    fn has_more_finished(&self, counts: Counts) -> bool {
        let Some(before) = &self.writes.last else { return !self.writes.is_settled() };
        as_count(counts.succeeded) > before.succeeded || as_count(counts.failed) > before.failed
    }

    fn count_at_least(&self, least: Standing) -> usize {
        self.members.values().filter(|standing| **standing >= least).count()
    }

    fn status(&self, minimum: usize) -> PodGroupStatus {
        let exist = self.members.len();
        let running = self.count_at_least(Standing::Running);
        let (phase, message) = if running >= minimum {
            ("Running", String::new())
        } else if self.count_at_least(Standing::Bound) >= minimum {
            ("Scheduling", String::new())
        } else if exist < minimum {
            ("Pending", format!("{exist} of {minimum} pods exist{}", self.lack_of_quota))
        } else {
            ("Pending", self.message.to_string())
        };
        PodGroupStatus {
            phase: phase.into(),
            running: as_count(running),
            message,
            ..PodGroupStatus::default()
        }
    }
}
