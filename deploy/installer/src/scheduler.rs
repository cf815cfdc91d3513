//! Not leaving pods that name a scheduler which no longer runs.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use podpath_client::watch::until;
use podpath_objects::json::{items, text};
use podpath_objects::names::{SCHEDULER, SCHEDULER_LABEL};
use podpath_objects::object::Kind;
use podpath_objects::text::some_of;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::objects::is_terminating;
use crate::obstacle::{MAX_NAMED, Obstacle, is_overridden};
use crate::release::{PATIENCE, Release, WEBHOOK_CONFIGURATION, delete};

const ROUTING_WEBHOOK: &str = "mutate.podpath.dev";
const PASSES: usize = 3;
/// They replace a deleted pod at no cost. A Job would count it as a failure.
const REPLACING_KINDS: [Kind; 4] =
    [Kind::DAEMON_SET, Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::STATEFUL_SET];
const OTHER_WORKLOAD_KINDS: [Kind; 3] = [Kind::CRON_JOB, Kind::DEPLOYMENT, Kind::JOB];

/// The workloads and pods that need a name which the installed scheduler serves, and which is not among `kept`.
pub(crate) async fn obstacle(release: &Release, kept: &[String]) -> Result<Option<Obstacle>> {
    let installed = release.find::<StatefulSet>(SCHEDULER).await?;
    let Some(installed) = installed.filter(|set| !is_overridden(set)) else { return Ok(None) };
    let mut lost = served_names(release).await?;
    lost.retain(|name| !kept.contains(name));
    if lost.is_empty() {
        return Ok(None);
    }

    let mut needy = Vec::new();
    for kind in REPLACING_KINDS.into_iter().chain(OTHER_WORKLOAD_KINDS) {
        let take = |object: &serde_json::value::RawValue| {
            let object: Value = serde_json::from_str(object.get())?;
            if future_scheduler(kind, &object).is_some_and(|name| lost.contains(name)) {
                let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
                needy.push(format!("{} {namespace}/{name}", kind.name));
            }
            Ok(())
        };
        release
            .client
            .each(kind, "", &[], take)
            .await
            .with_context(|| format!("cannot list {}", kind.plural))?;
    }
    let routed = routed_namespaces(release).await?;
    for name in &lost {
        for pod in waiting_for(name, release).await?.iter().filter(|pod| !can_be_rerouted(pod, &routed)) {
            needy.push(format!("Pod {}/{}", pod.namespace().unwrap_or_default(), pod.name_any()));
        }
    }
    if needy.is_empty() {
        return Ok(None);
    }
    let names = Vec::from_iter(lost).join(" or ");
    let obstacle = Obstacle {
        cause: format!("These name {names}, and would wait for it for ever: {}.", some_of(&needy, MAX_NAMED)),
        remedy: "Take schedulerName out of the templates, and delete the pending pods.".to_owned(),
    };
    Ok(Some(obstacle.with_override(&installed)))
}

async fn served_names(release: &Release) -> Result<BTreeSet<String>> {
    let files =
        release.find::<ConfigMap>(SCHEDULER).await?.and_then(|config| config.data).unwrap_or_default();
    let config = podpath_manifests::settings(files.get("config.yaml").map_or(&[], |text| text.as_bytes()))?;
    let profiles = config.iter().flat_map(|config| items(&config["profiles"]));
    let names: BTreeSet<_> =
        profiles.map(|profile| profile["schedulerName"].as_str().unwrap_or(SCHEDULER).to_owned()).collect();
    Ok(if names.is_empty() { [SCHEDULER.to_owned()].into() } else { names })
}

/// The scheduler of the pods that this workload will make. None if it makes no more, or its owner speaks for it.
fn future_scheduler(kind: Kind, workload: &Value) -> Option<&str> {
    let metadata = &workload["metadata"];
    let is_finished = items(&workload["status"]["conditions"]).any(|condition| {
        kind == Kind::JOB
            && ["Complete", "Failed"].contains(&text(&condition["type"]))
            && condition["status"] == "True"
    });
    let is_a_revision =
        items(&metadata["ownerReferences"]).any(|owner| owner["kind"] == Kind::DEPLOYMENT.name);
    if is_finished || is_a_revision || metadata["deletionTimestamp"].is_string() {
        return None;
    }
    let spec =
        if kind == Kind::CRON_JOB { &workload["spec"]["jobTemplate"]["spec"] } else { &workload["spec"] };
    spec["template"]["spec"]["schedulerName"].as_str()
}

async fn waiting_for(scheduler: &str, release: &Release) -> Result<Vec<Pod>> {
    let fields = format!("spec.nodeName=,status.phase=Pending,spec.schedulerName={scheduler}");
    let mut pods: Vec<Pod> = release.client.all("", &[("fieldSelector", &fields)]).await?;
    pods.retain(|pod| !is_terminating(pod));
    Ok(pods)
}

