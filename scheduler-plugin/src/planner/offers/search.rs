//! Finding the first job in line that can use what is on offer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use podpath_scheduler_core::model::{Pod, Text};
use podpath_scheduler_core::state::{Host, NodeId};
use podpath_scheduler_core::{Profile, Room, Shape, State};

use super::Offer;
use crate::planner::Planner;
use crate::planner::parked::{Arrival, Bucket, Line, LineKey, Waiter};

pub(super) struct Taker {
    pub pod: Arc<Pod>,
    pub line: LineKey,
    pub bucket: Bucket,
    /// It is known to fit on the node.
    pub fits: bool,
}

/// The least goes first: the rest of a gang, then the team that is furthest below its share, then by priority and age.
type Order = (Reverse<bool>, i64, Reverse<i32>, Arrival);

/// What one look along the lines has worked out for one of them.
struct View {
    key: LineKey,
    share: i64,
    /// The node on offer, what is free on it, and what would be if the line's pods preempted all that they may.
    offered: Option<(NodeId, Room, Option<Room>)>,
    /// The room on each open node, once a gang or a team's offer has asked.
    open: Option<Vec<(NodeId, Room)>>,
    /// Its team's max leaves nothing for this shape.
    is_spent: bool,
}

impl View {
    fn order(&self, arrival: &Arrival, pod: &Pod) -> Order {
        (arrival.is_urgent, self.share, Reverse(pod.spec.priority), *arrival)
    }
}

enum Fit {
    Yes,
    /// Only an attempt can tell.
    Perhaps,
    No,
    NorItsBucket,
}

impl Planner {
    pub(super) fn taker_of(&mut self, offer: &Offer, now: Instant) -> Option<Taker> {
        let mut lines = std::mem::take(&mut self.parked.lines);
        let mut views = Vec::new();
        let mut heads = Vec::new();
        for (key, line) in &mut lines {
            let Some(view) = self.view(offer, key, line) else { continue };
            let most = view.offered.as_ref().map(|(_, free, most)| most.as_ref().unwrap_or(free));
            for (bucket, waiters) in &line.buckets {
                if most.is_none_or(|room| room.has(bucket.cpu, bucket.memory))
                    && let Some((arrival, head)) = waiters.first_key_value()
                {
                    heads.push(Reverse((view.order(arrival, &head.pod), views.len(), bucket.clone())));
                }
            }
            views.push(view);
        }
        let mut heads = BinaryHeap::from(heads);
        let mut best: Option<(Order, Taker)> = None;
        while let Some(Reverse((order, view, bucket))) = heads.pop() {
            let view = &mut views[view];
            if best.as_ref().is_some_and(|(best, _)| *best < order) {
                break;
            }
            let place = (view.key.clone(), bucket);
            if let Some(line) =
                lines.get_mut(&view.key).filter(|_| !view.is_spent && !self.offers.passed.contains(&place))
            {
                best = self.first_of_bucket(view, line, place.1, best.as_ref().map(|it| it.0), now).or(best);
            }
        }
        self.parked.lines = lines;
        best.map(|(_, taker)| taker)
    }

    /// None if the offer is of no use to the line.
    fn view(&self, offer: &Offer, key: &LineKey, line: &mut Line) -> Option<View> {
        let (profile, shape, state) = (&self.profiles[key.0], &key.1, &self.state);
        let sample = line.sample()?.clone();
        let offered = match offer {
            Offer::Team(team) => {
                (shape.team.as_ref() == Some(team) && (line.is_capped || state.may_reclaim(&sample)))
                    .then_some(())?;
                None
            }
            Offer::Node(node) => {
                let host = state.host_named(node)?;
                let free = profile.room(&sample, host, state)?;
                let victims = profile.preemptible(&sample, host, state);
                let most = (!victims.is_empty()).then(|| free.after(1, &victims, state));
                (most.as_ref().unwrap_or(&free).holds(&shape.other_requests) > 0).then_some(())?;
                line.open.iter_mut().for_each(|open| _ = open.insert(node.clone()));
                Some((host.id, free, most))
            }
        };
        Some(View {
            key: key.clone(),
            share: state.share_used(&sample),
            offered,
            open: None,
            is_spent: false,
        })
    }

