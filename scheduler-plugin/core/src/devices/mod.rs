//! Finding devices for a pod's resource claims.
//!
//! A [`Demand`] is worked out once for a pod. For each node, its `survey` sorts the devices in reach into
//! those that are free for a request and those that are not. That gives a `problem` in plain numbers, which the
//! `solver` answers, and the `result` is what is written to the claims.

mod assume;
mod demand;
mod matching;
mod pose;
mod problem;
mod result;
mod search;
mod selector;
mod shortfall;
mod solver;
mod supply;
mod survey;
#[cfg(test)]
mod tests;

pub(crate) use self::demand::Demand;
pub use self::shortfall::Shortfall;
