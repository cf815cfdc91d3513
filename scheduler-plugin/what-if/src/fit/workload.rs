//! A workload from a manifest, and the pods that its controller and the apiserver would make of it.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use podpath_objects::json::{items, items_mut, merged, text};
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use podpath_rules::classes::Classes;
use podpath_rules::limit_range::LimitRanges;
use podpath_rules::quota::Usage;
use podpath_rules::workload::{WORKLOADS, nth_pod, pod_owned_by, templates_in};
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::Pod;
use podpath_scheduler_core::state::Trial;
use podpath_schema::{Shape, creation, defaults, plugins};
use serde::Deserialize;
use serde_json::{Value, json};

use super::devices::{self, Templates};
use super::storage::{Binder, has_claim};
use crate::Owners;

/// As many pods as Kubernetes supports in a cluster.
pub const MAX_PODS: usize = 150_000;

pub(super) struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub replicas: usize,
    /// The most that an autoscaler in the files may ask for.
    pub most_replicas: Option<usize>,
    /// The first replica.
    pub sample: Pod,
    /// Those of its namespace, if it has resource claims.
    pub templates: Templates,
    usage: Usage,
    /// Why the apiserver would take none of its pods.
    pub refusal: Option<String>,
    /// JSON, since k8s-openapi's type would drop the fields of a later Kubernetes.
    pod: Value,
    /// The workload itself, if its pods differ by their number.
    numbered: Option<Value>,
    admission: Admission,
    claims: Vec<ClaimTemplate>,
}

/// A PersistentVolumeClaim that each replica gets: a StatefulSet's, or an ephemeral volume's.
struct ClaimTemplate {
    prefix: String,
    suffix: String,
    claim: Value,
}

/// What decides the form in which a namespace's pods are stored.
#[derive(Clone, Default)]
pub(super) struct Admission {
    pub ranges: Rc<LimitRanges>,
    pub classes: Rc<Classes>,
    /// The scheduler to which podpath's webhook sends the pods that name none.
    pub scheduler: Option<String>,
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
    /// None for an object that makes no pods, or none in a way that is known.
    pub(super) fn read(object: &Value, admission: Admission) -> Result<Option<Self>> {
        if !is_countable(object) {
            return Ok(None);
        }
        let kind = text(&object["kind"]);
        let spec = if kind == Kind::CRON_JOB.name {
            &object["spec"]["jobTemplate"]["spec"]
        } else {
            &object["spec"]
        };
        let metadata = &object["metadata"];
        let name =
            metadata["name"].as_str().or(metadata["generateName"].as_str()).context("it has no name")?;
        let pod = admission.pod(object, 0)?;

        let mut claims = Vec::new();
        for template in items(&spec["volumeClaimTemplates"]) {
            let prefix = format!("{}-", text(&template["metadata"]["name"]));
            claims.push(ClaimTemplate::new(prefix, String::new(), template, &admission.classes));
        }
        for volume in items(&pod["spec"]["volumes"]).filter(|volume| volume["ephemeral"].is_object()) {
            let suffix = format!("-{}", text(&volume["name"]));
            let template = &volume["ephemeral"]["volumeClaimTemplate"];
            claims.push(ClaimTemplate::new(String::new(), suffix, template, &admission.classes));
        }
        let ranges = &admission.ranges;
        let of_claims = || claims.iter().try_for_each(|template| ranges.check_claim(&template.claim["spec"]));
        let is_numbered = kind == Kind::STATEFUL_SET.name || spec["completionMode"] == "Indexed";
        Ok(Some(Self {
            kind: kind.to_owned(),
            namespace: text(&metadata["namespace"]).to_owned(),
            name: name.to_owned(),
            replicas: replicas(kind, spec)?,
            most_replicas: None,
            sample: Pod::deserialize(&pod).context("cannot read its pod")?,
            templates: Templates::new(),
            usage: Usage::of_pod(&pod["spec"])?,
            refusal: ranges.check_pod(&pod["spec"]).and_then(|()| of_claims()).err(),
            pod,
            numbered: is_numbered.then(|| object.clone()),
            admission,
            claims,
        }))
    }

    pub(super) fn is_daemon_set(&self) -> bool {
        self.kind == Kind::DAEMON_SET.name
    }

    /// Such as `deployment/web`.
    pub(super) fn title(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }

    /// Whether `pod` is one of this workload's as it runs now.
    pub(super) fn has(&self, pod: &Pod, owners: &Owners) -> bool {
        let is_itself = self.kind == Kind::POD.name && *pod.metadata.name == self.name;
        *pod.metadata.namespace == self.namespace
            && (is_itself || owners.belongs_to(pod, &self.kind, &self.name))
    }

