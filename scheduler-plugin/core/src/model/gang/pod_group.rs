//! The PodGroup API of scheduler-plugins, and its CustomResourceDefinition.

use podpath_objects::object::MetaOnly;
use podpath_objects::watched::Watched;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::custom::{definition, numbers_or_strings, quantities};
use crate::model::{Header, Resources};

/// Pods that are placed together or not at all.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct PodGroup {
    /// Which object this is, and which version of it.
    #[schemars(skip)]
    pub metadata: Header,
    /// What the gang needs.
    #[schemars(description = "")]
    #[serde(default)]
    pub spec: PodGroupSpec,
    /// As it was last written.
    #[schemars(description = "")]
    #[serde(default)]
    pub status: PodGroupStatus,
    #[serde(skip)]
    pub(super) is_unreadable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodGroupSpec {
    /// No member is placed until this many can be.
    #[schemars(range(min = 1))]
    pub min_member: i32,
    /// No member is placed unless the cluster as a whole has this much free.
    #[schemars(schema_with = "quantities")]
    #[serde(deserialize_with = "numbers_or_strings")]
    pub min_resources: Resources,
    /// How long a gang that was bound in part may take to reach its minimum, before it lets go. 60 if unset.
    pub schedule_timeout_seconds: Option<i32>,
}

/// How far a gang has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(description = "")]
#[serde(default)]
pub struct PodGroupStatus {
    /// Pending, Scheduling once the minimum is bound, Running once it runs, and at last Finished or Failed.
    pub phase: String,
    /// How many members are running.
    pub running: i32,
    /// How many members have succeeded.
    pub succeeded: i32,
    /// How many members have failed.
    pub failed: i32,
    /// What the group is waiting for.
    pub message: String,
}

impl PodGroup {
    pub(super) fn new(metadata: Header, spec: PodGroupSpec) -> Self {
        Self { metadata, spec, status: PodGroupStatus::default(), is_unreadable: false }
    }

    /// For one that cannot be read whole. No member is placed, and none is preempted without the others.
    pub(crate) fn with_only_its_name(json: &str) -> Option<Self> {
        let MetaOnly { metadata } = serde_json::from_str(json).ok()?;
        let spec = PodGroupSpec { min_member: i32::MAX, ..PodGroupSpec::default() };
        Some(Self { is_unreadable: true, ..Self::new(Header::of(&metadata), spec) })
    }

    /// How many members must be placed together.
    pub fn minimum(&self) -> usize {
        usize::try_from(self.spec.min_member).unwrap_or(0).max(1)
    }

    /// The CustomResourceDefinition of PodGroup.
    pub fn definition() -> Value {
        let columns = [
            ("Phase", "string", ".status.phase"),
            ("MinMember", "integer", ".spec.minMember"),
            ("Running", "integer", ".status.running"),
            ("Message", "string", ".status.message"),
        ];
        definition::<Self>(Self::KIND, ["pg", "pgs"], &columns)
    }
}
