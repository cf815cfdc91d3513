//! Whether a request to a Service arrives: its endpoints, its ports, and the ways in.

mod endpoints;
mod ports;
mod routing;

use podpath_client::stock_probe;

pub(super) use self::ports::{protocol, target_of};
use super::pods::one_of_each;
use super::request::{Requests, alternatives, dns, policy, service_named};
use super::{Cause, Finding, Health, Judgement, Service};

pub(super) fn judge(service: &Service, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    if service.metadata.name == stock_probe::NAME {
        return Health::healthy("it is a probe of podpath's controllers, and selects nothing").into();
    }
    let Judgement { mut health, mut concerns } = if service.spec.r#type == "ExternalName" {
        alias(service, requests)
    } else {
        endpoints::judge(service, requests)
    };
    if dns::is_dns(service) {
        health = dns::outage(service, health);
    }
    let ready: Vec<_> = snapshot.pods_behind(service).into_iter().filter(|pod| pod.is_ready).collect();
    let behind = one_of_each(ready.iter().copied());
    if !behind.is_empty() {
        concerns.extend(ports::check(service, &behind, requests));
        concerns.extend(policy::closed_ports(service, &behind, requests));
        concerns.extend(routing::local_traffic(service, &ready, requests));
    }
    concerns.extend(dns::misconfigured(service, snapshot));
    match routing::load_balancer(service, snapshot) {
        Some(Health::Broken(findings)) => concerns.extend(findings),
        Some(waiting) if matches!(health, Health::Healthy(_)) => health = waiting,
        _ => {}
    }
    let own = [service.metadata.uid];
    concerns.retain(|finding| !snapshot.is_expected(&own, finding.cause));
    snapshot.unless_expected(&own, health).with(concerns)
}

fn finding(cause: Cause, service: &Service, what: &str) -> Finding {
    Finding::new(cause, service.subject(), format!("The Service {} {what}", service.metadata.full_name()))
}

/// A Service of the type ExternalName.
fn alias(service: &Service, requests: &Requests) -> Judgement {
    let snapshot = requests.snapshot;
    let host = &service.spec.external_name;
    let target =
        host.contains(".svc").then(|| service_named(host, &service.metadata.namespace, snapshot)).flatten();
    let Some((namespace, name)) =
        target.filter(|(namespace, name)| snapshot.service(namespace, name).is_absent())
    else {
        return Health::healthy("it is only a name in DNS").into();
    };
    let finding = Finding::new(
        Cause::MissingService,
        service.subject(),
        format!("The Service {namespace}/{name} does not exist"),
    )
    .evidence(format!("The externalName of {} is {host}.", service.subject()))
    .evidence(alternatives(&namespace, &name, snapshot))
    .advice("Create it, or correct externalName.");
    Health::from(finding).into()
}
