//! Why a Service has no endpoints.

use podpath_objects::labels::Labels;
use podpath_objects::object::Kind;
use podpath_objects::text::count;

use super::finding;
use crate::pod_state::PodState;
use crate::request::{Requests, dns};
use crate::target::ObjectKind;
use crate::words::{likeness, nearest, roughly};
use crate::{
    Cause, Finding, Health, Judgement, Service, Snapshot, Workload, autoscaler, ingress, pod, selector_text,
    workload,
};

pub(super) fn judge(service: &Service, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    if snapshot.slices_of(service).iter().any(|slice| slice.has_ready_endpoint()) {
        return Health::healthy("it has ready endpoints").with(super::ports::unnamed(service, snapshot));
    }
    let knows_endpoints = snapshot.knows(Kind::ENDPOINT_SLICE, &service.metadata.namespace);
    if service.spec.selector.is_empty() {
        let left_to_others = Health::healthy("it has no selector, so its endpoints are left to others");
        if !knows_endpoints || !snapshot.is_past_reaction(service.metadata.creation_timestamp) {
            return left_to_others.into();
        }
        let finding = finding(
            Cause::NoEndpoints,
            service,
            "has no selector, and no EndpointSlice gives it a ready endpoint",
        )
        .advice("Give it a selector, or check whatever writes its EndpointSlices.");
        return if_needed(finding, left_to_others, service, requests);
    }
    let selected = snapshot.pods_behind(service);
    if selected.is_empty() {
        return without_pods(service, requests);
    }
    if selected.iter().any(|pod| pod.is_ready) {
        return unlisted(service, &selected, knows_endpoints, snapshot).into();
    }
    let worst = Health::worst(selected.iter().map(|member| pod::health(member, snapshot)));
    worst.unwrap_or_else(|| Health::Waiting("its pods are not ready yet".to_owned())).into()
}

/// A Service may be empty on purpose, so `finding` is a fault only if something needs the Service.
fn if_needed(finding: Finding, otherwise: Health, service: &Service, requests: &Requests) -> Judgement {
    match need_of(service, requests) {
        Some(need) => Health::from(finding.evidence(need)).into(),
        None => otherwise.with([finding.evidence("Nothing was found that needs it.").suspected()]),
    }
}

fn need_of(service: &Service, requests: &Requests) -> Option<String> {
    if dns::is_dns(service) {
        return Some("No pod can look up a name.".to_owned());
    }
    let mut ingresses =
        requests.snapshot.ingresses.iter().filter(|it| it.metadata.namespace == service.metadata.namespace);
    if let Some(it) =
        ingresses.find(|it| ingress::backends(it).any(|backend| backend.name == service.metadata.name))
    {
        return Some(format!("The Ingress {} sends requests to it.", it.metadata.name));
    }
    let callers = requests.callers(service);
    if let Some((client, call)) =
        callers.iter().filter(|(_, it)| it.is_certain()).max_by_key(|(_, it)| it.complaint.is_some())
    {
        return Some(call.proof(client).unwrap_or_else(|| call.evidence(client)));
    }
    let sort = &service.spec.r#type;
    ["LoadBalancer", "NodePort"]
        .contains(&&**sort)
        .then(|| format!("As a {sort} it takes requests from outside."))
}

/// Some of its pods are ready, and no slice says so.
fn unlisted(service: &Service, selected: &[&PodState], knows_endpoints: bool, snapshot: &Snapshot) -> Health {
    let ready = selected.iter().filter(|pod| pod.is_ready).count();
    if !knows_endpoints {
        return Health::Healthy(format!("it selects {}", count(ready, "ready pod")));
    }
    let first_ready = selected.iter().filter_map(|pod| pod.ready_since).min();
    if !snapshot.is_past_reaction(first_ready.max(service.metadata.edited())) {
        return Health::Waiting("its endpoints are being written".to_owned());
    }
    finding(Cause::NoEndpoints, service, "has ready pods that no EndpointSlice lists")
        .evidence(format!("It selects {}.", count(ready, "ready pod")))
        .inspect("Check that kube-controller-manager runs, since it writes them:", &["get", "endpointslices"])
        .into()
}

