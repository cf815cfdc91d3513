//! The Services that a pod calls, and what is wrong with its way to each.

use std::net::IpAddr;

use podpath_objects::object::{Kind, MetaOnly};
use podpath_objects::text::some_of;

use super::address::{self, Address};
use super::client::Client;
use super::{Requests, dns, policy};
use crate::words::nearest;
use crate::{Answer, Cause, Finding, LogLine, Need, Service, Snapshot};

/// A Service that a pod's settings or its log name.
pub(crate) struct Call<'a> {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) address: Address,
    /// The setting that names it, if one does.
    source: Option<String>,
    /// The spec or a variable names it, and plainly as an address.
    pub is_firm: bool,
    is_in_file: bool,
    /// The last line of the log that tells of a failure with it.
    pub complaint: Option<&'a LogLine>,
    /// The log says that its name was not found.
    is_unresolved: bool,
}

impl Call<'_> {
    /// Whether the pod surely makes the call.
    pub(crate) fn is_certain(&self) -> bool {
        self.is_firm || self.complaint.is_some()
    }

    /// Where it is named.
    pub(crate) fn evidence(&self, client: &Client) -> String {
        let port = self.address.port.filter(|_| !self.address.is_port_implied);
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let named = |source| format!("In {}, {source} names {}{port}.", client.name(), self.address.host);
        self.source.as_ref().map(named).unwrap_or_default()
    }

    pub(crate) fn proof(&self, client: &Client) -> Option<String> {
        self.complaint.map(|line| client.quote(line))
    }
}

/// The namespace and the name of the Service that `host` would be, for a pod in the namespace `own`.
pub(crate) fn service_named(host: &str, own: &str, snapshot: &Snapshot) -> Option<(String, String)> {
    let labels: Vec<_> = host.trim_end_matches('.').split('.').collect();
    let is_headless = |name| snapshot.service(own, name).found().is_some_and(Service::is_headless);
    let exists = |namespace| snapshot.related.object(Kind::NAMESPACE, "", namespace).found().is_some();
    let (namespace, name) = match labels[..] {
        [name] => (own, name),
        [.., name, namespace, "svc"] | [.., name, namespace, "svc", "cluster", "local"] => (namespace, name),
        [_, name] if is_headless(name) => (own, name),
        [name, namespace] if namespace == own || exists(namespace) => (namespace, name),
        _ => return None,
    };
    Some((namespace.to_owned(), name.to_owned()))
}

