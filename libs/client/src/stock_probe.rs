//! A Deployment and a ReplicaSet without replicas, which our controllers ignore. Whoever writes their status is
//! kube-controller-manager.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, ReplicaSet, ReplicaSetSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, PodSpec, PodTemplateSpec, SeccompProfile, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use podpath_objects::names::STOCK_PROBE_LABEL;

/// The name of both, in the namespace of the controllers' Lease.
pub const NAME: &str = "podpath-stock-probe";

/// The probe for the Deployment controller.
pub fn deployment() -> Deployment {
    let (metadata, selector, template) = parts("deployment");
    // Stock makes no ReplicaSet for a paused Deployment, but still writes its status.
    let spec =
        DeploymentSpec { replicas: Some(0), selector, template, paused: Some(true), ..Default::default() };
    Deployment { metadata, spec: Some(spec), status: None }
}

/// The probe for the ReplicaSet controller.
pub fn replica_set() -> ReplicaSet {
    let (metadata, selector, template) = parts("replicaset");
    let spec =
        ReplicaSetSpec { replicas: Some(0), selector, template: Some(template), min_ready_seconds: None };
    ReplicaSet { metadata, spec: Some(spec), status: None }
}

fn parts(controller: &str) -> (ObjectMeta, LabelSelector, PodTemplateSpec) {
    let labels = Some(BTreeMap::from([(STOCK_PROBE_LABEL.to_owned(), controller.to_owned())]));
    let labelled = ObjectMeta { labels: labels.clone(), ..ObjectMeta::default() };
    let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..labelled.clone() };
    let selector = LabelSelector { match_labels: labels, match_expressions: None };
    let template = PodTemplateSpec { metadata: Some(labelled), spec: Some(pod_that_never_runs()) };
    (metadata, selector, template)
}

/// It passes `restricted`, so that admission has nothing to warn of.
fn pod_that_never_runs() -> PodSpec {
    let security = SecurityContext {
        run_as_non_root: Some(true),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".to_owned()]) }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None }),
        ..SecurityContext::default()
    };
    let container = Container {
        name: "never-run".to_owned(),
        image: Some("never-run".to_owned()),
        security_context: Some(security),
        ..Container::default()
    };
    PodSpec { containers: vec![container], ..PodSpec::default() }
}
