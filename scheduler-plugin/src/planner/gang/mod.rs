//! Which pods are placed together or not at all, and what their PodGroups have been told.

mod attempt;
mod changes;
mod gathering;
mod rounds;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Counts, Key, Pod, PodGroup, PodGroupStatus, Runs, is_native};
use podpath_scheduler_core::state::Table;

pub(super) use self::rounds::Rounds;
use crate::planner::action::Action;

/// The least time between two rounds of writes to PodGroups.
const STATUS_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct GangTracker {
    pub groups: Table<PodGroup>,
    pub finished: Runs,
    gangs: HashMap<Key, Gang>,
    gang_of: HashMap<Uid, Key>,
    /// Gangs that may be placed in part.
    unchecked: HashSet<Key>,
    unreported: HashSet<Key>,
    quiet_until: Option<Instant>,
}

#[derive(Default)]
struct Gang {
    members: HashMap<Uid, Standing>,
    /// What it was last found to lack.
    message: Arc<str>,
    reported: Option<PodGroupStatus>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Standing {
    Pending,
    Bound,
    Running,
}

impl GangTracker {
    /// Notes a new version of one of our pods.
    pub(crate) fn note(&mut self, pod: &Pod) {
        let uid = pod.metadata.uid;
        let key = pod.group().filter(|_| !pod.terminating && !pod.gated);
        if self.gang_of.get(&uid) != key.as_ref() {
            self.forget(uid);
        }
        let Some(key) = key else { return };
        let bound = if pod.running { Standing::Running } else { Standing::Bound };
        let standing = if pod.node_name.is_some() { bound } else { Standing::Pending };
        let gang = self.gangs.entry(key.clone()).or_default();
        let before = gang.members.insert(uid, standing);
        if before != Some(standing) {
            self.touch(&key);
        }
        self.gang_of.insert(uid, key);
    }

    pub(crate) fn forget(&mut self, pod: Uid) {
        let Some(key) = self.gang_of.remove(&pod) else { return };
        if let Some(gang) = self.gangs.get_mut(&key) {
            gang.members.remove(&pod);
        }
        self.touch(&key);
    }

    /// Keeps the status of a gang of ours, even if all its members have finished.
    pub(crate) fn adopt(&mut self, key: &Key) {
        self.gangs.entry(key.clone()).or_default();
    }

    pub(crate) fn touch(&mut self, key: &Key) {
        self.unchecked.insert(key.clone());
        self.unreported.insert(key.clone());
    }

    pub(crate) fn status_was_lost(&mut self, key: &Key) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.reported = None;
            self.touch(key);
        }
    }

    pub(crate) fn next_report(&self, now: Instant) -> Option<Instant> {
        (!self.unreported.is_empty()).then(|| self.quiet_until.unwrap_or(now))
    }

    /// The writes that bring PodGroups' statuses up to date, if a round of them is due.
    pub(crate) fn take_reports(&mut self, now: Instant) -> Vec<Action> {
        let mut reports = Vec::new();
        if self.next_report(now).is_none_or(|due| due > now) {
            return reports;
        }
        self.quiet_until = Some(now + STATUS_PERIOD);
        for key in std::mem::take(&mut self.unreported) {
            reports.extend(self.report(&key));
            if self.size(&key) == 0 && !self.finished.has_members(&key) {
                self.gangs.remove(&key);
            }
        }
        reports
    }

    fn report(&mut self, key: &Key) -> Option<Action> {
        let gang = self.gangs.get_mut(key).filter(|_| !is_native(&key.1))?;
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
        let is_news = *gang.reported.replace(status.clone()).as_ref().unwrap_or(&group.status) != status;
        is_news.then(|| Action::ReportGroup { group: group.metadata.clone(), status })
    }

    /// Notes what the gang lacks, which may be nothing.
    pub(crate) fn set_message(&mut self, key: &Key, message: &str) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.message = message.into();
        }
        self.touch(key);
    }

    pub(crate) fn has_unchecked(&self) -> bool {
        !self.unchecked.is_empty()
    }

    /// The members that the watch shows on a node.
    pub(crate) fn bound(&self, key: &Key) -> Vec<Uid> {
        let members = self.gangs.get(key).into_iter().flat_map(|gang| &gang.members);
        members.filter(|(_, standing)| **standing >= Standing::Bound).map(|(uid, _)| *uid).collect()
    }

    pub(crate) fn take_unchecked(&mut self) -> HashSet<Key> {
        std::mem::take(&mut self.unchecked)
    }

    pub(crate) fn group(&self, (namespace, name): &Key) -> Option<&PodGroup> {
        self.groups.get(namespace, name)
    }

    /// How many members must be placed together, beside those that have succeeded.
    pub(crate) fn minimum(&self, key: &Key) -> Option<usize> {
        Some(remaining(self.group(key)?, self.finished.of_run(key).succeeded))
    }

    pub(crate) fn size(&self, key: &Key) -> usize {
        self.gangs.get(key).map_or(0, |gang| gang.members.len())
    }

    pub(crate) fn members(&self, key: &Key) -> impl Iterator<Item = Uid> + use<'_> {
        self.gangs.get(key).into_iter().flat_map(|gang| gang.members.keys().copied())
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
        let Some(before) = &self.reported else { return false };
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
            ("Pending", format!("{exist} of {minimum} pods exist"))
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
