//! The devices that one node reaches, and how each stands to a request.

use std::sync::Arc;

use super::demand::Ask;
use super::problem::Candidate;
use crate::model::{Amount, Device, DeviceCapacity, ExactRequest, Features, Match, Node, Reach};
use crate::state::{DevicePool, Listed, State};

pub(super) struct Survey<'a> {
    pub state: &'a State,
    pub pools: Vec<&'a DevicePool>,
    /// In the order in which they are given away.
    pub devices: Vec<InReach<'a>>,
    /// What is left of each counter, and of each capacity of the devices that can be shared.
    pub stocks: Vec<i128>,
}

pub(super) struct InReach<'a> {
    pub pool: &'a DevicePool,
    pub device: &'a Device,
    pub is_held: bool,
    listed: &'a Listed,
    /// Of its pool in the survey, and of itself in the pool.
    position: (usize, usize),
    /// Where its pool's counters begin among the stocks, and its own capacities.
    first_counter: usize,
    first_capacity: usize,
    /// Some claim has all of it.
    is_taken: bool,
}

/// How the devices in reach stand to one option of a request. All are given by their place in the survey.
#[derive(Default)]
pub(super) struct Tally {
    pub matching: usize,
    pub free: Vec<Candidate>,
    pub tainted: usize,
    /// A selector fails on some device.
    pub has_failed: bool,
    /// Those that match, and that other claims have, or leave too little of.
    pub taken: Vec<usize>,
    /// The first device or pool that is left out for a fault of its own.
    pub flaw: Option<String>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(node: &'a Node, state: &'a State) -> Self {
        let pools: Vec<_> = state.devices.pools.near(node).collect();
        let mut devices = Vec::with_capacity(8);
        let mut stocks = Vec::new();
        for (pool_index, &pool) in pools.iter().enumerate() {
            let first_counter = stocks.len();
            stocks.extend(pool.counters_left());
            for index in pool.reaching(node) {
                let listed = &pool.listing().devices[index];
                let device = &listed.device;
                if !device.traits.skip_node_operations.is_empty()
                    && !node.features.include(Features::OPTIONAL_NODE_OPERATIONS)
                {
                    continue;
                }
                let holds = pool.holds(device);
                devices.push(InReach {
                    pool,
                    device,
                    listed,
                    position: (pool_index, index),
                    first_counter,
                    first_capacity: stocks.len(),
                    is_held: !holds.is_empty(),
                    is_taken: holds.iter().any(|hold| hold.share.is_none() || !device.traits.is_shareable),
                });
                if device.traits.is_shareable {
                    stocks.extend(device.traits.capacity.iter().map(|it| pool.capacity_left(device, it)));
                }
            }
        }
        // Devices that are ready go first, then the node's own, and shares go to devices that are begun.
        devices.sort_by_key(|it| {
            let is_begun = it.is_held && !it.is_taken;
            (!it.device.traits.binding_conditions.is_empty(), !it.is_local(), !is_begun)
        });
        state.spend(4 + devices.len() + stocks.len());
        Self { state, pools, devices, stocks }
    }

    /// For each pool. None if the attempt cannot afford it.
    fn matches(&self, ask: &Ask) -> Option<Vec<Arc<[Match]>>> {
        let of_pool = |pool: &&DevicePool| {
            let judge =
                |listed: &Listed| ask.criteria.judge(&ask.selectors, pool, &listed.device, self.state);
            pool.matches(&ask.criteria, judge)
        };
        self.pools.iter().map(of_pool).collect()
    }

    pub(super) fn tally(&self, option: &ExactRequest, ask: &Ask) -> Tally {
        let mut tally = Tally::default();
        let Some(matches) = self.matches(ask) else { return tally };
        self.state.spend(4 + self.devices.len());
        for (index, device) in self.devices.iter().enumerate() {
            let (pool, position) = device.position;
            match (&matches[pool][position], &device.pool.listing().fault) {
                (Match::No, _) => continue,
                (verdict @ (Match::Unknown(why) | Match::Failed(why)), _) => {
                    tally.has_failed |= matches!(verdict, Match::Failed(_));
                    tally.flaw.get_or_insert_with(|| format!("the device {} {why}", device.device.name));
                    continue;
                }
                (_, Some(fault)) => drop(tally.flaw.get_or_insert_with(|| of_pool(device.pool, fault))),
                (Match::Tainted, None) => tally.tainted += 1,
                (Match::Yes, None) => match self.candidate(index, option, ask) {
                    Some(candidate) => tally.free.push(candidate),
                    None => tally.taken.push(index),
                },
            }
            tally.matching += 1;
            if option.count.is_none() && tally.flaw.is_none() {
                let is_doubtful =
                    |it: &&&DevicePool| it.listing().is_incomplete && it.driver == device.pool.driver;
                tally.flaw = self.pools.iter().find(is_doubtful).map(|pool| of_pool(pool, "is incomplete"));
            }
        }
        tally
    }

    /// None if other claims leave too little of the device.
    fn candidate(&self, index: usize, option: &ExactRequest, ask: &Ask) -> Option<Candidate> {
        let device = &self.devices[index];
        let mut candidate = Candidate { device: index, ..Candidate::default() };
        if option.is_admin {
            return Some(candidate);
        }
        if device.is_taken {
            return None;
        }
        if !device.is_held {
            let counters = device.listed.counters.iter();
            candidate.once = counters.map(|(id, amount)| (device.first_counter + id, *amount)).collect();
        }
        for (offset, (_, amount)) in device.share(ask)?.into_iter().enumerate() {
            candidate.each.push((device.first_capacity + offset, amount.0));
        }
        let mut draws = candidate.once.iter().chain(&candidate.each);
        draws.all(|(stock, amount)| *amount <= self.stocks[*stock]).then_some(candidate)
    }
}

impl InReach<'_> {
    pub(super) fn is_local(&self) -> bool {
        matches!(self.device.reach, Reach::Node(_))
    }

    /// What a share for `ask` takes of each capacity. Nothing, of a device that is not shared.
    pub(super) fn share(&self, ask: &Ask) -> Option<Vec<(&DeviceCapacity, Amount)>> {
        let traits = &self.device.traits;
        let capacities = traits.capacity.iter().filter(|_| traits.is_shareable);
        let asked = |capacity| ask.criteria.asked_of(&self.pool.driver, capacity);
        capacities.map(|capacity| Some((capacity, capacity.consumed_by(asked(capacity))?))).collect()
    }

    /// Whether holding one leaves less for the other.
    pub(super) fn competes_with(&self, other: &Self) -> bool {
        let is_common =
            |(id, _): &(usize, i128)| other.listed.counters.iter().any(|(theirs, _)| theirs == id);
        self.position == other.position
            || (self.position.0 == other.position.0 && self.listed.counters.iter().any(is_common))
    }
}

fn of_pool(pool: &DevicePool, fault: &str) -> String {
    format!("the pool {} of {} {fault}", pool.name, pool.driver)
}
