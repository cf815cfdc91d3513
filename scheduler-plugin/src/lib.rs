//! A secondary Kubernetes scheduler. [`core`] decides, with no I/O; [`run`] feeds it and binds.

pub mod core;
pub mod run;
mod writes;

/// The `schedulerName` that is served, and the name of the Lease.
pub const NAME: &str = "rust-scheduler";
