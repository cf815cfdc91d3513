//! The rules that must hold after every write. It has no I/O, and shares no code with the stages.
//!
//! It relies on the workload in two ways: a Deployment is scaled only while it is at rest, and its pods have its name as
//! their `app`.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use super::objects::{Claim, NAMESPACE, Pod, Workload, millicores};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Overcommitted,
    Surged,
    Unavailable,
    MadeTwice,
    AddressGivenTwice,
    AddressLeaked,
    ForbiddenAdmitted,
    Restarted,
    Unsettled,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    pub seen: Instant,
    pub detail: String,
}

#[derive(Default)]
pub(super) struct Checker {
    pub deployments: BTreeMap<String, Workload>,
    pub pods: BTreeMap<String, Pod>,
    /// Each ReplicaSet's sizes by generation, from the last that its controller is known to have seen.
    sizes: BTreeMap<String, BTreeMap<u64, usize>>,
    millicores: BTreeMap<String, u64>,
    claims: BTreeMap<String, Claim>,
    pub violations: Vec<Violation>,
    pub writes: usize,
    pub pods_made: usize,
    pub requests: usize,
    /// Sent against a policy.
    pub packets_forbidden: usize,
    /// Received in keeping with it.
    pub packets_allowed: usize,
}

impl Checker {
    pub(super) fn see(&mut self, key: &str, object: Option<&[u8]>) -> Result<()> {
        let name = key.rsplit('/').next().unwrap_or_default().to_owned();
        let mut parts = key.split('/');
        match (parts.next().unwrap_or_default(), parts.next() == Some(NAMESPACE), object) {
            ("minions", _, Some(node)) => {
                self.millicores.insert(
                    name,
                    millicores(&serde_json::from_slice::<Value>(node)?["status"]["allocatable"]["cpu"]),
                );
            }
            ("deployments", true, Some(deployment)) => {
                drop(self.deployments.insert(name, serde_json::from_slice(deployment)?))
            }
            ("replicasets", true, Some(set)) => {
                let set: Workload = serde_json::from_slice(set)?;
                let sizes = self.sizes.entry(name).or_default();
                sizes.insert(set.metadata.generation, set.spec.replicas);
                sizes.retain(|generation, _| *generation >= set.status.observed_generation);
            }
            ("replicasets", true, None) => drop(self.sizes.remove(&name)),
            ("resourceclaims", true, Some(claim)) => self.check_claim(name, serde_json::from_slice(claim)?),
            ("resourceclaims", true, None) => drop(self.claims.remove(&name)),
            ("pods", true, pod) => {
                let after: Option<Pod> = pod.map(serde_json::from_slice).transpose()?;
                let before = self.pods.remove(&name);
                self.pods.extend(after.clone().map(|pod| (name, pod)));
                self.pods_made += usize::from(before.is_none());
                self.check_pod(before.as_ref(), after.as_ref());
            }
            _ => return Ok(()),
        }
        self.writes += 1;
        Ok(())
    }

    pub(super) fn note(&mut self, rule: Rule, detail: String) {
        self.violations.push(Violation { rule, seen: Instant::now(), detail });
    }

    fn count(&self, counts: impl Fn(&Pod) -> bool) -> usize {
        self.pods.values().filter(|pod| counts(pod)).count()
    }

    fn is_overcommitted(&self, node: &str) -> bool {
        let here = self.pods.values().filter(|pod| pod.spec.node_name == node && !pod.has_ended());
        here.clone().filter(|pod| pod.is_shy()).count() > 1
            || self.millicores.get(node).is_some_and(|room| here.map(Pod::millicores).sum::<u64>() > *room)
    }

    fn check_claim(&mut self, name: String, claim: Claim) {
        let had_none = self.claims.remove(&name).is_none_or(|before| before.devices().next().is_none());
        let has_same =
            |other: &&Claim| claim.devices().any(|device| other.devices().any(|theirs| theirs == device));
        if had_none && let Some(other) = self.claims.values().find(has_same) {
            self.note(
                Rule::Overcommitted,
                format!("the device of {} is given to {name} too", other.metadata.name),
            );
        }
        self.claims.insert(name, claim);
    }

