//! Which pods are placed together or not at all, and what their PodGroups have been told.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use podpath_kit::uid::Uid;

use super::action::Action;
use super::finished::Finished;
use crate::core::model::{FinalCounts, Key, Pod, PodGroup, PodGroupStatus, is_native};
use crate::core::state::Table;

/// The least time between two rounds of writes to PodGroups.
const STATUS_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Gangs {
    pub groups: Table<PodGroup>,
    pub finished: Finished,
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
    reported: Option<(PodGroupStatus, FinalCounts)>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Standing {
    Pending,
    Bound,
    Running,
}

impl Gangs {
    /// Notes a new version of one of our pods.
    pub(super) fn note(&mut self, pod: &Pod) {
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

    pub(super) fn forget(&mut self, pod: Uid) {
        let Some(key) = self.gang_of.remove(&pod) else { return };
        if let Some(gang) = self.gangs.get_mut(&key) {
            gang.members.remove(&pod);
        }
        self.touch(&key);
    }

    /// Keeps the status of a gang of ours, even if all its members have finished.
    pub(super) fn adopt(&mut self, key: &Key) {
        self.gangs.entry(key.clone()).or_default();
    }

    pub(super) fn touch(&mut self, key: &Key) {
        self.unchecked.insert(key.clone());
        self.unreported.insert(key.clone());
    }

    pub(super) fn status_was_lost(&mut self, key: &Key) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.reported = None;
            self.touch(key);
        }
    }

    pub(super) fn next_report(&self, now: Instant) -> Option<Instant> {
        (!self.unreported.is_empty()).then(|| self.quiet_until.unwrap_or(now))
    }

    /// The writes that bring PodGroups' statuses up to date, if a round of them is due.
    pub(super) fn take_reports(&mut self, now: Instant) -> Vec<Action> {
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
        let shown = gang.reported.replace((status.clone(), counts));
        let shown = shown.unwrap_or_else(|| (group.status.clone(), FinalCounts::default()));
        let is_news = shown.0 != status || shown.1 != counts;
        is_news.then(|| Action::ReportGroup { group: group.metadata.clone(), status, counts })
    }

    /// Notes what the gang lacks, which may be nothing.
    pub(super) fn set_message(&mut self, key: &Key, message: &str) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.message = message.into();
        }
        self.touch(key);
    }

    pub(super) fn take_unchecked(&mut self) -> HashSet<Key> {
        std::mem::take(&mut self.unchecked)
    }

    pub(super) fn group(&self, (namespace, name): &Key) -> Option<&PodGroup> {
        self.groups.get(namespace, name)
    }

    /// How many members must be placed together, beside those that have succeeded.
    pub(super) fn minimum(&self, key: &Key) -> Option<usize> {
        Some(remaining(self.group(key)?, self.finished.of_run(key).succeeded))
    }

    pub(super) fn size(&self, key: &Key) -> usize {
        self.gangs.get(key).map_or(0, |gang| gang.members.len())
    }

    pub(super) fn members(&self, key: &Key) -> impl Iterator<Item = Uid> + use<'_> {
        self.gangs.get(key).into_iter().flat_map(|gang| gang.members.keys().copied())
    }
}

fn remaining(group: &PodGroup, succeeded: usize) -> usize {
    group.minimum().saturating_sub(succeeded).max(1)
}

fn has_ended(group: &PodGroup) -> bool {
    ["Finished", "Failed"].contains(&group.status.phase.as_str())
}

/// The status of a gang that has no member left to run.
fn last_status(group: &PodGroup, counts: FinalCounts) -> PodGroupStatus {
    let phase = match counts {
        FinalCounts { succeeded: 0, failed: 0 } => return Gang::default().status(group.minimum()),
        FinalCounts { succeeded, failed } if failed == 0 || succeeded >= group.minimum() => "Finished",
        _ => "Failed",
    };
    PodGroupStatus { phase: phase.into(), ..PodGroupStatus::default() }
}

impl Gang {
    /// Than it last reported. Between two waves of a Job's pods a gang only seems to have ended.
    fn has_more_finished(&self, counts: FinalCounts) -> bool {
        let Some((_, before)) = &self.reported else { return false };
        counts.succeeded > before.succeeded || counts.failed > before.failed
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
        PodGroupStatus { phase: phase.into(), running: running.try_into().unwrap_or(i32::MAX), message }
    }
}
