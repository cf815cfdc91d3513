//! Choosing an option for each request, and a value for each `matchAttribute`.
//!
//! After each choice a bipartite matching tells whether the devices can still go round, so no order of
//! devices is ever tried. For whole devices the last matching is the answer. Only counters, shares and
//! `distinctAttribute` are left to a [`search`](super::search).

use std::collections::BTreeMap;

use super::problem::{Chosen, MOST_DEVICES, Need, Problem, Steps};
use super::{matching, search};
use crate::model::Relation;

/// For each request, the option that it gets and its devices.
pub(super) type Solution = Vec<(usize, Vec<usize>)>;

/// Earlier requests get their most wanted option first.
pub(super) fn solve(problem: &Problem, steps: &Steps) -> Option<Solution> {
    let is_possible = |need: &Need| need.count <= need.candidates.len().min(MOST_DEVICES);
    if !problem.requests.iter().all(|request| request.options.iter().any(is_possible)) {
        return None;
    }
    let mut solver = Solver { problem, steps, options: Vec::new(), chosen: Vec::new() };
    if !solver.may_have_options() {
        return None;
    }
    let devices = solver.choose_option()?;
    Some(solver.options.into_iter().zip(devices).collect())
}

struct Solver<'a> {
    problem: &'a Problem,
    steps: &'a Steps,
    options: Vec<usize>,
    chosen: Vec<Chosen<'a>>,
}

impl<'a> Solver<'a> {
    /// Whether the devices would go round if each request could mix its options, and took the fewest.
    fn may_have_options(&self) -> bool {
        let requests = &self.problem.requests;
        if requests.iter().all(|request| request.options.len() == 1) {
            return true;
        }
        let mut loose = Vec::new();
        for request in requests {
            let Some(need) = request.options.iter().min_by_key(|need| need.count) else { return false };
            let mut candidates: Vec<_> = request.options.iter().flat_map(|need| &need.candidates).collect();
            candidates.sort_by_key(|candidate| candidate.device);
            candidates.dedup_by_key(|candidate| candidate.device);
            loose.push(Chosen { need, candidates });
        }
        matching::assign(self.problem, &loose, self.steps).is_some()
    }

    fn choose_option(&mut self) -> Option<Vec<Vec<usize>>> {
        let requests = &self.problem.requests;
        let Some(request) = requests.get(self.chosen.len()) else {
            return self.choose_value(0, &self.chosen, 0);
        };
        let of_claim = self.chosen.iter().zip(requests).filter(|(_, earlier)| earlier.claim == request.claim);
        let room = MOST_DEVICES - of_claim.map(|(chosen, _)| chosen.need.count).sum::<usize>();
        for (index, need) in request.options.iter().enumerate() {
            if need.count > room || !self.steps.spend(1 + need.candidates.len()) {
                continue;
            }
            self.options.push(index);
            self.chosen.push(Chosen { need, candidates: need.candidates.iter().collect() });
            let is_forced = request.options.len() == 1;
            if (is_forced || matching::assign(self.problem, &self.chosen, self.steps).is_some())
                && let Some(devices) = self.choose_option()
            {
                return Some(devices);
            }
            self.options.pop();
            self.chosen.pop();
        }
        None
    }

    /// For the constraint `index` and those after it. The first `skipped` values need no try.
    fn choose_value(&self, index: usize, chosen: &[Chosen<'a>], skipped: usize) -> Option<Vec<Vec<usize>>> {
        let assigned = matching::assign(self.problem, chosen, self.steps)?;
        let is_bound = |it: &Chosen, index| it.need.constraints.contains(&index);
        let mut later = self.problem.constraints.iter().enumerate().skip(index);
        let next = later.find(|(index, it)| {
            it.relation == Relation::Same && chosen.iter().any(|it| is_bound(it, *index))
        });
        let Some((index, constraint)) = next else {
            if search::is_needed(self.problem, chosen) {
                return search::pick(self.problem, chosen, self.steps);
            }
            return Some(assigned);
        };
        let has_twin = self.is_twin(index, index + 1);
        for (rank, value) in self.values(index, chosen).into_iter().enumerate().skip(skipped) {
            let mut narrowed = chosen.to_vec();
            for it in narrowed.iter_mut().filter(|it| is_bound(it, index)) {
                it.candidates.retain(|candidate| constraint.values[candidate.device] == Some(value));
            }
            // Had the twin taken an earlier value, the two would only have changed places.
            let devices = self.choose_value(index + 1, &narrowed, if has_twin { rank } else { 0 });
            if devices.is_some() || !self.steps.spend(chosen.len()) {
                return devices;
            }
        }
        None
    }

    /// The rarest first, so that large groups of devices stay whole.
    fn values(&self, index: usize, chosen: &[Chosen]) -> Vec<usize> {
        let values = &self.problem.constraints[index].values;
        let first = chosen.iter().find(|it| it.need.constraints.contains(&index));
        let mut counts = BTreeMap::<usize, usize>::new();
        for value in first.iter().flat_map(|it| &it.candidates).filter_map(|it| values[it.device]) {
            *counts.entry(value).or_default() += 1;
        }
        let mut values: Vec<_> = counts.keys().copied().collect();
        values.sort_by_key(|value| counts[value]);
        values
    }

    /// Whether two constraints ask the same of needs that are the same, and that no other constraint binds.
    fn is_twin(&self, a: usize, b: usize) -> bool {
        let constraints = &self.problem.constraints;
        if constraints.get(a) != constraints.get(b) {
            return false;
        }
        let needs =
            |index| self.chosen.iter().map(|it| it.need).filter(move |it| it.constraints.contains(&index));
        let shape = |need: &'a Need| (need.count, &need.candidates);
        needs(a).chain(needs(b)).all(|need| need.constraints.len() == 1)
            && needs(a).map(shape).eq(needs(b).map(shape))
    }
}
