//! A Kubernetes scheduler.
//!
//! `podpath_scheduler_core` decides where one pod goes. The `planner` keeps the queue, and turns decisions into actions.
//! Neither does any I/O: `run` feeds them from watches, and the `executor` carries the actions out.

mod arbiter;
mod cli;
mod executor;
#[cfg(test)]
#[path = "../core/src/fixtures/mod.rs"]
#[allow(dead_code, reason = "the core's tests use the rest")]
mod fixtures;
mod metrics;
mod planner;
mod run;
mod shadow;
mod threads;
mod watches;

pub use self::cli::main;
