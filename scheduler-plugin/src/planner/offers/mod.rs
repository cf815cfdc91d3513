//! Room that has come free is offered to the jobs that wait for it, one after another, until none can use it.

mod search;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::Blockers;
use podpath_scheduler_core::model::Text;
use podpath_scheduler_core::state::NodeId;

use self::search::Taker;
use super::Planner;
use super::job::{Job, JobId};
use super::parked::{Arrival, Bucket, LineKey, Waiter};
use super::queue::QueueState;

/// Among how many of the nodes on offer a pod chooses.
const MOST_COMPARED: usize = 100;
/// When room that was left to another scheduler's pod is offered again.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Offer {
    Node(Text),
    /// The quota of this namespace.
    Team(Text),
}

#[derive(Default)]
pub(super) struct Offers {
    due: VecDeque<Offer>,
    known: HashSet<Offer>,
    later: VecDeque<(Instant, Offer)>,
    /// The buckets to which the first offer was of no use after all.
    passed: HashSet<(LineKey, Bucket)>,
}

impl Offers {
    fn add(&mut self, offer: Offer) {
        if self.due.front() == Some(&offer) {
            self.passed.clear();
        }
        if self.known.insert(offer.clone()) {
            self.due.push_back(offer);
        }
    }

    fn end_first(&mut self) -> Option<Offer> {
        self.passed.clear();
        self.due.pop_front().inspect(|offer| _ = self.known.remove(offer))
    }

    pub(super) fn next_due(&self, now: Instant) -> Option<Instant> {
        self.due.front().map(|_| now).or(self.later.front().map(|(due, _)| *due))
    }
}

impl Planner {
    pub(super) fn offer(&mut self, offer: Offer) {
        if !self.parked.is_empty() {
            self.offers.add(offer);
        }
    }

    /// Has a job that was just refused tried again when there is room for it, and not at each pod that ends.
    pub(super) fn park(&mut self, job: &Job, blockers: Blockers) {
        self.queue.take_unparked().into_iter().for_each(|uid| self.parked.remove(uid));
        let Some(waiter) = self.waiter_for(job).filter(|_| self.profiles[job.profile].lacks_room(blockers))
        else {
            return;
        };
        let uid = waiter.pod.metadata.uid;
        let Some(entry) = self.queue.get(uid) else { return };
        let arrival = Arrival {
            is_urgent: Reverse(entry.is_urgent()),
            created_second: job.members.iter().map(|pod| pod.created_second()).min().unwrap_or(0),
            first_seen: entry.first_seen,
            uid,
        };
        let profile = &self.profiles[job.profile];
        let line =
            self.parked.add(waiter, arrival, (job.profile, matches!(job.id, JobId::Gang(_))), &self.state);
        line.is_capped |= profile.lacks_quota(blockers);
        for member in &job.members {
            self.queue.park(member.metadata.uid, profile.about_other_pods(blockers));
        }
    }

    /// None for a gang of unlike members that has room for each sort of them, and not for all together.
    fn waiter_for(&mut self, job: &Job) -> Option<Waiter> {
        let sorts = self.largest_sorts(job);
        let is_one_sort = sorts.len() == 1;
        sorts.into_iter().find(|waiter| is_one_sort || self.is_short_of_room(waiter, job.profile))
    }

    /// Tries the job that the first offer is for, unless `next` in the queue goes before it. False if none was tried.
    pub(super) fn take_up_offer(&mut self, next: Option<Uid>, now: Instant) -> bool {
        while let Some((_, offer)) = self.offers.later.pop_front_if(|(due, _)| *due <= now) {
            self.offer(offer);
        }
        let Some(offer) = self.offers.due.front().cloned() else { return false };
        if let Offer::Node(node) = &offer {
            self.look_at_holds_on(node);
        }
        self.queue.take_unparked().into_iter().for_each(|uid| self.parked.remove(uid));
        let Some(Taker { pod, line, bucket, fits }) = self.taker_of(&offer, now) else {
            self.offers.end_first();
            return true;
        };
        let goes_first = |uid| {
            let entry = self.queue.get(uid).filter(|entry| entry.state() != QueueState::Paused);
            entry.is_some_and(|entry| entry.is_urgent() || entry.pod.spec.priority > pod.spec.priority)
        };
        if next.is_some_and(goes_first) {
            return false;
        }
        let uid = pod.metadata.uid;
        let nodes = if fits { self.offered_nodes() } else { Vec::new() };
        self.queue.make_ready(uid);
        self.attempt(uid, nodes, now);

        let is_preempting = self.state.nominated_host(uid).is_some() && self.state.hold_of(uid).is_none();
        let Some(entry) = self.queue.get_mut(uid) else { return true };
        if entry.state() == QueueState::Paused && entry.yielding_since.is_some() {
            let offer = self.offers.end_first();
            self.offers.later.extend(offer.map(|offer| (now + PAUSE, offer)));
        } else if entry.state() == QueueState::Unschedulable {
            entry.was_offered_in_vain = true;
            self.offers.passed.extend((!bucket.is_gang && !is_preempting).then_some((line, bucket)));
        }
        true
    }

    fn offered_nodes(&self) -> Vec<NodeId> {
        let id = |offer: &Offer| match offer {
            Offer::Node(node) => Some(self.state.host_named(node)?.id),
            Offer::Team(_) => None,
        };
        self.offers.due.iter().take(MOST_COMPARED).filter_map(id).collect()
    }
}
