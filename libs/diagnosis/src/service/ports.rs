//! A Service's ports, against those that its pods declare and are probed on.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Pod, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use podpath_objects::text::some_of;
use podpath_reach::declared_ports;

use super::finding;
use crate::objects::{PodExt, text};
use crate::pod_state::PodState;
use crate::request::Requests;
use crate::{Cause, Finding, Need, Service, Snapshot, selector_text};

pub(crate) fn protocol(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or("TCP")
}

/// The port of `pod` that a Service's port leads to.
pub(crate) fn target_of(port: &ServicePort, pod: &Pod) -> Option<u16> {
    let number = match &port.target_port {
        Some(IntOrString::String(name)) => {
            declared_ports(pod).find(|it| it.name.as_ref() == Some(name))?.container_port
        }
        Some(IntOrString::Int(number)) => *number,
        None => port.port,
    };
    number.try_into().ok()
}

/// The ports that the pod declares or is probed on, with their protocols.
fn known_ports(pod: &Pod) -> BTreeSet<(i32, &str)> {
    let probes = pod
        .containers()
        .flat_map(|it| [&it.readiness_probe, &it.liveness_probe, &it.startup_probe])
        .flatten();
    let probed = probes.filter_map(|probe| {
        match probe
            .http_get
            .as_ref()
            .map(|get| &get.port)
            .or(probe.tcp_socket.as_ref().map(|socket| &socket.port))
        {
            Some(IntOrString::Int(number)) => Some((*number, "TCP")),
            _ => Some((probe.grpc.as_ref()?.port, "TCP")),
        }
    });
    declared_ports(pod).map(|port| (port.container_port, protocol(&port.protocol))).chain(probed).collect()
}

fn has_number(text: &str, number: impl ToString) -> bool {
    let number = number.to_string();
    text.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits == number)
}

/// Whether anything in the pod's spec says that it listens where `port` leads.
fn serves(pod: &Pod, port: &ServicePort) -> bool {
    let Some(target) = target_of(port, pod) else { return false };
    let known = known_ports(pod);
    if known.iter().any(|(number, _)| *number == i32::from(target)) {
        return known.contains(&(target.into(), protocol(&port.protocol)));
    }
    pod.containers().any(|container| {
        let words = container.command.iter().chain(&container.args).flatten().map(String::as_str);
        let is_own = |name: &str| name == "PORT" || name.contains("LISTEN") || name.contains("SERVER_PORT");
        let variables =
            container.env.iter().flatten().filter(|it| is_own(&it.name)).map(|it| text(&it.value));
        words.chain(variables).any(|text| has_number(text, target))
    })
}

/// A slice leaves out a port whose name its pods do not have.
pub(super) fn unnamed(service: &Service, snapshot: &Snapshot) -> Option<Finding> {
    let slices = snapshot.slices_of(service);
    let port =
        service.spec.ports.iter().find(|port| !slices.iter().any(|it| it.has_port(text(&port.name))))?;
    let Some(IntOrString::String(target)) = &port.target_port else { return None };
    let pod = snapshot.pods_behind(service).into_iter().find_map(|pod| snapshot.pods.sample_of(pod))?;
    let names: Vec<_> = declared_ports(pod).filter_map(|port| port.name.as_ref()).collect();
    let names = if names.is_empty() { "no port".to_owned() } else { some_of(&names, 6) };
    let finding = finding(
        Cause::WrongPort,
        service,
        &format!("sends to the port {target}, which its pods do not name"),
    )
    .evidence(format!("Its port {} has the targetPort {target}, and no EndpointSlice lists it.", port.port))
    .evidence(format!("Its pods name {names}."))
    .advice("Give a container's port that name, or give targetPort a number.");
    Some(finding)
}

/// `behind` has one ready pod of each template that the Service selects.
pub(super) fn check(service: &Service, behind: &[&PodState], requests: &Requests) -> Vec<Finding> {
    // A headless Service's callers choose their own port.
    if !service.maps_ports() {
        return Vec::new();
    }
    let pods: Vec<_> =
        behind.iter().filter_map(|it| Some((*it, requests.snapshot.pods.sample_of(it)?))).collect();
    let is_unserved = |port: &&ServicePort| !pods.iter().any(|(_, pod)| serves(pod, port));
    let unserved: Vec<_> = service.spec.ports.iter().filter(is_unserved).collect();
    let is_alone = unserved.len() == service.spec.ports.len();
    let of_ports =
        unserved.into_iter().filter_map(|port| undeclared(service, port, *pods.first()?, is_alone, requests));
    of_ports.chain(too_wide(service, &pods, requests)).collect()
}