    fn first_of_bucket(
        &mut self,
        view: &mut View,
        line: &mut Line,
        bucket: Bucket,
        before: Option<Order>,
        now: Instant,
    ) -> Option<(Order, Taker)> {
        let Line { buckets, open, is_capped } = line;
        let waiters = buckets.get(&bucket)?;
        let mut look = Look { bucket: &bucket, open, is_capped, here: None, slots: None };
        for (arrival, waiter) in waiters {
            let order = view.order(arrival, &waiter.pod);
            if before.is_some_and(|before| before < order) {
                break;
            }
            let fits = match self.judge(waiter, view, &mut look) {
                Fit::Yes => true,
                Fit::Perhaps if !self.queue.sits_out(arrival.uid, now) => false,
                Fit::Perhaps | Fit::No => continue,
                Fit::NorItsBucket => break,
            };
            return Some((order, Taker { pod: waiter.pod.clone(), line: view.key.clone(), bucket, fits }));
        }
        None
    }

    fn judge(&mut self, waiter: &Waiter, view: &mut View, look: &mut Look) -> Fit {
        let pod = &waiter.pod;
        let requests = &pod.spec.requests.actual;
        let (mut fits_now, mut may_preempt) = (false, false);
        if let Some((node, free, most)) = &view.offered {
            // The first of a bucket is bound by the fewest holds.
            let (free, most) = look.here.get_or_insert_with(|| {
                let ahead = Vec::from_iter(self.state.nominees_ahead_of(pod, self.state.host(*node)));
                let left = |room: &Room| room.after(-1, ahead.iter().copied(), &self.state);
                (left(free), most.as_ref().map(left))
            });
            let largest = most.as_ref().unwrap_or(free);
            if !largest.has(look.bucket.cpu, look.bucket.memory)
                || largest.holds(&view.key.1.other_requests) == 0
            {
                return Fit::NorItsBucket;
            }
            if largest.holds(requests) == 0 {
                return Fit::No;
            }
            fits_now = free.holds(requests) > 0;
            may_preempt = most.is_some() && !self.state.awaits_victims(pod);
        }
        let may_reclaim = view.offered.is_none() && self.state.may_reclaim(pod);
        if (look.bucket.is_gang || view.offered.is_none())
            && !may_reclaim
            && !self.has_enough_room(waiter, view, look)
        {
            return Fit::No;
        }
        if view.key.1.team.is_some()
            && let Some((resource, _)) = self.state.past_max(std::iter::repeat_n(&**pod, waiter.needed))
        {
            *look.is_capped = true;
            view.is_spent = waiter.needed == 1 && view.key.1.other_requests.get(&resource) > 0;
            return if look.bucket.is_gang { Fit::No } else { Fit::NorItsBucket };
        }
        let Some(&(node, ..)) = view.offered.as_ref().filter(|_| !look.bucket.is_gang) else {
            return Fit::Perhaps;
        };
        let profile = view.key.0;
        let obstacle = |planner: &mut Self| planner.profiles[profile].obstacle(pod, &mut planner.state, node);
        match fits_now.then(|| self.with_budget(obstacle)) {
            Some(None) => Fit::Yes,
            _ if may_preempt => Fit::Perhaps,
            None => Fit::No,
            Some(Some((blocker, _))) => {
                let profile = &self.profiles[profile];
                self.queue.block(pod.metadata.uid, blocker, profile.about_other_pods(blocker));
                Fit::No
            }
        }
    }

