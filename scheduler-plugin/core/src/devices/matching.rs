//! Giving each need its count of devices and no device twice, by augmenting paths.

use super::problem::{Chosen, Problem, Steps};

/// The devices of each need. Stocks and constraints are not looked at, and a shareable device serves every need.
pub(super) fn assign(problem: &Problem, needs: &[Chosen], steps: &Steps) -> Option<Vec<Vec<usize>>> {
    if needs.iter().any(|it| it.candidates.len() < it.need.count) || !steps.spend(problem.is_shareable.len())
    {
        return None;
    }
    let mut matching = Matching {
        problem,
        needs,
        steps,
        owners: vec![None; problem.is_shareable.len()],
        is_visited: vec![false; needs.len()],
    };
    let mut assigned = Vec::with_capacity(needs.len());
    for (index, chosen) in needs.iter().enumerate() {
        let devices = chosen.candidates.iter().map(|candidate| candidate.device);
        let shared: Vec<_> = devices.filter(|it| problem.is_shareable[*it]).take(chosen.need.count).collect();
        for _ in shared.len()..chosen.need.count {
            matching.is_visited.fill(false);
            if !matching.take_one_more(index) {
                return None;
            }
        }
        assigned.push(shared);
    }
    for (device, owner) in matching.owners.into_iter().enumerate() {
        if let Some(need) = owner {
            assigned[need].push(device);
        }
    }
    Some(assigned)
}

struct Matching<'a> {
    problem: &'a Problem,
    needs: &'a [Chosen<'a>],
    steps: &'a Steps,
    /// The need that has each device.
    owners: Vec<Option<usize>>,
    is_visited: Vec<bool>,
}

impl Matching<'_> {
    /// Takes a free device, or one whose owner can take another in its place.
    fn take_one_more(&mut self, need: usize) -> bool {
        let candidates = &self.needs[need].candidates;
        self.is_visited[need] = true;
        if !self.steps.spend(1 + candidates.len() / 4) {
            return false;
        }
        let is_shareable = &self.problem.is_shareable;
        let whole =
            candidates.iter().map(|candidate| candidate.device).filter(|device| !is_shareable[*device]);
        let mut found = whole.clone().find(|device| self.owners[*device].is_none());
        if found.is_none() {
            found = whole.clone().find(|device| {
                self.owners[*device].is_some_and(|owner| !self.is_visited[owner] && self.take_one_more(owner))
            });
        }
        let Some(device) = found else { return false };
        self.owners[device] = Some(need);
        true
    }
}
