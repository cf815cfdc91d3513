//! The pods that are starting, in the order in which their writes are due. There is no I/O here.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use jiff::Timestamp;
use podpath_client::watch::Event;
use podpath_objects::object::Reference;
use podpath_objects::uid::Uid;

use crate::lessons::Lessons;
use crate::pod::{Pod, State};
use crate::start::{Prompted, Reply, Start, Write};

#[derive(Default)]
pub(crate) struct Starts {
    /// Each with its place in the queue. A pod that is ready, or has yet to run, is not kept.
    by_pod: HashMap<Uid, (Start, Option<Instant>)>,
    queue: BTreeSet<(Instant, Uid)>,
    lessons: Lessons,
    is_listing: bool,
}

impl Starts {
    pub(crate) fn observe(
        &mut self,
        event: Event<Pod>,
        now: Instant,
        wall_clock: Timestamp,
    ) -> Option<Prompted> {
        match event {
            Event::Applied(pod) => return self.update(pod, now, wall_clock),
            Event::Listing => self.is_listing = true,
            Event::Listed => self.is_listing = false,
            Event::Deleted(uid) => drop(self.take(uid)),
            Event::Unreadable(metadata) => drop(self.take(metadata.uid)),
            Event::Reached(_) => {}
        }
        None
    }

    fn update(&mut self, pod: Pod, now: Instant, wall_clock: Timestamp) -> Option<Prompted> {
        let mut start = match self.take(pod.reference.uid) {
            Some(start) => start,
            None if self.is_listing => Start::found(pod.clone(), now, wall_clock),
            None => Start::new(pod.clone()),
        };
        let arrival = start.update(pod, now);
        match (start.pod.family, &arrival, start.pod.state) {
            (Some(family), Some((window, _)), _) => self.lessons.learn(family, *window),
            (Some(family), None, State::Ready { took: Some(took), period }) => {
                self.lessons.learn_from_status(family, took, period);
            }
            _ => {}
        }
        self.put(start, now);
        arrival?.1
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| *due)
    }

    /// The write that has been due the longest. It must be settled.
    pub(crate) fn next_write(&mut self, now: Instant) -> Option<Write> {
        let (_, uid) = *self.queue.first().filter(|(due, _)| *due <= now)?;
        let mut start = self.take(uid)?;
        let write = start.write(now);
        self.put(start, now);
        Some(write)
    }

    pub(crate) fn settle(&mut self, write: &Write, reply: Reply, now: Instant) {
        if let Some(mut start) = self.take(write.pod.uid) {
            start.settle(write, reply);
            self.put(start, now);
        }
    }

    /// The pods that may have the annotation.
    pub(crate) fn marked(&self) -> Vec<Reference> {
        let marked = self.by_pod.values().filter(|(start, _)| start.may_be_marked());
        marked.map(|(start, _)| start.pod.reference.clone()).collect()
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        self.by_pod.is_empty() && self.queue.is_empty()
    }

    fn take(&mut self, uid: Uid) -> Option<Start> {
        let (start, due) = self.by_pod.remove(&uid)?;
        if let Some(due) = due {
            self.queue.remove(&(due, uid));
        }
        Some(start)
    }

    fn put(&mut self, start: Start, now: Instant) {
        if !start.is_needed() {
            return;
        }
        let uid = start.pod.reference.uid;
        let siblings = start.pod.family.and_then(|family| self.lessons.window_for(family));
        let due = start.due(siblings.unwrap_or_default(), now);
        self.queue.extend(due.map(|due| (due, uid)));
        self.by_pod.insert(uid, (start, due));
    }
}