    /// Whether the open nodes have room for as many as the waiter needs, in the domain of the one on offer.
    fn has_enough_room(&mut self, waiter: &Waiter, view: &mut View, look: &mut Look) -> bool {
        let (pod, bucket) = (&waiter.pod, look.bucket);
        let (profile, shape) = (&self.profiles[view.key.0], &view.key.1);
        let state = &mut self.state;
        let rooms = view.open.get_or_insert_with(|| open_rooms(pod, (profile, shape), look.open, state));
        let domain =
            |node: NodeId| bucket.topology.as_ref().map(|label| state.host(node).node.labels.get(label));
        let within = view.offered.as_ref().map(|(node, ..)| domain(*node));
        let rooms = look.slots.get_or_insert_with(|| {
            let useful = rooms.iter().filter(|(_, room)| room.has(bucket.cpu, bucket.memory));
            let near = useful.filter(|(node, _)| within.is_none_or(|within| within == domain(*node)));
            near.map(|(_, room)| room.clone()).collect()
        });
        let ready = pod.group().filter(|_| bucket.is_gang).map_or(0, |gang| self.holds.ready_members(gang));
        let slots = rooms.iter().map(|room| room.holds(&pod.spec.requests.actual));
        !rooms.is_empty() && slots.fold(ready, usize::saturating_add) >= waiter.needed
    }

    /// Whether no domain that the waiter may go into has room for as many as it needs.
    pub(super) fn is_short_of_room(&mut self, waiter: &Waiter, profile: usize) -> bool {
        let pod = &waiter.pod;
        let shape = self.state.shape(pod);
        let rooms = open_rooms(pod, (&self.profiles[profile], &shape), &mut None, &mut self.state);
        let label = self.required_topology(pod);
        let mut slots = HashMap::<_, usize>::default();
        for (node, room) in rooms {
            let domain =
                slots.entry(label.as_ref().map(|it| self.state.host(node).node.labels.get(it))).or_default();
            *domain = domain.saturating_add(room.holds(&pod.spec.requests.actual));
        }
        slots.into_values().max().unwrap_or(0) < waiter.needed
            || self.state.past_max(std::iter::repeat_n(&**pod, waiter.needed)).is_some()
    }
}

/// What one look along a bucket has worked out.
struct Look<'a> {
    bucket: &'a Bucket,
    open: &'a mut Option<HashSet<Text>>,
    is_capped: &'a mut bool,
    /// The offered node's room, as in [`View`], beside what is held there.
    here: Option<(Room, Option<Room>)>,
    slots: Option<Vec<Room>>,
}

/// The room for `pod` on each of the `open` nodes, from which those that have none are dropped. One that gets room again
/// is offered, and so comes back. Room that is held for a job of its own priority counts as taken, whichever is older.
fn open_rooms(
    pod: &Pod,
    (profile, shape): (&Profile, &Shape),
    open: &mut Option<HashSet<Text>>,
    state: &mut State,
) -> Vec<(NodeId, Room)> {
    let nodes = state.nodes();
    let state = &*state;
    let all = || nodes.iter().map(|node| state.host(*node).node.metadata.name.clone()).collect();
    let is_entitled = state.is_entitled(pod);
    let is_ahead = |nominee: &&Arc<Pod>| {
        let is_due = state.hold_of(nominee.metadata.uid).is_some_and(|hold| hold.is_due);
        (is_due && !is_entitled && nominee.spec.priority == pod.spec.priority)
            || state.must_leave_room(pod, nominee)
    };
    let most = |host: &Host| {
        let room = profile.room(pod, host, state)?.after(1, &profile.preemptible(pod, host, state), state);
        Some(room).filter(|room| room.holds(&shape.other_requests) > 0)
    };
    let mut rooms = Vec::new();
    let open = open.get_or_insert_with(all);
    open.retain(|name| {
        let Some((host, room)) = state.host_named(name).and_then(|host| Some((host, most(host)?))) else {
            // What a team may preempt changes with the use of all teams.
            return shape.team.is_some() && is_entitled;
        };
        let left = room.after(-1, host.nominees.iter().filter(is_ahead), state);
        rooms.extend((left.holds(&shape.other_requests) > 0).then_some((host.id, left)));
        true
    });
    rooms
}
