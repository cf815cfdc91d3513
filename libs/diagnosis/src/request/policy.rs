//! NetworkPolicies that cut what is plainly needed. `reach`'s evaluator decides each connection.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

use k8s_openapi::api::core::v1::{Pod, ServicePort};
use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyPeer};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use podpath_objects::labels::Selector;
use podpath_objects::object::{Kind, MetaOnly};
use podpath_objects::text::some_of;
use podpath_objects::uid::Uid;
use podpath_reach::{Connection, Decision, Direction, End, Host};
use serde::Deserialize;

use super::client::Client;
use super::{Call, Requests};
use crate::objects::Object;
use crate::pod_state::PodState;
use crate::pods::one_of_each;
use crate::service::{protocol, target_of};
use crate::{Cause, Finding, Service, Snapshot, selector_text};

const ANYONE: End = End { host: Host::Outside, address: IpAddr::V4(Ipv4Addr::UNSPECIFIED) };
/// Where NodeLocal DNSCache listens.
const NODE_CACHE: IpAddr = IpAddr::V4(Ipv4Addr::new(169, 254, 20, 10));

#[derive(Default)]
pub(crate) struct Policies {
    by_namespace: HashMap<String, Vec<(Selector, NetworkPolicy)>>,
    known: HashSet<Uid>,
    /// The evaluator goes through all that it is given, so each pod's are picked once.
    by_pod: RefCell<HashMap<Uid, Rc<[NetworkPolicy]>>>,
}

fn selector(of_api: Option<&LabelSelector>) -> Selector {
    of_api.and_then(|it| Selector::deserialize(serde_json::json!(it)).ok()).unwrap_or_default()
}

impl Policies {
    pub(crate) fn add(&mut self, json: &str) -> serde_json::Result<()> {
        let mut policy: NetworkPolicy = serde_json::from_str(json)?;
        policy.metadata.managed_fields = None;
        policy.metadata.annotations = None;
        let uid = policy.id();
        let pods = selector(policy.spec.as_ref().and_then(|spec| spec.pod_selector.as_ref()));
        if self.known.insert(uid) {
            self.by_namespace.entry(policy.namespace().unwrap_or_default()).or_default().push((pods, policy));
        }
        Ok(())
    }

    fn of(&self, pod: &PodState) -> Rc<[NetworkPolicy]> {
        let pick = || {
            let all = self.by_namespace.get(&*pod.metadata.namespace).into_iter().flatten();
            all.filter(|(pods, _)| pods.matches(&pod.metadata.labels))
                .map(|(_, policy)| policy.clone())
                .collect()
        };
        self.by_pod.borrow_mut().entry(pod.metadata.uid).or_insert_with(pick).clone()
    }
}

/// A pod as the evaluator takes it.
struct Party<'a> {
    state: &'a PodState,
    pod: Pod,
    /// None if the namespace could not be read.
    namespace_labels: Option<BTreeMap<String, String>>,
    policies: Rc<[NetworkPolicy]>,
}

impl<'a> Party<'a> {
    /// None for a pod in its node's network, of which policies say little.
    fn of(state: &'a PodState, snapshot: &'a Snapshot) -> Option<Self> {
        let mut pod = snapshot.pods.sample_of(state)?.clone();
        if pod.spec.as_ref()?.host_network == Some(true) {
            return None;
        }
        pod.metadata.labels =
            Some(state.metadata.labels.iter().map(|(key, value)| (key.into(), value.into())).collect());
        let namespace = snapshot.related.object(Kind::NAMESPACE, "", &state.metadata.namespace).found();
        let namespace_labels = namespace.and_then(|it| BTreeMap::deserialize(&it["metadata"]["labels"]).ok());
        Some(Self { state, pod, namespace_labels, policies: snapshot.policies.of(state) })
    }

    fn end(&self) -> End<'_> {
        const NONE: &BTreeMap<String, String> = &BTreeMap::new();
        let host =
            Host::Pod { pod: &self.pod, namespace_labels: self.namespace_labels.as_ref().unwrap_or(NONE) };
        End { host, address: self.state.address.unwrap_or(ANYONE.address) }
    }
}

/// The policies that deny the connection in one direction.
fn deniers(connection: Connection, direction: Direction, policies: &[NetworkPolicy]) -> Option<Vec<String>> {
    match connection.decide(direction, policies) {
        Decision::Denied { policies } => Some(policies),
        _ => None,
    }
}

/// The policies, with each rule that has a peer that `counts` open to anyone, and without the other rules.
fn opened(policies: &[NetworkPolicy], counts: impl Fn(&NetworkPolicyPeer) -> bool) -> Vec<NetworkPolicy> {
    let stays = |peers: &mut Option<Vec<_>>| {
        peers.take().is_none_or(|peers| peers.is_empty() || peers.iter().any(&counts))
    };
    let mut policies = policies.to_vec();
    for spec in policies.iter_mut().filter_map(|policy| policy.spec.as_mut()) {
        spec.ingress.iter_mut().for_each(|rules| rules.retain_mut(|rule| stays(&mut rule.from)));
        spec.egress.iter_mut().for_each(|rules| rules.retain_mut(|rule| stays(&mut rule.to)));
    }
    policies
}

