//! Whether a device is of the kind that a request asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use podpath_cel::{Expression, Meter, Scope, Val};
use podpath_objects::quantity::Quantity;

use crate::model::{Attribute, Criteria, Device, DeviceCapacity, Match, Name};
use crate::state::{DevicePool, State, one_line};

/// Far above what the apiserver's limit on a selector's cost allows.
const METER_STEPS: usize = 20_000_000;

impl Criteria {
    /// None if the attempt cannot afford to find out.
    pub(super) fn judge(
        &self,
        selectors: &[Arc<Expression>],
        pool: &DevicePool,
        device: &Device,
        state: &State,
    ) -> Option<Match> {
        let mut cost = 0;
        let is_selected = select(selectors, &pool.driver, device, &mut cost);
        let rules = &state.devices.taint_rules;
        if !state.spend((20 + 4 * device.attributes.len() + rules.len()).saturating_add(cost)) {
            return None;
        }
        let unknown = |why: String| Some(Match::Unknown(one_line(&why)));
        let is_named = |list: &&Name| self.selectors.iter().any(|source| source.contains(&*list.id));
        if let Some(list) = device.traits.lists.iter().find(is_named) {
            return unknown(format!(
                "has a list as {list}, which {} does not support",
                podpath_objects::names::SCHEDULER
            ));
        }
        match (is_selected, device.traits.unsupported) {
            (Ok(false), _) => return Some(Match::No),
            (_, Some(field)) => {
                return unknown(format!(
                    "has {field}, which {} does not support",
                    podpath_objects::names::SCHEDULER
                ));
            }
            (Err(error), None) => {
                return Some(Match::Failed(one_line(&format!("makes a selector fail: {error}"))));
            }
            (Ok(true), None) => {}
        }
        if !self.has_capacity(&pool.driver, device) {
            return Some(Match::No);
        }
        let by_rule = rules.values().filter_map(|rule| rule.taint_on(&pool.driver, &pool.name, &device.name));
        let is_barred = device.traits.taints.iter().chain(by_rule).any(|taint| taint.bars(&self.tolerations));
        Some(if is_barred { Match::Tainted } else { Match::Yes })
    }

    /// Whether the device would be large enough if nobody else had any of it.
    fn has_capacity(&self, driver: &str, device: &Device) -> bool {
        self.capacity.iter().all(|(name, asked)| {
            let mut capacities = device.traits.capacity.iter();
            let capacity = capacities.find(|capacity| capacity.name.is_written(driver, name));
            capacity.is_some_and(|capacity| capacity.consumed_by(Some(*asked)).is_some())
        })
    }

    pub(super) fn asked_of(&self, driver: &str, capacity: &DeviceCapacity) -> Option<Quantity> {
        self.capacity.iter().find(|(name, _)| capacity.name.is_written(driver, name)).map(|(_, asked)| *asked)
    }
}

/// Stops at the first selector that turns the device down, so that a class guards the selectors of a request.
fn select(
    selectors: &[Arc<Expression>],
    driver: &str,
    device: &Device,
    cost: &mut usize,
) -> podpath_cel::Result<bool> {
    if selectors.is_empty() {
        return Ok(true);
    }
    let meter = Meter::new(METER_STEPS);
    let inputs = [value_of(driver, device, &meter)?];
    let mut scope = Scope::new(&inputs, &[], &meter);
    let mut is_selected = Ok(true);
    for selector in selectors {
        is_selected = scope.evaluate(selector).and_then(|value| value.as_bool());
        if is_selected != Ok(true) {
            break;
        }
    }
    *cost = match is_selected {
        Err(podpath_cel::Error::OverBudget) => METER_STEPS,
        _ => usize::try_from(scope.total_cost()).unwrap_or(usize::MAX).saturating_mul(4),
    };
    is_selected
}

fn value_of<'a>(driver: &'a str, device: &'a Device, meter: &Meter) -> podpath_cel::Result<Val<'a>> {
    let mut attributes = Vec::new();
    for (name, attribute) in device.attributes.iter() {
        let value = match attribute {
            Attribute::Int(number) => Val::Int(*number),
            Attribute::Bool(truth) => Val::Bool(*truth),
            Attribute::String(text) => Val::from(&**text),
            Attribute::Version(text) => Val::semver(text)?,
        };
        attributes.push((name, value));
    }
    let mut capacities = Vec::new();
    for capacity in &device.traits.capacity {
        capacities.push((&capacity.name, Val::quantity(&capacity.value.to_string(), meter)?));
    }
    Ok(Val::map([
        ("driver", Val::from(driver)),
        ("allowMultipleAllocations", Val::Bool(device.traits.is_shareable)),
        ("attributes", by_domain(attributes)),
        ("capacity", by_domain(capacities)),
    ]))
}

fn by_domain<'a>(values: Vec<(&'a Name, Val<'a>)>) -> Val<'a> {
    let mut domains = BTreeMap::<&str, Vec<_>>::new();
    for (name, value) in values {
        domains.entry(&name.domain).or_default().push((&*name.id, value));
    }
    Val::map_of_maps(domains.into_iter().map(|(domain, values)| (domain, Val::map(values))))
}
