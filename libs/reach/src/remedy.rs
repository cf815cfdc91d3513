//! The smallest policy that would allow a connection.

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer,
    NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::{Connection, Decision, Direction, End, Host, Labels, isolating_policies};

/// These differ among a workload's pods, or get another value at the next rollout or run.
const PASSING_LABELS: [&str; 10] = [
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "pod-template-hash",
    "controller-revision-hash",
    "pod-template-generation",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
];
/// Each Job of a CronJob has another name, so these serve only a pod that has no other label.
const JOB_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
const LONGEST_NAME_PART: usize = 63;

/// One peer and one port, for pods with the isolated one's labels. None unless the direction denies the connection,
/// and allows it with this policy.
pub fn remedy(
    connection: &Connection,
    direction: Direction,
    policies: &[NetworkPolicy],
) -> Option<NetworkPolicy> {
    let (subject, peer) = connection.ends(direction);
    let Host::Pod { pod, .. } = subject.host else { return None };
    if connection.decide(direction, policies).allows() {
        return None;
    }
    // Narrowing a selector that isolates already, it isolates no further pod.
    let (_, isolating) = isolating_policies(pod, direction, policies).next()?;
    let mut selector = isolating.pod_selector.clone().unwrap_or_default();
    let mut labels = selector.match_labels.take().unwrap_or_default();
    labels.extend(lasting_labels(pod));
    selector.match_labels = Some(labels).filter(|labels| !labels.is_empty());

    let peers = Some(vec![just(peer, pod)]);
    let ports = Some(vec![NetworkPolicyPort {
        protocol: Some(connection.protocol.to_owned()),
        port: Some(IntOrString::Int(connection.port.into())),
        end_port: None,
    }]);
    let mut spec = NetworkPolicySpec {
        pod_selector: Some(selector),
        policy_types: Some(vec![format!("{direction:?}")]),
        ..NetworkPolicySpec::default()
    };
    match direction {
        Direction::Egress => spec.egress = Some(vec![NetworkPolicyEgressRule { to: peers, ports }]),
        Direction::Ingress => spec.ingress = Some(vec![NetworkPolicyIngressRule { from: peers, ports }]),
    }
    let name = unused_name(connection, direction, pod, policies);
    let metadata = ObjectMeta { name: Some(name), namespace: pod.namespace(), ..ObjectMeta::default() };
    let policy = NetworkPolicy { metadata, spec: Some(spec) };
    allows(std::slice::from_ref(&policy), connection, direction).then_some(policy)
}

/// Policies only add to one another, so these allow it whatever the others say.
fn allows(policies: &[NetworkPolicy], connection: &Connection, direction: Direction) -> bool {
    matches!(connection.decide(direction, policies), Decision::Allowed { .. })
}

/// Extends `remedies` so that they allow the connection too, with one policy for each workload and direction.
pub fn add_remedy(
    remedies: &mut Vec<NetworkPolicy>,
    connection: &Connection,
    direction: Direction,
    policies: &[NetworkPolicy],
) {
    if allows(remedies, connection, direction) {
        return;
    }
    let Some(mut new) = remedy(connection, direction, policies) else { return };
    let subject = |policy: &NetworkPolicy| {
        let spec = policy.spec.as_ref().map(|spec| (spec.pod_selector.clone(), spec.policy_types.clone()));
        (policy.namespace(), spec)
    };
    let known = remedies.iter_mut().find(|known| subject(known) == subject(&new));
    if let Some((known, new)) = known.and_then(|known| known.spec.as_mut()).zip(new.spec.as_mut()) {
        known.egress.iter_mut().for_each(|rules| rules.extend(new.egress.take().unwrap_or_default()));
        known.ingress.iter_mut().for_each(|rules| rules.extend(new.ingress.take().unwrap_or_default()));
        return;
    }
    if let Host::Pod { pod, .. } = connection.ends(direction).0.host {
        new.metadata.name = Some(unused_name(connection, direction, pod, &[policies, remedies].concat()));
    }
    remedies.push(new);
}

fn lasting_labels(pod: &Pod) -> Labels {
    let mut labels = pod.labels().clone();
    labels.retain(|key, _| !PASSING_LABELS.contains(&key.as_str()));
    if labels.keys().any(|key| !JOB_LABELS.contains(&key.as_str())) {
        labels.retain(|key, _| !JOB_LABELS.contains(&key.as_str()));
    }
    labels
}

fn matching(labels: Labels) -> Option<LabelSelector> {
    Some(LabelSelector {
        match_labels: Some(labels).filter(|labels| !labels.is_empty()),
        match_expressions: None,
    })
}

fn just(peer: End, subject: &Pod) -> NetworkPolicyPeer {
    let Host::Pod { pod, .. } = peer.host else {
        let block = IPBlock { cidr: IpNet::from(peer.address).to_string(), except: None };
        return NetworkPolicyPeer { ip_block: Some(block), ..NetworkPolicyPeer::default() };
    };
    let namespace = pod.namespace().filter(|_| pod.metadata.namespace != subject.metadata.namespace);
    NetworkPolicyPeer {
        namespace_selector: namespace.and_then(|name| matching([(NAMESPACE_NAME.to_owned(), name)].into())),
        pod_selector: matching(lasting_labels(pod)),
        ip_block: None,
    }
}

fn workload_name(pod: &Pod) -> String {
    let Some(start) = &pod.metadata.generate_name else { return pod.name_any() };
    let hash = pod.labels().get("pod-template-hash").map_or("", String::as_str);
    start.strip_suffix(&format!("-{hash}-")).unwrap_or(start).to_owned()
}

/// Applying it must replace no policy.
fn unused_name(
    connection: &Connection,
    direction: Direction,
    subject: &Pod,
    policies: &[NetworkPolicy],
) -> String {
    let word = |end: End| {
        let name = match end.host {
            Host::Pod { pod, .. } => workload_name(pod),
            Host::Node(_) | Host::Outside => end.address.to_string(),
        };
        let name: String = name.replace(['.', ':'], "-").chars().take(LONGEST_NAME_PART).collect();
        name.trim_matches('-').to_owned()
    };
    let Connection { from, to, protocol, port } = *connection;
    let stem = format!("{direction:?}-{}-to-{}-{protocol}-{port}", word(from), word(to)).to_lowercase();
    let is_taken = |name: &String| {
        policies.iter().any(|policy| {
            policy.name_any() == *name && policy.metadata.namespace == subject.metadata.namespace
        })
    };
    let mut name = stem.clone();
    let mut count = 1;
    while is_taken(&name) {
        count += 1;
        name = format!("{stem}-{count}");
    }
    name
}
