//! The Deployment and ReplicaSet controllers.
//!
//! ```text
//! watches ──> snapshot ──wakes──> queue ──> applier ──> reconcile: plan ──> executor ──> apiserver
//!                ^                                                                          │
//!                └───────────── reconcile ends when the watches show its writes ────────────┘
//! ```
//!
//! `deployment::plan` and `replica_set::plan` decide without any I/O. Nothing is planned while the
//! `stock_check` suspects that kube-controller-manager does the same work, and no pod that gets traffic is
//! deleted until its Service's `endpoints` will follow.
//!
//! `pull_ahead` is a controller apart, which shares none of this. `shadow` has the snapshot and the plans, and performs none.

mod action;
#[doc(hidden)]
pub mod cli;
mod context;
mod deployment;
mod endpoints;
mod executor;
mod expectations;
mod index;
mod metrics;
mod model;
mod options;
mod ownership;
mod progress;
mod pull_ahead;
mod queue;
mod reconcile;
mod replica_set;
mod run;
mod shadow;
mod snapshot;
mod stock_check;
mod watches;

#[doc(hidden)]
pub use self::options::Options;
#[doc(hidden)]
pub use self::pull_ahead::PullAhead;
#[doc(hidden)]
pub use self::run::Controllers;
