//! Picking devices one by one, where counters, shares or `distinctAttribute` make a matching too hopeful.
//!
//! A need's devices are picked in one order only, and of devices that nothing tells apart only the first is tried.

use foldhash::{HashMap, HashSet};

use super::problem::{Candidate, Chosen, Problem, Steps};
use crate::model::Relation;

pub(super) fn is_needed(problem: &Problem, needs: &[Chosen]) -> bool {
    let draws = |candidate: &&Candidate| !candidate.once.is_empty() || !candidate.each.is_empty();
    needs.iter().any(|it| it.candidates.iter().any(draws) || distinct(problem, it).next().is_some())
}

fn distinct<'a>(problem: &'a Problem, chosen: &'a Chosen) -> impl Iterator<Item = usize> + 'a {
    let constraints = chosen.need.constraints.iter().copied();
    constraints.filter(|index| problem.constraints[*index].relation == Relation::Distinct)
}

pub(super) fn pick(problem: &Problem, needs: &[Chosen], steps: &Steps) -> Option<Vec<Vec<usize>>> {
    let candidates: usize = needs.iter().map(|it| it.candidates.len()).sum();
    if !steps.spend(8 * candidates) || !has_enough_values(problem, needs) || !has_enough_stock(problem, needs)
    {
        return None;
    }
    let mut search = Search {
        problem,
        needs,
        steps,
        kinds: kinds(problem, needs),
        stocks: problem.stocks.clone(),
        users: vec![0; problem.is_shareable.len()],
        drawers: vec![0; problem.is_shareable.len()],
        values: HashSet::default(),
        picked: vec![Vec::new(); needs.len()],
    };
    search.go_on(0, 0).then_some(search.picked)
}

/// Whether each `distinctAttribute` has as many values to choose from as it has devices.
fn has_enough_values(problem: &Problem, needs: &[Chosen]) -> bool {
    let mut by_constraint = HashMap::<_, (usize, HashSet<_>)>::default();
    for chosen in needs {
        for index in distinct(problem, chosen) {
            let (count, values) = by_constraint.entry(index).or_default();
            *count += chosen.need.count;
            values.extend(chosen.candidates.iter().map(|it| problem.constraints[index].values[it.device]));
        }
    }
    by_constraint.values().all(|(count, values)| *count <= values.len())
}

/// Whether the stocks together would last if each need took its most frugal devices.
fn has_enough_stock(problem: &Problem, needs: &[Chosen]) -> bool {
    let mut touched = HashSet::default();
    let mut least = 0i128;
    for chosen in needs {
        let mut totals = Vec::new();
        for candidate in &chosen.candidates {
            // Another need may have drawn the counters of a device that is shared.
            let once = candidate.once.iter().filter(|_| !problem.is_shareable[candidate.device]);
            let draws = once.chain(&candidate.each);
            touched.extend(draws.clone().map(|(stock, _)| *stock));
            totals.push(draws.map(|(_, amount)| amount).sum::<i128>());
        }
        totals.sort_unstable();
        least += totals.iter().take(chosen.need.count).sum::<i128>();
    }
    least <= touched.into_iter().map(|stock| problem.stocks[stock].max(0)).sum()
}

/// For each device, the first that every need and constraint takes for the same.
fn kinds(problem: &Problem, needs: &[Chosen]) -> Vec<usize> {
    let mut roles = vec![Vec::new(); problem.is_shareable.len()];
    for (index, chosen) in needs.iter().enumerate() {
        for candidate in &chosen.candidates {
            let value = |constraint: usize| problem.constraints[constraint].values[candidate.device];
            let values: Vec<_> = distinct(problem, chosen).map(value).collect();
            roles[candidate.device].push((index, &candidate.once, values));
        }
    }
    let mut firsts = HashMap::default();
    let kind = |(device, role)| {
        if problem.is_shareable[device] { device } else { *firsts.entry(role).or_insert(device) }
    };
    roles.into_iter().enumerate().map(kind).collect()
}

struct Search<'a> {
    problem: &'a Problem,
    needs: &'a [Chosen<'a>],
    steps: &'a Steps,
    kinds: Vec<usize>,
    stocks: Vec<i128>,
    /// For each device: how many needs have it, and how many of those draw its counters.
    users: Vec<usize>,
    drawers: Vec<usize>,
    /// The values that each `distinctAttribute` has used.
    values: HashSet<(usize, Option<usize>)>,
    picked: Vec<Vec<usize>>,
}

impl Search<'_> {
    /// Picks the rest of `need`'s devices from its candidates at `start` and after, and then the later needs'.
    fn go_on(&mut self, need: usize, start: usize) -> bool {
        let Some(chosen) = self.needs.get(need) else { return true };
        let left = chosen.need.count - self.picked[need].len();
        if left == 0 {
            return self.go_on(need + 1, 0);
        }
        let mut tried = Vec::new();
        for (position, candidate) in chosen.candidates.iter().enumerate().skip(start) {
            if chosen.candidates.len() - position < left || !self.steps.spend(2) {
                return false;
            }
            let kind = self.kinds[candidate.device];
            if tried.contains(&kind) || !self.is_open(chosen, candidate) {
                continue;
            }
            tried.push(kind);
            self.take(need, candidate);
            let lasts =
                candidate.once.iter().chain(&candidate.each).all(|(stock, _)| self.stocks[*stock] >= 0);
            if lasts && self.go_on(need, position + 1) {
                return true;
            }
            self.give_back(need, candidate);
        }
        false
    }

    fn is_open(&self, chosen: &Chosen, candidate: &Candidate) -> bool {
        let device = candidate.device;
        let is_used =
            |index: usize| self.values.contains(&(index, self.problem.constraints[index].values[device]));
        (self.problem.is_shareable[device] || self.users[device] == 0)
            && !distinct(self.problem, chosen).any(is_used)
    }

    fn take(&mut self, need: usize, candidate: &Candidate) {
        let device = candidate.device;
        self.picked[need].push(device);
        self.users[device] += 1;
        if self.drawers[device] == 0 {
            self.draw(&candidate.once, 1);
        }
        self.drawers[device] += usize::from(!candidate.once.is_empty());
        self.draw(&candidate.each, 1);
        for index in distinct(self.problem, &self.needs[need]) {
            self.values.insert((index, self.problem.constraints[index].values[device]));
        }
    }

    fn give_back(&mut self, need: usize, candidate: &Candidate) {
        let device = candidate.device;
        self.picked[need].pop();
        self.users[device] -= 1;
        self.drawers[device] -= usize::from(!candidate.once.is_empty());
        if self.drawers[device] == 0 {
            self.draw(&candidate.once, -1);
        }
        self.draw(&candidate.each, -1);
        for index in distinct(self.problem, &self.needs[need]) {
            self.values.remove(&(index, self.problem.constraints[index].values[device]));
        }
    }

    fn draw(&mut self, draws: &[(usize, i128)], times: i128) {
        self.steps.spend(draws.len());
        for (stock, amount) in draws {
            self.stocks[*stock] -= amount * times;
        }
    }
}
