//! Filters and scores, and the profile that picks among them.

mod node_rules;
mod resources;

use std::fmt;

use super::model::Pod;
use super::state::NodeView;

pub trait Filter {
    /// Every reason why `pod` may not go on `node`.
    fn check(&self, pod: &Pod, node: &NodeView) -> Vec<Reason>;
}

pub trait Score {
    /// From 0 to 100.
    fn score(&self, pod: &Pod, node: &NodeView) -> i64;
}

pub struct Profile {
    pub filters: Vec<Box<dyn Filter>>,
    pub scores: Vec<(Box<dyn Score>, i64)>,
}

impl Default for Profile {
    fn default() -> Self {
        use node_rules::{NodeSelector, NodeUnschedulable, TaintToleration};
        Self {
            filters: vec![
                Box::new(NodeUnschedulable),
                Box::new(TaintToleration),
                Box::new(NodeSelector),
                Box::new(resources::Fit),
            ],
            scores: vec![(Box::new(resources::Fit), 1)],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Unschedulable,
    Taint { key: Box<str>, value: Box<str> },
    Selector,
    Insufficient(Box<str>),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unschedulable => f.write_str("node(s) were unschedulable"),
            Self::Taint { key, value } => write!(f, "node(s) had untolerated taint {{{key}: {value}}}"),
            Self::Selector => f.write_str("node(s) didn't match Pod's node affinity/selector"),
            Self::Insufficient(resource) if &**resource == "pods" => f.write_str("Too many pods"),
            Self::Insufficient(resource) => write!(f, "Insufficient {resource}"),
        }
    }
}
