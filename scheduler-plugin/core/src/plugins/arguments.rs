//! What a profile can set in its plugins. The defaults are kube-scheduler's.

use std::time::Duration;

use crate::model::{NodeAffinity, Resource, SpreadSpec};

/// The plugins' arguments, from a profile's `pluginConfig`.
#[derive(Clone, Debug, PartialEq)]
pub struct Arguments {
    /// How `NodeResourcesFit` scores.
    pub strategy: Strategy,
    /// The resources that the strategy looks at, with their weights.
    pub scored_resources: Vec<(Resource, i64)>,
    /// Extended resources that are not checked, by name.
    pub ignored_resources: Vec<String>,
    /// And by the part of the name before the slash.
    pub ignored_resource_groups: Vec<String>,
    /// What `NodeResourcesBalancedAllocation` keeps in balance.
    pub balanced_resources: Vec<Resource>,
    /// Applies to every pod, on top of its own.
    pub added_affinity: NodeAffinity,
    /// For pods without constraints of their own. If unset: softly, over hosts and zones.
    pub default_spread: Option<Vec<SpreadSpec>>,
    /// What a placed pod's required affinity weighs in the score of a pod that it selects.
    pub hard_pod_affinity_weight: i64,
    /// A pod with no preferred term of its own is not scored by those of placed pods.
    pub ignore_preferred_terms_of_existing_pods: bool,
    /// How far `DefaultPreemption` searches.
    pub preemption: PreemptionArguments,
    /// How long a pod keeps its room while its volumes are bound or made.
    pub volume_timeout: Duration,
}

impl Arguments {
    /// Whether `NodeResourcesFit` leaves the resource unchecked.
    pub(crate) fn ignores(&self, resource: &Resource) -> bool {
        let Resource::Other(name) = resource else { return false };
        name.split_once('/').is_some_and(|(group, _)| {
            self.ignored_resources.iter().any(|ignored| **ignored == **name)
                || self.ignored_resource_groups.iter().any(|ignored| ignored == group)
        })
    }
}

impl Default for Arguments {
    fn default() -> Self {
        Self {
            strategy: Strategy::LeastAllocated,
            scored_resources: vec![(Resource::Cpu, 1), (Resource::Memory, 1)],
            ignored_resources: Vec::new(),
            ignored_resource_groups: Vec::new(),
            balanced_resources: vec![Resource::Cpu, Resource::Memory],
            added_affinity: NodeAffinity::default(),
            default_spread: None,
            hard_pod_affinity_weight: 1,
            volume_timeout: Duration::from_secs(600),
            ignore_preferred_terms_of_existing_pods: false,
            preemption: PreemptionArguments { min_candidate_percentage: 10, min_candidates: 100 },
        }
    }
}

/// How full a node should be.
#[derive(Clone, Debug, PartialEq)]
pub enum Strategy {
    /// The emptiest node is best.
    LeastAllocated,
    /// The fullest node is best.
    MostAllocated,
    /// Points of a line from utilisation to score, both up to 100, by rising utilisation.
    RequestedToCapacityRatio(Vec<(i64, i64)>),
}

/// How many candidate nodes preemption looks for: the greater of the two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PreemptionArguments {
    /// As a share of the nodes.
    pub min_candidate_percentage: usize,
    /// As a number.
    pub min_candidates: usize,
}

impl PreemptionArguments {
    pub(crate) fn candidates_among(self, nodes: usize) -> usize {
        (nodes * self.min_candidate_percentage / 100).max(self.min_candidates)
    }
}

/// Makes a plugin from a profile's arguments. One that takes none derives `Default` instead.
pub(super) trait Build {
    fn build(arguments: &Arguments) -> Self;
}

impl<P: Default> Build for P {
    fn build(_: &Arguments) -> Self {
        Self::default()
    }
}