async fn routed_namespaces(release: &Release) -> Result<HashSet<String>> {
    let labels = format!("{SCHEDULER_LABEL}={SCHEDULER}");
    let namespaces: Vec<Namespace> = release.client.all("", &[("labelSelector", &labels)]).await?;
    Ok(namespaces.iter().map(Namespace::name_any).collect())
}

/// Whether the webhook sent this pod to our scheduler, and a controller would make it again.
fn can_be_rerouted(pod: &Pod, routed_namespaces: &HashSet<String>) -> bool {
    let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
    pod.spec.as_ref().is_some_and(|spec| spec.scheduler_name.as_deref() == Some(SCHEDULER))
        && pod.namespace().is_some_and(|namespace| routed_namespaces.contains(&namespace))
        && controller.is_some_and(|owner| REPLACING_KINDS.iter().any(|kind| kind.name == owner.kind))
}

/// The webhook's first new replica unregisters the routing.
pub(crate) async fn until_routing_ends(release: &Release) -> Result<()> {
    let has_ended = |configuration: Option<&MutatingWebhookConfiguration>| {
        let mut webhooks = configuration.into_iter().flat_map(|found| found.webhooks.iter().flatten());
        !webhooks.any(|webhook| webhook.name == ROUTING_WEBHOOK)
    };
    let configurations = release.cluster_api::<MutatingWebhookConfiguration>();
    let ended = timeout(PATIENCE, until(&configurations, WEBHOOK_CONFIGURATION, has_ended)).await;
    ended.with_context(|| {
        format!("the webhook still routes pods to {SCHEDULER}; see why its pods are not replaced")
    })??;
    Ok(())
}

/// Has the pending pods that were routed to our scheduler made again, for the default one.
pub(crate) async fn delete_routed_pods(release: &Release) -> Result<()> {
    // An apiserver may call a webhook for a moment after it is unregistered, and so route a replacement too.
    for _ in 0..PASSES {
        if !delete_routed_pods_once(release).await? {
            break;
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// Whether there was any.
async fn delete_routed_pods_once(release: &Release) -> Result<bool> {
    let mut has_found_one = false;
    let routed = routed_namespaces(release).await?;
    for pod in waiting_for(SCHEDULER, release).await? {
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        if !can_be_rerouted(&pod, &routed) {
            tracing::warn!(namespace, name, "this pod waits for {SCHEDULER}, which the release does not run");
            continue;
        }
        has_found_one = true;
        // A pod that has changed may have been bound.
        let unchanged = Preconditions { uid: pod.uid(), resource_version: pod.resource_version() };
        let pods = Api::<Pod>::namespaced(release.client.kube(), &namespace);
        match delete(&pods, &name, DeleteParams::default().preconditions(unchanged)).await {
            Err(error) if error.is_conflict() => {}
            outcome => {
                outcome.with_context(|| format!("cannot delete the pending pod {namespace}/{name}"))?
            }
        }
    }
    Ok(has_found_one)
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workload_needs_its_scheduler_while_it_can_make_pods() {
        let template = json!({"spec": {"template": {"spec": {"schedulerName": "ours"}}}});
        let with = |more| merged(template.clone(), more);
        let ended = |kind| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
        let owned_by = |kind| json!({"metadata": {"ownerReferences": [{"kind": kind}]}});
        for (kind, workload, is_needed) in [
            (Kind::DEPLOYMENT, with(json!({"spec": {"replicas": 0}})), true),
            (
                Kind::DEPLOYMENT,
                with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
                false,
            ),
            (Kind::CRON_JOB, json!({"spec": {"jobTemplate": template}}), true),
            (Kind::JOB, with(ended("Suspended")), true),
            (Kind::JOB, with(ended("Complete")), false),
            (Kind::JOB, with(owned_by("JobSet")), true),
            (Kind::REPLICA_SET, with(owned_by("Deployment")), false),
            (Kind::REPLICA_SET, with(owned_by("Rollout")), true),
        ] {
            assert_eq!(future_scheduler(kind, &workload), is_needed.then_some("ours"), "{workload}");
        }
    }

    #[test]
    fn only_a_routed_pod_that_costs_nothing_to_replace_is_deleted() {
        let routed = HashSet::from(["shop".to_owned()]);
        for (namespace, scheduler, owner, is_deleted) in [
            ("shop", SCHEDULER, Some("ReplicaSet"), true),
            ("shop", SCHEDULER, Some("Job"), false),
            ("shop", SCHEDULER, None, false),
            ("shop", "another", Some("ReplicaSet"), false),
            ("lab", SCHEDULER, Some("ReplicaSet"), false),
        ] {
            let owners = Vec::from_iter(owner.map(|kind| json!({"kind": kind, "controller": true})));
            let metadata = json!({"namespace": namespace, "ownerReferences": owners});
            let pod = json!({"metadata": metadata, "spec": {"schedulerName": scheduler}});
            assert_eq!(
                can_be_rerouted(&serde_json::from_value(pod.clone()).unwrap(), &routed),
                is_deleted,
                "{pod}"
            );
        }
    }
}
