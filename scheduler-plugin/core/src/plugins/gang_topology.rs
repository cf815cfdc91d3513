//! Keeps the members of a gang in one domain of a node label.

use std::sync::Arc;

use crate::framework::{Filter, Verdict};
use crate::model::{Pod, Text};
use crate::reason::{Failure, Rule};
use crate::state::{Change, Host, NodeId, Nodes, State};

pub(crate) const NAME: &str = "GangTopology";

const UNLABELLED: Failure = Failure::unresolvable(Rule::GangLabel);

#[derive(Default)]
pub(crate) struct GangTopology;

pub(crate) enum Allowed {
    /// Those that the gang is being tried on.
    Nodes(Arc<Nodes>),
    /// Those with this label, and with the value of the members that have a node, if any has.
    Domain(Text, Option<Box<str>>),
}

impl Filter for GangTopology {
    type Prepared = Allowed;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Allowed> {
        if let Some(nodes) = state.gangs.nodes_for(pod) {
            return Verdict::Check(Allowed::Nodes(nodes.clone()));
        }
        let Some(request) = state.gangs.topology_of(pod) else { return Verdict::Skip };
        let Some(gang) = pod.group().filter(|_| request.is_required) else { return Verdict::Skip };
        let value = state.gang_domains(&gang, &request).next().map(Box::from);
        Verdict::Check(Allowed::Domain(request.label, value))
    }

    fn failures(&self, allowed: &Allowed, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let outside = Failure::unresolvable(Rule::OutsideGangDomain);
        let failure = match allowed {
            Allowed::Nodes(nodes) => (!nodes.set.contains(host.id)).then_some(outside),
            Allowed::Domain(label, wanted) => match host.node.labels.get(label) {
                None => Some(UNLABELLED),
                Some(value) => wanted.as_deref().is_some_and(|wanted| wanted != value).then_some(outside),
            },
        };
        failure.into_iter()
    }

    fn named_nodes<'a>(&self, allowed: &'a Allowed) -> Option<&'a [NodeId]> {
        match allowed {
            Allowed::Nodes(nodes) => Some(&nodes.list),
            Allowed::Domain(..) => None,
        }
    }

    fn may_help(&self, pod: &Pod, change: &Change, _: &State) -> bool {
        match change {
            Change::Node(_) | Change::NodeGone => true,
            Change::PodLeft(other, _) => other.group() == pod.group(),
            _ => false,
        }
    }
}

/// For a member that prefers a topology and is placed alone: the nodes of the domains that its gang is in.
pub(crate) fn nodes_beside_gang(pod: &Pod, state: &mut State) -> Option<Vec<NodeId>> {
    let request =
        state.gangs.topology_of(pod).filter(|it| !it.is_required && state.gangs.within.is_none())?;
    let nodes = state.nodes();
    let domains: foldhash::HashSet<_> = state.gang_domains(&pod.group()?, &request).collect();
    state.spend(4 * nodes.len());
    let is_beside = |node: &NodeId| {
        state.host(*node).node.labels.get(&request.label).is_some_and(|value| domains.contains(value))
    };
    Some(nodes.iter().copied().filter(is_beside).collect())
}
