//! Deleting no pod that would stay in a Service's EndpointSlices.
//!
//! Stock's ReplicaSet and EndpointSlice controllers share a process, so they stop together. Ours would go on
//! alone, and leave a Service with endpoints that are all dead. So a pod that gets traffic goes only when
//!
//! 1. the slices list the ready pods that are to take its place, and
//! 2. the EndpointSlice controller is seen to write, and so will take this pod out at once. If it has
//!    nothing to write, the `probe` gives it something.

mod holds;
pub(crate) mod probe;
mod rule;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use self::holds::Holds;
pub(crate) use self::rule::{Hold, keep_serving};
pub(crate) use self::view::Endpoints;
