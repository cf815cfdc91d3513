//! The DeviceClasses and resource claims that the files, and their pods, would add.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::Kind;
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::Object;
use podpath_scheduler_core::state::Trial;
use serde_json::{Value, json};

/// The spec of the claim that each ResourceClaimTemplate of one namespace makes, by the template's name.
pub(super) type Templates = HashMap<String, Value>;

pub(super) fn templates<'a>(objects: impl Iterator<Item = &'a Value>) -> Templates {
    objects
        .map(|template| (text(&template["metadata"]["name"]).to_owned(), template["spec"]["spec"].clone()))
        .collect()
}

/// Adds `object` if it is a DeviceClass, or a ResourceClaim that the cluster lacks.
pub(super) fn add_class_or_claim(object: &Value, state: &mut State) -> Result<()> {
    let Some(kind) =
        [Kind::DEVICE_CLASS, Kind::RESOURCE_CLAIM].into_iter().find(|kind| object["kind"] == kind.name)
    else {
        return Ok(());
    };
    let name = text(&object["metadata"]["name"]);
    let namespace = text(&object["metadata"]["namespace"]);
    let title = format!("{} {name:?}", kind.name);
    ensure!(object["apiVersion"] == kind.api_version, "{title} is not of {}", kind.api_version);
    if kind == Kind::DEVICE_CLASS || !state.has_resource_claim(&(namespace.into(), name.into())) {
        let made =
            merged(object.clone(), json!({"metadata": {"uid": format!("{}/{namespace}/{name}", kind.name)}}));
        state.apply(Object::from_manifest(&made).context(title)?);
    }
    Ok(())
}

/// Does for a pod what kube-controller-manager would. A claim whose template does not exist is not made.
pub(super) fn make_claims(pod: &mut Value, templates: &Templates, trial: &mut Trial) -> Result<()> {
    let mut statuses = Vec::new();
    for claim in items(&pod["spec"]["resourceClaims"]) {
        let template = text(&claim["resourceClaimTemplateName"]);
        let Some(spec) = templates.get(template) else { continue };
        let owner = &pod["metadata"];
        let name = format!("{} of {}", text(&claim["name"]), text(&owner["uid"]));
        let metadata = json!({
            "namespace": owner["namespace"],
            "name": name,
            "uid": name,
            "ownerReferences": [{"kind": Kind::POD.name, "uid": owner["uid"], "controller": true}],
        });
        let made = serde_json::from_str(&json!({"metadata": metadata, "spec": spec}).to_string());
        trial.set_resource_claim(made.with_context(|| format!("ResourceClaimTemplate {template:?}"))?);
        statuses.push(json!({"name": claim["name"], "resourceClaimName": name}));
    }
    if !statuses.is_empty() {
        pod["status"] = json!({"resourceClaimStatuses": statuses});
    }
    Ok(())
}
