//! When a job gets a hold, and whose room it may take.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use podpath_scheduler_core::model::Resources;
use podpath_scheduler_core::state::Turn;

use super::list::{Candidate, Stage};
use crate::planner::Planner;
use crate::planner::job::Job;

/// How much older a job counts for each doubling of its size. Otherwise it would wait behind the whole queue.
const HEAD_START: Duration = Duration::from_secs(120);
/// A job's size is in nodes, of which one device is taken to be this part.
const DEVICE: f64 = 1.0 / 8.0;
/// A pod of one device at the most is small, if it takes no more than this part of a node.
const SMALL: f64 = 1.0 / 4.0;
/// A small pod waits so many times as long for a hold, since almost any pod that ends makes room for it.
const PATIENCE_OF_SMALL: u32 = 20;

impl Planner {
    /// None if holding is off.
    pub(super) fn candidate(&mut self, job: &Job, now: Instant) -> Option<Candidate> {
        let after = self.holds.after?;
        let node = self.average_node();
        let mut requests = Resources::default();
        job.minimum().iter().for_each(|pod| requests.add(&pod.spec.requests.actual, 1));
        let devices: i64 = job.minimum().iter().map(|pod| self.state.devices_of(pod)).sum();
        let part = |amount: i64, whole: i64| amount as f64 / whole.max(1) as f64;
        let nodes = part(requests.cpu, node.cpu).max(part(requests.memory, node.memory));
        let is_large = job.wanted > 1 || devices > 1 || nodes > SMALL;
        let doublings = (nodes / DEVICE).max(devices as f64).max(1.0).log2();

        let entries = job.members.iter().filter_map(|pod| self.queue.get(pod.metadata.uid));
        let first = entries.min_by_key(|entry| (entry.waiting_since_ms, entry.pod.metadata.uid))?;
        let waited =
            Duration::from_millis((self.millisecond(now) - first.waiting_since_ms).try_into().unwrap_or(0));
        let due =
            now + after.saturating_mul(if is_large { 1 } else { PATIENCE_OF_SMALL }).saturating_sub(waited);
        let priority = first.pod.spec.priority;
        let outranks = is_large && (priority > 0 || self.state.has_pods_below(priority));
        let since = first.waiting_since_ms - HEAD_START.mul_f64(doublings).as_millis() as i64;
        Some(Candidate {
            lead: first.pod.clone(),
            turn: Turn { priority: Reverse(priority), since },
            from: if outranks { now } else { due },
            due,
            failures: 0,
            nominees: Vec::new(),
            ready: Default::default(),
            stage: Stage::Early,
            timer: None,
        })
    }

    fn average_node(&mut self) -> Resources {
        let average = || {
            let nodes = self.state.nodes();
            let mut average = Resources::default();
            for host in nodes.iter().map(|node| self.state.host(*node)) {
                average.cpu = average.cpu.saturating_add(host.node.allocatable.cpu);
                average.memory += host.node.allocatable.memory / nodes.len() as i64;
            }
            average.cpu /= nodes.len().max(1) as i64;
            average
        };
        self.holds.average_node.get_or_insert_with(average).clone()
    }
}
