//! What admission reads beside an object: its namespace, service accounts, LimitRanges and classes.

use std::collections::{HashMap, HashSet};

use podpath_objects::names::ENFORCE_LABEL;
use podpath_rules::classes::Classes;
use podpath_rules::limit_range::{LimitRange, LimitRanges};
use podpath_schema::defaults;
use serde::Deserialize;
use serde_json::{Value, json};

use super::flags::CheckArgs;
use super::token;
use crate::decide::STOCK_ENFORCE_LABEL;
use crate::json::{drop_nulls, set_default, text};

#[derive(Default)]
pub(super) struct Surroundings {
    namespaces: HashMap<String, Value>,
    /// By namespace and name: the service accounts whose pods get no token.
    tokenless: HashSet<[String; 2]>,
    /// By namespace.
    ranges: HashMap<String, LimitRanges>,
    classes: Classes,
}

impl Surroundings {
    /// Takes note of an object if admission reads its kind. A later one replaces its namesake.
    pub(super) fn learn(&mut self, object: &Value, usual_namespace: &str) {
        let metadata = &object["metadata"];
        let name = text(&metadata["name"]).to_owned();
        let namespace =
            metadata["namespace"].as_str().filter(|named| !named.is_empty()).unwrap_or(usual_namespace);
        match (text(&object["apiVersion"]), text(&object["kind"])) {
            ("v1", "Namespace") => drop(self.namespaces.insert(name, object.clone())),
            ("v1", "ServiceAccount") => {
                let account = [namespace.to_owned(), name];
                if object["automountServiceAccountToken"] == false {
                    self.tokenless.insert(account);
                } else {
                    self.tokenless.remove(&account);
                }
            }
            ("v1", "LimitRange") => {
                let ranges = &mut self.ranges.entry(namespace.to_owned()).or_default().0;
                ranges.retain(|range| *range.metadata.name != name);
                ranges.extend(LimitRange::deserialize(&body(object, namespace)));
            }
            ("scheduling.k8s.io/v1", "PriorityClass") => keep(&mut self.classes.priority, object),
            ("node.k8s.io/v1", "RuntimeClass") => keep(&mut self.classes.runtime, object),
            ("storage.k8s.io/v1", "StorageClass") => keep(&mut self.classes.storage, object),
            _ => {}
        }
    }

    pub(super) fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.contains_key(name)
    }

    /// Does what the apiserver's own admission plugins do by these objects. Says why a LimitRange refuses the object.
    pub(super) fn admit(&self, object: &mut Value, namespace: &str) -> Result<(), String> {
        if object["apiVersion"] != "v1" || !object["spec"].is_object() {
            return Ok(());
        }
        let ranges = self.ranges.get(namespace);
        if object["kind"] == "PersistentVolumeClaim" {
            self.classes.fill_claim(object);
            return ranges.map_or(Ok(()), |ranges| ranges.check_claim(&object["spec"]));
        }
        if object["kind"] != "Pod" {
            return Ok(());
        }
        let account = [namespace, text(&object["spec"]["serviceAccountName"])].map(str::to_owned);
        token::mount(object, !self.tokenless.contains(&account));
        // A class that is not among the files may well be in the cluster.
        _ = self.classes.fill_pod(&mut object["spec"]);
        let Some(ranges) = ranges else { return Ok(()) };
        ranges.fill(&mut object["spec"]);
        ranges.check_pod(&object["spec"])
    }

    /// With the labels that the flags give it.
    pub(super) fn namespace(&self, name: &str, args: &CheckArgs) -> Value {
        if name.is_empty() {
            return Value::Null;
        }
        let mut namespace = match self.namespaces.get(name) {
            Some(given) => given.clone(),
            None => json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        };
        let mut labels = namespace["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        labels.extend(args.namespace_label.iter().map(|(key, value)| (key.clone(), json!(value))));
        if let Some(standard) = args.level {
            labels.remove(STOCK_ENFORCE_LABEL);
            labels.insert(ENFORCE_LABEL.to_owned(), standard.level_name().into());
            labels.insert(format!("{ENFORCE_LABEL}-version"), standard.version().into());
        } else if !args.cluster && !labels.contains_key(STOCK_ENFORCE_LABEL) {
            labels.entry(ENFORCE_LABEL).or_insert("baseline".into());
        }
        namespace["metadata"]["labels"] = labels.into();
        drop_nulls(&mut namespace);
        defaults::apply(&mut namespace);
        namespace
    }
}

/// Without the metadata that only a stored object has in a form that can be read.
fn body(object: &Value, namespace: &str) -> Value {
    let mut body = object.clone();
    let metadata = &object["metadata"];
    body["metadata"] = json!({"name": metadata["name"], "annotations": metadata["annotations"], "creationTimestamp": metadata["creationTimestamp"]});
    set_default(&mut body, &["metadata", "namespace"], namespace);
    drop_nulls(&mut body);
    body
}

/// One that cannot be read is named when it is judged itself.
fn keep<Class: serde::de::DeserializeOwned>(classes: &mut Option<Vec<Class>>, object: &Value) {
    classes.get_or_insert_default().extend(Class::deserialize(body(object, "")));
}
