//! What admission gives a pod or a claim from its PriorityClass, RuntimeClass or StorageClass.

use anyhow::{Context, Result};
use podpath_objects::json::{items, merged, set_default};
use podpath_objects::labels::Labels;
use podpath_objects::object::Meta;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    metadata: Meta,
    value: i32,
    global_default: bool,
    preemption_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    metadata: Meta,
    overhead: Overhead,
    scheduling: Scheduling,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scheduling {
    node_selector: Labels,
    tolerations: Vec<Value>,
}

#[derive(Deserialize)]
pub struct StorageClass {
    metadata: Meta<StorageAnnotations>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StorageAnnotations {
    #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
    is_default: String,
}

/// A kind that could not be listed is none, and adds nothing. Of two classes with one name, the later wins.
#[derive(Default)]
pub struct Classes {
    pub priority: Option<Vec<PriorityClass>>,
    pub runtime: Option<Vec<RuntimeClass>>,
    pub storage: Option<Vec<StorageClass>>,
}

impl Classes {
    /// An error if the pod names a class that does not exist. `spec` must be an object.
    pub fn fill_pod(&self, spec: &mut Value) -> Result<()> {
        let priority =
            named(&self.priority, |class| &class.metadata, &spec["priorityClassName"], "PriorityClass")?;
        if let Some(class) = priority.or(self.priority.iter().flatten().find(|class| class.global_default)) {
            spec["priorityClassName"] = json!(class.metadata.name);
            spec["priority"] = json!(class.value);
            spec["preemptionPolicy"] =
                json!(class.preemption_policy.as_deref().unwrap_or("PreemptLowerPriority"));
        }
        if let Some(class) =
            named(&self.runtime, |class| &class.metadata, &spec["runtimeClassName"], "RuntimeClass")?
        {
            if let Some(overhead) = &class.overhead.pod_fixed {
                spec["overhead"] = overhead.clone();
            }
            spec["nodeSelector"] = merged(spec["nodeSelector"].take(), json!(class.scheduling.node_selector));
            spec["tolerations"] =
                items(&spec["tolerations"]).chain(&class.scheduling.tolerations).cloned().collect();
        }
        Ok(())
    }

    /// Gives a claim that names no class the newest default one.
    pub fn fill_claim(&self, claim: &mut Value) {
        let defaults = self.storage.iter().flatten().map(|class| &class.metadata);
        let defaults = defaults.filter(|class| class.annotations.is_default == "true");
        // A class from a file has no time yet, and would be the newest.
        if let Some(class) =
            defaults.max_by_key(|class| (class.creation_timestamp.is_none(), class.creation_timestamp))
        {
            set_default(claim, &["spec", "storageClassName"], &*class.name);
        }
    }
}

fn named<'a, Class>(
    classes: &'a Option<Vec<Class>>,
    metadata: fn(&Class) -> &Meta,
    name: &Value,
    kind: &str,
) -> Result<Option<&'a Class>> {
    let (Some(classes), Some(name)) = (classes, name.as_str().filter(|name| !name.is_empty())) else {
        return Ok(None);
    };
    let found = classes.iter().rfind(|class| *metadata(class).name == *name);
    found.map(Some).with_context(|| format!("there is no {kind} {name:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_gets_the_priority_that_it_names_or_the_default() {
        let priority = json!([{"metadata": {"name": "usual"}, "value": 5, "globalDefault": true}, {"metadata": {"name": "low"}, "value": -1}]);
        let classes = Classes { priority: Option::deserialize(priority).unwrap(), ..Classes::default() };
        for (name, expected) in [
            ("", Ok(json!(5))),
            ("low", Ok(json!(-1))),
            ("high", Err("there is no PriorityClass \"high\"".to_owned())),
        ] {
            let mut spec = json!({"priorityClassName": name, "runtimeClassName": "not listed"});
            let filled = classes.fill_pod(&mut spec).map_err(|error| error.to_string());
            assert_eq!(filled.map(|()| spec["priority"].clone()), expected);
        }
    }
}