/// `is_alone` says that the Service has no port that its pods serve.
fn undeclared(
    service: &Service,
    port: &ServicePort,
    (member, pod): (&PodState, &Pod),
    is_alone: bool,
    requests: &Requests,
) -> Option<Finding> {
    let target = target_of(port, pod)?;
    let sent = protocol(&port.protocol);
    let known = known_ports(pod);
    let client = requests.client(member);
    let log = client
        .map(|it| it.log(if known.is_empty() { Need::Routine } else { Need::Hint }))
        .unwrap_or_default();
    let listening: Vec<_> =
        log.iter().filter(|line| line.says(&["listen", "serving"]) && !line.is_error()).collect();
    if listening.iter().any(|line| has_number(&line.text, target))
        && known.iter().all(|it| it.0 != i32::from(target))
    {
        return None;
    }
    let complaint = if is_alone || !known.is_empty() { requests.complaint(service) } else { None };
    if known.is_empty() && complaint.is_none() {
        return None;
    }
    let listed: Vec<_> = known.iter().map(|(number, protocol)| format!("{number}/{protocol}")).collect();
    let declared = match &listed[..] {
        [] => "Its pods declare no port.".to_owned(),
        listed => format!("Its pods declare, or are probed on, only {}.", some_of(listed, 8)),
    };
    let finding = if known.iter().any(|(number, _)| *number == i32::from(target)) {
        finding(
            Cause::WrongProtocol,
            service,
            &format!("sends {sent} to port {target}, which its pods declare with another protocol"),
        )
        .advice("Correct the protocol of the Service's port.")
    } else {
        finding(Cause::UndeclaredPort, service, &format!("sends to port {target}, which its pods do not declare"))
            .advice("Set targetPort to the port that the program listens on. If it does listen there, declare the port.")
    };
    // A program may tell of its port for metrics, and not of its main one.
    let mut main =
        listening.iter().filter(|line| !line.says(&["metric", "health", "admin", "debug", "probe"]));
    let elsewhere = main.find(|line| known.iter().any(|(number, _)| has_number(&line.text, number)));
    let elsewhere = elsewhere.filter(|_| is_alone && finding.cause == Cause::UndeclaredPort);
    let proof = complaint.filter(|_| is_alone).or_else(|| Some(client?.quote(elsewhere?)));
    Some(
        finding
            .evidence(format!("Its port {} leads to {target}/{sent}.", port.port))
            .evidence(declared)
            .borne_out_by(proof),
    )
}

/// The selector takes in the pods of a workload that is unlike the others. A canary is like them.
fn too_wide(service: &Service, pods: &[(&PodState, &Pod)], requests: &Requests) -> Option<Finding> {
    let snapshot = requests.snapshot;
    let owner =
        |pod: &PodState| snapshot.top_owner(pod).map_or_else(|| pod.subject(), |owner| owner.subject());
    let is_served_by = |pod: &Pod| service.spec.ports.iter().any(|port| serves(pod, port));
    let rank =
        |(member, pod): &&(&PodState, &Pod)| (is_served_by(pod), owner(member).name == service.metadata.name);
    let (meant, meant_pod) = pods.iter().rev().max_by_key(rank)?;
    let repositories = |pod: &Pod| -> BTreeSet<String> {
        let names = pod
            .app_containers()
            .iter()
            .filter_map(|it| text(&it.image).rsplit('/').next()?.split([':', '@']).next());
        names.map(String::from).collect()
    };
    let (stray, difference) =
        pods.iter().filter(|(member, _)| owner(member) != owner(meant)).find_map(|(member, pod)| {
            // A pod that lacks a named port gets no requests for it.
            let gets_requests = service.spec.ports.iter().any(|port| target_of(port, pod).is_some());
            if gets_requests && is_served_by(meant_pod) && !is_served_by(pod) {
                return Some((member, "do not declare the port that it sends to"));
            }
            (gets_requests && repositories(pod).is_disjoint(&repositories(meant_pod)))
                .then_some((member, "run another image"))
        })?;
    let labels = meant.metadata.labels.iter();
    let apart =
        labels.filter(|(key, value)| stray.metadata.labels.get(key) != Some(value) && !key.contains("hash"));
    let advice = match apart.map(|(key, value)| format!("{key}={value}")).next() {
        Some(label) => format!("Add a label to the selector that only the right pods have, such as {label}."),
        None => "Give the right pods a label of their own, and add it to the selector.".to_owned(),
    };
    let finding =
        finding(Cause::SelectorTooWide, service, &format!("also selects the pods of {}", owner(stray)))
            .evidence(format!("Its selector is {}.", selector_text(&service.spec.selector)))
            .evidence(format!("Unlike those of {}, they {difference}.", owner(meant)))
            .borne_out_by(requests.complaint(service))
            .advice(advice);
    Some(finding)
}
