//! A pod's claims on one node, in plain numbers.

use std::cell::Cell;

use crate::model::Relation;

/// The most devices that the API lets a claim have.
pub(super) const MOST_DEVICES: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Problem {
    pub requests: Vec<Request>,
    pub constraints: Vec<Constraint>,
    /// For each device. One that is not goes to one request at most.
    pub is_shareable: Vec<bool>,
    pub stocks: Vec<i128>,
}

#[derive(Debug)]
pub(super) struct Request {
    pub claim: usize,
    /// The first is the most wanted.
    pub options: Vec<Need>,
}

#[derive(Clone, Debug)]
pub(super) struct Need {
    pub count: usize,
    /// The first is the most wanted. Each has the attributes that the constraints are about.
    pub candidates: Vec<Candidate>,
    pub constraints: Vec<usize>,
}

/// A device that could serve a need, with what that would draw from which stocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Candidate {
    pub device: usize,
    /// Counters, which a device draws once however many needs share it.
    pub once: Vec<(usize, i128)>,
    /// Its own capacities.
    pub each: Vec<(usize, i128)>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Constraint {
    pub relation: Relation,
    /// For each device, a number that stands for its value of the attribute.
    pub values: Vec<Option<usize>>,
}

/// The steps that are left for one node. With none, every choice fails.
pub(super) struct Steps(pub Cell<usize>);

impl Steps {
    pub(super) fn spend(&self, steps: usize) -> bool {
        self.0.update(|left| left.saturating_sub(steps));
        self.0.get() > 0
    }
}

/// A need, with the candidates that the choices so far have left it.
#[derive(Clone)]
pub(super) struct Chosen<'a> {
    pub need: &'a Need,
    pub candidates: Vec<&'a Candidate>,
}
