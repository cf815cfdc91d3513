//! One pod's start, and the writes that it may still cost.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use podpath_objects::backoff::Backoff;
use podpath_objects::object::{Reference, Version};

use crate::pod::{Pod, Running, State};
use crate::timing::{Arrival, Probing, Window};

/// The last of them takes the annotation off, which prompts kubelet as well as any other.
pub(crate) const MOST_WRITES: u8 = 8;
const REMOVAL_RETRY: Backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(300) };

/// A change of the annotation.
#[derive(Debug)]
pub(crate) struct Write {
    pub pod: Reference,
    /// None takes it off.
    pub mark: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reply {
    Written(Version),
    /// The watch will show the write, if it landed.
    Unknown,
    Refused,
}

/// A pod that was prompted has become ready.
#[derive(Debug)]
pub(crate) struct Prompted {
    pub pod: Reference,
    pub running_since: Instant,
    pub prompts: usize,
    pub saved: Duration,
}

pub(crate) struct Start {
    pub pod: Pod,
    run: Option<Run>,
    writes: u8,
    is_writing: bool,
    /// The version that our last write made, and whether it has the annotation.
    written: (Version, bool),
    was_refused: bool,
    removals: u32,
    last_removal: Option<Instant>,
}

/// One run of all of its containers.
struct Run {
    started_at: Timestamp,
    /// By our own clock, which need not agree with the node's.
    since: Instant,
    /// None until the startup probes have passed.
    probing: Option<Probing>,
}

impl Start {
    /// Of a pod that has changed under our watch.
    pub(crate) fn new(pod: Pod) -> Self {
        Self {
            writes: 0,
            pod,
            run: None,
            is_writing: false,
            written: (Version::default(), false),
            was_refused: false,
            removals: 0,
            last_removal: None,
        }
    }

    /// Of a pod that a list has found. An earlier leader may have spent writes on it, and taken the count off.
    pub(crate) fn found(pod: Pod, now: Instant, wall_clock: Timestamp) -> Self {
        let mut start = Self::new(pod);
        let mut may_have_cost = if start.pod.has_crashed { MOST_WRITES } else { 0 };
        if let State::Running(running) = start.pod.state {
            let age = Duration::try_from(wall_clock.duration_since(running.started_at)).unwrap_or_default();
            let since = now.checked_sub(age).unwrap_or(now);
            start.run = Some(Run { started_at: running.started_at, since, probing: None });
            if running.has_started {
                start.note_running(running, since);
                // No more than a prompt each second, and the removal.
                let by_age = age.checked_sub(running.delay).map_or(0, |waited| waited.as_secs() + 2);
                may_have_cost = may_have_cost.max(by_age.try_into().unwrap_or(MOST_WRITES));
            }
        }
        start.writes = start.pod.mark.unwrap_or(may_have_cost);
        start
    }

    /// Takes in the pod's latest version. If that is its first ready one, says how it got there.
    pub(crate) fn update(&mut self, pod: Pod, now: Instant) -> Option<(Window, Option<Prompted>)> {
        self.writes = self.writes.max(pod.mark.unwrap_or(0));
        self.pod = pod;
        if let State::Running(running) = self.pod.state {
            self.note_running(running, now);
            return None;
        }
        let run = self.run.take().filter(|_| matches!(self.pod.state, State::Ready { .. }))?;
        let probing = run.probing?;
        let Arrival { window, saved } = probing.arrival(now.duration_since(run.since));
        let prompts = probing.prompts.len();
        let prompted = Prompted { pod: self.pod.reference.clone(), running_since: run.since, prompts, saved };
        Some((window, (prompts > 0).then_some(prompted)))
    }

    fn note_running(&mut self, Running { started_at, delay, period, has_started }: Running, now: Instant) {
        self.run.take_if(|run| run.started_at != started_at);
        let run = self.run.get_or_insert(Run { started_at, since: now, probing: None });
        if has_started && run.probing.is_none() {
            run.probing =
                Some(Probing { began: now.duration_since(run.since), delay, period, prompts: Vec::new() });
        }
    }

    fn is_marked(&self) -> bool {
        let (version, has_mark) = self.written;
        if self.pod.version >= version { self.pod.mark.is_some() } else { has_mark }
    }

    /// Whether the annotation is on the pod, or may be about to be.
    pub(crate) fn may_be_marked(&self) -> bool {
        self.is_writing || self.is_marked()
    }

    /// Whether there is anything left to do or to remember.
    pub(crate) fn is_needed(&self) -> bool {
        self.may_be_marked()
            || match self.pod.state {
                State::Running(_) => true,
                State::NotRunning => self.writes > 0,
                State::Ready { .. } | State::Exempt => false,
            }
    }

    fn probing(&self) -> Option<(Instant, &Probing)> {
        let run = self.run.as_ref().filter(|_| !self.was_refused)?;
        Some((run.since, run.probing.as_ref()?))
    }

    /// When its next write is due, if one is.
    pub(crate) fn due(&self, siblings: Window, now: Instant) -> Option<Instant> {
        if self.is_writing {
            return None;
        }
        // Putting the annotation on commits us to a second write.
        let cost = if self.is_marked() { 1 } else { 2 };
        match self.probing().filter(|_| self.writes.saturating_add(cost) <= MOST_WRITES) {
            Some((since, probing)) => since.checked_add(probing.next_prompt(siblings)),
            None if self.is_marked() => {
                Some(self.last_removal.map_or(now, |last| last + REMOVAL_RETRY.delay(self.removals)))
            }
            None => None,
        }
    }

    /// The write that is due. No other is until it has been settled.
    pub(crate) fn write(&mut self, now: Instant) -> Write {
        self.is_writing = true;
        self.writes = self.writes.saturating_add(1);
        let mark = (self.probing().is_some() && self.writes < MOST_WRITES).then_some(self.writes);
        if mark.is_none() {
            self.removals += 1;
            self.last_removal = Some(now);
        }
        if let Some(Run { since, probing: Some(probing), .. }) = &mut self.run
            && self.writes <= MOST_WRITES
        {
            probing.prompts.push(now.duration_since(*since));
        }
        Write { pod: self.pod.reference.clone(), mark }
    }

    pub(crate) fn settle(&mut self, write: &Write, reply: Reply) {
        self.is_writing = false;
        match reply {
            Reply::Written(version) => self.written = (version, write.mark.is_some()),
            Reply::Unknown => {}
            Reply::Refused => {
                self.was_refused = true;
                // kubelet saw nothing of it, so no saving is owed to it.
                if let Some(Run { probing: Some(probing), .. }) = &mut self.run {
                    probing.prompts.pop();
                }
            }
        }
    }
}
