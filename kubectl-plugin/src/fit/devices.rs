//! The DeviceClasses and resource claims that the files, and their pods, would add.

use std::collections::HashMap;

use anyhow::{Context, Result};
use podpath_kit::json::{items, merged, text};
use podpath_kit::object::Kind;
use podpath_kit::watch::Watched;
use rust_scheduler::core::State;
use rust_scheduler::core::model::{Input, Pod};
use serde_json::{Value, json};

use super::workload::Workload;
use crate::cluster::Cluster;
use crate::placement::World;

const CLAIM: Kind = Kind::new("resource.k8s.io/v1", "ResourceClaim", "resourceclaims");
const TEMPLATE: Kind = Kind::new("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates");

/// The spec of the claim that each template makes, by the template's name.
pub(super) type Templates = HashMap<String, Value>;

/// Puts the files' classes and new claims into the world, and gives each workload its namespace's templates.
pub(super) async fn read(
    objects: &[Value],
    workloads: &mut [Workload],
    cluster: &Cluster,
    world: &mut World,
) -> Result<()> {
    for object in objects.iter().filter(|it| it["kind"] == "DeviceClass" || it["kind"] == CLAIM.name) {
        let kind = text(&object["kind"]);
        let name = text(&object["metadata"]["name"]);
        let namespace = text(&object["metadata"]["namespace"]);
        anyhow::ensure!(
            object["apiVersion"] == CLAIM.api_version,
            "{kind} {name:?} is not of {}",
            CLAIM.api_version
        );
        if kind == CLAIM.name && world.state.has_resource_claim(&(namespace.into(), name.into())) {
            continue;
        }
        let made = merged(object.clone(), json!({"metadata": {"uid": format!("{kind}/{namespace}/{name}")}}));
        let input = Input::read(kind, &made.to_string()).with_context(|| format!("{kind} {name:?}"))?;
        world.state.take_in(input);
    }
    let mut by_namespace = HashMap::new();
    for workload in workloads.iter_mut().filter(|workload| workload.sample.spec.has_resource_claims) {
        let namespace = workload.namespace.clone();
        if !by_namespace.contains_key(&namespace) {
            let listed = cluster.list(TEMPLATE, &namespace, &[]).await.unwrap_or_else(|error| {
                world.notes.push(format!("The {} of {namespace} are left out: {error}", TEMPLATE.plural));
                Vec::new()
            });
            let in_files = objects
                .iter()
                .filter(|it| it["kind"] == TEMPLATE.name && it["metadata"]["namespace"] == namespace);
            let entry = |template: &Value| {
                (text(&template["metadata"]["name"]).to_owned(), template["spec"]["spec"].clone())
            };
            by_namespace
                .insert(namespace.clone(), Templates::from_iter(listed.iter().chain(in_files).map(entry)));
        }
        workload.templates.clone_from(&by_namespace[&namespace]);
    }
    Ok(())
}

/// Does for a pod what kube-controller-manager would. A claim whose template does not exist is not made.
pub(super) fn make_claims(pod: &mut Value, templates: &Templates, state: &mut State) -> Result<()> {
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
            "ownerReferences": [{"kind": Pod::KIND.name, "uid": owner["uid"], "controller": true}],
        });
        let made = json!({"metadata": metadata, "spec": spec}).to_string();
        state.take_in(
            Input::read(CLAIM.name, &made).with_context(|| format!("{} {template:?}", TEMPLATE.name))?,
        );
        statuses.push(json!({"name": claim["name"], "resourceClaimName": name}));
    }
    if !statuses.is_empty() {
        pod["status"] = json!({"resourceClaimStatuses": statuses});
    }
    Ok(())
}
