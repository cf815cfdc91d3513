//! Whether a node can serve a demand, and what its claims would then be given.

use std::cell::Cell;

use podpath_objects::labels::{Operator, Requirement};
use podpath_objects::uid::Uid;

use super::Demand;
use super::demand::{Ask, Wanted};
use super::problem::Steps;
use super::solver::{Solution, solve};
use super::survey::{InReach, Survey};
use crate::model::{
    AllocatedConfig, AllocatedDevice, Allocation, ConfigSource, ExactRequest, Node, NodeSelector, NodeTerm,
    Reach, Shared,
};
use crate::reason::{Failure, Rule};
use crate::state::State;

/// What the search on one node may take, so that one hard node leaves steps for the others.
const STEPS_A_NODE: usize = 500_000;

pub(crate) const GAVE_UP: Failure = Failure::unresolvable(Rule::DeviceSearchTooLong);
pub(crate) const OUT_OF_REACH: Failure = Failure::unresolvable(Rule::ResourceClaimOutOfReach);

impl Demand {
    pub(crate) fn failure(&self, node: &Node, state: &State) -> Option<Failure> {
        self.solve(node, state, |_, _, _| {}).err()
    }

    /// How far down their lists of options the requests must go on `node`, in all.
    pub(crate) fn concessions(&self, node: &Node, state: &State) -> Option<usize> {
        let mut total = 0;
        let add = |_: &Survey, _: &Wanted, solution: Solution| {
            total += solution.iter().map(|(option, _)| option).sum::<usize>();
        };
        self.solve(node, state, add).ok().map(|()| total)
    }

    pub(super) fn allocate(&self, node: &Node, state: &State) -> Option<Vec<(Wanted, Allocation)>> {
        let mut allocations = Vec::new();
        let add = |survey: &Survey, wanted: &Wanted, solution: Solution| {
            allocations.push((wanted.clone(), allocation(survey, wanted, &solution, node)));
        };
        self.solve(node, state, add).ok().map(|()| allocations)
    }

    /// Tells `found` of each claim's part of the solution.
    fn solve(
        &self,
        node: &Node,
        state: &State,
        mut found: impl FnMut(&Survey, &Wanted, Solution),
    ) -> Result<(), Failure> {
        if !self.allocated.iter().all(|allocation| allocation.reaches(node)) {
            return Err(OUT_OF_REACH);
        }
        let wanted = self.wanted_on(node).ok_or(OUT_OF_REACH)?;
        if wanted.is_empty() {
            return Ok(());
        }
        let survey = Survey::of(node, state);
        // A claim that is all admin access competes with no other.
        let (apart, together): (Vec<_>, Vec<_>) = wanted.iter().partition(|wanted| wanted.is_admin());
        for claims in apart.chunks(1).chain([&together[..]]) {
            let steps = Steps(Cell::new(STEPS_A_NODE));
            let solution = solve(&survey.problem(claims), &steps);
            state.spend(16 + STEPS_A_NODE - steps.0.get());
            let Some(solution) = solution else {
                if steps.0.get() == 0 {
                    return Err(GAVE_UP);
                }
                let may_be_freed = survey.devices.iter().any(|device| device.is_held);
                return Err(Failure { resolvable: may_be_freed, ..Failure::unresolvable(Rule::NoDevices) });
            };
            let mut solution = solution.into_iter();
            for wanted in claims {
                found(&survey, wanted, solution.by_ref().take(wanted.asks.len()).collect());
            }
        }
        Ok(())
    }
}

impl Wanted {
    pub(super) fn is_admin(&self) -> bool {
        self.spec.requests.iter().flat_map(|request| &request.options).all(|option| option.is_admin)
    }
}

fn allocation(survey: &Survey, wanted: &Wanted, solution: &Solution, node: &Node) -> Allocation {
    let mut allocation = Allocation::default();
    for ((request, asks), (option, devices)) in wanted.spec.requests.iter().zip(&wanted.asks).zip(solution) {
        let results =
            devices.iter().map(|it| result(&survey.devices[*it], &request.options[*option], &asks[*option]));
        allocation.devices.results.extend(results);
    }
    allocation.devices.config = config(wanted, solution);
    let devices = solution.iter().flat_map(|(_, devices)| devices).map(|it| &survey.devices[*it]);
    allocation.node_selector = node_selector(devices, node).map(Shared::new);
    allocation
}

