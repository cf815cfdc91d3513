//! Pods that are placed together or not at all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use podpath_kit::uid::Uid;

use super::attempt::Refusal;
use super::queue::Stage;
use super::{Action, Planner};
use crate::core::Blockers;
use crate::core::model::{Key, Pod, PodGroup, PodGroupStatus};
use crate::core::state::Table;

/// Members are made one after another. For this long, that some are missing is not worth a write.
const GATHERING: Duration = Duration::from_secs(3);
/// The least time between two rounds of writes to PodGroups.
const STATUS_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Gangs {
    groups: Table<PodGroup>,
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

impl Gangs {
    /// Notes a new version of one of our pods.
    pub fn note(&mut self, pod: &Pod) {
        let (uid, key) = (pod.metadata.uid, pod.group().filter(|_| !pod.terminating && !pod.gated));
        if self.gang_of.get(&uid) != key.as_ref() {
            self.forget(uid);
        }
        let Some(key) = key else { return };
        let bound = if pod.running { Standing::Running } else { Standing::Bound };
        let standing = if pod.node_name.is_some() { bound } else { Standing::Pending };
        if self.gangs.entry(key.clone()).or_default().members.insert(uid, standing) != Some(standing) {
            self.touch(&key);
        }
        self.gang_of.insert(uid, key);
    }

    pub fn forget(&mut self, pod: Uid) {
        let Some(key) = self.gang_of.remove(&pod) else { return };
        if self
            .gangs
            .get_mut(&key)
            .is_some_and(|gang| gang.members.remove(&pod).is_some() && gang.members.is_empty())
        {
            self.gangs.remove(&key);
        }
        self.touch(&key);
    }

    pub fn touch(&mut self, key: &Key) {
        self.unchecked.insert(key.clone());
        self.unreported.insert(key.clone());
    }

    pub fn status_was_lost(&mut self, key: &Key) {
        if let Some(gang) = self.gangs.get_mut(key) {
            gang.reported = None;
            self.touch(key);
        }
    }

    pub fn next_report(&self, now: Instant) -> Option<Instant> {
        (!self.unreported.is_empty()).then(|| self.quiet_until.unwrap_or(now))
    }

    fn members(&self, key: &Key) -> impl Iterator<Item = Uid> + use<'_> {
        self.gangs.get(key).into_iter().flat_map(|gang| gang.members.keys().copied())
    }
}

impl Planner {
    pub(super) fn apply_group(&mut self, group: PodGroup, now: Instant) {
        let (header, spec) = (group.metadata.clone(), group.spec.clone());
        let old = self.gangs.groups.insert(&header, group);
        if old.is_none_or(|old| old.spec != spec || old.metadata.uid != header.uid) {
            self.gangs.status_was_lost(&header.key());
            self.gangs.members(&header.key()).for_each(|uid| self.queue.wake(uid, now));
        }
    }

    pub(super) fn delete_group(&mut self, uid: Uid, now: Instant) {
        if let Some(group) = self.gangs.groups.remove(uid) {
            self.gangs.members(&group.metadata.key()).for_each(|uid| self.queue.wake(uid, now));
        }
    }

    /// Moves the rest of a gang that is placed in part to the head of the queue, and keeps PodGroups' statuses.
    pub(super) fn tend_gangs(&mut self, now: Instant) {
        for key in std::mem::take(&mut self.gangs.unchecked) {
            let (placed, waiting): (Vec<_>, Vec<_>) =
                self.gangs.members(&key).partition(|uid| self.state.host_of(*uid).is_some());
            let is_partial = self
                .gangs
                .groups
                .get(&key.0, &key.1)
                .is_some_and(|group| (1..group.minimum()).contains(&placed.len()));
            waiting.into_iter().for_each(|uid| self.queue.set_urgent(uid, is_partial));
        }
        if self.gangs.next_report(now).is_none_or(|due| due > now) {
            return;
        }
        self.gangs.quiet_until = Some(now + STATUS_PERIOD);
        for key in std::mem::take(&mut self.gangs.unreported) {
            let (Some(gang), Some(group)) =
                (self.gangs.gangs.get_mut(&key), self.gangs.groups.get(&key.0, &key.1))
            else {
                continue;
            };
            let at_least = |least| gang.members.values().filter(|standing| **standing >= least).count();
            let (exist, running, minimum) =
                (gang.members.len(), at_least(Standing::Running), group.minimum());
            let (phase, message) = match () {
                () if running >= minimum => ("Running", String::new()),
                () if at_least(Standing::Bound) >= minimum => ("Scheduling", String::new()),
                () if exist < minimum => ("Pending", format!("{exist} of {minimum} pods exist")),
                () => ("Pending", gang.message.to_string()),
            };
            let status = PodGroupStatus {
                phase: phase.into(),
                running: running.try_into().unwrap_or(i32::MAX),
                message,
            };
            if *gang.reported.as_ref().unwrap_or(&group.status) != status {
                self.actions
                    .push(Action::ReportGroup { group: group.metadata.clone(), status: status.clone() });
            }
            gang.reported = Some(status);
        }
    }

