//! The Deployment and ReplicaSet controllers.
//!
//! Watches feed the `snapshot`, which wakes the owners that a change concerns. For each in turn (`queue`),
//! `deployment::plan` or `replica_set::plan` decides on `action`s without any I/O, and the `executor` performs
//! them. An owner is not planned again until the watches show those writes. Nothing is planned while the
//! `stock_check` suspects that kube-controller-manager does the same work.

mod action;
mod deployment;
mod executor;
mod index;
mod metrics;
mod model;
mod options;
mod ownership;
mod queue;
mod replica_set;
mod run;
mod snapshot;
mod stock_check;

pub use self::options::Options;
pub use self::run::Controllers;
