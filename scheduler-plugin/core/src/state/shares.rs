//! What ElasticQuotas allow: how much a team may have, and whom it may preempt for that.

use std::sync::Arc;

use podpath_objects::uid::Uid;

use super::teams::Team;
use super::{Host, State};
use crate::model::{Pod, Resource, Resources, Text};
use crate::preempt::most_important_first;

impl State {
    /// The pod's team, unless its quota names nothing that the pod asks for.
    pub(crate) fn team_of(&self, pod: &Pod) -> Option<&Team> {
        self.teams.get(&pod.metadata.namespace).filter(|team| team.bears_on(&self.charge_of([pod], false)))
    }

    /// Whether the team stays within its min with `pods`, and so may take their room back from those that borrow it.
    pub(crate) fn are_entitled<'a>(&'a self, pods: impl Iterator<Item = &'a Pod> + Clone) -> bool {
        let Some(team) = pods.clone().next().and_then(|pod| self.teams.get(&pod.metadata.namespace)) else {
            return false;
        };
        let own: foldhash::HashSet<_> = pods.clone().map(|pod| pod.metadata.uid).collect();
        let is_coming =
            |uid: Uid| !own.contains(&uid) && self.hold_of(uid).is_none() && self.host_of(uid).is_none();
        let coming =
            self.charge(team.nominees.values().map(|pod| &**pod).filter(|pod| is_coming(pod.metadata.uid)));
        let charge = self.charge(pods);
        let mut asked = team.min.iter().filter(|(resource, _)| charge.get(resource) > 0).peekable();
        asked.peek().is_some()
            && asked.all(|(resource, min)| {
                team.used.get(resource) + coming.get(resource) + charge.get(resource) <= *min
            })
    }

    pub fn is_entitled(&self, pod: &Pod) -> bool {
        !self.teams.is_empty()
            && self.asker.is_entitled.unwrap_or_else(|| self.are_entitled([pod].into_iter()))
    }

    /// Runs `work` on pods that are entitled together or not at all.
    pub(crate) fn asking_for<T>(&mut self, pods: &[Arc<Pod>], work: impl FnOnce(&mut Self) -> T) -> T {
        let is_entitled = self.are_entitled(pods.iter().map(|pod| &**pod));
        let before = self.asker.is_entitled.replace(is_entitled);
        let outcome = work(self);
        self.asker.is_entitled = before;
        outcome
    }

    /// A resource of which `pods` would take their team past its max, with whether they alone are too much.
    pub fn past_max<'a>(&'a self, pods: impl Iterator<Item = &'a Pod> + Clone) -> Option<(Resource, bool)> {
        let first = pods.clone().next()?;
        let team = self.teams.get(&first.metadata.namespace).filter(|team| !team.max.is_empty())?;
        let is_other = |other: &Pod| other.membership.is_none() || other.membership != first.membership;
        let nominees = team.nominees.values().filter(|it| is_other(it) && self.must_leave_room(first, it));
        let next = team.next.iter().filter(|(lead, members)| {
            members.first().is_some_and(|lead| is_other(lead)) && self.turn_of(*lead) < self.turn(first)
        });
        let ahead = nominees.chain(next.flat_map(|(_, members)| members)).map(|pod| &**pod);
        let promised = self.charge(ahead.filter(|pod| self.host_of(pod.metadata.uid).is_none()));
        let charge = self.charge(pods);
        let mut asked = team.max.iter().filter(|(resource, _)| charge.get(resource) > 0);
        let total = |resource| team.used.get(resource) + promised.get(resource) + charge.get(resource);
        let (resource, max) = asked.find(|(resource, max)| total(resource) > **max)?;
        Some((resource.clone(), charge.get(resource) > *max))
    }

    /// Has the team's later pods leave as much of its max as `members` need, unless an earlier job has that already, or
    /// the pods that never end leave too little.
    pub fn keep_quota_for(&mut self, lead: &Pod, members: &[Arc<Pod>]) {
        let namespace = &lead.metadata.namespace;
        let Some(team) = self.teams.get(namespace) else { return };
        if team.next.as_ref().is_some_and(|(other, _)| self.turn_of(*other) <= self.turn(lead)) {
            return;
        }
        let own =
            self.placed_pods().map(|(pod, _)| &**pod).filter(|pod| pod.metadata.namespace == *namespace);
        let least =
            self.charge_of(own.filter(|pod| !pod.will_end()).chain(members.iter().map(|pod| &**pod)), false);
        if team.max.iter().all(|(resource, max)| least.get(resource) <= *max)
            && let Some(team) = self.teams.get_mut(namespace)
        {
            team.next = Some((lead.metadata.uid, members.to_vec()));
        }
    }

    /// True if any was kept for the job of this lead.
    pub fn stop_keeping_quota(&mut self, namespace: &Text, lead: Uid) -> bool {
        self.teams
            .get_mut(namespace)
            .is_some_and(|team| team.next.take_if(|(known, _)| *known == lead).is_some())
    }

    /// How much of its min the pod's team uses, in thousandths, of the resource for which that is most. A pod that is
    /// of no team counts as being just at its share.
    pub fn share_used(&self, pod: &Pod) -> i64 {
        let Some(team) = self.team_of(pod) else { return 1000 };
        let charge = self.charge_of([pod], false);
        let asked = team.min.iter().filter(|(resource, min)| charge.get(resource) > 0 && **min > 0);
        let share = asked.map(|(resource, min)| team.used.get(resource).saturating_mul(1000) / min).max();
        share.unwrap_or(i64::MAX)
    }

    /// Whether any placed pod might be made to give way to `pod`.
    pub fn has_victims_for(&self, pod: &Pod) -> bool {
        self.asker.is_foreseeing || self.has_pods_below(pod.spec.priority) || self.may_reclaim(pod)
    }

    /// Whether the pod is within its team's min, and another team is past its own.
    pub fn may_reclaim(&self, pod: &Pod) -> bool {
        let Some(own) = self.teams.get(&pod.metadata.namespace).filter(|_| self.is_entitled(pod)) else {
            return false;
        };
        let mut others = self.teams.all().filter(|(namespace, _)| **namespace != pod.metadata.namespace);
        others.any(|(_, team)| own.min.keys().any(|resource| borrows(team, &team.used, resource)))
    }

    /// The pods of `host` that may be made to give way to `pod`, the most important first.
    pub(crate) fn displaceable(&self, pod: &Pod, host: &Host) -> Vec<Arc<Pod>> {
        let mut others = host.pods.clone();
        if self.asker.is_foreseeing {
            others.retain(|other| other.will_end() && !other.is_in_gang_with(pod));
            others.sort_by_key(|other| std::cmp::Reverse(other.last_second(self.now).unwrap_or(i64::MAX)));
            return others;
        }
        others.retain(|other| !self.gangs.is_unreadable_for(other));
        if self.teams.is_empty() && !self.teams.are_unreadable {
            others.retain(|other| other.spec.priority < pod.spec.priority);
            most_important_first(&mut others);
            return others;
        }
        most_important_first(&mut others);
        let mut reclaiming = Reclaiming::new(pod, self);
        others.reverse();
        others.retain(|other| reclaiming.takes(other));
        others.reverse();
        others
    }

    /// Whether `member` may go along with the rest of its gang, of which some may give way to `pod`.
    pub(crate) fn may_go_with_its_gang(&self, pod: &Pod, member: &Pod) -> bool {
        let namespace = &member.metadata.namespace;
        member.spec.priority < pod.spec.priority
            || (*namespace != pod.metadata.namespace
                && self.teams.get(namespace).is_some()
                && self.is_entitled(pod))
    }
}

