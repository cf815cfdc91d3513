//! The policies and exemptions of podpath's webhook, where a cluster calls it.

use anyhow::{Context, Result};
use podpath_objects::json::{items, text};
use podpath_objects::names::GROUP;
use podpath_objects::object::Kind;
use podpath_objects::text::some_of;
use serde_json::Value;

use super::Report;
use super::cluster::{Cluster, SOURCE};
use crate::policy::Files;
use crate::policy::document::Document;
use crate::webhooks::POLICIES_SUFFIX;

/// The chart's names.
const STATEFUL_SET: &str = "podpath-webhook";
const VOLUME: &str = "policies";
const CONFIG_MAP: &str = "podpath-policies";
const USUAL_NAMESPACE: &str = "podpath-system";

pub(super) fn documents(cluster: &Cluster, report: &mut Report) -> Vec<Document> {
    read(cluster, report).unwrap_or_else(|error| {
        report.not_judged.push(format!("the policies of podpath's webhook are left out: {error:#}"));
        Vec::new()
    })
}

fn read(cluster: &Cluster, report: &mut Report) -> Result<Vec<Document>> {
    let mut webhooks = Vec::new();
    for kind in [Kind::VALIDATING_WEBHOOK_CONFIGURATION, Kind::MUTATING_WEBHOOK_CONFIGURATION] {
        webhooks.extend(list(cluster, kind, ["", ""])?.iter().flat_map(|it| items(&it["webhooks"])).cloned());
    }
    let name = |webhook: &Value| text(&webhook["name"]).to_owned();
    // The scheduler's arbiter is asked about no object that a file can hold.
    webhooks.retain(|it| !name(it).ends_with(&format!(".arbiter.{GROUP}")));
    let (ours, others): (Vec<_>, Vec<_>) =
        webhooks.iter().partition(|it| name(it).ends_with(&format!(".{GROUP}")));
    if !others.is_empty() {
        let names: Vec<_> = others.into_iter().map(name).collect();
        report.warnings.push(format!("the cluster's other webhooks are not called: {}", some_of(&names, 3)));
    }
    let Some(first) = ours.first() else { return Ok(Vec::new()) };

    let namespace = first["clientConfig"]["service"]["namespace"].as_str().unwrap_or(USUAL_NAMESPACE);
    let sets = list(cluster, Kind::STATEFUL_SET, [namespace, STATEFUL_SET])?;
    let mut volumes = sets.iter().flat_map(|set| items(&set["spec"]["template"]["spec"]["volumes"]));
    let mounted =
        volumes.find(|volume| volume["name"] == VOLUME).and_then(|it| it["configMap"]["name"].as_str());
    let map_name = mounted.unwrap_or(CONFIG_MAP);
    let found = list(cluster, Kind::CONFIG_MAP, [namespace, map_name])?.pop();
    let has_policies = ours.iter().any(|it| name(it).ends_with(&format!("{POLICIES_SUFFIX}.{GROUP}")));
    if found.is_none() && !has_policies {
        return Ok(Vec::new());
    }
    let map = found.with_context(|| format!("there is no ConfigMap {namespace}/{map_name}"))?;
    let files = map["data"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| podpath_manifests::is_manifest(name.as_ref()));
    let files = files
        .map(|(name, content)| (format!("{SOURCE} {map_name}/{name}"), text(content).as_bytes().to_vec()));
    Files(files.collect()).documents()
}

fn list(cluster: &Cluster, kind: Kind, place: [&str; 2]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    if let Some(resource) = cluster.resource(kind.group(), kind.name) {
        cluster.each(resource, place, |object| objects.push(object))?;
    }
    Ok(objects)
}
