//! The solver against a search of every possibility, on small seeded problems.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::devices::problem::{Candidate, Constraint, Need, Problem, Request, Steps};
use crate::devices::solver::{Solution, solve};
use crate::model::Relation;

const CASES: u64 = 4000;
const COUNTERS: usize = 2;

fn random_problem(rng: &mut Rng) -> Problem {
    let devices = rng.usize(2..=6);
    let has_stocks = rng.bool();
    let is_shareable: Vec<_> = (0..devices).map(|_| has_stocks && rng.u8(..4) == 0).collect();
    let draw = |rng: &mut Rng| (has_stocks && rng.bool()).then(|| (rng.usize(..COUNTERS), rng.i128(1..=2)));
    let once: Vec<_> = (0..devices).map(|_| Vec::from_iter(draw(rng))).collect();
    let values: Vec<_> = (0..devices).map(|_| (rng.u8(..8) > 0).then(|| rng.usize(..3))).collect();
    let mut constraints = Vec::new();
    for _ in 0..rng.usize(..=3) {
        let relation = if rng.u8(..4) == 0 { Relation::Distinct } else { Relation::Same };
        let mut values = values.clone();
        if rng.u8(..3) == 0 {
            rng.shuffle(&mut values);
        }
        constraints.push(Constraint { relation, values });
    }
    // Requests that are alike, each with a constraint of its own, are what the solver takes short cuts on.
    let are_alike = rng.u8(..3) == 0;
    let need = |rng: &mut Rng, request: usize| {
        let is_bound = |index: &usize| if are_alike { *index == request } else { rng.bool() };
        let bound: Vec<_> = (0..constraints.len()).filter(is_bound).collect();
        let mut candidates = Vec::new();
        for device in 0..devices {
            let has_values = bound.iter().all(|index| constraints[*index].values[device].is_some());
            if has_values && (are_alike || rng.u8(..4) > 0) {
                let each = Vec::from_iter(is_shareable[device].then(|| (COUNTERS + device, rng.i128(1..=2))));
                candidates.push(Candidate { device, once: once[device].clone(), each });
            }
        }
        Need { count: rng.usize(1..=2), candidates, constraints: bound }
    };
    let mut requests = Vec::new();
    for index in 0..rng.usize(1..=3) {
        requests
            .push(Request { claim: 0, options: (0..rng.usize(1..=2)).map(|_| need(rng, index)).collect() });
    }
    let stocks = (0..COUNTERS + devices).map(|_| rng.i128(1..=3)).collect();
    Problem { requests, constraints, is_shareable, stocks }
}

/// Whether the first requests may have these devices.
fn is_valid(problem: &Problem, solution: &Solution) -> bool {
    let mut stocks = problem.stocks.clone();
    let mut used = BTreeSet::new();
    let mut values = vec![Vec::new(); problem.constraints.len()];
    for (request, (option, devices)) in problem.requests.iter().zip(solution) {
        let need = &request.options[*option];
        if devices.len() != need.count || BTreeSet::from_iter(devices).len() != need.count {
            return false;
        }
        for device in devices {
            let Some(candidate) = need.candidates.iter().find(|it| it.device == *device) else {
                return false;
            };
            let is_first = used.insert(device);
            if !is_first && !problem.is_shareable[*device] {
                return false;
            }
            for (stock, amount) in candidate.once.iter().filter(|_| is_first).chain(&candidate.each) {
                stocks[*stock] -= amount;
            }
            need.constraints.iter().for_each(|it| values[*it].push(problem.constraints[*it].values[*device]));
        }
    }
    let holds = |(constraint, values): (&Constraint, Vec<_>)| match constraint.relation {
        Relation::Same => BTreeSet::from_iter(&values).len() <= 1,
        Relation::Distinct => BTreeSet::from_iter(&values).len() == values.len(),
    };
    stocks.iter().all(|left| *left >= 0) && problem.constraints.iter().zip(values).all(holds)
}

/// The options of the most wanted solution that starts with `start`.
fn best_options(problem: &Problem, start: &mut Solution) -> Option<Vec<usize>> {
    if !is_valid(problem, start) {
        return None;
    }
    let Some(request) = problem.requests.get(start.len()) else {
        return Some(start.iter().map(|(option, _)| *option).collect());
    };
    let devices = problem.is_shareable.len();
    let mut found = Vec::new();
    for (option, need) in request.options.iter().enumerate() {
        for subset in (0u32..1 << devices).filter(|subset| subset.count_ones() as usize == need.count) {
            start.push((option, (0..devices).filter(|device| subset >> device & 1 == 1).collect()));
            found.extend(best_options(problem, start));
            start.pop();
        }
    }
    found.into_iter().min()
}

#[test]
fn no_fit_is_missed_and_none_is_invalid() {
    let mut fits = 0;
    for seed in 0..CASES {
        let problem = random_problem(&mut Rng::with_seed(seed));
        let solution = solve(&problem, &Steps(usize::MAX.into()));
        let options = solution.as_ref().map(|solution| solution.iter().map(|(option, _)| *option).collect());
        assert_eq!(options, best_options(&problem, &mut Vec::new()), "seed {seed}: {problem:#?}");
        if let Some(solution) = solution {
            assert!(is_valid(&problem, &solution), "seed {seed}: {solution:?} for {problem:#?}");
            fits += 1;
        }
    }
    assert!((CASES / 4..CASES * 3 / 4).contains(&fits), "{fits} of {CASES} fit");
}
