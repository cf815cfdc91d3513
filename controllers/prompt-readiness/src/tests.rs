//! Whole starts, played through the core in simulated time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use podpath_client::watch::Event;
use podpath_objects::object::{Kind, Reference, Version};
use podpath_objects::uid::Uid;

use crate::pod::{Family, Pod, Running, State};
use crate::start::{MOST_WRITES, Reply, Write};
use crate::starts::Starts;

const TICK: Duration = Duration::from_millis(100);
const PERIOD: Duration = Duration::from_secs(10);

/// One pod after another of one workload.
struct Stage {
    starts: Starts,
    began: Instant,
    elapsed: Duration,
    pod: Pod,
    /// Versions that the watch has yet to show.
    unseen: VecDeque<Pod>,
    writes: u8,
}

impl Stage {
    fn new() -> Self {
        let reference =
            Reference { kind: Kind::POD, namespace: "a".into(), name: "a".into(), uid: Uid::default() };
        let family = Some(Family { workload: 1, revision: 1 });
        let pod = Pod {
            reference,
            version: Version(0),
            mark: None,
            family,
            has_crashed: false,
            state: State::NotRunning,
        };
        let starts = Starts::default();
        Self {
            starts,
            began: Instant::now(),
            elapsed: Duration::ZERO,
            pod,
            unseen: VecDeque::new(),
            writes: 0,
        }
    }

    fn now(&self) -> Instant {
        self.began + self.elapsed
    }

    fn observe(&mut self, event: Event<Pod>) {
        self.starts.observe(event, self.now(), Timestamp::UNIX_EPOCH + self.elapsed);
    }

    fn change(&mut self, change: impl FnOnce(&mut Pod)) {
        change(&mut self.pod);
        self.pod.version.0 += 1;
        self.unseen.push_back(self.pod.clone());
    }

    fn catch_up(&mut self) {
        while let Some(pod) = self.unseen.pop_front() {
            self.observe(Event::Applied(pod));
        }
    }

    fn run_containers(&mut self) {
        let started_at = Timestamp::UNIX_EPOCH + self.elapsed;
        let running = Running { started_at, delay: Duration::ZERO, period: PERIOD, has_started: true };
        self.change(|pod| pod.state = State::Running(running));
    }

    fn become_ready(&mut self) {
        self.change(|pod| pod.state = State::Ready { took: None, period: PERIOD });
    }

    fn land(&mut self, write: &Write) -> Reply {
        if self.pod.mark != write.mark {
            self.writes += 1;
            self.change(|pod| pod.mark = write.mark);
        }
        Reply::Written(self.pod.version)
    }

    /// Says whether the pod was written to.
    fn tick(&mut self) -> bool {
        self.elapsed += TICK;
        self.catch_up();
        let Some(write) = self.starts.next_write(self.now()) else { return false };
        let reply = self.land(&write);
        self.starts.settle(&write, reply, self.now());
        true
    }

    fn restart_controller(&mut self) {
        self.starts = Starts::default();
        self.unseen.clear();
        for event in [Event::Listing, Event::Applied(self.pod.clone()), Event::Listed] {
            self.observe(event);
        }
    }

    /// Starts a pod whose program listens after so many seconds. Says how much later it was ready.
    fn lag_of(&mut self, listens_after: f64) -> Duration {
        self.pod.reference.uid = Uid::from_u128(self.pod.version.0.into());
        self.writes = 0;
        self.run_containers();
        let listens = self.elapsed + Duration::from_secs_f64(listens_after);
        let mut probed = self.elapsed;
        while probed < listens {
            if self.tick() || self.elapsed >= probed + PERIOD {
                probed = self.elapsed;
            }
        }
        self.become_ready();
        self.tick();
        self.tick();
        assert!(self.pod.mark.is_none() && self.writes <= MOST_WRITES && self.starts.is_empty());
        probed - listens
    }
}

#[test]
fn a_first_pod_that_listens_within_eight_seconds_is_found_within_two() {
    for tenths in 5..=80 {
        let lag = Stage::new().lag_of(f64::from(tenths) / 10.0);
        assert!(lag <= Duration::from_millis(if tenths <= 50 { 1100 } else { 2000 }), "{tenths}: {lag:?}");
    }
}

#[test]
fn siblings_teach_when_to_ask_and_later_ones_unteach_it() {
    let mut stage = Stage::new();
    for listens_after in [33.5, 4.5, 61.0] {
        let lags: Vec<_> = (0..12).map(|_| stage.lag_of(listens_after)).collect();
        assert!(lags.iter().all(|lag| *lag <= PERIOD), "{listens_after}: {lags:?}");
        assert!(lags[9..].iter().all(|lag| *lag <= Duration::from_secs(1)), "{listens_after}: {lags:?}");
        assert!(stage.writes <= 4, "{listens_after}: {} writes", stage.writes);
    }
    let mut stage = Stage::new();
    assert!(stage.lag_of(33.5) > Duration::from_secs(5));
    assert!(stage.lag_of(33.5) <= Duration::from_secs(2));
}

#[test]
fn a_refusal_ends_the_prompts_but_not_the_removal() {
    let mut stage = Stage::new();
    stage.run_containers();
    while !stage.tick() {}
    let mut refused = Vec::new();
    for _ in 0..600 {
        stage.elapsed += TICK;
        if let Some(write) = stage.starts.next_write(stage.now()) {
            refused.push(write.mark);
            stage.starts.settle(&write, Reply::Refused, stage.now());
        }
    }
    assert_eq!(refused, [Some(2), None, None, None, None, None, None]);
    while !stage.tick() {}
    assert_eq!(stage.pod.mark, None);
}

#[test]
fn whatever_happens_a_pod_costs_eight_writes_at_most_and_keeps_no_annotation() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stage = Stage::new();
        for _ in 0..400 {
            stage.elapsed += TICK;
            match (random.u32(..300), stage.pod.state) {
                (0..30, State::NotRunning) => stage.run_containers(),
                (0..3, State::Running(_)) => stage.change(|pod| {
                    pod.state = State::NotRunning;
                    pod.has_crashed = true;
                }),
                (3, State::Running(_)) => stage.become_ready(),
                (0..3, State::Ready { .. }) => stage.change(|pod| pod.state = State::Exempt),
                (30..33, _) => stage.restart_controller(),
                (200.., _) => stage.catch_up(),
                _ => {}
            }
            if let Some(write) = stage.starts.next_write(stage.now()) {
                let reply = match random.u8(..10) {
                    0 => Reply::Unknown,
                    1 => {
                        stage.land(&write);
                        Reply::Unknown
                    }
                    _ => stage.land(&write),
                };
                stage.starts.settle(&write, reply, stage.now());
            }
        }
        for _ in 0..600 {
            stage.tick();
        }
        assert!(stage.writes <= MOST_WRITES, "seed {seed}: {} writes", stage.writes);
        assert_eq!((stage.pod.mark, stage.starts.next_due()), (None, None), "seed {seed}");
    }
}
