//! Trying things out on a copy of a cluster, with the scheduler's own rules. Nothing here writes to a cluster.
//!
//! Load a [`ClusterCopy`], and ask what keeps a pod off each node ([`blockers`]), what would let it in ([`remedies`]),
//! how many replicas would [`fit`], where the pods of a [`drain`] would go, or how to [`rebalance`]. Each question
//! changes the copy only within a trial, and ties are drawn from a seed, so the same cluster gives the same answer.

#[cfg(test)]
extern crate self as podpath_what_if;

pub mod blockers;
pub mod budgets;
mod change;
mod copy;
pub mod drain;
pub mod fit;
#[cfg(test)]
mod fixtures;
pub mod gaps;
pub mod new_nodes;
pub mod outage;
mod owners;
pub mod rebalance;
pub mod remedies;

pub use self::copy::{ClusterCopy, Profiles, is_stocks, node_name};
pub use self::owners::Owners;