    /// Whether the pod has the devices of its node that it asks for.
    fn has_devices(&self, pod: &Pod) -> bool {
        let is_its = |claim: &Claim| {
            claim.is_reserved_for(pod) && claim.devices().all(|(pool, _)| *pool == pod.spec.node_name)
        };
        pod.spec.resource_claims.is_empty() || self.claims.values().any(is_its)
    }

    /// Those that serve no pod, or that nothing would free.
    fn leaked_claims(&self) -> impl Iterator<Item = &String> {
        let serves = |claim: &Claim| {
            !claim.metadata.finalizers.is_empty() && self.pods.values().any(|pod| claim.is_reserved_for(pod))
        };
        self.claims.iter().filter(move |(_, claim)| !serves(claim)).map(|(name, _)| name)
    }

    fn check_pod(&mut self, before: Option<&Pod>, after: Option<&Pod>) {
        let Some(pod) = after.or(before) else { return };
        let is_new = before.is_none();
        let is_active = after.is_some_and(Pod::is_active);
        let changed = |field: fn(&Pod) -> &String| {
            after.is_some_and(|it| !field(it).is_empty()) && before.map(field) != after.map(field)
        };
        let siblings =
            |counts: fn(&Pod) -> bool| self.count(|other| other.app() == pod.app() && counts(other));
        let deployment = self.deployments.get(pod.app());
        let most_of_set = self.sizes.get(pod.owner()).and_then(|sizes| sizes.values().max());
        let broken = [
            (
                Rule::Overcommitted,
                changed(|pod| &pod.spec.node_name)
                    && (self.is_overcommitted(&pod.spec.node_name) || !self.has_devices(pod)),
            ),
            (
                Rule::Surged,
                is_new
                    && deployment
                        .is_some_and(|it| siblings(Pod::is_active) > it.spec.replicas + it.bound("maxSurge")),
            ),
            (
                Rule::Unavailable,
                before.is_some_and(|pod| pod.is_ready() && !pod.has_given_way())
                    && !is_active
                    && deployment.is_some_and(|it| {
                        siblings(Pod::is_ready) + it.bound("maxUnavailable") < it.spec.replicas
                    }),
            ),
            (
                Rule::MadeTwice,
                is_new
                    && most_of_set.is_some_and(|most| {
                        self.count(|other| other.owner() == pod.owner() && other.is_active()) > *most
                    }),
            ),
            (
                Rule::AddressGivenTwice,
                is_active
                    && changed(|pod| &pod.status.address)
                    && self.count(|other| other.is_active() && other.status.address == pod.status.address)
                        > 1,
            ),
            (Rule::ForbiddenAdmitted, is_new && pod.is_privileged()),
            (
                Rule::Restarted,
                is_active && before.and_then(Pod::running).is_some_and(|id| pod.running() != Some(id)),
            ),
        ];
        for (rule, _) in broken.into_iter().filter(|(_, is_broken)| *is_broken) {
            self.note(
                rule,
                format!("{} on {:?}, of {}", pod.metadata.name, pod.spec.node_name, pod.spec.scheduler_name),
            );
        }
    }

    pub(super) fn is_at_rest(&self, deployment: &Workload) -> bool {
        let status = &deployment.status;
        let wanted = deployment.spec.replicas;
        let own =
            |counts: fn(&Pod) -> bool| self.count(|pod| pod.app() == deployment.metadata.name && counts(pod));
        status.observed_generation == deployment.metadata.generation
            && [
                status.replicas,
                status.updated_replicas,
                status.available_replicas,
                own(Pod::is_ready),
                own(|_| true),
            ] == [wanted; 5]
    }

    /// The Deployments that are not at rest, the nodes that hold too much, and the claims that have leaked.
    pub(super) fn unsettled(&self) -> Vec<&str> {
        let moving = self.deployments.iter().filter(|(_, it)| !self.is_at_rest(it)).map(|(name, _)| name);
        moving
            .chain(self.millicores.keys().filter(|node| self.is_overcommitted(node)))
            .chain(self.leaked_claims())
            .map(String::as_str)
            .collect()
    }
}