impl<'a> Requests<'a> {
    pub(super) fn calls(&self, client: &Client<'a>, need: Need) -> Vec<Call<'a>> {
        let call = |address: &Address| {
            let (namespace, name) = match address.host.parse::<IpAddr>() {
                Ok(_) => self
                    .service_at(&address.host)
                    .map(|it| (it.metadata.namespace.clone(), it.metadata.name.clone()))?,
                Err(_) => service_named(&address.host, client.namespace(), self.snapshot)?,
            };
            let address = address.clone();
            Some(Call {
                namespace,
                name,
                address,
                source: None,
                is_firm: false,
                is_in_file: false,
                complaint: None,
                is_unresolved: false,
            })
        };
        let mut calls: Vec<Call> = Vec::new();
        for mention in client.mentions() {
            let Some(call) = call(&mention.address) else { continue };
            let is_firm = mention.address.is_marked && !mention.is_in_file;
            calls.push(Call {
                source: Some(mention.source.clone()),
                is_firm,
                is_in_file: mention.is_in_file,
                ..call
            });
        }
        for line in client.log(need).into_iter().filter(|line| line.is_network_failure) {
            for address in address::in_log(line) {
                // A log has file names and the like, whose last part is not worth asking for as a namespace.
                let has_two_parts = address.host.split('.').count() == 2;
                let is_told = calls.iter().any(|call| call.address.host == address.host);
                let Some(new) = (!has_two_parts || address.is_marked || address.port.is_some() || is_told)
                    .then(|| call(&address))
                    .flatten()
                else {
                    continue;
                };
                let key = (new.namespace.clone(), new.name.clone());
                let is_same = |call: &Call| call.namespace == key.0 && call.name == key.1;
                if !calls.iter().any(is_same) {
                    calls.push(new);
                }
                for call in calls.iter_mut().filter(|call| is_same(call)) {
                    call.complaint = Some(line);
                    call.is_unresolved |= address.is_marked;
                }
            }
        }
        calls
    }

    pub(super) fn of_call(&self, client: &Client<'a>, call: &Call) -> Vec<Finding> {
        let is_meant = call.source.is_some() || call.is_unresolved || self.snapshot.covers(&call.namespace);
        let service = match is_meant.then(|| self.snapshot.service(&call.namespace, &call.name)) {
            Some(Answer::Found(service)) => service,
            Some(Answer::Absent) => return self.missing_service(client, call).into_iter().collect(),
            Some(Answer::Unknown) | None => return Vec::new(),
        };
        // A pod's own address is among its settings too, as for its peers.
        if service.selects(client.lead) {
            return Vec::new();
        }
        if let Some(finding) = missing_port(client, call, service) {
            return vec![finding];
        }
        let mut findings = Vec::new();
        if call.is_certain() {
            let judgement = self.judge(service);
            findings.extend_from_slice(judgement.health.findings());
            // Such a fault may be of a port, or of a way in, that this pod does not use.
            let bears_on_it = |it: &Finding| {
                it.cause != Cause::NoAddress && (it.cause != Cause::WrongPort || call.complaint.is_some())
            };
            findings.extend(judgement.concerns.into_iter().filter(bears_on_it));
        }
        if !findings.iter().any(|finding| finding.cause == Cause::PolicyBlocks && !finding.is_suspicion) {
            findings.extend(policy::cut_call(client, call, service));
        }
        findings
    }

    fn missing_service(&self, client: &Client, call: &Call) -> Option<Finding> {
        let is_qualified = call.address.host.contains(".svc");
        // Such a pod asks its node's DNS, which knows machines by short names.
        if !is_qualified && dns::is_bypassed(client) {
            return None;
        }
        let is_plain = if call.is_in_file { is_qualified } else { call.is_firm };
        if !is_plain && !call.is_unresolved && (call.source.is_none() || call.complaint.is_none()) {
            return None;
        }
        // The Service may be a few lines further down in the same file.
        if !self.snapshot.is_past_reaction(client.lead.metadata.creation_timestamp) {
            return None;
        }
        let is_certain = call.complaint.is_some() || (call.is_firm && is_qualified);
        let finding = client
            .finding(
                Cause::MissingService,
                format!("The Service {}/{} does not exist", call.namespace, call.name),
            )
            .evidence(call.evidence(client))
            .evidence(call.proof(client).unwrap_or_default())
            .evidence(alternatives(&call.namespace, &call.name, self.snapshot))
            .inspect_cluster(
                "Create it, or name one that exists:",
                &["get", "services", "-n", &call.namespace],
            );
        Some(finding.suspected_unless(is_certain))
    }
}

/// What may have been meant by a Service that does not exist.
pub(crate) fn alternatives(namespace: &str, name: &str, snapshot: &Snapshot) -> String {
    let namesakes: Vec<MetaOnly> =
        snapshot.related.list(Kind::SERVICE, "", &format!("metadata.name={name}")).unwrap_or_default();
    let namesakes = namesakes.iter().map(|it| &it.metadata).filter(|it| &*it.name == name);
    let hosts: Vec<_> = namesakes.map(|it| format!("{name}.{}", it.namespace)).collect();
    if !hosts.is_empty() {
        return format!("Another namespace has one of that name: {}.", some_of(&hosts, 3));
    }
    if let Some(workload) = snapshot.workloads_within(namespace).find(|it| it.metadata.name == name) {
        return format!("{} exists, and has no Service of its name.", workload.subject());
    }
    let within = snapshot.services.keys().filter(|(other, _)| **other == *namespace).map(|(_, name)| &**name);
    nearest(name, within).map(|name| format!("The nearest name is {name}.")).unwrap_or_default()
}

fn missing_port(client: &Client, call: &Call, service: &Service) -> Option<Finding> {
    let port = call.address.port.filter(|_| service.maps_ports())?;
    // A low number after a name is more often a version, or a line's number.
    let is_plain = call.address.is_marked || port >= 80;
    if !is_plain || service.spec.ports.iter().any(|it| it.port == i32::from(port)) {
        return None;
    }
    let is_certain = call.complaint.is_some() || (call.is_firm && !call.address.is_port_implied);
    let finding = client
        .finding(
            Cause::MissingPort,
            format!("The Service {} has no port {port}", service.metadata.full_name()),
        )
        .evidence(call.evidence(client))
        .evidence(call.proof(client).unwrap_or_default())
        .evidence(format!("Its ports are {}.", service.ports_text()))
        .advice("Call a port that the Service has, or add that one to it.");
    Some(finding.suspected_unless(is_certain))
}