    pub(super) fn names_a_runtime_class(&self) -> bool {
        self.pod["spec"]["runtimeClassName"].is_string()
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
        self.replica_with(json!({}), ordinal, binder, trial)
    }

    /// A DaemonSet's pod, whose controller ties it to one node in place of its required node affinity.
    pub(super) fn replica_for(
        &self,
        node: &str,
        ordinal: usize,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<Arc<Pod>> {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        self.replica_with(json!({"affinity": {"nodeAffinity": required}}), ordinal, binder, trial)
    }

    fn replica_with(
        &self,
        spec: Value,
        ordinal: usize,
        binder: &mut Binder,
        trial: &mut Trial,
    ) -> Result<Arc<Pod>> {
        let name = self.pod_name(ordinal);
        let uid = Uid::from(format!("{}/{}/{name}", self.kind, self.namespace).as_str());
        let pod = match &self.numbered {
            Some(object) => self.admission.pod(object, ordinal)?,
            None => self.pod.clone(),
        };
        let mut pod = merged(pod, json!({"metadata": {"name": name, "uid": uid}, "spec": spec}));
        for template in &self.claims {
            binder.add_claim(&template.claim, &self.namespace, &template.name_for(&name), trial)?;
        }
        // The claim of an ephemeral volume may exist already, with another pod as its owner.
        for volume in
            items_mut(pod["spec"].get_mut("volumes")).filter(|volume| volume["ephemeral"].is_object())
        {
            let claim = format!("{name}-{}", text(&volume["name"]));
            *volume = json!({"name": volume["name"], "persistentVolumeClaim": {"claimName": claim}});
        }
        devices::make_claims(&mut pod, &self.templates, trial)?;
        Ok(Arc::new(Pod::deserialize(pod)?))
    }

    fn pod_name(&self, ordinal: usize) -> String {
        let first = self.numbered.as_ref().and_then(|set| set["spec"]["ordinals"]["start"].as_u64());
        format!("{}-{}", self.name, first.unwrap_or(0).saturating_add(ordinal as u64))
    }
}

/// How many pods run at once. `spec` is the workload's, or that of a CronJob's Job.
fn replicas(kind: &str, spec: &Value) -> Result<usize> {
    let number = |key: &str| Option::<usize>::deserialize(&spec[key]).with_context(|| key.to_owned());
    let replicas = match kind {
        "Job" | "CronJob" if spec["replicas"].is_null() => {
            number("parallelism")?.unwrap_or(1).min(number("completions")?.unwrap_or(usize::MAX))
        }
        _ => number("replicas")?.unwrap_or(1),
    };
    ensure!(replicas <= MAX_PODS, "it asks for more than {MAX_PODS} pods");
    Ok(replicas)
}

/// A built-in kind that makes pods.
pub(super) fn built_in_kind(object: &Value) -> Option<Kind> {
    let makers = WORKLOADS.into_iter().map(|(kind, _)| kind).filter(|kind| *kind != Kind::POD_TEMPLATE);
    makers
        .chain([Kind::POD])
        .find(|kind| object["apiVersion"] == kind.api_version && object["kind"] == kind.name)
}

/// Another kind is taken to work as a Deployment does if it has `spec.replicas`, and `spec.template` as its only
/// template.
fn is_countable(object: &Value) -> bool {
    let has_one_template = || matches!(&templates_in(object)[..], [(path, _)] if path == "spec.template");
    built_in_kind(object).is_some()
        || object["spec"]["replicas"].is_u64()
            && object["spec"]["template"]["spec"].is_object()
            && has_one_template()
}

impl Admission {
    /// One of the object's pods, as the apiserver would store it.
    fn pod(&self, object: &Value, number: usize) -> Result<Value> {
        let mut pod = match built_in_kind(object) {
            Some(Kind::POD) => object.clone(),
            Some(_) => nth_pod(object, number).unwrap_or_default(),
            None => pod_owned_by(object, &object["spec"]["template"]),
        };
        ensure!(items(&pod["spec"]["containers"]).next().is_some(), "its pod has no containers");
        Shape::built_in(&pod).check_types(&pod)?;
        pod["metadata"]["namespace"] = object["metadata"]["namespace"].clone();
        defaults::apply(&mut pod);
        plugins::apply(&mut pod);
        let spec = &mut pod["spec"];
        self.ranges.fill(spec);
        self.classes.fill_pod(spec)?;
        if let Some(scheduler) =
            self.scheduler.as_deref().filter(|_| spec["schedulerName"] == "default-scheduler")
        {
            spec["schedulerName"] = scheduler.into();
        }
        creation::apply(&mut pod);
        Ok(pod)
    }
}
