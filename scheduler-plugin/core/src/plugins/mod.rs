//! The filters and scores, one plugin to a file.

mod arguments;
mod balanced_allocation;
pub(super) mod device_packing;
pub(super) mod dynamic_resources;
pub(super) mod elastic_quota;
#[cfg(test)]
mod example;
pub(super) mod gang_topology;
mod image_locality;
mod inter_pod_affinity;
mod node_affinity;
mod node_declared_features;
mod node_name;
mod node_ports;
mod node_resources_fit;
mod node_unschedulable;
mod taint_toleration;
mod topology_spread;
mod volume_binding;
mod volume_limits;
mod volume_restrictions;
mod volume_zone;

pub(crate) use self::arguments::Arguments;
use self::arguments::Build;
pub use self::arguments::Strategy;
use self::balanced_allocation::BalancedAllocation;
use self::device_packing::DevicePacking;
use self::dynamic_resources::DynamicResources;
use self::image_locality::ImageLocality;
use self::inter_pod_affinity::InterPodAffinity;
use self::node_affinity::NodeAffinity;
use self::node_declared_features::NodeDeclaredFeatures;
use self::node_name::NodeName;
use self::node_ports::NodePorts;
use self::node_resources_fit::NodeResourcesFit;
use self::node_unschedulable::NodeUnschedulable;
use self::taint_toleration::TaintToleration;
pub use self::topology_spread::SpreadCounts;
use self::topology_spread::TopologySpread;
use self::volume_binding::VolumeBinding;
use self::volume_limits::VolumeLimits;
use self::volume_restrictions::VolumeRestrictions;
use self::volume_zone::VolumeZone;
use crate::framework::{AnyFilter, Filter, Score};

/// Every plugin, in the default order and with its default weight.
pub(super) const PLUGINS: &[Plugin] = &[
    Plugin::named("NodeUnschedulable").filter::<NodeUnschedulable>(),
    Plugin::named("NodeName").filter::<NodeName>(),
    Plugin::named("TaintToleration").filter::<TaintToleration>().score::<TaintToleration>(3),
    Plugin::named("NodeAffinity").filter::<NodeAffinity>().score::<NodeAffinity>(2),
    Plugin::named("NodePorts").filter::<NodePorts>(),
    Plugin::named("NodeResourcesFit").filter::<NodeResourcesFit>().score::<NodeResourcesFit>(1),
    Plugin::named("VolumeRestrictions").filter::<VolumeRestrictions>(),
    Plugin::named("NodeVolumeLimits").filter::<VolumeLimits>(),
    Plugin::named("VolumeBinding").filter::<VolumeBinding>(),
    Plugin::named("VolumeZone").filter::<VolumeZone>(),
    Plugin::named("PodTopologySpread").filter::<TopologySpread>().score::<TopologySpread>(2),
    Plugin::named("InterPodAffinity").filter::<InterPodAffinity>().score::<InterPodAffinity>(2),
    Plugin::named(dynamic_resources::NAME).filter::<DynamicResources>().score::<DynamicResources>(2),
    Plugin::named("NodeDeclaredFeatures").filter::<NodeDeclaredFeatures>(),
    Plugin::named("NodeResourcesBalancedAllocation").score::<BalancedAllocation>(1),
    Plugin::named("ImageLocality").score::<ImageLocality>(1),
    Plugin::named(device_packing::NAME).score::<DevicePacking>(5),
];

type Builder<T> = fn(&Arguments) -> Box<T>;

pub(super) struct Plugin {
    pub name: &'static str,
    pub filter: Option<Builder<dyn AnyFilter>>,
    pub score: Option<(i64, Builder<dyn Score>)>,
}

impl Plugin {
    const fn named(name: &'static str) -> Self {
        Self { name, filter: None, score: None }
    }

    const fn filter<P: Filter + Build>(self) -> Self {
        Self { filter: Some(|arguments| Box::new(P::build(arguments))), ..self }
    }

    const fn score<P: Score + Build>(self, weight: i64) -> Self {
        Self { score: Some((weight, |arguments| Box::new(P::build(arguments)))), ..self }
    }
}

/// Whether the filter of this name goes by the labels of other pods.
pub(crate) fn reads_peers(filter: &str) -> bool {
    matches!(filter, "PodTopologySpread" | "InterPodAffinity")
}
