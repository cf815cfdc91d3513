//! The prompt relist.
//!
//! kubelet learns that a container has started only from its relist, which it repeats a second after the last
//! one ended. A relist that comes just before a start therefore costs the pod nearly that whole second:
//!
//! ```text
//!           relist                          relist
//! stock  -----|--[start]----------------------|-> Ready
//! held   -----|=========|-> Ready
//! ```
//!
//! Only the request waits. The runtime is asked afterwards, so the reply is its own, and fresh.

mod starts;

use std::sync::Arc;
use std::time::Duration;

use podpath_daemon::Metrics;
use prometheus_client::metrics::histogram::{Histogram, linear_buckets};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use self::starts::{Starts, Verdict};
use crate::grpc::Payload;

/// So much later, at most, kubelet sees another pod's exit. Its health check allows a relist 3 minutes.
const LONGEST_HOLD: Duration = Duration::from_millis(700);
/// kubelet makes a folder here for a new pod before it waits for the volumes, and calls the runtime only after.
const POD_FOLDERS: &str = "/var/lib/kubelet/pods";

#[derive(Clone)]
pub(crate) struct PromptRelist {
    starts: Arc<watch::Sender<Starts>>,
    holds: Histogram,
}

/// A call that is part of a pod's start. It ends when dropped.
pub(crate) struct Starting {
    starts: Arc<watch::Sender<Starts>>,
    is_last_step: bool,
}

impl PromptRelist {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let help = "How long kubelet's relists were held for a pod that was starting";
        let holds = Histogram::new(linear_buckets(0.1, 0.1, 8));
        Self { starts: Arc::default(), holds: metrics.register("cri_relist_hold_seconds", help, holds) }
    }

    /// Sees each call before the runtime does, and may make a relist wait.
    pub(crate) async fn admit(&self, method: &str, request: &mut Payload) -> Option<Starting> {
        match method {
            "RunPodSandbox" | "CreateContainer" | "StartContainer" => {
                self.starts.send_modify(|starts| starts.begin(Instant::now()));
                Some(Starting { starts: self.starts.clone(), is_last_step: method == "StartContainer" })
            }
            // kubelet's other lists of sandboxes, but for its garbage collector's, have a filter.
            "ListPodSandbox" if request.hold().await.is_some_and(|message| message.is_empty()) => {
                self.hold(since_a_pod_came()).await;
                None
            }
            _ => None,
        }
    }

    async fn hold(&self, pod_came: Option<Duration>) {
        let arrived = Instant::now();
        let latest = arrived + LONGEST_HOLD;
        self.starts.send_modify(|starts| starts.expect_sandbox(pod_came, arrived));
        let mut changes = self.starts.subscribe();
        let mut was_held = false;
        loop {
            let now = Instant::now();
            let until = match changes.borrow_and_update().verdict(now) {
                Verdict::Pass => break,
                Verdict::HoldUntil(time) => time.min(latest),
                Verdict::Hold => latest,
            };
            if now >= until {
                break;
            }
            was_held = true;
            self.starts.send_if_modified(|starts| {
                starts.held = Some((arrived, latest));
                false
            });
            tokio::select! {
                () = sleep_until(until) => {}
                _ = changes.changed() => {}
            }
        }
        self.starts.send_modify(|starts| starts.relisted(Instant::now()));
        if was_held {
            tracing::debug!(held = ?arrived.elapsed(), "held a relist for a pod that was starting");
            self.holds.observe(arrived.elapsed().as_secs_f64());
        }
    }
}

/// It may also have gone, which costs one short hold. None if kubelet keeps its files elsewhere.
fn since_a_pod_came() -> Option<Duration> {
    std::fs::metadata(POD_FOLDERS).ok()?.modified().ok()?.elapsed().ok()
}

impl Starting {
    /// How long a relist has been waiting for this start, if one is.
    pub(crate) fn relist_held_for(&self) -> Option<Duration> {
        let (since, until) = self.starts.borrow().held?;
        (self.is_last_step && Instant::now() < until).then(|| since.elapsed())
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        self.starts.send_modify(|starts| starts.end(self.is_last_step, Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn wait_of(relist: &PromptRelist, message: &[u8]) -> Duration {
        let began = Instant::now();
        relist.admit("ListPodSandbox", &mut Payload::of(message)).await;
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_unfiltered_list_waits_and_never_past_the_bound() {
        let relist = PromptRelist::new(&Metrics::default());
        assert_eq!(wait_of(&relist, b"").await, Duration::ZERO);
        let stuck = relist.admit("RunPodSandbox", &mut Payload::default()).await;
        assert_eq!(wait_of(&relist, b"\x0a\x00").await, Duration::ZERO);
        assert_eq!(wait_of(&relist, b"").await, LONGEST_HOLD);
        assert_eq!(wait_of(&relist, b"").await, Duration::ZERO, "a call that hangs holds one relist");
        drop(stuck);
    }

    #[tokio::test(start_paused = true)]
    async fn a_relist_goes_on_just_after_the_start() {
        let relist = PromptRelist::new(&Metrics::default());
        let starting = relist.admit("StartContainer", &mut Payload::default()).await.unwrap();
        let start = async move {
            tokio::time::sleep(Duration::from_millis(100)).await;
            starting.relist_held_for()
        };
        let (waited, told) = tokio::join!(wait_of(&relist, b""), start);
        assert_eq!(told, Some(Duration::from_millis(100)));
        assert_eq!(waited, Duration::from_millis(100) + starts::AFTER_A_START);
    }
}
