//! The Deployment and ReplicaSet controllers.
//!
//! Watches feed the [`index`]. For each object that may need work, [`deployment::plan`] or
//! [`replica_set::plan`] turns a snapshot into [`action`]s without any I/O, and [`executor`] performs them.

pub mod action;
pub mod deployment;
pub mod executor;
pub mod index;
pub mod model;
pub mod replica_set;
pub mod run;
pub mod template;
