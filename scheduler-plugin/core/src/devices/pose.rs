//! Turns a pod's claims, and the devices in reach of one node, into a [`Problem`].

use foldhash::HashMap;

use super::demand::Wanted;
use super::problem::{Constraint, Need, Problem, Request};
use super::survey::{Survey, Tally};
use crate::model::{ExactRequest, Name};

/// How many devices an option takes. `All` takes at least one, and none while there is doubt which match.
pub(super) fn count_of(option: &ExactRequest, tally: &Tally) -> usize {
    option.count.unwrap_or(tally.matching.max(1))
}

impl Survey<'_> {
    pub(super) fn problem(&self, claims: &[&Wanted]) -> Problem {
        let mut problem = Problem {
            is_shareable: self.devices.iter().map(|it| it.device.traits.is_shareable).collect(),
            stocks: self.stocks.clone(),
            ..Problem::default()
        };
        for (claim, wanted) in claims.iter().enumerate() {
            let first_constraint = problem.constraints.len();
            for constraint in &wanted.spec.constraints {
                let values = self.values_of(&constraint.attribute);
                problem.constraints.push(Constraint { relation: constraint.relation, values });
            }
            for (request, asks) in wanted.spec.requests.iter().zip(&wanted.asks) {
                let mut options = Vec::with_capacity(asks.len());
                for (option, ask) in request.options.iter().zip(asks) {
                    let numbered = (first_constraint..).zip(&wanted.spec.constraints);
                    let binding = numbered.filter(|(_, it)| it.requests.include(request, option));
                    let constraints = binding.map(|(number, _)| number).collect();
                    options.push(problem.need(option, self.tally(option, ask), constraints));
                }
                problem.requests.push(Request { claim, options });
            }
        }
        problem
    }

    fn values_of(&self, attribute: &Name) -> Vec<Option<usize>> {
        self.state.spend(4 * self.devices.len());
        let mut numbers = HashMap::default();
        let mut values = Vec::with_capacity(self.devices.len());
        for in_reach in &self.devices {
            let next = numbers.len();
            values.push(in_reach.device.attribute(attribute).map(|it| *numbers.entry(it).or_insert(next)));
        }
        values
    }
}

impl Problem {
    fn need(&self, option: &ExactRequest, tally: Tally, constraints: Vec<usize>) -> Need {
        let count = count_of(option, &tally);
        let mut candidates = tally.free;
        if option.count.is_none() && tally.flaw.is_some() {
            candidates.clear();
        }
        for constraint in &constraints {
            candidates.retain(|candidate| self.constraints[*constraint].values[candidate.device].is_some());
        }
        Need { count, candidates, constraints }
    }
}
