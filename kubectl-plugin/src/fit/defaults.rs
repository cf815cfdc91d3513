//! What the apiserver fills in that bears on where a pod fits.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use podpath_kit::json::{items, items_mut};
use podpath_kit::object::Kind;
use serde_json::{Value, json};

const LIMIT_RANGE: Kind = Kind::new("v1", "LimitRange", "limitranges");
const PRIORITY_CLASS: Kind = Kind::new("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
const RUNTIME_CLASS: Kind = Kind::new("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");
const STORAGE_CLASS: Kind = Kind::new("storage.k8s.io/v1", "StorageClass", "storageclasses");
pub(super) const KINDS: [Kind; 4] = [LIMIT_RANGE, PRIORITY_CLASS, RUNTIME_CLASS, STORAGE_CLASS];

/// The objects of [`KINDS`], by the kind's name.
#[derive(Default)]
pub(super) struct Defaults(pub BTreeMap<&'static str, Vec<Value>>);

impl Defaults {
    fn all(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Value> {
        self.0.get(kind.name).into_iter().flatten()
    }

    /// None also if the kind could not be read, which has a note of its own.
    fn named(&self, kind: Kind, name: &Value) -> Result<Option<&Value>> {
        let Some(name) = name.as_str().filter(|name| !name.is_empty() && self.0.contains_key(kind.name))
        else {
            return Ok(None);
        };
        let found = self.all(kind).rfind(|object| object["metadata"]["name"] == name);
        found.map(Some).with_context(|| format!("there is no {} {name:?}", kind.name))
    }

    /// `spec` has been read as a pod's without an error.
    pub(super) fn fill_pod(&self, namespace: &str, spec: &mut Value) -> Result<()> {
        let ranges = self.all(LIMIT_RANGE).filter(|range| range["metadata"]["namespace"] == namespace);
        let ranges: Vec<_> = ranges
            .flat_map(|range| items(&range["spec"]["limits"]))
            .filter(|it| it["type"] == "Container")
            .collect();
        let on_host = spec["hostNetwork"] == true;
        for list in ["initContainers", "containers"] {
            for container in items_mut(spec.get_mut(list)) {
                let mut requests = json!({});
                // Each overrides the one before it.
                let of_ranges = ranges
                    .iter()
                    .flat_map(|range| ["max", "default", "defaultRequest"].map(|key| &range[key]));
                let sources = of_ranges.chain(["limits", "requests"].map(|key| &container["resources"][key]));
                sources
                    .filter(|source| source.is_object())
                    .for_each(|source| json_patch::merge(&mut requests, source));
                let mut limits = json!({});
                let of_ranges = ranges.iter().flat_map(|range| [&range["max"], &range["default"]]);
                for source in of_ranges.chain([&container["resources"]["limits"]]).filter(|it| it.is_object())
                {
                    json_patch::merge(&mut limits, source);
                }
                json_patch::merge(container, &json!({"resources": {"requests": requests, "limits": limits}}));
                items_mut(container.get_mut("ports").filter(|_| on_host))
                    .for_each(|port| json_patch::merge(port, &json!({"hostPort": port["containerPort"]})));
            }
        }
        let global = self.all(PRIORITY_CLASS).find(|class| class["globalDefault"] == true);
        if let Some(class) = self.named(PRIORITY_CLASS, &spec["priorityClassName"])?.or(global) {
            let name = &class["metadata"]["name"];
            let policy = &class["preemptionPolicy"];
            let added =
                json!({"priorityClassName": name, "priority": class["value"], "preemptionPolicy": policy});
            json_patch::merge(spec, &added);
        }
        if let Some(class) = self.named(RUNTIME_CLASS, &spec["runtimeClassName"])? {
            let tolerations: Vec<_> =
                items(&spec["tolerations"]).chain(items(&class["scheduling"]["tolerations"])).collect();
            let selector = class["scheduling"].get("nodeSelector").cloned().unwrap_or_else(|| json!({}));
            let added = json!({"overhead": class["overhead"]["podFixed"], "nodeSelector": selector, "tolerations": tolerations});
            json_patch::merge(spec, &added);
        }
        Ok(())
    }

    pub(super) fn fill_claim(&self, claim: &mut Value) {
        let is_default = |class: &&Value| {
            class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"
        };
        let newest = self
            .all(STORAGE_CLASS)
            .filter(is_default)
            // One from the files has no time yet, and would be the newest.
            .max_by_key(|class| {
                class["metadata"]["creationTimestamp"].as_str().map_or((true, ""), |time| (false, time))
            });
        if let Some(class) = newest.filter(|_| claim["spec"]["storageClassName"].is_null()) {
            json_patch::merge(claim, &json!({"spec": {"storageClassName": class["metadata"]["name"]}}));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_comes_from_the_container_then_its_limit_then_the_range() {
        let limits = json!([{"type": "Container", "default": {"cpu": "3", "memory": "3"}, "defaultRequest": {"memory": "4"}}]);
        let range = json!({"metadata": {"namespace": "shop"}, "spec": {"limits": limits}});
        let defaults = Defaults([(LIMIT_RANGE.name, vec![range]), (PRIORITY_CLASS.name, vec![])].into());
        for (resources, requests) in [
            (json!({}), json!({"cpu": "3", "memory": "4"})),
            (json!({"limits": {"memory": "2"}}), json!({"cpu": "3", "memory": "2"})),
            (json!({"limits": {"cpu": "2"}, "requests": {"cpu": "1"}}), json!({"cpu": "1", "memory": "4"})),
        ] {
            let mut spec = json!({"containers": [{"resources": resources}]});
            defaults.fill_pod("shop", &mut spec).unwrap();
            assert_eq!(spec["containers"][0]["resources"]["requests"], requests);
        }
        let error = defaults.fill_pod("shop", &mut json!({"priorityClassName": "high"})).unwrap_err();
        assert_eq!(error.to_string(), "there is no PriorityClass \"high\"");
    }
}
