//! How many devices a node has for a pod, by which nodes are compared.

use super::Demand;
use super::survey::Survey;
use crate::model::Node;
use crate::state::State;

/// What a node has for a demand.
#[derive(Default)]
pub(crate) struct Supply {
    /// Devices that match some request, and those of them that are free for it.
    pub matching: usize,
    pub free: usize,
    /// The node's own devices of the drivers that those are from, and how many of them are held.
    pub own: usize,
    pub held: usize,
    /// Some device can serve more than one claim.
    pub has_shares: bool,
    /// Some device is left out for a fault or a taint.
    pub has_flaw: bool,
}

impl Demand {
    pub(crate) fn supply(&self, node: &Node, state: &State) -> Supply {
        let survey = Survey::of(node, state);
        let mut supply = Supply::default();
        // For each device: whether it is free for any request, if it matches one.
        let mut standing = vec![None; survey.devices.len()];
        for wanted in self.wanted_on(node).as_deref().unwrap_or_default() {
            for (request, asks) in wanted.spec.requests.iter().zip(&wanted.asks) {
                for (option, ask) in request.options.iter().zip(asks) {
                    let tally = survey.tally(option, ask);
                    supply.has_shares |= option.is_admin;
                    supply.has_flaw |= tally.flaw.is_some() || tally.tainted > 0;
                    tally.taken.iter().for_each(|device| _ = standing[*device].get_or_insert(false));
                    tally.free.iter().for_each(|candidate| standing[candidate.device] = Some(true));
                }
            }
        }
        let mut drivers = Vec::new();
        for (device, is_free) in survey.devices.iter().zip(standing) {
            let Some(is_free) = is_free else { continue };
            supply.matching += 1;
            supply.has_shares |= device.device.traits.is_shareable;
            supply.free += usize::from(is_free);
            if !drivers.contains(&&device.pool.driver) {
                drivers.push(&device.pool.driver);
            }
        }
        for device in survey.devices.iter().filter(|it| it.is_local() && drivers.contains(&&it.pool.driver)) {
            supply.own += 1;
            supply.held += usize::from(device.is_held);
        }
        supply
    }
}
