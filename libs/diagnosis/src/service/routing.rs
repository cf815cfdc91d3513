//! The ways into a Service: its load balancer, and its traffic policies.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use podpath_objects::text::some_of;

use super::finding;
use crate::pod_state::PodState;
use crate::request::Requests;
use crate::words::roughly;
use crate::{Cause, Finding, Health, Service, Snapshot};

/// What a cloud may take over a load balancer, once it has begun.
const PROVISIONING: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn load_balancer(service: &Service, snapshot: &Snapshot) -> Option<Health> {
    let mut addresses = service.status.load_balancer.iter().flat_map(|it| &it.ingress).flatten();
    if service.spec.r#type != "LoadBalancer" || addresses.next().is_some() {
        return None;
    }
    let metadata = &service.metadata;
    let events = snapshot.related.events(&metadata.namespace, metadata.uid);
    let warning = events.iter().rfind(|event| event.is_warning && !event.reason.contains("Endpoint"));
    let waited = snapshot.since(metadata.edited());
    let is_under_way =
        events.iter().any(|event| event.reason == "EnsuringLoadBalancer") && waited < PROVISIONING;
    if warning.is_none() && (is_under_way || !snapshot.is_overdue(metadata.edited())) {
        return Some(Health::Waiting("its load balancer has no address yet".to_owned()));
    }
    let finding = finding(Cause::NoAddress, service, "has no address from a load balancer");
    let finding = match warning {
        Some(event) => finding.evidence(format!("{}: {}", event.reason, event.message)).advice("Correct what the message names."),
        None => finding
            .evidence(format!("It has waited for {}, and no Event tells of a failure.", roughly(waited)))
            .advice("Check that the cluster has a controller for load balancers, or use a NodePort or an Ingress."),
    };
    Some(finding.into())
}

/// With the policy `Local`, a node drops the requests that it has no pod for. `ready` are the Service's pods.
pub(super) fn local_traffic(service: &Service, ready: &[&PodState], requests: &Requests) -> Option<Finding> {
    let spec = &service.spec;
    let is_internal = spec.internal_traffic_policy == "Local" && service.maps_ports();
    // A load balancer learns from health checks which nodes to leave out.
    let is_external = spec.external_traffic_policy == "Local" && spec.r#type == "NodePort";
    if !is_internal && !is_external {
        return None;
    }
    let snapshot = requests.snapshot;
    let served: BTreeSet<_> = ready.iter().map(|pod| &*pod.node).collect();
    let is_left_out =
        |pod: &&PodState| pod.is_active() && !pod.node.is_empty() && !served.contains(&*pod.node);
    let neighbours = snapshot.pods.within(&service.metadata.namespace).filter(is_left_out);
    let mut left_out: BTreeSet<_> = neighbours.map(|pod| &*pod.node).collect();
    let callers = if is_internal { requests.callers(service) } else { Vec::new() };
    let victim = callers.iter().filter(|(_, call)| call.is_certain()).find_map(|(client, call)| {
        let pod = client.members.iter().copied().find(is_left_out)?;
        Some((pod, call.proof(client).unwrap_or_else(|| call.evidence(client))))
    });
    left_out.extend(victim.iter().map(|(pod, _)| &*pod.node));
    if left_out.is_empty() {
        return None;
    }
    let field = if is_internal { "internalTrafficPolicy" } else { "externalTrafficPolicy" };
    let [served, left_out] = [served, left_out].map(|nodes| some_of(&Vec::from_iter(nodes), 4));
    let patch = serde_json::json!({"spec": {field: "Cluster"}}).to_string();
    let finding = finding(
        Cause::TrafficPolicy,
        service,
        &format!("drops requests on nodes that have none of its pods, by its {field} Local"),
    )
    .evidence(format!("It has ready pods on {served}, and none on {left_out}."))
    .borne_out_by(
        victim.map(|(pod, proof)| format!("{} calls it from {}. {proof}", pod.metadata.name, pod.node)),
    )
    .remedy("To have every node pass requests on:", &["patch", &service.subject().to_string(), "-p", &patch]);
    Some(finding)
}
