//! A workload from a manifest, and the pods that its controller and the apiserver would make of it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use podpath_objects::json::{items, merged, text};
use podpath_objects::labels::Selector;
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use podpath_rules::classes::Classes;
use podpath_rules::defaults;
use podpath_rules::limit_range::LimitRanges;
use podpath_rules::quota::Usage;
use podpath_rules::workload::{WORKLOADS, pod_from_template};
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::state::Trial;
use serde::Deserialize;
use serde_json::{Value, json};

use super::devices::{self, Templates};
use super::storage::{Binder, has_claim};

/// As many pods as Kubernetes supports in a cluster.
pub const MAX_PODS: usize = 150_000;

pub(super) struct Workload {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub replicas: usize,
    /// A replica without its own claims.
    pub sample: Pod,
    /// Those of its namespace, if it has resource claims.
    pub templates: Templates,
    usage: Usage,
    selector: Option<Selector>,
    /// JSON, since k8s-openapi's type would drop the fields of a later Kubernetes.
    pod: Value,
    claims: Vec<ClaimTemplate>,
}

/// A PersistentVolumeClaim that each replica gets: a StatefulSet's, or an ephemeral volume's.
struct ClaimTemplate {
    prefix: String,
    suffix: String,
    claim: Value,
}

impl ClaimTemplate {
    fn new(prefix: String, suffix: String, template: &Value, classes: &Classes) -> Self {
        let mut claim = json!({"spec": template["spec"]});
        classes.fill_claim(&mut claim);
        Self { prefix, suffix, claim }
    }

    fn name_for(&self, pod: &str) -> String {
        format!("{}{pod}{}", self.prefix, self.suffix)
    }
}

impl Workload {
    /// None for an object that makes no pods.
    pub(super) fn read(
        object: &Value,
        namespace: &str,
        ranges: &LimitRanges,
        classes: &Classes,
    ) -> Result<Option<Self>> {
        let makers = WORKLOADS.into_iter().map(|(kind, _)| kind).filter(|kind| *kind != Kind::POD_TEMPLATE);
        let is_its_kind =
            |kind: &Kind| object["apiVersion"] == kind.api_version && object["kind"] == kind.name;
        let Some(kind) = makers.chain([Kind::POD]).find(is_its_kind) else { return Ok(None) };
        let spec =
            if kind == Kind::CRON_JOB { &object["spec"]["jobTemplate"]["spec"] } else { &object["spec"] };
        let replicas = replicas(kind, spec)?;
        let metadata = &object["metadata"];
        let name =
            metadata["name"].as_str().or(metadata["generateName"].as_str()).context("it has no name")?;

        let mut pod = admitted_pod(object, namespace, ranges, classes)?;
        let volumes = items(&pod["spec"]["volumes"]).cloned();
        let (ephemeral, others): (Vec<_>, Vec<_>) =
            volumes.partition(|volume| volume["ephemeral"].is_object());
        pod["spec"]["volumes"] = others.into();
        let mut claims = Vec::new();
        for template in items(&spec["volumeClaimTemplates"]) {
            let prefix = format!("{}-", text(&template["metadata"]["name"]));
            claims.push(ClaimTemplate::new(prefix, String::new(), template, classes));
        }
        for volume in &ephemeral {
            let suffix = format!("-{}", text(&volume["name"]));
            claims.push(ClaimTemplate::new(
                String::new(),
                suffix,
                &volume["ephemeral"]["volumeClaimTemplate"],
                classes,
            ));
        }
        Ok(Some(Self {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            replicas,
            sample: Pod::deserialize(merged(pod.clone(), json!({"metadata": {"name": name}})))?,
            templates: Templates::new(),
            usage: Usage::of_pod(&pod["spec"])?,
            selector: Selector::deserialize(&spec["selector"]).ok().filter(|selector| !selector.is_empty()),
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
                None => self.kind == Kind::POD && *pod.metadata.name == self.name,
            }
    }

    pub(super) fn has_own_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    /// What a replica takes of a quota, with those of its claims that do not exist yet.
    pub(super) fn usage(&self, ordinal: usize, state: &State) -> Usage {
        let mut usage = self.usage.clone();
        for template in &self.claims {
            if !has_claim(&self.namespace, &template.name_for(&self.pod_name(ordinal)), state) {
                usage.add_claim(&template.claim["spec"]);
            }
        }
        usage
    }

    /// Makes a replica, and adds the claims that would be made for it.
    pub(super) fn replica(&self, ordinal: usize, binder: &mut Binder, trial: &mut Trial) -> Result<Arc<Pod>> {
        let name = self.pod_name(ordinal);
        let uid = Uid::from(format!("{}/{}/{name}", self.kind.name, self.namespace).as_str());
        let mut pod = merged(self.pod.clone(), json!({"metadata": {"name": name, "uid": uid}}));
        for template in &self.claims {
            let name = template.name_for(&name);
            binder.add_claim(&template.claim, &self.namespace, &name, trial)?;
            let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
            pod["spec"]["volumes"] = items(&pod["spec"]["volumes"]).chain([&volume]).cloned().collect();
        }
        devices::make_claims(&mut pod, &self.templates, trial)?;
        Ok(Arc::new(Pod::deserialize(pod)?))
    }

    fn pod_name(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.name)
    }
}

/// How many pods run at once. `spec` is the workload's, or that of a CronJob's Job.
fn replicas(kind: Kind, spec: &Value) -> Result<usize> {
    let number = |key: &str| Option::<usize>::deserialize(&spec[key]).with_context(|| key.to_owned());
    let replicas = match kind {
        Kind::JOB | Kind::CRON_JOB => {
            number("parallelism")?.unwrap_or(1).min(number("completions")?.unwrap_or(usize::MAX))
        }
        _ => number("replicas")?.unwrap_or(1),
    };
    ensure!(replicas <= MAX_PODS, "it asks for more than {MAX_PODS} pods");
    Ok(replicas)
}

/// The object's pod as the apiserver would store it, with only its namespace and labels as metadata.
fn admitted_pod(object: &Value, namespace: &str, ranges: &LimitRanges, classes: &Classes) -> Result<Value> {
    let made = pod_from_template(object);
    let sent = made.as_ref().unwrap_or(object);
    let metadata = json!({"namespace": namespace, "labels": sent["metadata"]["labels"]});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": sent["spec"]});
    ensure!(items(&pod["spec"]["containers"]).next().is_some(), "its pod has no containers");
    Pod::deserialize(&pod).context("cannot read its pod")?;
    defaults::apply(&mut pod);
    ranges.fill(&mut pod["spec"]);
    classes.fill_pod(&mut pod["spec"])?;
    Ok(pod)
}