fn borrows(team: &Team, used: &Resources, resource: &Resource) -> bool {
    used.get(resource) > team.min.get(resource).copied().unwrap_or(0)
}

/// One look over a node's pods, from the least important up, that takes from each team only while it borrows.
struct Reclaiming<'a> {
    state: &'a State,
    pod: &'a Pod,
    own: Option<&'a Team>,
    /// The resources of its min that the pod asks for. Empty unless it is entitled.
    claimed: Vec<Resource>,
    /// What each team would be left with.
    left: foldhash::HashMap<Text, Resources>,
    taken_gangs: Vec<(Text, Text)>,
}

impl<'a> Reclaiming<'a> {
    fn new(pod: &'a Pod, state: &'a State) -> Self {
        let own = state.team_of(pod);
        let charge = state.charge_of([pod], false);
        let named = own.filter(|_| state.is_entitled(pod)).into_iter().flat_map(|team| team.min.keys());
        let claimed = named.filter(|resource| charge.get(resource) > 0).cloned().collect();
        Self { state, pod, own, claimed, left: Default::default(), taken_gangs: Vec::new() }
    }

    fn takes(&mut self, other: &Pod) -> bool {
        let state = self.state;
        let namespace = &other.metadata.namespace;
        let is_lower = other.spec.priority < self.pod.spec.priority;
        if *namespace == self.pod.metadata.namespace {
            return is_lower;
        }
        if state.teams.are_unreadable
            || state.teams.get(namespace).is_some_and(|team| team.quota.is_unreadable)
        {
            return false;
        }
        let Some(team) = state.team_of(other) else {
            return is_lower && (self.own.is_none() || !self.claimed.is_empty());
        };
        if self.claimed.is_empty() {
            return false;
        }
        let gang = other.group().filter(|gang| !state.can_lose(gang, 1));
        if other.terminating
            || state.is_doomed(other)
            || gang.as_ref().is_some_and(|it| self.taken_gangs.contains(it))
        {
            return true;
        }
        let left = self.left.entry(namespace.clone()).or_insert_with(|| state.staying_use(namespace, team));
        let charge = state.charge_of([other], false);
        let is_borrowed = self.claimed.iter().any(|it| charge.get(it) > 0 && borrows(team, left, it));
        if is_borrowed {
            left.add(&charge, -1);
            self.taken_gangs.extend(gang);
        }
        is_borrowed
    }
}

impl State {
    /// The team's use, without its pods that are on their way out.
    fn staying_use(&self, namespace: &Text, team: &Team) -> Resources {
        self.spend(4 * self.doomed.len());
        let doomed = self.doomed.iter().filter_map(|uid| self.placed_pod(*uid));
        let doomed = doomed.filter(|pod| pod.metadata.namespace == *namespace && !pod.terminating);
        let mut used = team.used.clone();
        used.add(&self.charge_of(doomed.chain(team.terminating.values()).map(|pod| &**pod), false), -1);
        used
    }
}
