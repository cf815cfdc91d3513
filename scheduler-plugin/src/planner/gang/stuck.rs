//! Gangs that will wait for ever unless somebody acts, and what to tell that person.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;
use podpath_rules::queue::TO_END_THAT;
use podpath_rules::quota::Quota;
use podpath_scheduler_core::model::{Header, Key, Pod, Text};
use podpath_scheduler_core::state::Table;

use super::gathering::Incomplete;
use crate::planner::Planner;

/// A quota's status changes with each pod.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct ResourceQuotas {
    all: Table<Quota>,
    changed: HashSet<Text>,
    quiet_until: Option<Instant>,
}

impl ResourceQuotas {
    pub(crate) fn apply(&mut self, quota: Quota) {
        let header = Header::of(&quota.metadata);
        self.all.insert(&header, quota);
        self.changed.insert(header.namespace);
    }

    pub(crate) fn delete(&mut self, uid: Uid) {
        self.changed.extend(self.all.remove(uid).map(|quota| Text::from(&*quota.metadata.namespace)));
    }

    pub(crate) fn next_due(&self, now: Instant) -> Option<Instant> {
        (!self.changed.is_empty()).then(|| self.quiet_until.unwrap_or(now))
    }
}

/// A gang of which a quota has let only a part be made.
struct Starved<'a> {
    key: &'a Key,
    member: &'a Arc<Pod>,
    pods: usize,
    quota: &'a str,
    entry: &'a str,
}

impl Planner {
    /// What to add to the message of a gang that has too few members, or too few claims.
    pub(super) fn lack_of_quota(&mut self, key: &Key) -> String {
        let quotas = &mut self.gangs.quotas;
        quotas.changed.extend(quotas.all.within(&key.0).next().map(|_| key.0.clone()));
        self.gangs.gangs.get(key).map(|gang| gang.lack_of_quota.clone()).unwrap_or_default()
    }

    pub(super) fn check_resource_quotas(&mut self, now: Instant) {
        let quotas = &mut self.gangs.quotas;
        if quotas.next_due(now).is_none_or(|due| due > now) {
            return;
        }
        quotas.quiet_until = Some(now + PERIOD);
        let changed = std::mem::take(&mut quotas.changed);
        let keys = Vec::from_iter(self.gangs.gangs.keys().filter(|key| changed.contains(&key.0)).cloned());
        let mut by_quota = HashMap::<_, Vec<_>>::default();
        for starved in keys.iter().filter_map(|key| self.starved(key)) {
            by_quota.entry((&starved.key.0, starved.quota)).or_default().push(starved);
        }
        let mut messages = HashMap::default();
        for gangs in by_quota.values() {
            let smallest = gangs.iter().min_by_key(|gang| (gang.pods, gang.key)).filter(|_| gangs.len() > 1);
            let deadlock = smallest.map_or_else(String::new, |smallest| {
                let command = self.command_to_withdraw(smallest.member, smallest.key);
                format!(
                    ". {} gangs each hold a part of it, and none can start. {TO_END_THAT} {command}",
                    gangs.len()
                )
            });
            for Starved { key, quota, entry, .. } in gangs {
                messages.insert(
                    (*key).clone(),
                    format!(": ResourceQuota \"{quota}\" has too little {entry} left for the rest{deadlock}"),
                );
            }
        }
        for key in keys {
            let message = messages.remove(&key).unwrap_or_default();
            if let Some(gang) = self.gangs.gangs.get_mut(&key).filter(|gang| gang.lack_of_quota != message) {
                gang.lack_of_quota = message;
                self.gangs.touch(&key);
                self.wake_gang(&key, now);
            }
        }
    }

    fn starved<'a>(&'a self, key: &'a Key) -> Option<Starved<'a>> {
        let members = self.gangs.members(key).map(|uid| self.queue.get(uid).map(|entry| &entry.pod));
        let members = members.collect::<Option<Vec<_>>>()?;
        let whole = Vec::from_iter(members.iter().filter(|pod| self.state.awaited_claim(pod).is_none()));
        let member = **whole.first().filter(|_| Some(whole.len()) < self.state.gang_minimum(key))?;
        let charge = self.state.charge([&**member]);
        let is_short = |(entry, left): &(&str, i64)| {
            let resource =
                ["requests.", "limits.", "count/"].iter().find_map(|prefix| entry.strip_prefix(prefix));
            charge.get(&self.state.devices.counted_as(&resource.unwrap_or(entry).into())) > *left
        };
        self.gangs.quotas.all.within(&key.0).find_map(|quota| {
            let (entry, _) = quota.left().find(is_short)?;
            Some(Starved { key, member, pods: whole.len(), quota: &quota.metadata.name, entry })
        })
    }

    /// A Job can be resumed later. Deleting only its pods would have them made again.
    fn command_to_withdraw(&self, member: &Pod, key: &Key) -> String {
        let namespace = &key.0;
        match member.membership.as_ref().and_then(|it| it.controller.as_ref()) {
            Some(job) if job.starts_with("job/") => {
                format!(r#"kubectl -n {namespace} patch {job} -p '{{"spec":{{"suspend":true}}}}'"#)
            }
            Some(controller) => format!("kubectl -n {namespace} delete {controller}"),
            None => self.command_to_delete(member, key),
        }
    }

    fn command_to_delete(&self, member: &Pod, key: &Key) -> String {
        let names = || {
            let pod = |uid| self.state.placed_pod(uid).or(self.queue.get(uid).map(|entry| &entry.pod));
            let mut names =
                Vec::from_iter(self.gangs.members(key).filter_map(pod).map(|pod| &*pod.metadata.name));
            names.sort_unstable();
            names.join(" ")
        };
        let pods = member.gang_selector().map_or_else(names, |selector| format!("-l {selector}"));
        format!("kubectl -n {} delete pods {pods}", key.0)
    }

    /// The label and the domain to which its gang's running members tie `member`.
    pub(crate) fn tied_to(&self, member: &Pod) -> Option<(Text, &str)> {
        let label = self.required_topology(member)?;
        let gang = member.group()?;
        let mut staying = self
            .state
            .staying_members(&gang)
            .filter(|(pod, _)| pod.spec.gang_topology == member.spec.gang_topology);
        let value = staying.find_map(|(_, node)| self.state.host(*node).node.labels.get(&label))?;
        Some((label, value))
    }

    pub(crate) fn required_topology(&self, member: &Pod) -> Option<Text> {
        self.state.gang_topology(member).filter(|(_, is_required)| *is_required).map(|(label, _)| label)
    }

    /// What to add to the message of a gang whose running members tie the rest to a domain that has no room.
    pub(super) fn lost_domain(&self, gang: &Incomplete) -> String {
        let tie = || {
            let (member, (label, value)) =
                gang.waiting.iter().find_map(|pod| Some((pod, self.tied_to(pod)?)))?;
            Some(format!(
                " Its other members keep it to {label}={value}, and hold their nodes meanwhile. {TO_END_THAT} {}",
                self.command_to_delete(member, &gang.key)
            ))
        };
        tie().filter(|_| !self.rounds.has_deadline(&gang.key)).unwrap_or_default()
    }
}
