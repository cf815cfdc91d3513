//! Volcano's PodGroup, read into the same model as scheduler-plugins'.

use std::collections::BTreeMap;

use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod_group::PodGroupSpec;
use super::{ForeignGroup, GangRules, PodGroup, Spelling};
use crate::model::custom::numbers_or_strings;
use crate::model::{Header, Resources};

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct VolcanoGroup(pub ForeignGroup);

impl Watched for VolcanoGroup {
    const KIND: Kind = Kind::new("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups");

    fn salvage(json: &str) -> Option<Self> {
        Some(Self(ForeignGroup::new(Spelling::Volcano, PodGroup::salvage(json)?)))
    }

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
    #[serde(default)]
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    min_member: i32,
    min_task_member: BTreeMap<String, i32>,
    #[serde(deserialize_with = "numbers_or_strings")]
    min_resources: Resources,
    network_topology: Option<NetworkTopology>,
    sub_group_policy: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct NetworkTopology {
    mode: Option<String>,
}

impl From<Wire> for VolcanoGroup {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let is_hard = spec.network_topology.is_some_and(|topology| topology.mode.as_deref() != Some("soft"));
        let unsupported = match is_hard {
            true => Some("a hard networkTopology"),
            false => spec.sub_group_policy.first().map(|_| "a subGroupPolicy"),
        };
        let takes_all = spec.min_task_member.len() > 1;
        let spec = PodGroupSpec {
            min_member: spec.min_member,
            min_resources: spec.min_resources,
            schedule_timeout_seconds: None,
        };
        let ForeignGroup { group, rules } =
            ForeignGroup::new(Spelling::Volcano, PodGroup::new(metadata, spec));
        Self(ForeignGroup { group, rules: GangRules { unsupported, takes_all, ..rules } })
    }
}
