//! How much a node has free for a sort of pod, by arithmetic alone. It may promise too much, but never too little.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::devices::Demand;
use crate::model::{NodeRules, Pod, PodClaim, Resource, Resources, Shared, Text, Toleration};
use crate::profile::Profile;
use crate::state::{Host, State};

/// The filters that look only at the node and at a pod's [`Shape`].
const OF_SHAPE: [&str; 3] = ["NodeUnschedulable", "TaintToleration", "NodeAffinity"];

/// What pods have in common that can use the same nodes and the same devices. They may differ in CPU and memory.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    priority: i32,
    may_preempt: bool,
    node_rules: Option<Shared<NodeRules>>,
    tolerations: Shared<Vec<Toleration>>,
    /// All but CPU, memory and ephemeral storage.
    pub other_requests: Resources,
    claims: Box<[PodClaim]>,
    /// Set if it names a claim, which pods of its namespace may share.
    namespace: Option<Text>,
    /// Its namespace, if that has a quota.
    pub team: Option<Text>,
}

impl State {
    pub fn shape(&self, pod: &Pod) -> Shape {
        let spec = self.equivalence_class(pod).unwrap_or_else(|| pod.spec.clone());
        let mut other_requests = spec.requests.actual.clone();
        (other_requests.cpu, other_requests.memory, other_requests.ephemeral_storage) = (0, 0, 0);
        let namespace = &pod.metadata.namespace;
        Shape {
            priority: spec.priority,
            may_preempt: self.gangs.may_preempt(pod),
            node_rules: spec.node_rules.clone(),
            tolerations: spec.tolerations.clone(),
            other_requests,
            claims: spec.resource_claims.clone(),
            namespace: spec.resource_claims.iter().find_map(PodClaim::claim_name).map(|_| namespace.clone()),
            team: self.teams.get(namespace).map(|_| namespace.clone()),
        }
    }

    /// How many devices the pod asks for, by claims and as extended resources.
    pub fn devices_of(&self, pod: &Pod) -> i64 {
        if pod.may_use_devices() {
            self.charge_of([pod], false).extended().map(|(_, count)| count).sum()
        } else {
            0
        }
    }
}

#[derive(Clone)]
pub struct Room {
    free: SmallVec<[(Resource, i64); 5]>,
    /// How many devices are free for the pod's claims, and how many those need.
    devices: Option<(i64, i64)>,
}

impl Room {
    pub(crate) fn on(host: &Host, pod: &Pod, is_checked: impl Fn(&Resource) -> bool, state: &State) -> Self {
        let others =
            pod.spec.requests.actual.iter().map(|(it, _)| it).filter(|it| matches!(it, Resource::Other(_)));
        let common = [Resource::Pods, Resource::Cpu, Resource::Memory, Resource::EphemeralStorage];
        let is_listed = |it: &Resource| host.node.allocatable.get(it) > 0 || !state.devices.provide(it);
        let checked = common.into_iter().chain(others.filter(is_listed)).filter(is_checked);
        let free = |it: Resource| {
            (it.clone(), host.node.allocatable.get(&it).saturating_sub(host.requested.get(&it)))
        };
        let demand = Demand::of(pod, state).ok().flatten().filter(|demand| demand.is_whole_on(&host.node));
        let devices = demand.and_then(|demand| {
            let supply = demand.supply(&host.node, state);
            let needed =
                i64::try_from(demand.size()).ok().filter(|needed| *needed > 0 && !supply.has_shares)?;
            Some((supply.free as i64, needed))
        });
        Self { free: checked.map(free).collect(), devices }
    }

    /// How many pods with these requests it has room for.
    pub fn holds(&self, requests: &Resources) -> usize {
        let listed = self.free.iter().map(|(resource, free)| (*free, requests.get(resource)));
        let counts = listed.chain(self.devices).filter(|(_, each)| *each > 0).map(|(free, each)| free / each);
        counts.min().map_or(usize::MAX, |count| usize::try_from(count).unwrap_or(0))
    }

    /// Whether it has so many millicores and bytes.
    pub fn has(&self, cpu: i64, memory: i64) -> bool {
        self.free.iter().all(|(resource, free)| match resource {
            Resource::Cpu => cpu == 0 || cpu <= *free,
            Resource::Memory => memory == 0 || memory <= *free,
            _ => true,
        })
    }

    /// How much of the pod's scarcest need is not free, in hundredths.
    pub(crate) fn lack(&self, pod: &Pod) -> i64 {
        let listed = self.free.iter().map(|(resource, free)| (*free, pod.spec.requests.actual.get(resource)));
        let short = listed.chain(self.devices).filter(|(free, needed)| *needed > 0 && free < needed);
        short.map(|(free, needed)| (needed - free.max(0)) * 100 / needed).max().unwrap_or(0)
    }

    /// With these pods gone (`step` 1) or come (-1).
    pub fn after<'a>(&self, step: i64, pods: impl IntoIterator<Item = &'a Arc<Pod>>, state: &State) -> Self {
        let mut room = self.clone();
        for pod in pods {
            for (resource, free) in &mut room.free {
                *free = free.saturating_add(step * pod.spec.requests.actual.get(resource));
            }
            if let Some((free, _)) = &mut room.devices {
                *free += step * state.devices_of(pod);
            }
        }
        room
    }
}

impl Profile {
    /// What is free on `host` now. None if no pod of this shape can use the node.
    pub fn room(&self, pod: &Pod, host: &Host, state: &State) -> Option<Room> {
        let mut filters = self.filters.iter().filter(|(name, _)| OF_SHAPE.contains(name));
        let is_open = host.present && !filters.any(|(_, filter)| filter.has_no_use_for(pod, host, state));
        let checks = self.settings.filters.contains(&"NodeResourcesFit");
        is_open.then(|| Room::on(host, pod, |it| checks && !self.settings.arguments.ignores(it), state))
    }

    /// The pods of `host` that `pod` could preempt, at the most.
    pub fn preemptible(&self, pod: &Pod, host: &Host, state: &State) -> Vec<Arc<Pod>> {
        let may_preempt =
            self.settings.preempts && state.gangs.may_preempt(pod) && state.has_victims_for(pod);
        if may_preempt { state.displaceable(pod, host) } else { Vec::new() }
    }
}
