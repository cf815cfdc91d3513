//! What Deployments, StatefulSets and DaemonSets have in common. Of one that has not opted in, only the metadata is read.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use podpath_objects::object::{Kind, Meta, Reference, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_rules::workload::pod_from_template;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::puller::Template;

/// One that has opted in, and has images to pull.
pub(super) struct Workload {
    pub reference: Reference,
    pub selector: LabelSelector,
    /// Whether a new pod may go to another node than the one that it replaces.
    pub pods_move: bool,
    pub template: Template,
}

/// A version of any workload.
pub(super) struct Sighting {
    pub uid: Uid,
    version: Version,
    pub opted_in: Option<Box<Workload>>,
    /// Its controller says that every pod is of the present template.
    pub is_at_rest: bool,
}

#[derive(Deserialize)]
struct Head {
    metadata: Meta<Annotations>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "podpath.dev/pull-ahead")]
    pull_ahead: Option<String>,
}

/// A DaemonSet has other names for the same counts.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    #[serde(alias = "currentNumberScheduled")]
    replicas: i32,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: i32,
}

impl Sighting {
    fn read(kind: Kind, json: &str) -> serde_json::Result<Self> {
        let Head { metadata } = serde_json::from_str(json)?;
        let sighting =
            Self { uid: metadata.uid, version: metadata.resource_version, opted_in: None, is_at_rest: false };
        if metadata.annotations.pull_ahead.as_deref() != Some("true") || metadata.deletion_timestamp.is_some()
        {
            return Ok(sighting);
        }
        let mut object: Value = serde_json::from_str(json)?;
        // The items of a list have neither.
        object["apiVersion"] = kind.api_version.into();
        object["kind"] = kind.name.into();
        let spec = PodSpec::deserialize(&pod_from_template(&object).unwrap_or_default()["spec"])?;
        let selector = LabelSelector::deserialize(&object["spec"]["selector"])?;
        let status = Option::<Status>::deserialize(&object["status"])?.unwrap_or_default();
        let pods_move = kind != Kind::DAEMON_SET && spec.node_name.is_none();
        let workload = |template| {
            Box::new(Workload { reference: metadata.reference(kind), selector, pods_move, template })
        };
        Ok(Self {
            opted_in: Template::of(&spec).map(workload),
            is_at_rest: status.observed_generation >= metadata.generation
                && status.updated_replicas >= status.replicas,
            ..sighting
        })
    }
}

/// A sighting of the kind `K`, as a watch reads it.
pub(super) struct OfKind<K>(pub Sighting, PhantomData<fn() -> K>);

impl<K: k8s_openapi::Resource + 'static> Watched for OfKind<K> {
    const KIND: Kind = Kind::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT);
    // With its last applied configuration, a workload is as large as two pods.
    const PAGE_SIZE: u16 = 100;

    fn uid(&self) -> Uid {
        self.0.uid
    }

    fn version(&self) -> Version {
        self.0.version
    }

    fn read(json: &str) -> serde_json::Result<Self> {
        Ok(Self(Sighting::read(Self::KIND, json)?, PhantomData))
    }
}

impl<'de, K: k8s_openapi::Resource + 'static> Deserialize<'de> for OfKind<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
    }
}

/// A workload that has opted in, and is in the middle of a rollout unless `more` says otherwise.
#[cfg(test)]
pub(super) fn sighting(kind: Kind, more: Value) -> Sighting {
    let annotations = serde_json::json!({podpath_objects::names::PULL_AHEAD_ANNOTATION: "true"});
    let workload = serde_json::json!({
        "metadata": {"namespace": "shop", "name": "web", "uid": "web", "generation": 2, "annotations": annotations},
        "spec": {"selector": {}, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}},
    });
    Sighting::read(kind, &podpath_objects::json::merged(workload, more).to_string()).unwrap()
}

#[cfg(test)]
mod tests {
    use podpath_rules::node::takes;
    use serde_json::json;

    use super::*;
    use crate::read;

    #[test]
    fn nothing_is_kept_of_a_workload_that_has_not_opted_in() {
        for (metadata, is_kept) in [
            (json!({}), true),
            (json!({"annotations": {"podpath.dev/pull-ahead": "false"}}), false),
            (json!({"annotations": {"podpath.dev/pull-ahead": null}}), false),
            (json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), false),
        ] {
            let sighting = sighting(Kind::DEPLOYMENT, json!({"metadata": metadata}));
            assert_eq!(sighting.opted_in.is_some(), is_kept, "{metadata}");
        }
    }

    #[test]
    fn a_workload_is_at_rest_once_its_controller_has_updated_every_pod() {
        #[rustfmt::skip]
        let cases = [
            (Kind::DEPLOYMENT, json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3}), true),
            (Kind::DEPLOYMENT, json!({"observedGeneration": 1, "replicas": 3, "updatedReplicas": 3}), false),
            (Kind::STATEFUL_SET, json!({"observedGeneration": 2, "replicas": 3}), false),
            (Kind::DAEMON_SET, json!({"observedGeneration": 2, "currentNumberScheduled": 3, "updatedNumberScheduled": 3}), true),
            (Kind::DAEMON_SET, json!({"observedGeneration": 2, "currentNumberScheduled": 3, "updatedNumberScheduled": 2}), false),
        ];
        for (kind, status, expected) in cases {
            assert_eq!(sighting(kind, json!({"status": status})).is_at_rest, expected, "{status}");
        }
    }

    #[test]
    fn only_a_daemon_sets_puller_goes_to_a_cordoned_node() {
        let cordoned = read(&json!({"metadata": {}, "spec": {"unschedulable": true}}));
        for (kind, expected) in [(Kind::DAEMON_SET, true), (Kind::DEPLOYMENT, false)] {
            let workload = sighting(kind, json!({})).opted_in.unwrap();
            assert_eq!(takes(&cordoned, workload.template.spec()), expected, "{}", kind.name);
        }
    }
}
