//! The state of the queue and the teams, for the metrics and for each ElasticQuota's status.

use std::time::Instant;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use podpath_rules::amount;
use podpath_scheduler_core::model::Text;
use serde_json::Value;

use super::writes::{When, Writes};
use super::{Action, Planner};
use crate::metrics::Waiting;

#[derive(Default)]
pub(super) struct Survey {
    pub is_outdated: bool,
    quotas: HashMap<Uid, Writes<Value>>,
}

impl Planner {
    pub(crate) fn needs_survey(&self) -> bool {
        self.survey.is_outdated
    }

    /// It looks at every waiting pod and every node, so it is done only every few seconds.
    pub(crate) fn take_survey(&mut self, now: Instant) {
        self.survey.is_outdated = false;
        let mut waiting = HashMap::<&Text, Waiting>::default();
        for entry in self.queue.entries().filter(|entry| !entry.state().has_room()) {
            let namespace = waiting.entry(&entry.pod.metadata.namespace).or_default();
            namespace.pods += 1;
            namespace.held += usize::from(self.state.hold_of(entry.pod.metadata.uid).is_some());
            namespace.since_ms = Some(namespace.since_ms.unwrap_or(i64::MAX).min(entry.waiting_since_ms));
        }
        self.metrics.set_waiting(waiting);
        self.metrics.set_inventory(self.state.inventory());
        self.metrics.set_teams(&self.state);

        let mut known = std::mem::take(&mut self.survey.quotas);
        for (_, team) in self.state.teams.all() {
            let quota = team.header();
            let mut writes = known.remove(&quota.uid).unwrap_or_default();
            let used = self.state.use_of(team);
            let used =
                Value::from_iter(used.into_iter().map(|(name, it)| (name, amount::quantity(name, it))));
            match writes.ask(&used, &team.quota.status.used, false, now) {
                When::Now => self.actions.push(Action::ReportQuota { quota: quota.clone(), used }),
                When::At(_) => self.survey.is_outdated = true,
                When::NotNow => {}
            }
            self.survey.quotas.insert(quota.uid, writes);
        }
    }

    pub(super) fn quota_reported(&mut self, quota: Uid, has_held: bool, now: Instant) {
        if let Some(writes) = self.survey.quotas.get_mut(&quota) {
            writes.ended(has_held, now);
            self.survey.is_outdated = true;
        }
    }
}
