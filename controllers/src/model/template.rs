//! Pod templates, kept as JSON text so that fields we do not know still reach the pods.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use podpath_objects::labels::{Labels, Selector};
use podpath_objects::names::GENERATED_NAME_ALPHABET;
use podpath_objects::quantity::Quantity;
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(crate) const HASH_LABEL: &str = "pod-template-hash";

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub(crate) struct PodTemplate {
    /// Templates are most of what the controllers hold, and are seldom read.
    compressed: Box<[u8]>,
    digest: OnceLock<Digest>,
    labels: OnceLock<Labels>,
}

impl From<Box<RawValue>> for PodTemplate {
    fn from(text: Box<RawValue>) -> Self {
        let compressed = lz4_flex::block::compress_prepend_size(text.get().as_bytes());
        Self { compressed: compressed.as_slice().into(), digest: OnceLock::new(), labels: OnceLock::new() }
    }
}

/// Equal for templates that mean the same, their hash labels aside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Digest(u128);

impl Digest {
    fn of(text: &str) -> Self {
        let hash = digest(&SHA256, text.as_bytes());
        Self(hash.as_ref().iter().take(16).fold(0, |value, byte| value << 8 | u128::from(*byte)))
    }

    /// The value of the hash label, in stock's alphabet. It must never change for a template, since a
    /// ReplicaSet's name is all that stops it being made twice.
    pub(crate) fn label(self, collisions: Option<i32>) -> String {
        let Self(value) = Self::of(&format!("{self}/{}", collisions.unwrap_or(0)));
        (0..10).map(|place| char::from(b"456789bcdf"[(value / 10u128.pow(place) % 10) as usize])).collect()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SpreadConstraint {
    pub topology_key: String,
    pub when_unsatisfiable: String,
    pub label_selector: Option<Selector>,
    pub match_label_keys: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts<Metadata: Default, Spec: Default> {
    metadata: Metadata,
    spec: Spec,
}

impl PodTemplate {
    pub(crate) fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| {
            let mut template = self.with_hash(None);
            normalise(&mut template, "", "");
            template.sort_all_objects();
            Digest::of(&template.to_string())
        })
    }

    pub(crate) fn labels(&self) -> &Labels {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            labels: Labels,
        }
        self.labels.get_or_init(|| self.parts::<Metadata, serde::de::IgnoredAny>().metadata.labels)
    }

    pub(crate) fn spread_constraints(&self) -> Vec<SpreadConstraint> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            topology_spread_constraints: Vec<SpreadConstraint>,
        }
        self.parts::<serde::de::IgnoredAny, Spec>().spec.topology_spread_constraints
    }

    /// The template with this hash label, or with none.
    pub(crate) fn with_hash(&self, hash: Option<&str>) -> Value {
        let others = self.labels().iter().filter(|(key, _)| *key != HASH_LABEL);
        let labels: Labels = others.chain(hash.map(|hash| (HASH_LABEL, hash))).collect();
        let mut template: serde_json::Map<_, _> = self.read();
        if let Value::Object(metadata) = template.entry("metadata").or_insert(json!({})) {
            metadata.insert("labels".into(), json!(labels));
        }
        template.into()
    }

    pub(crate) fn new_pod(&self, set_name: &str, owner: OwnerReference) -> NewPod {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Inherited {
            labels: Option<BTreeMap<String, String>>,
            annotations: Option<BTreeMap<String, String>>,
            finalizers: Option<Vec<String>>,
        }
        let Parts::<Inherited, Box<RawValue>> { metadata: inherited, spec } = self.parts();
        let metadata = ObjectMeta {
            generate_name: Some(format!("{set_name}-")),
            labels: inherited.labels,
            annotations: inherited.annotations,
            finalizers: inherited.finalizers,
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        };
        NewPod { metadata: Box::new(metadata), spec }
    }

    fn parts<M: Default + DeserializeOwned, S: Default + DeserializeOwned>(&self) -> Parts<M, S> {
        self.read()
    }

    fn read<T: Default + DeserializeOwned>(&self) -> T {
        let text = lz4_flex::block::decompress_size_prepended(&self.compressed).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }
}

