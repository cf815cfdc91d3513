//! Keeps a pod to nodes where each of its resource claims has, or can get, devices.

use crate::devices::Demand;
use crate::framework::{Filter, MAX_SCORE, Score, Verdict};
use crate::model::{Pod, Resource};
use crate::reason::{Failure, Rejection, Rule};
use crate::state::{Change, Host, NodeId, State};

pub(crate) const NAME: &str = "DynamicResources";

pub(crate) const NEEDS_DEVICES: Failure = Failure::unresolvable(Rule::DevicesAreOff);

#[derive(Default)]
pub(crate) struct DynamicResources {
    /// The profile has turned it off. It then refuses the pods that need it.
    pub is_off: bool,
}

pub(crate) enum Prepared {
    Demand(Demand),
    /// No device can be given, so a node must list these resources itself.
    Listed(Vec<Resource>),
}

impl DynamicResources {
    fn refusal(&self, state: &State) -> Option<Rejection> {
        if self.is_off {
            return Some(Rejection::Cannot(format!(
                "allocate resource claims, since its profile turns {NAME} off"
            )));
        }
        let missing = Vec::from_iter(state.devices.missing().iter().copied()).join(", ");
        if missing.is_empty() {
            return None;
        }
        Some(Rejection::Cannot(format!(
            "allocate resource claims, since it cannot list {missing} in resource.k8s.io/v1"
        )))
    }
}

impl Filter for DynamicResources {
    type Prepared = Prepared;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Prepared> {
        if !pod.may_use_devices() {
            return Verdict::Skip;
        }
        match self.refusal(state) {
            None => Demand::of(pod, state).map_or_else(Verdict::Reject, |it| it.map(Prepared::Demand).into()),
            Some(why) if !pod.spec.resource_claims.is_empty() => Verdict::Reject(why),
            Some(_) => {
                let resources = pod.spec.requests.actual.iter().map(|(resource, _)| resource);
                Verdict::Check(Prepared::Listed(resources.filter(|it| state.devices.provide(it)).collect()))
            }
        }
    }

    fn failures(&self, prepared: &Prepared, state: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let failure = match prepared {
            Prepared::Demand(demand) => demand.failure(&host.node, state),
            Prepared::Listed(resources) => {
                let lacks_any = resources.iter().any(|resource| host.node.allocatable.get(resource) == 0);
                lacks_any.then_some(NEEDS_DEVICES)
            }
        };
        failure.into_iter()
    }

    fn may_help(&self, _: &Pod, change: &Change, _: &State) -> bool {
        matches!(change, Change::Node(_) | Change::Devices)
    }
}

/// Prefers the nodes on which requests get earlier options of their `firstAvailable`.
impl Score for DynamicResources {
    fn score(&self, pod: &Pod, state: &mut State, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let concessions = concessions(&Demand::of(pod, state).ok()??, state, nodes)?;
        let most = *concessions.iter().max()?;
        let range = (most - concessions.iter().min()?).max(1);
        Some(concessions.iter().map(|made| MAX_SCORE * (most - made) / range).collect())
    }
}

/// For each node. None if the demand has no options.
pub(super) fn concessions(demand: &Demand, state: &State, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let on = |node: &NodeId| demand.concessions(&state.host(*node).node, state).unwrap_or(0) as i64;
    demand.has_options().then(|| nodes.iter().map(on).collect())
}
