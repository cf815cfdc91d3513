//! The jobs that wait for room, sorted so that room which comes free finds its taker without a look at the rest.
//!
//! Pods of one shape stand in one line. Within it, those of about the same CPU and memory share a bucket, the oldest
//! first. So the buckets grow with the variety of the queue, and not with its length.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Pod, Text};
use podpath_scheduler_core::{Shape, State};

/// A profile, and a shape.
pub(super) type LineKey = Arc<(usize, Shape)>;

#[derive(Default)]
pub(super) struct Parked {
    pub lines: HashMap<LineKey, Line>,
    places: HashMap<Uid, (LineKey, Bucket, Arrival)>,
}

#[derive(Default)]
pub(super) struct Line {
    /// None is ever empty.
    pub buckets: HashMap<Bucket, BTreeMap<Arrival, Waiter>>,
    /// The nodes that may have room for this shape. None until they are first needed.
    pub open: Option<HashSet<Text>>,
    /// Some waiter may have had a node, but for its team's max.
    pub is_capped: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Bucket {
    /// No waiter asks for less.
    pub cpu: i64,
    pub memory: i64,
    deadline: Option<i64>,
    pub is_gang: bool,
    /// The label in one of whose domains a gang must fit.
    pub topology: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Arrival {
    /// The rest of its gang is placed already.
    pub is_urgent: Reverse<bool>,
    pub created_second: i64,
    pub first_seen: Instant,
    pub uid: Uid,
}

pub(super) struct Waiter {
    /// For a gang, a member of a sort for which there is too little room.
    pub pod: Arc<Pod>,
    /// For how many such pods there must be room.
    pub needed: usize,
}

impl Line {
    pub(super) fn sample(&self) -> Option<&Arc<Pod>> {
        Some(&self.buckets.values().next()?.values().next()?.pod)
    }
}

impl Parked {
    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub(super) fn add(
        &mut self,
        waiter: Waiter,
        arrival: Arrival,
        (profile, is_gang): (usize, bool),
        state: &State,
    ) -> &mut Line {
        self.remove(arrival.uid);
        let spec = &waiter.pod.spec;
        let topology = state.gang_topology(&waiter.pod).filter(|(_, is_required)| *is_required && is_gang);
        let bucket = Bucket {
            cpu: rounded_down(spec.requests.actual.cpu),
            memory: rounded_down(spec.requests.actual.memory),
            deadline: spec.active_deadline_seconds.map(|seconds| rounded_down(seconds.into())),
            is_gang,
            topology: topology.map(|(label, _)| label),
        };
        let line = self.lines.entry(Arc::new((profile, state.shape(&waiter.pod))));
        self.places.insert(arrival.uid, (line.key().clone(), bucket.clone(), arrival));
        let line = line.or_default();
        line.buckets.entry(bucket).or_default().insert(arrival, waiter);
        line
    }

    pub(super) fn remove(&mut self, uid: Uid) {
        let Some((key, bucket, arrival)) = self.places.remove(&uid) else { return };
        let Some(line) = self.lines.get_mut(&key) else { return };
        if line
            .buckets
            .get_mut(&bucket)
            .is_some_and(|waiters| waiters.remove(&arrival).is_some() && waiters.is_empty())
        {
            line.buckets.remove(&bucket);
        }
        if line.buckets.is_empty() {
            self.lines.remove(&key);
        }
    }
}

/// To its two highest bits.
fn rounded_down(amount: i64) -> i64 {
    let dropped = amount.checked_ilog2().unwrap_or(0).saturating_sub(1);
    amount >> dropped << dropped
}
