//! A Kubernetes scheduler.
//!
//! [`core`] decides where one pod goes. The planner keeps the queue, and turns decisions into actions. Neither
//! does any I/O: `run` feeds them from watches, and carries the actions out.

#[doc(hidden)]
pub mod cli;
#[warn(missing_docs)]
pub mod config;
#[warn(missing_docs)]
pub mod core;
mod deprecated;
mod executor;
mod metrics;
mod planner;
mod run;
mod shadow;
mod watches;

#[doc(hidden)]
pub use self::run::Scheduler;

/// The `schedulerName` that is served, and the name of the Lease.
pub const NAME: &str = "rust-scheduler";