/// Why `from` reaches no pod of the Service on any of `ports`, if so.
fn cut(
    from: &PodState,
    service: &Service,
    ports: &[&ServicePort],
    directions: &[Direction],
    snapshot: &Snapshot,
) -> Option<(Direction, Vec<String>)> {
    let behind = one_of_each(snapshot.pods_behind(service));
    if behind.iter().chain([&from]).all(|pod| snapshot.policies.of(pod).is_empty()) {
        return None;
    }
    let from = Party::of(from, snapshot)?;
    let mut denial = None;
    for to in behind {
        let to = Party::of(to, snapshot)?;
        let policies = [&from.policies[..], &to.policies[..]].concat();
        let lacks_labels = from.namespace_labels.is_none() || to.namespace_labels.is_none();
        if lacks_labels && policies.iter().flat_map(peers).any(|peer| peer.namespace_selector.is_some()) {
            return None;
        }
        for port in ports {
            let number =
                if service.is_headless() { u16::try_from(port.port).ok() } else { target_of(port, &to.pod) }?;
            let connection = Connection {
                from: from.end(),
                to: to.end(),
                protocol: protocol(&port.protocol),
                port: number,
            };
            let denies = |direction: &Direction| {
                let policies = if *direction == Direction::Egress { &from.policies } else { &to.policies };
                Some((*direction, deniers(connection, *direction, policies)?))
            };
            denial = Some(directions.iter().find_map(denies)?);
        }
    }
    denial
}

fn peers(policy: &NetworkPolicy) -> impl Iterator<Item = &NetworkPolicyPeer> {
    let senders = policy.spec.iter().flat_map(|spec| &spec.ingress).flatten().flat_map(|rule| &rule.from);
    let receivers = policy.spec.iter().flat_map(|spec| &spec.egress).flatten().flat_map(|rule| &rule.to);
    senders.chain(receivers).flatten()
}

pub(super) fn cut_call(client: &Client, call: &Call, service: &Service) -> Option<Finding> {
    let is_called =
        |port: &&ServicePort| call.address.port.is_none_or(|called| port.port == i32::from(called));
    let ports: Vec<_> = service.spec.ports.iter().filter(is_called).collect();
    let (direction, policies) =
        cut(client.lead, service, &ports, &[Direction::Egress, Direction::Ingress], client.snapshot)?;
    let name = service.metadata.full_name();
    let isolated = match direction {
        Direction::Egress => format!("The egress of {}", client.name()),
        Direction::Ingress => "The ingress of the Service's pods".to_owned(),
    };
    let port = call.address.port.map(|port| format!(":{port}")).unwrap_or_default();
    let target = format!("{}/svc/{}{port}", service.metadata.namespace, service.metadata.name);
    let finding = client
        .own_finding(
            Cause::PolicyBlocks,
            format!("A NetworkPolicy keeps {} from the Service {name}", client.name()),
        )
        .evidence(format!("{isolated} is limited by {}, and no rule allows the call.", some_of(&policies, 4)))
        .evidence(call.evidence(client))
        .evidence(call.proof(client).unwrap_or_default())
        .inspect(
            "For a policy that would allow it:",
            &["podpath", "reach", &client.lead.metadata.name, &target],
        );
    Some(finding.suspected_unless(call.is_certain()))
}

/// `need` is what shows that the pod looks names up.
pub(super) fn cut_from_dns(client: &Client, dns: Option<&Service>, need: Option<String>) -> Option<Finding> {
    let snapshot = client.snapshot;
    if snapshot.policies.of(client.lead).is_empty() {
        return None;
    }
    let from = Party::of(client.lead, snapshot)?;
    let to =
        |address| Connection { from: from.end(), to: End { address, ..ANYONE }, protocol: "UDP", port: 53 };
    let caches = [Some(NODE_CACHE), dns.and_then(|dns| dns.spec.cluster_ip.parse().ok())];
    if caches
        .into_iter()
        .flatten()
        .any(|cache| deniers(to(cache), Direction::Egress, &from.policies).is_none())
    {
        return None;
    }
    let policies = match dns.filter(|dns| !snapshot.pods_behind(dns).is_empty()) {
        Some(dns) => {
            let ports: Vec<_> =
                dns.spec.ports.iter().filter(|it| it.port == 53 && protocol(&it.protocol) == "UDP").collect();
            cut(client.lead, dns, &ports, &[Direction::Egress], snapshot)?.1
        }
        None => deniers(to(ANYONE.address), Direction::Egress, &opened(&from.policies, |_| true))?,
    };
    // A pod that may call no other pod may well need no names.
    let calls_pods =
        from.policies.iter().flat_map(|it| &it.spec).flat_map(|spec| &spec.egress).flatten().any(|rule| {
            rule.to
                .as_deref()
                .is_none_or(|peers| peers.is_empty() || peers.iter().any(|peer| peer.ip_block.is_none()))
        });
    let summary = format!(
        "The NetworkPolicy {}/{} keeps pods from the cluster's DNS",
        client.namespace(),
        some_of(&policies, 4)
    );
    let (namespace, name) =
        dns.map_or(("kube-system", "kube-dns"), |dns| (&dns.metadata.namespace, &dns.metadata.name));
    let finding = client
        .finding(Cause::PolicyBlocks, summary)
        .evidence(format!(
            "It limits the egress of {}, and no rule allows UDP to port 53 of the DNS pods.",
            client.name()
        ))
        .suspected_unless(need.is_some() || calls_pods)
        .evidence(need.unwrap_or_default())
        .inspect(
            "For a policy that would allow it:",
            &["podpath", "reach", &client.lead.metadata.name, &format!("{namespace}/svc/{name}:53/udp")],
        );
    Some(finding)
}

