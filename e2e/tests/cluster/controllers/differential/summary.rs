//! What is compared.

use std::collections::BTreeMap;

use podpath_objects::json::{items, merged};
use serde_json::{Value, json};

use super::steps::classes;
use crate::controllers::mirror::{Fields, View};

/// None while the controllers are plainly not done.
pub(super) fn if_settled(view: &View) -> Option<Value> {
    is_settled(view).then(|| summary(view))
}

/// All that must agree. Sets go by their images, since the two hash differently.
fn summary(view: &View) -> Value {
    let status = |object: &Value| {
        let mut status = object["status"].clone();
        let describe = |condition: &Value| {
            let message = condition.text("/message").to_owned();
            let message = view.sets().fold(message, |text, set| text.replace(set.name(), set.image()));
            // A message may outlive the set that it names.
            let message = if message.contains("\"web-") { "of a deleted set".to_owned() } else { message };
            (condition.text("/type").to_owned(), json!([condition["status"], condition["reason"], message]))
        };
        let conditions: BTreeMap<_, _> = items(&status["conditions"]).map(describe).collect();
        status = merged(status, json!({"conditions": null}));
        json!({"counts": status, "conditions": conditions, "annotations": object["metadata"]["annotations"]})
    };
    let set = |set: &Value| {
        let mut summary = status(set);
        // How many steps a set took to its size is a matter of timing.
        summary["counts"]["observedGeneration"] = set.is_observed().into();
        (set.image().to_owned(), json!([set["spec"]["replicas"], summary]))
    };
    let sets: BTreeMap<_, _> = view.sets().map(set).collect();
    json!({
        "image": view.deployment().image(),
        "deployment": status(view.deployment()),
        "count": view.sets().count(),
        "sets": sets,
        "pods": classes(view),
    })
}

/// Whether all statuses are true, and no pod waits to be adopted or released.
fn is_settled(view: &View) -> bool {
    let is_selected = |pod: &Value| {
        view.sets().any(|set| set["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"])
    };
    view.is_consistent() && view.pods().all(|pod| is_selected(pod) != pod.controller().is_empty())
}
