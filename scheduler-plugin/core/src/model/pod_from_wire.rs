//! How a pod as the apiserver sends it becomes a [`Pod`].

use jiff::Timestamp;
use podpath_objects::object::OwnerReference;

use super::gang::read_topology;
use super::pod_devices::{extended_requests, read_claim};
use super::{
    Condition, Disruption, Header, HostPort, Identity, Membership, NodeRules, OwnerKind, Pod, PodSelector,
    PodVolumes, Requests, Role, Shared, Spec, Term, Text, TopologyRequest, Unsupported, wire,
};

impl From<wire::Pod> for Pod {
    fn from(wire::Pod { metadata, mut spec, status }: wire::Pod) -> Self {
        let owner = metadata.controller().and_then(spreading_owner);
        let header = Header::of(&metadata);
        let membership = Membership::read(&metadata, spec.scheduling_group.as_ref());
        let gang_topology = match &membership {
            Ok(membership) => read_topology(&metadata, membership.is_some()),
            Err(unsupported) => Err(*unsupported),
        };
        let identity = Shared::new(Identity { namespace: header.namespace.clone(), labels: metadata.labels });
        let terminating = metadata.deletion_timestamp.is_some();
        let scheduled = status.condition("PodScheduled");
        Self {
            metadata: header,
            membership: membership.unwrap_or_default().map(Shared::new),
            generation: metadata.generation,
            created: metadata.creation_timestamp,
            started: status.start_time,
            node_name: spec.node_name.take().filter(|name| !name.is_empty()),
            nominated_node: status.nominated_node_name.clone().filter(|name| !name.is_empty()),
            running: status.phase == "Running",
            gated: !spec.scheduling_gates.is_empty(),
            terminating,
            disruption: disruption(&status),
            bound_second: scheduled.and_then(bound_second),
            unscheduled: scheduled.filter(|condition| condition.status == "False").cloned().map(Box::new),
            spec: Shared::new(read_spec(spec, &metadata.name, &status, &identity, owner, gang_topology)),
            identity,
        }
    }
}

fn spreading_owner(owner: &OwnerReference) -> Option<(OwnerKind, Text)> {
    let kind = match (&*owner.api_version, &*owner.kind) {
        ("apps/v1", "ReplicaSet") => OwnerKind::ReplicaSet,
        ("apps/v1", "StatefulSet") => OwnerKind::StatefulSet,
        ("v1", "ReplicationController") => OwnerKind::ReplicationController,
        _ => return None,
    };
    Some((kind, (*owner.name).into()))
}

fn read_spec(
    spec: wire::PodSpec,
    name: &str,
    status: &wire::PodStatus,
    identity: &Identity,
    owner: Option<(OwnerKind, Text)>,
    gang_topology: Result<Option<TopologyRequest>, Unsupported>,
) -> Spec {
    let requests = Shared::new(Requests::of(&spec, status));
    let extended_requests = extended_requests(&spec).into();
    let features = spec.features();
    let unsupported =
        spec.workload_ref.map(|_| Unsupported::WorkloadRef).or(gang_topology.as_ref().err().copied());
    let host_ports = host_ports(&spec);
    let containers = spec.init_containers.iter().chain(&spec.containers);
    let wire::Affinity { node_affinity, pod_affinity, pod_anti_affinity } = spec.affinity;
    let node_rules = NodeRules { labels: spec.node_selector, affinity: node_affinity.required };
    let affinity = read_terms(pod_affinity, Role::Affinity, 1, &identity.namespace);
    let anti_affinity = read_terms(pod_anti_affinity, Role::AntiAffinity, -1, &identity.namespace);
    let spread = spec.topology_spread_constraints.iter();
    Spec {
        scheduler_name: spec.scheduler_name,
        priority: spec.priority,
        may_preempt: spec.preemption_policy != "Never",
        owner,
        requests,
        host_ports,
        images: containers.map(wire::Container::tagged_image).collect(),
        tolerations: Shared::new(spec.tolerations),
        node_rules: (node_rules != NodeRules::default()).then(|| Shared::new(node_rules)),
        preferred_nodes: node_affinity.preferred.into(),
        terms: affinity.chain(anti_affinity).collect(),
        spread: spread.map(|constraint| constraint.over(constraint.selector(identity))).collect(),
        has_resource_claims: !spec.resource_claims.is_empty(),
        resource_claims: spec.resource_claims.iter().filter_map(|claim| read_claim(claim, status)).collect(),
        extended_requests,
        runs_to_completion: matches!(&*spec.restart_policy, "Never" | "OnFailure"),
        active_deadline_seconds: spec.active_deadline_seconds,
        gang_topology: gang_topology.unwrap_or_default(),
        features,
        unsupported,
        volumes: PodVolumes::of(name, &spec.volumes),
    }
}

/// Required terms get `role`, and the weights of preferred ones get `sign`.
fn read_terms(
    terms: wire::PodAffinity,
    role: Role,
    sign: i32,
    namespace: &Text,
) -> impl Iterator<Item = Term> {
    let required = terms.required.into_iter().map(move |term| read_term(term, role, namespace));
    let preferred = terms.preferred.into_iter().map(move |term| {
        let role = Role::Prefer(term.weight.saturating_mul(sign));
        read_term(term.pod_affinity_term, role, namespace)
    });
    required.chain(preferred)
}

fn read_term(term: wire::PodTerm, role: Role, own_namespace: &Text) -> Term {
    let wire::PodTerm { label_selector, mut namespaces, namespace_selector, topology_key } = term;
    if namespaces.is_empty() && namespace_selector.is_none() {
        namespaces.push(own_namespace.clone());
    }
    let pods = PodSelector { namespaces, namespace_labels: namespace_selector, labels: label_selector };
    Term { role, pods: Shared::new(pods), topology_key }
}

fn host_ports(spec: &wire::PodSpec) -> Box<[HostPort]> {
    let lasting = spec.init_containers.iter().filter(|init| init.is_sidecar()).chain(&spec.containers);
    let ports = lasting.flat_map(|container| &container.ports).filter(|port| port.host_port > 0);
    let read = |port: &wire::Port| HostPort {
        port: port.host_port,
        protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
        address: port.host_ip.clone().filter(|address| !matches!(&**address, "" | "0.0.0.0")),
    };
    ports.map(read).collect()
}

fn disruption(status: &wire::PodStatus) -> Disruption {
    match status.condition("DisruptionTarget") {
        Some(target) if !target.holds() => Disruption::Lapsed,
        // Every scheduler begins the message with its name.
        Some(target) if target.reason == "PreemptionByScheduler" => {
            Disruption::Preempted(target.message.split(':').next().unwrap_or_default().into())
        }
        _ => Disruption::None,
    }
}

fn bound_second(scheduled: &Condition) -> Option<u32> {
    let time = scheduled.last_transition_time.as_ref().filter(|_| scheduled.holds())?;
    time.parse::<Timestamp>().ok()?.as_second().try_into().ok()
}