    /// Tries the whole gang of `pod`. False if it has none, or has its minimum, so that the pod is on its own.
    pub(super) fn attempt_gang(&mut self, pod: &Arc<Pod>, profile: usize, now: Instant) -> bool {
        let Some(key) = pod.group() else { return false };
        let name = &key.1;
        let Some(group) = self.gangs.groups.get(&key.0, name) else {
            self.await_gathering(
                pod,
                format!("PodGroup \"{name}\" does not exist, or its CRD is not installed"),
                now,
            );
            return true;
        };
        let (minimum, resources) = (group.minimum(), group.spec.min_resources.clone());
        let placed = self.gangs.members(&key).filter(|uid| self.state.host_of(*uid).is_some()).count();
        let Some(wanted) = minimum.checked_sub(placed).filter(|wanted| *wanted > 0) else { return false };
        let waiting = self
            .gangs
            .members(&key)
            .filter(|uid| self.state.host_of(*uid).is_none())
            .filter_map(|uid| self.queue.get(uid));
        let waiting = waiting.filter(|entry| entry.profile == profile && !entry.pod.spec.has_resource_claims);
        let waiting: Vec<_> = waiting.map(|entry| entry.pod.clone()).collect();
        if waiting.len() < wanted {
            self.await_gathering(
                pod,
                format!("PodGroup \"{name}\" has fewer than its minimum of {minimum} pods"),
                now,
            );
            return true;
        }
        let may_evict = self.profiles[profile].settings.preempts && pod.spec.may_preempt;
        let stays = |other: &Pod| {
            !(may_evict && other.spec.priority < pod.spec.priority) && other.group().as_ref() != Some(&key)
        };
        let refusal = match self.state.shortage(&resources, stays) {
            Some(resource) => {
                self.denominate_all(&waiting, now);
                Some((
                    format!("the cluster has less {resource} free than minResources asks for"),
                    Blockers::ROOM,
                    HashMap::default(),
                ))
            }
            None => self.seat_gang(&waiting, (placed, minimum), profile, now),
        };
        let message = refusal.as_ref().map_or("", |(message, ..)| message).into();
        self.gangs.gangs.entry(key.clone()).and_modify(|gang| gang.message = message);
        self.gangs.touch(&key);
        match refusal {
            None => waiting.iter().for_each(|member| self.queue.wake(member.metadata.uid, now)),
            Some((message, blockers, mut victims)) => {
                let refusal = Refusal { message: format!("PodGroup \"{name}\": {message}").into(), blockers };
                for member in &waiting {
                    self.park(
                        member,
                        refusal.clone(),
                        victims.remove(&member.metadata.uid).unwrap_or_default(),
                        now,
                    );
                }
            }
        }
        true
    }

    /// Places the rest of the minimum. Failing that, says why, and whom each member evicts.
    fn seat_gang(
        &mut self,
        waiting: &[Arc<Pod>],
        (placed, minimum): (usize, usize),
        profile: usize,
        now: Instant,
    ) -> Option<(String, Blockers, Victims)> {
        let wanted = minimum - placed;
        let as_it_is = self.profiles[profile].seat(waiting, wanted, false, &mut self.state);
        let obstacle =
            as_it_is.obstacle.as_ref().map(|why| format!("; for the next, {why}")).unwrap_or_default();
        let message = format!("{} of {minimum} fit{obstacle}", placed + as_it_is.seats.len());
        let mut seating = as_it_is;
        if seating.seats.len() < wanted && !waiting.iter().any(|member| self.state.awaits_victims(member)) {
            self.denominate_all(waiting, now);
            seating = self.profiles[profile].seat(waiting, wanted, true, &mut self.state);
        }
        let mut victims = Victims::default();
        if seating.seats.len() >= wanted {
            if seating.seats.iter().all(|(_, seat)| seat.victims.is_empty()) {
                seating.seats.into_iter().for_each(|(member, seat)| {
                    self.assume(
                        member,
                        crate::core::Placement { node: seat.node, ranking: Default::default() },
                        now,
                    )
                });
                return None;
            }
            victims.extend(
                seating
                    .seats
                    .into_iter()
                    .map(|(member, seat)| (member.metadata.uid, self.make_way(&member, seat, now))),
            );
        }
        Some((message, seating.blockers, victims))
    }

    fn denominate_all(&mut self, members: &[Arc<Pod>], now: Instant) {
        let changes: Vec<_> =
            members.iter().filter_map(|member| self.state.denominate(member.metadata.uid)).collect();
        self.changed(changes, now);
    }

    /// The pod is tried again with the member, or the PodGroup, that completes its gang.
    fn await_gathering(&mut self, pod: &Arc<Pod>, message: String, now: Instant) {
        let uid = pod.metadata.uid;
        self.denominate_all(std::slice::from_ref(pod), now);
        match self.queue.get(uid).map(|entry| entry.first_seen + GATHERING).filter(|until| *until > now) {
            Some(until) => self.queue.set(uid, Stage::Parked(Blockers::default()), Some(until)),
            None => self.park(
                pod,
                Refusal { message: message.into(), blockers: Blockers::default() },
                Vec::new(),
                now,
            ),
        }
    }
}

type Victims = HashMap<Uid, Vec<Arc<Pod>>>;
