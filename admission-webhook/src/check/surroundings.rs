//! What admission reads beside an object: its namespace, and its pod's service account.

use std::collections::{HashMap, HashSet};

use podpath_objects::names::ENFORCE_LABEL;
use podpath_rules::defaults;
use serde_json::{Value, json};

use super::flags::CheckArgs;
use crate::decide::STOCK_ENFORCE_LABEL;
use crate::json::{drop_nulls, text};

#[derive(Default)]
pub(super) struct Surroundings {
    namespaces: HashMap<String, Value>,
    /// By namespace and name: the service accounts whose pods get no token.
    tokenless: HashSet<[String; 2]>,
}

impl Surroundings {
    /// Takes note of a Namespace or a ServiceAccount. A later one replaces its namesake.
    pub(super) fn learn(&mut self, object: &Value, usual_namespace: &str) {
        let metadata = &object["metadata"];
        let name = text(&metadata["name"]).to_owned();
        match (text(&object["apiVersion"]), text(&object["kind"])) {
            ("v1", "Namespace") => drop(self.namespaces.insert(name, object.clone())),
            ("v1", "ServiceAccount") => {
                let account = [metadata["namespace"].as_str().unwrap_or(usual_namespace).to_owned(), name];
                if object["automountServiceAccountToken"] == false {
                    self.tokenless.insert(account);
                } else {
                    self.tokenless.remove(&account);
                }
            }
            _ => {}
        }
    }

    pub(super) fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.contains_key(name)
    }

    pub(super) fn mounts_token(&self, namespace: &str, account: &str) -> bool {
        !self.tokenless.contains(&[namespace.to_owned(), account.to_owned()])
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
        } else if args.policies.is_none() && !args.cluster && !labels.contains_key(STOCK_ENFORCE_LABEL) {
            labels.entry(ENFORCE_LABEL).or_insert("baseline".into());
        }
        namespace["metadata"]["labels"] = labels.into();
        drop_nulls(&mut namespace);
        defaults::apply(&mut namespace);
        namespace
    }
}
