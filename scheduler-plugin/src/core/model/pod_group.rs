//! The PodGroup API of scheduler-plugins, and its CustomResourceDefinition.

use podpath_kit::labels::Labels;
use podpath_kit::object::{Kind, Meta, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::native_group::native_name;
use super::wire::SchedulingGroup;
use super::{Header, Pod, Resources, Text};

/// A pod joins the group that this label names, in its own namespace.
const POD_GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";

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
    /// Has no effect on rust-scheduler, under which no member holds a node while it waits.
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

/// The rest of a PodGroup's status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct FinalCounts {
    pub succeeded: usize,
    pub failed: usize,
}

pub(super) fn labelled_group(labels: &Labels) -> Option<&str> {
    labels.get(POD_GROUP_LABEL).filter(|name| !name.is_empty())
}

impl Pod {
    /// The PodGroup that the pod's label names, or its `spec.schedulingGroup`. The name of the latter starts
    /// with `scheduling.k8s.io/`.
    pub fn group(&self) -> Option<super::Key> {
        let name = match labelled_group(&self.identity.labels) {
            Some(name) => name.into(),
            None => self.extras()?.group.clone()?,
        };
        Some((self.metadata.namespace.clone(), name))
    }
}

/// A pod that names a PodGroup, in any phase. It is all that is known of one that has finished.
#[derive(Debug, Deserialize)]
pub(crate) struct Member {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: MemberSpec,
    #[serde(default)]
    pub status: MemberStatus,
}

/// Any pod, since no selector finds those that have a `spec.schedulingGroup`.
#[derive(Debug, Deserialize)]
pub(crate) struct AnyMember(pub Member);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MemberSpec {
    pub scheduler_name: Text,
    scheduling_group: SchedulingGroup,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct MemberStatus {
    pub phase: String,
}

impl Member {
    pub(crate) fn is_native(&self) -> bool {
        self.spec.scheduling_group.pod_group_name.is_some()
    }

    pub(crate) fn group(&self) -> Option<super::Key> {
        let name = match labelled_group(&self.metadata.labels) {
            Some(name) => name.into(),
            None => native_name(self.spec.scheduling_group.pod_group_name.as_ref()?),
        };
        Some(((*self.metadata.namespace).into(), name))
    }
}

impl Watched for Member {
    const KIND: Kind = Kind::POD;
    const LABEL_SELECTOR: &str = POD_GROUP_LABEL;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

impl Watched for AnyMember {
    const KIND: Kind = Kind::POD;

    fn uid(&self) -> Uid {
        self.0.uid()
    }

    fn version(&self) -> Version {
        self.0.version()
    }
}

impl PodGroup {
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
        let mut schema = schema.to_value();
        for name in ["succeeded", "failed"] {
            let description = format!("How many members have {name}.");
            schema["properties"]["status"]["properties"][name] =
                json!({"description": description, "format": "int32", "type": "integer"});
        }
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
