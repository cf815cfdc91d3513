//! The PodGroup API of scheduler-plugins, and its CustomResourceDefinition.

use podpath_objects::object::MetaOnly;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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

/// A custom resource keeps `cpu: 8` as the number that it was written as.
fn numbers_or_strings<'de, D: serde::Deserializer<'de>>(amounts: D) -> Result<Resources, D::Error> {
    let mut amounts = serde_json::Map::deserialize(amounts)?;
    amounts
        .values_mut()
        .filter(|amount| amount.is_number())
        .for_each(|amount| *amount = amount.to_string().into());
    Resources::deserialize(amounts).map_err(serde::de::Error::custom)
}

fn quantities(_: &mut SchemaGenerator) -> Schema {
    let pattern = r"^[+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
    json_schema!({"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": pattern}})
}

impl PodGroup {
    /// For one that cannot be read whole. No member is placed, and none is preempted without the others.
    pub(crate) fn with_only_its_name(json: &str) -> Option<Self> {
        let MetaOnly { metadata } = serde_json::from_str(json).ok()?;
        let spec = PodGroupSpec { min_member: i32::MAX, ..PodGroupSpec::default() };
        Some(Self {
            metadata: Header::of(&metadata),
            spec,
            status: PodGroupStatus::default(),
            is_unreadable: true,
        })
    }

    /// How many members must be placed together.
    pub fn minimum(&self) -> usize {
        usize::try_from(self.spec.min_member).unwrap_or(0).max(1)
    }

    /// The CustomResourceDefinition of PodGroup.
    pub fn definition() -> Value {
        let settings = SchemaSettings::openapi3()
            .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
        let without_defaults =
            schemars::transform::RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default")));
        let schema =
            settings.with_transform(without_defaults).into_generator().into_root_schema_for::<Self>();
        let column = |name, kind, path| json!({"name": name, "type": kind, "jsonPath": path});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": "podgroups.scheduling.x-k8s.io",
            },
            "spec": {
                "group": "scheduling.x-k8s.io",
                "scope": "Namespaced",
                "names": {"kind": "PodGroup", "plural": "podgroups", "shortNames": ["pg", "pgs"]},
                "versions": [{
                    "name": "v1alpha1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                    "additionalPrinterColumns": [
                        column("Phase", "string", ".status.phase"),
                        column("MinMember", "integer", ".spec.minMember"),
                        column("Running", "integer", ".status.running"),
                        column("Message", "string", ".status.message"),
                    ],
                }],
            },
        })
    }
}