/// The ports of a Service that nobody may reach. `behind` has one pod of each template that it selects.
pub(crate) fn closed_ports(service: &Service, behind: &[&PodState], requests: &Requests) -> Option<Finding> {
    let snapshot = requests.snapshot;
    if behind.iter().any(|pod| snapshot.policies.of(pod).is_empty()) {
        return None;
    }
    let parties: Vec<_> = behind.iter().map(|pod| Party::of(pod, snapshot)).collect::<Option<_>>()?;
    let mut names = Vec::new();
    let mut closed = |counts: &dyn Fn(&NetworkPolicyPeer) -> bool| {
        let policies: Vec<_> = parties.iter().map(|party| opened(&party.policies, counts)).collect();
        let is_closed = |port: &&ServicePort| {
            parties.iter().zip(&policies).all(|(to, policies)| {
                let connection = |number| Connection {
                    from: ANYONE,
                    to: to.end(),
                    protocol: protocol(&port.protocol),
                    port: number,
                };
                let denied = target_of(port, &to.pod)
                    .and_then(|it| deniers(connection(it), Direction::Ingress, policies));
                denied.map(|denied| names = denied).is_some()
            })
        };
        service.spec.ports.iter().filter(is_closed).collect::<Vec<_>>()
    };
    let namespace = &service.metadata.namespace;
    let to_all = closed(&|_| true);
    let ports = if to_all.is_empty() {
        closed(&|peer| is_someone(peer, namespace, requests))
    } else {
        to_all.clone()
    };
    let target = target_of(ports.first()?, &parties.first()?.pod)?;
    let numbers: Vec<_> = ports.iter().map(|port| port.port.to_string()).collect();
    let summary = format!(
        "NetworkPolicies let nobody reach port {} of the Service {}",
        numbers.join(", "),
        service.metadata.full_name()
    );
    let mut finding = Finding::new(Cause::PolicyBlocks, service.subject(), summary);
    let isolated = format!("The ingress of its pods is limited by {}", some_of(&names, 4));
    if to_all.is_empty() {
        let rules =
            parties[0].policies.iter().flat_map(|it| &it.spec).flat_map(|spec| &spec.ingress).flatten();
        let unmatched =
            rules.flat_map(|rule| &rule.from).flatten().filter(|peer| !is_someone(peer, namespace, requests));
        let unmatched: Vec<_> = unmatched.map(peer_text).collect();
        finding.add_evidence(&format!(
            "{isolated}, which lets in only what does not exist: {}.",
            some_of(&unmatched, 3)
        ));
    } else {
        finding.add_evidence(&format!("{isolated}, and no rule opens their port {target}."));
    }
    let proof = requests.complaint(service);
    // A port for metrics is often closed on purpose, and a client may be yet to come.
    let is_plain = to_all.len() == service.spec.ports.len();
    let finding = finding.suspected_unless(is_plain || proof.is_some()).evidence(proof.unwrap_or_default());
    Some(finding.inspect(
        "Allow its clients in a policy, on the pods' port:",
        &["describe", "networkpolicy", names.first()?],
    ))
}

/// Whether a pod, or a workload's template, may be this peer. The pods of other namespaces are taken to exist.
fn is_someone(peer: &NetworkPolicyPeer, namespace: &str, requests: &Requests) -> bool {
    let snapshot = requests.snapshot;
    if peer.ip_block.is_some() {
        return true;
    }
    if let Some(of_api) = &peer.namespace_selector {
        let list = || snapshot.related.list::<MetaOnly>(Kind::NAMESPACE, "", "");
        let namespaces = selector(Some(of_api));
        let all = requests.namespaces.get_or_init(list).as_ref();
        return all.is_none_or(|all| all.iter().any(|it| namespaces.matches(&it.metadata.labels)));
    }
    let pods = selector(peer.pod_selector.as_ref());
    !snapshot.pods.selected_by(namespace, &pods).is_empty()
        || snapshot.workloads_within(namespace).any(|it| pods.matches(it.pod_labels()))
}

fn peer_text(peer: &NetworkPolicyPeer) -> String {
    let (what, of_api) = match &peer.namespace_selector {
        Some(namespaces) => ("namespaces", Some(namespaces)),
        None => ("pods", peer.pod_selector.as_ref()),
    };
    let selector = selector(of_api);
    if selector.match_expressions.is_empty() {
        format!("{what} with {}", selector_text(&selector.match_labels))
    } else {
        format!("{what} that match its expressions")
    }
}
