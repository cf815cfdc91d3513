//! A profile: which plugins run, with what weights and arguments.

use super::diagnosis::Blockers;
use super::model::{Node, Pod, Text};
use super::plugins::dynamic_resources::{self, DynamicResources};
use super::plugins::elastic_quota::{self, ElasticQuota};
use super::plugins::gang_topology::{self, GangTopology};
use super::plugins::{Arguments, PLUGINS, device_packing, reads_peers};
use super::state::{Change, Host, State};
use crate::framework::{AnyFilter, Score};

/// A profile as plain data. The default is kube-scheduler's, with podpath's own plugins added.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The `schedulerName` of the pods that it serves.
    pub name: Text,
    /// In the order in which they run. A pod's condition tells of each node's first failure.
    pub filters: Vec<&'static str>,
    /// With their weights.
    pub scores: Vec<(&'static str, i64)>,
    /// Whether `DefaultPreemption` is on.
    pub preempts: bool,
    /// The search stops once this share of the nodes is found feasible. Zero lets the cluster's size decide.
    pub percentage_of_nodes_to_score: u8,
    /// The plugins' arguments.
    pub arguments: Arguments,
}

impl Settings {
    /// As kube-scheduler would read the same profile: it does not pack devices.
    pub fn as_stocks(mut self) -> Self {
        self.scores.retain(|(plugin, _)| *plugin != device_packing::NAME);
        self
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: podpath_objects::names::SCHEDULER.into(),
            filters: PLUGINS
                .iter()
                .filter(|plugin| plugin.filter.is_some())
                .map(|plugin| plugin.name)
                .collect(),
            scores: PLUGINS.iter().filter_map(|plugin| Some((plugin.name, plugin.score?.0))).collect(),
            preempts: true,
            percentage_of_nodes_to_score: 0,
            arguments: Arguments::default(),
        }
    }
}

/// The filters and scores of one `schedulerName`, ready to decide.
pub struct Profile {
    /// What it was built from.
    pub settings: Settings,
    pub(super) filters: Vec<(&'static str, Box<dyn AnyFilter>)>,
    pub(super) scores: Vec<(&'static str, i64, Box<dyn Score>)>,
}

impl From<Settings> for Profile {
    fn from(settings: Settings) -> Self {
        let plugin = |name: &str| PLUGINS.iter().find(|plugin| plugin.name == name);
        let filter = |&name| Some((name, plugin(name)?.filter?(&settings.arguments)));
        let score = |&(name, weight)| Some((name, weight, plugin(name)?.score?.1(&settings.arguments)));
        let mut filters: Vec<_> = settings.filters.iter().filter_map(filter).collect();
        if !settings.filters.contains(&dynamic_resources::NAME) {
            filters.push((dynamic_resources::NAME, Box::new(DynamicResources { is_off: true })));
        }
        filters.push((gang_topology::NAME, Box::new(GangTopology)));
        filters.insert(0, (elastic_quota::NAME, Box::new(ElasticQuota { scheduler: settings.name.clone() })));
        let scores = settings.scores.iter().filter_map(score).collect();
        Self { settings, filters, scores }
    }
}

impl Default for Profile {
    fn default() -> Self {
        Settings::default().into()
    }
}

impl Profile {
    /// Whether `VolumeBinding` is on.
    pub fn binds_volumes(&self) -> bool {
        self.settings.filters.contains(&"VolumeBinding")
    }

    /// Whether the pod that `blockers` kept out lacks resources, devices or quota on some node.
    pub fn lacks_room(&self, blockers: Blockers) -> bool {
        blockers.include(Blockers::ROOM) || self.names(blockers).any(is_about_room)
    }

    pub fn lacks_quota(&self, blockers: Blockers) -> bool {
        self.names(blockers).any(|name| name == elastic_quota::NAME)
    }

    /// Those of `blockers` whose verdict the coming or going of a pod can turn, other than by the room that it leaves.
    pub fn about_other_pods(&self, blockers: Blockers) -> Blockers {
        let mut about = Blockers::default();
        for position in blockers.filters() {
            let name = self.filters[position].0;
            if reads_peers(name) || matches!(name, "NodePorts" | "VolumeRestrictions" | "NodeVolumeLimits") {
                about |= Blockers::filter(position);
            }
        }
        about
    }

    /// Whether more devices, or a change to its claims, may let in a pod that `blockers` kept out.
    pub fn devices_may_help(&self, pod: &Pod, blockers: Blockers) -> bool {
        // A new class may stand in for a resource that was insufficient.
        let is_about_devices = |name| {
            name == dynamic_resources::NAME
                || (name == "NodeResourcesFit" && !pod.spec.extended_requests.is_empty())
        };
        pod.may_use_devices()
            && (blockers.include(Blockers::ROOM) || self.names(blockers).any(is_about_devices))
    }

    /// Whether `pod`, which `blockers` kept out, is worth trying again after `change`.
    pub fn may_help(&self, pod: &Pod, blockers: Blockers, change: &Change, state: &State) -> bool {
        (blockers.include(Blockers::NO_NODES) && matches!(change, Change::Node(_)))
            || (blockers.include(Blockers::ROOM) && matches!(change, Change::Node(_) | Change::PodLeft(..)))
            || blockers.filters().any(|position| self.filters[position].1.is_helped_by(pod, change, state))
    }

    /// As [`Profile::may_help`] for a node that is new, or was `before`, but exact: the pod must have some use
    /// for that very node, or the change must bear on the others.
    pub fn node_may_help(
        &self,
        pod: &Pod,
        blockers: Blockers,
        (before, host): (Option<&Node>, &Host),
        state: &State,
    ) -> bool {
        if !self.may_help(pod, blockers, &Change::Node(host.id), state) {
            return false;
        }
        blockers.include(Blockers::NO_NODES)
            || blockers.include(Blockers::ROOM)
            || !self.filters.iter().any(|(_, filter)| filter.has_no_use_for(pod, host, state))
            || self.node_helps_elsewhere(pod, blockers, (before, host))
    }

    /// Whether the change of a node may let the pod onto other nodes.
    pub fn node_helps_elsewhere(
        &self,
        pod: &Pod,
        blockers: Blockers,
        (before, host): (Option<&Node>, &Host),
    ) -> bool {
        blockers.filters().any(|position| self.filters[position].1.is_helped_elsewhere(pod, before, host))
    }

    /// Whether `change`, or its undoing, could turn the verdict of the filter called `name`.
    pub fn bears_on(&self, name: &str, pod: &Pod, change: &Change, state: &State) -> bool {
        let undone = match change {
            Change::PodArrived(other) => {
                Change::PodLeft(other.clone(), other.node_name.clone().unwrap_or_default())
            }
            Change::PodLeft(other, _) => Change::PodArrived(other.clone()),
            other => other.clone(),
        };
        let mut named = self.filters.iter().filter(|(other, _)| *other == name);
        named.any(|(_, filter)| {
            filter.is_helped_by(pod, change, state) || filter.is_helped_by(pod, &undone, state)
        })
    }

    /// Whether the filter called `name` reads claims or volumes.
    pub fn reads_volumes(&self, name: &str) -> bool {
        self.filters.iter().any(|(other, filter)| *other == name && filter.reads_volumes())
    }

    /// The names of the filters among `blockers`.
    pub(super) fn names(&self, blockers: Blockers) -> impl Iterator<Item = &'static str> {
        blockers.filters().map(|position| self.filters[position].0)
    }
}

fn is_about_room(filter: &str) -> bool {
    matches!(filter, "NodeResourcesFit" | dynamic_resources::NAME | elastic_quota::NAME)
}
