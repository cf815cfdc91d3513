//! Why a Service has no endpoints.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use podpath_client::stock_probe;
use podpath_objects::text::count;

use super::model::{Service, selector_text};
use super::pod_state::PodState;
use super::{Cause, Finding, Focus, Health, Snapshot, pod, workload};
use crate::objects::text;

/// A Service that is empty on purpose is a fault only if it `is_named`.
pub(super) fn health(service: &Service, is_named: bool, snapshot: &Snapshot) -> Health {
    if &*service.metadata.name == stock_probe::NAME {
        return Health::Healthy("it is a probe of podpath's controllers, and selects nothing".to_owned());
    }
    if service.spec.r#type == "ExternalName" {
        return Health::Healthy("it is only a name in DNS".to_owned());
    }
    if snapshot.slices_of(service).iter().any(|slice| slice.has_ready_endpoint()) {
        return wrong_port(service, snapshot)
            .map_or(Health::Healthy("it has ready endpoints".to_owned()), Health::from);
    }
    let selector = &service.spec.selector;
    if selector.is_empty() {
        if !is_named || !snapshot.knows_endpoints {
            return Health::Healthy("it has no selector, so its endpoints are left to others".to_owned());
        }
        return finding(service, "has no selector, and no EndpointSlice gives it a ready endpoint")
            .advice("Give it a selector, or check whatever writes its EndpointSlices.")
            .into();
    }
    let active = snapshot.pods_within(&service.metadata.namespace).filter(|pod| pod.is_active());
    let selected: Vec<_> = active.filter(|pod| pod.metadata.labels.contains_all(selector)).collect();
    if selected.is_empty() {
        return without_pods(service, is_named, snapshot);
    }
    if selected.iter().any(|pod| pod.is_ready) {
        return unlisted(service, &selected, snapshot);
    }
    worst(selected.iter().map(|member| pod::health(member, snapshot)))
        .unwrap_or_else(|| Health::Waiting("its pods are not ready yet".to_owned()))
}

fn finding(service: &Service, what: &str) -> Finding {
    let metadata = &service.metadata;
    let summary = format!("The Service {}/{} {what}", metadata.namespace, metadata.name);
    Finding::new(Cause::NoEndpoints, service.subject(), summary)
}

/// None if all are healthy.
fn worst(healths: impl Iterator<Item = Health>) -> Option<Health> {
    let mut findings = Vec::new();
    let mut waiting = None;
    for health in healths {
        match health {
            Health::Broken(more) => findings.extend(more),
            Health::Waiting(_) => waiting = waiting.or(Some(health)),
            Health::Healthy(_) => {}
        }
    }
    if findings.is_empty() { waiting } else { Some(Health::Broken(findings)) }
}

/// A slice leaves out a port whose name its pods do not have.
fn wrong_port(service: &Service, snapshot: &Snapshot) -> Option<Finding> {
    let slices = snapshot.slices_of(service);
    let port =
        service.spec.ports.iter().find(|port| !slices.iter().any(|it| it.has_port(text(&port.name))))?;
    let Some(IntOrString::String(target)) = &port.target_port else { return None };
    let mut finding = finding(service, &format!("sends to the port {target}, which its pods do not name"))
        .evidence(format!(
            "Its port {} has the targetPort {target}, and no EndpointSlice lists it.",
            port.port
        ))
        .advice("Give a container's port that name, or give targetPort a number.");
    finding.cause = Cause::WrongPort;
    Some(finding).filter(|_| !service.spec.selector.is_empty())
}

/// Some of its pods are ready, and no slice says so.
fn unlisted(service: &Service, selected: &[&PodState], snapshot: &Snapshot) -> Health {
    let ready = selected.iter().filter(|pod| pod.is_ready).count();
    if !snapshot.knows_endpoints {
        return Health::Healthy(format!("it selects {}", count(ready, "ready pod")));
    }
    let first_ready = selected.iter().filter_map(|pod| pod.ready_since).min();
    if !snapshot.is_past_reaction(first_ready.max(service.metadata.creation_timestamp)) {
        return Health::Waiting("its endpoints are being written".to_owned());
    }
    finding(service, "has ready pods that no EndpointSlice lists")
        .evidence(format!("It selects {}.", count(ready, "ready pod")))
        .inspect("Check that kube-controller-manager runs, since it writes them:", &["get", "endpointslices"])
        .into()
}

fn without_pods(service: &Service, is_named: bool, snapshot: &Snapshot) -> Health {
    let selector = &service.spec.selector;
    let namespace = &*service.metadata.namespace;
    let makers: Vec<_> = snapshot
        .workloads_in(&Focus::Everything)
        .filter(|it| {
            it.metadata.namespace == namespace && it.spec.template.metadata.labels.contains_all(selector)
        })
        .collect();
    if let Some(health) = worst(makers.iter().map(|maker| workload::health(maker, snapshot))) {
        return health;
    }
    if let Some(maker) = makers.first() {
        let idle = format!("{} wants no pods", maker.subject());
        if !is_named {
            return Health::Healthy(idle);
        }
        return finding(service, "has no pods").evidence(idle).advice("Scale it up.").into();
    }
    if !snapshot.is_past_reaction(service.metadata.creation_timestamp) {
        return Health::Waiting("it selects no pod yet".to_owned());
    }
    let mut finding =
        finding(service, "selects no pod").evidence(format!("Its selector is {}.", selector_text(selector)));
    if let Some(pod) = nearest(service, snapshot) {
        let labels = selector_text(&pod.metadata.labels);
        finding.add_evidence(&format!("The pod that comes nearest is {}, with {labels}.", pod.metadata.name));
    }
    finding.inspect("Make the selector and the pods' labels agree:", &["get", "pods", "--show-labels"]).into()
}

/// The pod whose labels are most like the selector, if any is much like it.
fn nearest<'a>(service: &Service, snapshot: &'a Snapshot) -> Option<&'a PodState> {
    let selector = &service.spec.selector;
    let likeness = |pod: &PodState| {
        let of_label =
            |(key, value)| Some(strsim::normalized_damerau_levenshtein(pod.metadata.labels.get(key)?, value));
        selector.iter().filter_map(of_label).sum::<f64>() / selector.iter().count() as f64
    };
    let pods = snapshot.pods_within(&service.metadata.namespace).filter(|pod| pod.is_active());
    let alike = pods.map(|pod| (likeness(pod), pod)).filter(|(likeness, _)| *likeness >= 0.5);
    alike.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, pod)| pod)
}
