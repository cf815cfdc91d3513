//! An Ingress: its class, its backends and its certificates.

use k8s_openapi::api::networking::v1::{IngressClass, IngressServiceBackend, IngressTLS};
use kube::ResourceExt;
use podpath_objects::object::Kind;
use podpath_objects::text::some_of;

use super::kinds::{INGRESS, INGRESS_CLASS, Ingress};
use super::request::{Requests, alternatives};
use super::words::roughly;
use super::{Answer, Cause, Certificate, Finding, Health, Judgement, Need, Snapshot};
use crate::objects::{Object, text};

const DEFAULT_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";

pub(crate) fn backends(ingress: &Ingress) -> impl Iterator<Item = &IngressServiceBackend> {
    let paths = ingress.spec.rules.iter().flatten().flat_map(|rule| &rule.http).flat_map(|http| &http.paths);
    paths.map(|path| &path.backend).chain(&ingress.spec.default_backend).flat_map(|backend| &backend.service)
}

/// A certificate is read only if the Ingress `is_named`.
pub(crate) fn judge(ingress: &Ingress, is_named: bool, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    // What it names may be a few lines further down in the same file.
    if !snapshot.is_past_reaction(ingress.metadata.creation_timestamp) {
        return Health::Waiting("it has just been made".to_owned()).into();
    }
    let mut healths = Vec::new();
    let mut concerns: Vec<_> =
        class(ingress, snapshot).or_else(|| without_address(ingress, snapshot)).into_iter().collect();
    for backend in backends(ingress) {
        let Judgement { health, concerns: more } = of_backend(ingress, backend, requests);
        healths.push(health);
        concerns.extend(more.into_iter().filter(|finding| finding.cause != Cause::NoAddress));
    }
    healths
        .extend(ingress.spec.tls.iter().flatten().filter_map(|tls| of_tls(ingress, tls, is_named, snapshot)));
    Health::worst(healths).unwrap_or_else(|| Health::healthy("its backends are there")).with(concerns)
}

fn finding(cause: Cause, ingress: &Ingress, summary: String) -> Finding {
    Finding::new(cause, ingress.metadata.subject(INGRESS), summary)
}

fn has_address(ingress: &Ingress) -> bool {
    ingress.status.load_balancer.iter().flat_map(|it| &it.ingress).any(|addresses| !addresses.is_empty())
}

fn class(ingress: &Ingress, snapshot: &Snapshot) -> Option<Finding> {
    let classes: Vec<IngressClass> = snapshot.related.list(INGRESS_CLASS, "", "")?;
    let names: Vec<_> = classes.iter().map(Object::name).collect();
    let annotated = &ingress.metadata.annotations.ingress_class;
    let has_default =
        classes.iter().any(|class| class.annotations().get(DEFAULT_CLASS).is_some_and(|it| it == "true"));
    // A controller may take an Ingress with no class, or by the older annotation, with no IngressClass at all.
    let (summary, is_certain) = match text(&ingress.spec.ingress_class_name) {
        name if names.contains(&name) || names.contains(&annotated.as_str()) => return None,
        "" if has_address(ingress) || (annotated.is_empty() && has_default) => return None,
        "" if annotated.is_empty() => {
            ("An Ingress names no class, and the cluster has no default one".to_owned(), false)
        }
        "" => (format!("The IngressClass {annotated} does not exist"), false),
        name => (format!("The IngressClass {name} does not exist"), !has_address(ingress)),
    };
    let known = match &names[..] {
        [] => "The cluster has no IngressClass.".to_owned(),
        names => format!("The cluster has {}.", some_of(names, 6)),
    };
    let finding = finding(Cause::MissingIngressClass, ingress, summary).evidence(known).inspect_cluster(
        "Install its controller, or set ingressClassName to one of:",
        &["get", "ingressclasses"],
    );
    Some(finding.suspected_unless(is_certain))
}

/// Not every controller writes an address.
fn without_address(ingress: &Ingress, snapshot: &Snapshot) -> Option<Finding> {
    let metadata = &ingress.metadata;
    if has_address(ingress) || !snapshot.is_overdue(metadata.creation_timestamp) {
        return None;
    }
    let warning =
        snapshot.related.events(&metadata.namespace, metadata.uid).last().filter(|event| event.is_warning);
    let finding =
        finding(Cause::NoAddress, ingress, "No controller has given the Ingress an address".to_owned())
            .borne_out_by(warning.map(|event| format!("{}: {}", event.reason, event.message)))
            .advice("Check that the controller of its class runs, and read its log.");
    Some(if warning.is_some() { finding.within(metadata.uid) } else { finding })
}