/// Drops nulls and empty lists, and writes each quantity in one way.
fn normalise(value: &mut Value, parent: &str, key: &str) {
    match value {
        Value::Object(fields) => {
            fields
                .retain(|_, field| !field.is_null() && field.as_array().is_none_or(|list| !list.is_empty()));
            let is_free_text = matches!(key, "labels" | "annotations" | "nodeSelector" | "matchLabels");
            if !is_free_text && !matches!(key, "options" | "volumeAttributes") {
                fields.iter_mut().for_each(|(name, field)| normalise(field, key, name));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(item, parent, key)),
        Value::String(text)
            if matches!(parent, "limits" | "requests" | "overhead")
                || matches!(key, "sizeLimit" | "divisor") =>
        {
            if let Ok(quantity) = text.parse::<Quantity>() {
                *text = format!("{}/{}m", quantity.units(), quantity.millis());
            }
        }
        _ => {}
    }
}

/// A pod made from a template, which lacks only its name.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct NewPod {
    metadata: Box<ObjectMeta>,
    spec: Box<RawValue>,
}

impl NewPod {
    /// A name such as the apiserver would generate.
    pub(crate) fn new_name(&self) -> String {
        const ALPHABET: &[u8] = GENERATED_NAME_ALPHABET.as_bytes();
        let prefix = self.metadata.generate_name.as_deref().unwrap_or_default();
        let suffix = (0..5).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]));
        prefix.chars().take(58).chain(suffix).collect()
    }

    pub(crate) fn named(&self, name: &str) -> Self {
        let mut pod = self.clone();
        pod.metadata.name = Some(name.to_owned());
        pod
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::read;

    #[test]
    fn templates_are_compared_by_meaning() {
        let memory =
            |amount| json!({"spec": {"containers": [{"resources": {"limits": {"memory": amount}}}]}});
        let labels = |labels| json!({"metadata": {"labels": labels}});
        let spec = |spec| json!({"spec": spec});
        for (rule, a, b, same) in [
            ("quantities by value", memory("1Gi"), memory("1073741824"), true),
            ("other quantities", memory("1Gi"), memory("1G"), false),
            ("the hash label", labels(json!({HASH_LABEL: "x"})), json!({}), true),
            ("a label is text", labels(json!({"divisor": "1k"})), labels(json!({"divisor": "1000"})), false),
            ("empty lists and nulls", spec(json!({"volumes": [], "a": null})), spec(json!({})), true),
            ("an empty struct", spec(json!({"affinity": {}})), spec(json!({})), false),
            ("list order", spec(json!({"a": [1, 2]})), spec(json!({"a": [2, 1]})), false),
            ("unknown fields", spec(json!({"future": 1})), spec(json!({"future": 2})), false),
        ] {
            assert_eq!(read::<PodTemplate>(&a).digest() == read::<PodTemplate>(&b).digest(), same, "{rule}");
        }
    }

    #[test]
    fn the_hash_label_never_changes() {
        let digest = read::<PodTemplate>(&json!({"spec": {"containers": [{"image": "a"}]}})).digest();
        assert_eq!([digest.label(None), digest.label(Some(1))], ["c9c444d695", "66cdf877bb"]);
    }

    #[test]
    fn a_pod_gets_all_of_the_template() {
        let metadata =
            json!({"name": "x", "labels": {"a": "b"}, "annotations": {"c": "\""}, "finalizers": ["e/f"]});
        let template: PodTemplate = read(&json!({"metadata": metadata, "spec": {"future": [1]}}));
        let new_pod = template.new_pod(&"s".repeat(70), OwnerReference::default());
        let name = new_pod.new_name();
        let pod = json!(new_pod.named(&name));
        assert_eq!((name.len(), &pod["metadata"]["name"]), (63, &json!(name)));
        assert_eq!(pod["spec"], json!({"future": [1]}));
        for field in ["labels", "annotations", "finalizers"] {
            assert_eq!(pod["metadata"][field], metadata[field]);
        }
    }
}
