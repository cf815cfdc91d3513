//! `--shadow`: would we have made the other schedulers' decisions too?
//!
//! Stock decides on a view that lags, and its Bindings land in another order than it made them. So a disagreement is
//! only a doubt until it is seen that nothing which bears on it changed around that time.

mod bindings;
mod judge;
mod records;
mod refusals;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use podpath_client::api::Client;
use podpath_daemon::Daemon;
use podpath_daemon::shadow::Comparisons;
use podpath_scheduler_core::config::Config;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::{MissedTickBehavior, interval};

use self::judge::Judge;
use crate::run::SWEEP_PERIOD;
use crate::threads::on_own_thread;
use crate::watches::{Update, Watches};

const TICK: Duration = Duration::from_secs(1);

pub(crate) async fn run(config: Config, patience: Duration, client: &Client, daemon: &Daemon) -> Infallible {
    let comparisons = Comparisons::new(&daemon.metrics);
    let help = "Where stock's node stands among the feasible ones by our scores; 1 is the best";
    let ranks =
        daemon.metrics.register("shadow_node_rank", help, Histogram::new(exponential_buckets(1.0, 4.0, 7)));
    let mut watches = Watches::start(client, &daemon.readiness);
    let compare = async move || {
        let mut judge = Judge::new(&config, patience);
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut sweeps = interval(SWEEP_PERIOD);
        loop {
            tokio::select! {
                updates = watches.next() => {
                    let now = Instant::now();
                    if !watches.are_listed() || watches.has_ended_a_list() {
                        judge.listed_since = None;
                    }
                    for update in updates {
                        match update {
                            Update::Applied(object) => judge.apply(object, now),
                            Update::Deleted(uid) => judge.delete(uid, now),
                            Update::Availability(kind, availability) => drop(judge.state.set_availability(kind, availability)),
                            Update::Member(..) => {}
                        }
                    }
                    if watches.are_listed() {
                        judge.listed_since.get_or_insert(now);
                    }
                }
                _ = ticks.tick() => judge.look(Instant::now()),
                _ = sweeps.tick() => judge.sweep(),
            }
            judge.found.drain(..).for_each(|comparison| comparisons.record(comparison));
            judge.ranks.drain(..).for_each(|rank| ranks.observe(rank as f64));
        }
    };
    on_own_thread(compare).await
}