fn of_backend(ingress: &Ingress, backend: &IngressServiceBackend, requests: &Requests) -> Judgement {
    let namespace = &ingress.metadata.namespace;
    let name = &backend.name;
    let port_name = backend.port.as_ref().and_then(|port| port.name.as_ref());
    let number = backend.port.as_ref().and_then(|port| port.number);
    // AWS' controller takes such a backend for an action of its own.
    if port_name.is_some_and(|name| name == "use-annotation") {
        return Health::healthy("").into();
    }
    let routed = format!("The Ingress {} sends requests to it.", ingress.metadata.name);
    let service = match requests.snapshot.service(namespace, name) {
        Answer::Found(service) => service,
        Answer::Unknown => return Health::healthy("").into(),
        Answer::Absent => {
            let finding = finding(
                Cause::MissingService,
                ingress,
                format!("The Service {namespace}/{name} does not exist"),
            )
            .evidence(routed)
            .evidence(alternatives(namespace, name, requests.snapshot))
            .inspect("Create it, or name one that exists:", &["get", "services"]);
            return Health::from(finding).into();
        }
    };
    let has_port = service
        .spec
        .ports
        .iter()
        .any(|it| Some(it.port) == number || (port_name.is_some() && it.name.as_ref() == port_name));
    if has_port || service.spec.r#type == "ExternalName" {
        return requests.judge(service);
    }
    let port = port_name.cloned().unwrap_or_else(|| number.unwrap_or(0).to_string());
    let finding =
        finding(Cause::MissingPort, ingress, format!("The Service {namespace}/{name} has no port {port}"))
            .evidence(routed)
            .evidence(format!("Its ports are {}.", service.ports_text()))
            .advice("Name a port of the Service in the Ingress, and not the pods' port.");
    Health::from(finding).into()
}

fn of_tls(ingress: &Ingress, tls: &IngressTLS, is_named: bool, snapshot: &Snapshot) -> Option<Health> {
    let namespace = &ingress.metadata.namespace;
    let name = tls.secret_name.as_ref()?;
    if snapshot.related.present.get(Kind::SECRET, namespace, name, Need::Hint).is_absent() {
        if !snapshot.is_overdue(ingress.metadata.edited()) {
            return Some(Health::Waiting(format!("its Secret {name} may be yet to be issued")));
        }
        let finding =
            finding(Cause::MissingSecret, ingress, format!("The Secret {namespace}/{name} does not exist"))
                .evidence(format!("The Ingress {} takes its certificate from it.", ingress.metadata.name))
                .advice("Create it with `kubectl create secret tls`, or check what should issue it.");
        return Some(finding.into());
    }
    if !is_named {
        return None;
    }
    let certificate =
        snapshot.related.certificates.get(Kind::SECRET, namespace, name, Need::Fault).found()?;
    let flaw = flaw(certificate.as_ref(), tls.hosts.as_deref().unwrap_or_default(), snapshot)?;
    let finding = finding(
        Cause::BadCertificate,
        ingress,
        format!("The certificate in the Secret {namespace}/{name} {flaw}"),
    );
    Some(finding.advice("Put a valid certificate for the Ingress' hosts into the Secret, or check what should renew it.").into())
}

fn flaw(certificate: Option<&Certificate>, hosts: &[String], snapshot: &Snapshot) -> Option<String> {
    let Some(certificate) = certificate else {
        return Some("is missing from tls.crt, or is no PEM".to_owned());
    };
    if certificate.not_after < snapshot.now {
        return Some(format!("expired {} ago", roughly(snapshot.since(Some(certificate.not_after)))));
    }
    if certificate.not_before > snapshot.now {
        return Some("is not valid yet".to_owned());
    }
    let covers = |name: &String, host: &String| {
        let parent = host.split_once('.').map(|(_, parent)| parent);
        name.eq_ignore_ascii_case(host) || name.strip_prefix("*.").is_some_and(|it| Some(it) == parent)
    };
    let uncovered = hosts.iter().find(|host| !certificate.hosts.iter().any(|name| covers(name, host)))?;
    Some(format!("is not for the host {uncovered}"))
}
