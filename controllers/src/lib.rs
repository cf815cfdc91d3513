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
//! A Deployment that asks for it has its new pods put to `why`'s diagnosis, by an `inspection`.
//!
//! `shadow` has the snapshot and the plans, and performs none. `beside` runs the controllers that stock lacks.

mod action;
mod beside;
mod cli;
mod context;
mod deployment;
mod endpoints;
mod executor;
mod expectations;
mod index;
mod inspection;
mod metrics;
mod model;
mod options;
mod ownership;
mod progress;
mod queue;
mod reconcile;
mod replica_set;
mod run;
mod shadow;
mod snapshot;
mod stock_check;
mod watches;

pub use self::cli::main;
