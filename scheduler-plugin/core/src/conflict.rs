//! Pods that must not be placed as they are, whichever scheduler placed them.

use std::sync::Arc;

use crate::framework::Verdict;
use crate::model::{Disk, Pod, Role};
use crate::profile::Profile;
use crate::reason::{Reason, Rule};
use crate::state::{Host, NodeId, State};

/// The filters by which one pod rules out another.
const EXCLUSIVE: [&str; 5] =
    ["NodePorts", "NodeResourcesFit", "VolumeRestrictions", "NodeVolumeLimits", "InterPodAffinity"];

/// A placed pod that has a part in keeping another off a node.
pub struct Conflict {
    pub other: Arc<Pod>,
    pub reason: Reason,
}

impl Profile {
    /// Those that stand against `pod` on `node`. Room that is only kept for a nominee counts as free.
    pub fn conflicts(&self, pod: &Pod, state: &mut State, node: NodeId) -> Vec<Conflict> {
        let mut state = state.trial();
        state.take_leaving_claims(pod.metadata.uid);
        let mut failures = Vec::new();
        for (_, filter) in self.filters.iter().filter(|(name, _)| EXCLUSIVE.contains(name)) {
            if let Verdict::Check(check) = filter.check(pod, &mut state) {
                check.explain(&state, node, true, &mut failures);
            }
        }
        failures.retain(|failure| failure.resolvable);
        failures.dedup();

        let host = state.host(node);
        let mut conflicts = Vec::new();
        for reason in failures.into_iter().map(|failure| failure.reason) {
            let others: Vec<_> = match reason {
                Reason::Rule(Rule::PodAntiAffinity) => state
                    .placed_pods()
                    .filter(|other| shuns((pod, host), (other.0, other.1), &state))
                    .map(|it| it.0)
                    .collect(),
                Reason::Rule(Rule::ExistingPodsAntiAffinity) => state
                    .placed_pods()
                    .filter(|other| shuns((other.0, other.1), (pod, host), &state))
                    .map(|it| it.0)
                    .collect(),
                Reason::Rule(Rule::ClaimInUse) => state
                    .placed_pods()
                    .map(|it| it.0)
                    .filter(|other| has_its_claim(pod, other, &state))
                    .collect(),
                _ => host.pods.iter().filter(|other| takes_part(pod, other, &reason)).collect(),
            };
            conflicts.extend(
                others.into_iter().map(|other| Conflict { other: other.clone(), reason: reason.clone() }),
            );
        }
        conflicts
    }
}

fn shuns((pod, host): (&Pod, &Host), (other, its_host): (&Pod, &Host), state: &State) -> bool {
    pod.spec.terms.iter().filter(|term| term.role == Role::AntiAffinity).any(|term| {
        let domain = host.node.labels.get(&term.topology_key);
        domain.is_some()
            && domain == its_host.node.labels.get(&term.topology_key)
            && state.census.selects(&term.pods, &other.identity)
    })
}

fn has_its_claim(pod: &Pod, other: &Pod, state: &State) -> bool {
    let mut exclusive = state.storage.claims_of(pod).filter(|claim| claim.is_for_one_pod());
    other.metadata.namespace == pod.metadata.namespace
        && exclusive
            .any(|claim| other.spec.volumes.claims.iter().any(|used| used.name == claim.metadata.name))
}

/// For two pods on one node.
fn takes_part(pod: &Pod, other: &Pod, reason: &Reason) -> bool {
    let (own, theirs) = (&pod.spec, &other.spec);
    match reason {
        Reason::Insufficient { resource, .. } => theirs.requests.actual.get(resource) > 0,
        Reason::Rule(Rule::HostPorts) => {
            own.host_ports.iter().any(|port| theirs.host_ports.iter().any(|it| it.conflicts_with(port)))
        }
        Reason::Rule(Rule::DiskInUse) => {
            let clashes = |disk: &Disk| {
                theirs.volumes.disks.iter().any(|it| it.id == disk.id && !(it.shareable && disk.shareable))
            };
            own.volumes.disks.iter().any(clashes)
        }
        Reason::Rule(Rule::VolumeCount) => {
            !theirs.volumes.claims.is_empty() || !theirs.volumes.attachables.is_empty()
        }
        _ => false,
    }
}
