//! Kubernetes' own PodGroup, which pods name in `spec.schedulingGroup`, read into the same model as the CRD's.

use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::pod_group::PodGroupSpec;
use super::{PodGroup, PodGroupStatus};
use crate::model::{Header, Text};

/// No label's value has a slash, so such a gang never shares its name with one of the CRD.
const PREFIX: &str = "scheduling.k8s.io/";

pub(crate) fn native_name(name: &str) -> Text {
    format!("{PREFIX}{name}").as_str().into()
}

pub fn is_native(gang: &str) -> bool {
    gang.starts_with(PREFIX)
}

/// What a PodGroup of either kind says of its members.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GangRules {
    pub minimum: usize,
    pub disruption: DisruptionMode,
    /// What each member's priority must be.
    pub priority: Option<i32>,
    pub never_preempts: bool,
    /// The label in one of whose domains all members must be.
    pub topology: Option<Text>,
    /// A field that cannot be honoured.
    pub unsupported: Option<&'static str>,
}

/// Which members of a gang can be preempted without the others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DisruptionMode {
    #[default]
    AboveMinimum,
    Any,
    None,
}

impl From<&PodGroup> for GangRules {
    fn from(group: &PodGroup) -> Self {
        let unsupported = group.is_unreadable.then_some("a field that cannot be read");
        Self { minimum: group.minimum(), unsupported, ..Self::default() }
    }
}

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct NativeGroup {
    pub group: PodGroup,
    pub rules: GangRules,
}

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
        let mut group = PodGroup::salvage(json)?;
        group.metadata.name = native_name(&group.metadata.name);
        Some(Self { rules: GangRules::from(&group), group })
    }

    const KIND: Kind = Kind::new("scheduling.k8s.io/v1beta1", "PodGroup", "podgroups");

    fn uid(&self) -> Uid {
        self.group.metadata.uid
    }

    fn version(&self) -> Version {
        self.group.metadata.resource_version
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
        let group = PodGroup {
            metadata: Header { name: native_name(&metadata.name), ..metadata },
            spec: PodGroupSpec { min_member, ..PodGroupSpec::default() },
            status: PodGroupStatus::default(),
            is_unreadable: false,
        };
        // In v1alpha2 the mode is a word.
        let is_all = spec.disruption_mode["all"].is_object() || spec.disruption_mode == "PodGroup";
        let rules = GangRules {
            minimum: group.minimum(),
            disruption: if is_all { DisruptionMode::None } else { DisruptionMode::Any },
            priority: spec.priority,
            never_preempts: spec.preemption_policy == "Never",
            topology: spec.scheduling_constraints.topology.first().map(|level| level.key.clone()),
            unsupported: spec.unsupported(),
        };
        Self { group, rules }
    }
}
