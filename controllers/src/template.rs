//! Pod templates, kept as JSON so that fields we do not know still reach the pods.

use serde::Deserialize;
use serde_json::{Value, json};

pub const HASH_LABEL: &str = "pod-template-hash";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Template(Value);

impl Template {
    /// Whether the two make the same pods, their hash labels aside.
    pub fn same_as(&self, other: &Self) -> bool {
        self.with_hash("") == other.with_hash("")
    }

    /// Depends only on the template, since a ReplicaSet's name is all that stops it being made twice.
    pub fn hash(&self) -> String {
        let text = self.0.to_string();
        let fnv = text
            .bytes()
            .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        fnv.to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
    }

    pub fn with_hash(&self, hash: &str) -> Value {
        let mut template = self.0.clone();
        if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
            labels.insert(HASH_LABEL.to_owned(), hash.into());
        } else if let Some(template) = template.as_object_mut() {
            template.entry("metadata").or_insert(json!({}))["labels"] = json!({HASH_LABEL: hash});
        }
        template
    }

    /// A pod from this template, still without a name.
    pub fn pod(&self, generate_name: &str, owner: Value) -> Value {
        let from = &self.0["metadata"];
        let metadata = json!({
            "generateName": generate_name,
            "labels": from["labels"],
            "annotations": from["annotations"],
            "finalizers": from["finalizers"],
            "ownerReferences": [owner],
        });
        json!({"metadata": metadata, "spec": self.0["spec"]})
    }
}