/// Whether the workload's pods would have these labels, with those that their controller adds.
fn would_make(workload: &Workload, selector: &Labels) -> bool {
    let name = workload.metadata.name.as_str();
    let is_added = |key: &str, value: &str| match (workload.kind, key) {
        (ObjectKind::StatefulSet, "statefulset.kubernetes.io/pod-name") => value
            .rsplit_once('-')
            .is_some_and(|(stem, ordinal)| stem == name && ordinal.parse::<u32>().is_ok()),
        (ObjectKind::StatefulSet, "apps.kubernetes.io/pod-index") => true,
        (ObjectKind::Job, "batch.kubernetes.io/job-completion-index") => true,
        _ => false,
    };
    selector.iter().all(|(key, value)| workload.pod_labels().get(key) == Some(value) || is_added(key, value))
}

fn without_pods(service: &Service, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    let selector = &service.spec.selector;
    let makers: Vec<_> = snapshot
        .workloads_within(&service.metadata.namespace)
        .filter(|it| would_make(it, selector))
        .collect();
    if let Some(health) = Health::worst(makers.iter().map(|maker| workload::health(maker, snapshot))) {
        return health.into();
    }
    if let Some(maker) = makers.first() {
        return idle(service, maker, requests);
    }
    if !snapshot.is_past_reaction(service.metadata.creation_timestamp) {
        return Health::Waiting("it selects no pod yet".to_owned()).into();
    }
    let mut near_misses = snapshot.near_misses.borrow_mut();
    let finding = finding(Cause::NoEndpoints, service, "selects no pod")
        .evidence(format!("Its selector is {}.", selector_text(selector)))
        .evidence(near_misses.entry(service.metadata.uid).or_insert_with(|| near_miss(service, snapshot)))
        .inspect("Make the selector and the pods' labels agree:", &["get", "pods", "--show-labels"]);
    Health::from(finding).into()
}

/// `maker` is healthy, and has no pod that the Service selects.
fn idle(service: &Service, maker: &Workload, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    let name = maker.subject().to_string();
    let why = match maker.kind {
        ObjectKind::Job | ObjectKind::CronJob => {
            return Health::Healthy(format!("{name} has no pod at the moment")).into();
        }
        ObjectKind::DaemonSet => format!("no node is meant to run {name}"),
        _ if maker.wanted() > 0 => format!("{name} wants too few pods to have that one"),
        _ => format!("{name} wants no pods"),
    };
    let wakes =
        snapshot.autoscalers.iter().any(|it| autoscaler::scales(it, maker) && autoscaler::scales_to_zero(it));
    if wakes || snapshot.is_expected(&[maker.metadata.uid], Cause::ScaledToZero) {
        return Health::Healthy(why).into();
    }
    let mut finding = finding(Cause::ScaledToZero, service, &format!("has no pods, since {why}")).evidence(
        format!("{name} was last edited {} ago.", roughly(snapshot.since(maker.metadata.edited()))),
    );
    finding = match maker.kind {
        ObjectKind::DaemonSet => {
            finding.inspect("Check its nodeSelector, affinity and tolerations:", &["describe", &name])
        }
        _ if maker.wanted() > 0 => finding.advice("Scale it up, or remove the Service."),
        _ => finding.remedy("To give it a pod:", &["scale", &name, "--replicas=1"]),
    };
    if_needed(finding, Health::Healthy(why), service, requests)
}

/// Names the pod whose labels are most like the selector, if any is much like it.
fn near_miss(service: &Service, snapshot: &Snapshot) -> String {
    let namespace = &service.metadata.namespace;
    let selector = &service.spec.selector;
    let of_label = |(key, value)| {
        let values = || snapshot.pods.values_of(namespace, key);
        let nearest = nearest(value, values().map(|(value, _)| value))?;
        values().find(|(value, _)| *value == nearest).map(|(_, pod)| pod)
    };
    let score = |pod: &PodState| {
        let of_label = |(key, value)| Some(likeness(pod.metadata.labels.get(key)?, value));
        selector.iter().filter_map(of_label).sum::<f64>() / selector.len() as f64
    };
    let alike =
        selector.iter().filter_map(of_label).map(|pod| (score(pod), pod)).filter(|(score, _)| *score >= 0.5);
    let namesake = || {
        let workload =
            snapshot.workloads_within(namespace).find(|it| it.metadata.name == service.metadata.name)?;
        snapshot.pods_under(workload).into_iter().find(|pod| pod.is_active())
    };
    let Some(pod) = namesake().or(alike.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, pod)| pod))
    else {
        return String::new();
    };
    let labels = &pod.metadata.labels;
    let lacked: Labels = selector.iter().filter(|(key, value)| labels.get(key) != Some(value)).collect();
    format!(
        "The pod that comes nearest is {}, with {}. It lacks {}.",
        pod.metadata.name,
        selector_text(labels),
        selector_text(&lacked)
    )
}