fn result(in_reach: &InReach, option: &ExactRequest, ask: &Ask) -> AllocatedDevice {
    let traits = &in_reach.device.traits;
    let share = in_reach.share(ask).unwrap_or_default();
    AllocatedDevice {
        request: option.name.clone(),
        driver: in_reach.pool.driver.clone(),
        pool: in_reach.pool.name.clone(),
        device: in_reach.device.name.clone(),
        admin_access: option.is_admin,
        share_id: traits.is_shareable.then(|| Uid::from_u128(fastrand::u128(..)).to_string().as_str().into()),
        consumed_capacity: share
            .into_iter()
            .map(|(capacity, amount)| (capacity.key.clone(), amount))
            .collect(),
        binding_conditions: traits.binding_conditions.clone(),
        binding_failure_conditions: traits.binding_failure_conditions.clone(),
        tolerations: option.tolerations.clone(),
        skip_node_operations: traits.skip_node_operations.clone(),
    }
}

/// Each class's once, for the requests that use it, and then the claim's own, which a driver lets win.
fn config(wanted: &Wanted, solution: &Solution) -> Vec<AllocatedConfig> {
    let requests = wanted.spec.requests.iter().zip(&wanted.asks).zip(solution);
    let chosen: Vec<_> = requests
        .map(|((request, asks), (option, _))| (request, &request.options[*option], &asks[*option]))
        .collect();
    let mut config = Vec::new();
    for (index, (_, option, ask)) in chosen.iter().enumerate() {
        if ask.class.config.is_empty()
            || chosen[..index].iter().any(|(_, earlier, _)| earlier.class == option.class)
        {
            continue;
        }
        let of_class = chosen.iter().filter(|(_, other, _)| other.class == option.class);
        let requests: Vec<_> = of_class.map(|(_, other, _)| other.name.clone()).collect();
        for entry in &ask.class.config {
            config.push(AllocatedConfig {
                source: ConfigSource::FromClass,
                requests: requests.clone(),
                opaque: entry.opaque.clone(),
            });
        }
    }
    for entry in &wanted.spec.config {
        if entry.requests.0.is_empty()
            || chosen.iter().any(|(request, option, _)| entry.requests.include(request, option))
        {
            let requests = entry.requests.0.clone();
            config.push(AllocatedConfig {
                source: ConfigSource::FromClaim,
                requests,
                opaque: entry.opaque.clone(),
            });
        }
    }
    config
}

/// The nodes that reach all of `devices`. None if every node does.
fn node_selector<'a>(devices: impl Iterator<Item = &'a InReach<'a>>, node: &Node) -> Option<NodeSelector> {
    let mut term = NodeTerm::default();
    let add = |known: &mut Vec<Requirement>, more: &[Requirement]| {
        for requirement in more {
            if !known.contains(requirement) {
                known.push(requirement.clone());
            }
        }
    };
    for InReach { device, .. } in devices {
        match &device.reach {
            Reach::Everywhere if !device.traits.binds_to_node => {}
            Reach::Selected(selector) if !device.traits.binds_to_node => {
                for theirs in selector.node_selector_terms.iter().filter(|term| term.matches(node)).take(1) {
                    add(&mut term.match_expressions, &theirs.match_expressions);
                    add(&mut term.match_fields, &theirs.match_fields);
                }
            }
            _ => {
                let values = [Box::from(&*node.metadata.name)].into();
                let by_name = Requirement { key: "metadata.name".into(), operator: Operator::In, values };
                term = NodeTerm { match_fields: vec![by_name], ..NodeTerm::default() };
                break;
            }
        }
    }
    (term != NodeTerm::default()).then(|| NodeSelector { node_selector_terms: vec![term] })
}
