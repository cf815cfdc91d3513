//! Plans that move pods: to [`free`] nodes, or to mend [`drift`].
//!
//! A plan has no say in where a pod lands. It chooses which nodes are cordoned and in which order pods are evicted,
//! and plays that with the scheduler's own rules.

mod cause;
pub mod drift;
mod facts;
pub mod free;
mod headroom;
mod mover;
mod play;
mod rules;
mod skew;
#[cfg(test)]
mod tests;

use podpath_objects::uid::Uid;
use serde::Serialize;

pub use self::cause::Cause;
pub use self::facts::Facts;

/// One eviction.
#[derive(Debug, Serialize)]
pub struct Move {
    pub namespace: String,
    pub pod: String,
    pub uid: Uid,
    /// The pod's own controller, such as `replicaset/web-5d8f`.
    pub controller: String,
    pub from: String,
    /// Where the replacement landed in the play. The scheduler draws lots between equal nodes.
    pub to: String,
    /// Why the replacement cannot start first, if nothing else serves in the meantime.
    pub gap: Option<String>,
}
