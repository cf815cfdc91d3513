//! Judges what a cluster already holds, as if each object were created again.

use std::collections::HashSet;

use podpath_rules::workload::{WORKLOADS, pod_pointer};
use serde_json::Value;

use super::Report;
use super::cluster::{Cluster, SOURCE};
use super::judge::Judge;
use super::kinds::Resource;
use crate::json::{items, text};
use crate::policy::Policies;

/// What the apiserver adds only after admission.
const ASSIGNED: [&str; 3] = ["managedFields", "resourceVersion", "selfLink"];

pub(super) fn judge(
    cluster: &Cluster,
    policies: &Policies,
    namespace: &str,
    judge: &mut Judge,
    report: &mut Report,
) {
    let mut seen = HashSet::new();
    for resource in &cluster.resources {
        let Resource { group, version, kind, plural, .. } = resource;
        let is_judged = pod_pointer((group, kind)).is_some() || policies.may_cover(group, version, plural);
        let is_in_scope = resource.is_namespaced || namespace.is_empty();
        if !(is_judged && is_in_scope && resource.is_stored && seen.insert((group, plural))) {
            continue;
        }
        report.keep(judge.learn_schemas(cluster, group, version));
        let listed = cluster.each(resource, [namespace, ""], |mut object| {
            if is_history(&object) {
                return;
            }
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.retain(|field, _| !ASSIGNED.contains(&field.as_str()));
            }
            let outcome = report.keep(judge.object(SOURCE.to_owned(), object));
            report.results.extend(outcome);
        });
        report.keep(listed);
    }
}

/// A pod that has ended, or a workload that another one made, such as a Deployment's old ReplicaSet.
fn is_history(object: &Value) -> bool {
    let is_workload = |kind: &Value| WORKLOADS.iter().any(|workload| workload.1 == text(kind));
    if object["kind"] == "Pod" {
        return matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed");
    }
    let mut owners = items(&object["metadata"]["ownerReferences"]);
    is_workload(&object["kind"])
        && owners.any(|owner| owner["controller"] == true && is_workload(&owner["kind"]))
}
