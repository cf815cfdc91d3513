//! Whether a job that lacks room only waits its turn, by arithmetic alone.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use podpath_scheduler_core::model::Pod;

use super::Planner;
use super::job::Job;
use super::parked::Waiter;
use super::refusal::Refusal;

/// Of a gang's sorts of members, only so many are looked at.
const MOST_SORTS: usize = 4;

impl Planner {
    pub(super) fn with_outlook(&mut self, refusal: Refusal, job: &Job) -> Refusal {
        let minimum = || job.minimum().iter().map(|pod| &**pod);
        let waits_its_turn = refusal.has_hope
            && self.state.has_ending_pods()
            && self.profiles[job.profile].lacks_room(refusal.blockers)
            && self.state.past_max(minimum()).is_none_or(|(_, is_too_much)| !is_too_much)
            && self.largest_sorts(job).iter().all(|waiter| self.will_have_room(waiter, job.profile));
        Refusal { waits_its_turn, ..refusal }
    }

    /// One of each sort of member, with how many of it the job needs, the most first.
    pub(super) fn largest_sorts(&self, job: &Job) -> Vec<Waiter> {
        let mut sorts = HashMap::<_, (&Arc<Pod>, usize)>::default();
        for pod in &job.members {
            let requests = &pod.spec.requests.actual;
            let sort = (self.state.shape(pod), requests.cpu, requests.memory, requests.ephemeral_storage);
            sorts.entry(sort).or_insert((pod, 0)).1 += 1;
        }
        let spare = job.members.len().saturating_sub(job.wanted);
        let waiter = |(pod, count): (&Arc<Pod>, usize)| Waiter {
            pod: pod.clone(),
            needed: count.saturating_sub(spare),
        };
        let mut waiters = Vec::from_iter(sorts.into_values().map(waiter));
        waiters.sort_by_key(|waiter| Reverse(waiter.needed));
        waiters.truncate(MOST_SORTS);
        waiters
    }

    fn will_have_room(&mut self, Waiter { pod, needed }: &Waiter, profile: usize) -> bool {
        let nodes = self.state.nodes();
        let (state, label, tie) = (&self.state, self.required_topology(pod), self.tied_to(pod));
        let makes_way = |other: &&Arc<Pod>| other.will_end() && !other.is_in_gang_with(pod);
        let lacks_quota = state.past_max([&**pod].into_iter()).is_some();
        // Room that is free already is of no use to the pod, unless it waits for its gang, its quota or a hold.
        let takes_free_room = pod.membership.is_some() || lacks_quota;
        let mut slots = HashMap::<_, usize>::default();
        nodes.iter().map(|node| state.host(*node)).any(|host| {
            let domain = label.as_ref().map(|label| host.node.labels.get(label));
            let is_open = tie.as_ref().is_none_or(|(_, value)| domain == Some(Some(value)))
                && (takes_free_room
                    || !host.nominees.is_empty()
                    || host.pods.iter().any(|it| makes_way(&it)));
            let Some(room) = is_open.then(|| self.profiles[profile].room(pod, host, state)).flatten() else {
                return false;
            };
            let later = room.after(1, host.pods.iter().filter(makes_way), state);
            let slots = slots.entry(domain).or_default();
            *slots = slots.saturating_add(later.holds(&pod.spec.requests.actual));
            *slots >= *needed
        })
    }
}
