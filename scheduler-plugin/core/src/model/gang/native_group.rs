//! Kubernetes' own PodGroup, which pods name in `spec.schedulingGroup`, read into the same model as the CRD's.

use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::pod_group::PodGroupSpec;
use super::{DisruptionMode, ForeignGroup, GangRules, PodGroup, Spelling};
use crate::model::{Header, Text};

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct NativeGroup(pub ForeignGroup);

impl NativeGroup {
    /// Each version that a release of Kubernetes serves it at, the newest first.
    pub const VERSIONS: [Kind; 4] = [
        Kind::new("scheduling.k8s.io/v1", "PodGroup", "podgroups"),
        Self::KIND,
        Kind::new("scheduling.k8s.io/v1alpha3", "PodGroup", "podgroups"),
        Kind::new("scheduling.k8s.io/v1alpha2", "PodGroup", "podgroups"),
    ];
}

impl Watched for NativeGroup {
    fn salvage(json: &str) -> Option<Self> {
        Some(Self(ForeignGroup::new(Spelling::Kubernetes, PodGroup::salvage(json)?)))
    }

    const KIND: Kind = Kind::new("scheduling.k8s.io/v1beta1", "PodGroup", "podgroups");

    fn uid(&self) -> Uid {
        self.0.group.uid()
    }

    fn version(&self) -> Version {
        self.0.group.version()
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Header,
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    scheduling_policy: Policy,
    scheduling_constraints: Constraints,
    disruption_mode: Value,
    priority: Option<i32>,
    preemption_policy: String,
    resource_claims: Vec<IgnoredAny>,
    parent_composite_pod_group_name: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    basic: Option<IgnoredAny>,
    gang: Option<Gang>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gang {
    min_count: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Constraints {
    topology: Vec<Level>,
}

#[derive(Deserialize)]
struct Level {
    key: Text,
}

impl WireSpec {
    fn unsupported(&self) -> Option<&'static str> {
        if self.scheduling_policy.basic.is_none() && self.scheduling_policy.gang.is_none() {
            return Some("a schedulingPolicy other than basic and gang");
        }
        if self.scheduling_constraints.topology.len() > 1 {
            return Some("more than one topology constraint");
        }
        if !self.resource_claims.is_empty() {
            return Some("resourceClaims");
        }
        self.parent_composite_pod_group_name.map(|_| "parentCompositePodGroupName")
    }
}

impl From<Wire> for NativeGroup {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let min_member = spec.scheduling_policy.gang.as_ref().map_or(1, |gang| gang.min_count);
        let group = PodGroup::new(metadata, PodGroupSpec { min_member, ..PodGroupSpec::default() });
        let ForeignGroup { group, rules } = ForeignGroup::new(Spelling::Kubernetes, group);
        // In v1alpha2 the mode is a word.
        let is_all = spec.disruption_mode["all"].is_object() || spec.disruption_mode == "PodGroup";
        let rules = GangRules {
            disruption: if is_all { DisruptionMode::None } else { DisruptionMode::Any },
            priority: spec.priority,
            never_preempts: spec.preemption_policy == "Never",
            topology: spec.scheduling_constraints.topology.first().map(|level| level.key.clone()),
            unsupported: spec.unsupported(),
            ..rules
        };
        Self(ForeignGroup { group, rules })
    }
}
