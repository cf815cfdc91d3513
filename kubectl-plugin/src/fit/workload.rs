//! A workload from a manifest, and the pods that its controller would make.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use podpath_kit::json::{items, merged};
use podpath_kit::labels::Selector;
use podpath_kit::uid::Uid;
use rust_scheduler::core::State;
use rust_scheduler::core::model::Pod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::defaults::Defaults;
use super::devices::{self, Templates};
use super::quota::Demand;
use super::storage::{Binder, has_claim};

/// As many pods as Kubernetes supports in a cluster.
pub(super) const MAX_PODS: usize = 150_000;
/// A DaemonSet's pods get these from their controller.
const DAEMON_TOLERATES: [&str; 6] =
    ["not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];

pub(super) struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub replicas: usize,
    /// A replica without its own claims.
    pub sample: Pod,
    /// Those of its namespace, if it has resource claims.
    pub templates: Templates,
    demand: Demand,
    selector: Option<Selector>,
    pod: Value,
    /// Each with the prefix and suffix that make its name of the pod's.
    claims: Vec<(String, String, Value)>,
}

impl Workload {
    /// None for an object that makes no pods.
    pub(super) fn read(object: &Value, namespace: &str, defaults: &Defaults) -> Result<Option<Self>> {
        let kind = object["kind"].as_str().unwrap_or_default();
        let spec = &object["spec"];
        let (owner, replicas) = match (object["apiVersion"].as_str().unwrap_or_default(), kind) {
            ("v1", "Pod") => (&json!({"template": object}), "none"),
            ("apps/v1", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
            | ("v1", "ReplicationController") => (spec, "replicas"),
            ("batch/v1", "Job") => (spec, "parallelism"),
            ("batch/v1", "CronJob") => (&spec["jobTemplate"]["spec"], "parallelism"),
            _ => return Ok(None),
        };
        let number = |key: &str| Option::<usize>::deserialize(&owner[key]).with_context(|| key.to_owned());
        let replicas = number(replicas)?.unwrap_or(1).min(number("completions")?.unwrap_or(usize::MAX));
        ensure!(replicas <= MAX_PODS, "it asks for more than {MAX_PODS} pods");
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        let name = object["metadata"]["name"]
            .as_str()
            .or(object["metadata"]["generateName"].as_str())
            .context("it has no name")?;
        let labels = owner["template"]["metadata"].get("labels").cloned().unwrap_or_else(|| json!({}));
        let mut pod = json!({"metadata": {"namespace": namespace, "labels": labels}, "spec": owner["template"]["spec"]});
        ensure!(
            pod["spec"]["containers"].as_array().is_some_and(|list| !list.is_empty()),
            "its pod has no containers"
        );
        Pod::deserialize(&pod).context("cannot read its pod")?;
        defaults.fill_pod(namespace, &mut pod["spec"])?;
        if kind == "DaemonSet" {
            let added = DAEMON_TOLERATES
                .map(|name| json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists"}));
            pod["spec"]["tolerations"] = items(&pod["spec"]["tolerations"]).chain(&added).cloned().collect();
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (ephemeral, others): (Vec<_>, Vec<_>) =
            items(&pod["spec"]["volumes"]).cloned().partition(|it| it["ephemeral"].is_object());
        pod["spec"]["volumes"] = others.into();
        let of_set = items(&owner["volumeClaimTemplates"])
            .map(|it| (text(&it["metadata"]["name"]) + "-", String::new(), it));
        let of_pod = ephemeral.iter().map(|it| {
            (String::new(), format!("-{}", text(&it["name"])), &it["ephemeral"]["volumeClaimTemplate"])
        });
        let mut claims: Vec<_> = of_set
            .chain(of_pod)
            .map(|(prefix, suffix, it)| (prefix, suffix, json!({"spec": it["spec"]})))
            .collect();
        claims.iter_mut().for_each(|(.., claim)| defaults.fill_claim(claim));
        let sample = Pod::deserialize(merged(pod.clone(), json!({"metadata": {"name": name}})))?;
        let demand = Demand::of_pod(&pod["spec"])?;
        let selector = Selector::deserialize(&owner["selector"]).ok().filter(|selector| !selector.is_empty());
        let kind = kind.to_owned();
        let namespace = namespace.to_owned();
        let name = name.to_owned();
        Ok(Some(Self {
            kind,
            namespace,
            name,
            replicas,
            sample,
            templates: Templates::new(),
            demand,
            selector,
            pod,
            claims,
        }))
    }

    /// Whether `pod` is one of this workload's as it runs now.
    pub(super) fn has(&self, pod: &Pod) -> bool {
        let is_named_after =
            pod.metadata.name.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('-'));
        *pod.metadata.namespace == self.namespace
            && match &self.selector {
                Some(selector) => is_named_after && selector.matches(&pod.identity.labels),
                None => self.kind == "Pod" && *pod.metadata.name == self.name,
            }
    }

    pub(super) fn has_own_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    /// What a replica takes of a quota, with those of its claims that do not exist yet.
    pub(super) fn demand(&self, ordinal: usize, state: &State) -> Demand {
        let mut demand = self.demand.clone();
        for (prefix, suffix, template) in &self.claims {
            if !has_claim(&self.namespace, &format!("{prefix}{}-{ordinal}{suffix}", self.name), state) {
                demand.add_claim(&template["spec"]);
            }
        }
        demand
    }

    /// Makes a replica, and puts the claims that would be made for it into `state`.
    pub(super) fn replica(&self, ordinal: usize, binder: &mut Binder, state: &mut State) -> Result<Arc<Pod>> {
        let mut pod = self.pod.clone();
        let name = format!("{}-{ordinal}", self.name);
        let uid = |name: &str| Uid::from(format!("{}/{}/{name}", self.kind, self.namespace).as_str());
        json_patch::merge(&mut pod, &json!({"metadata": {"name": name, "uid": uid(&name)}}));
        for (prefix, suffix, template) in &self.claims {
            let name = format!("{prefix}{name}{suffix}");
            binder.add_claim(template, &self.namespace, &name, state)?;
            let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
            pod["spec"]["volumes"] = items(&pod["spec"]["volumes"]).chain([&volume]).cloned().collect();
        }
        devices::make_claims(&mut pod, &self.templates, state)?;
        Ok(Arc::new(Pod::deserialize(pod)?))
    }
}
