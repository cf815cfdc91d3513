//! A pod that has no node.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, PodResourceClaim};
use podpath_objects::object::Kind;
use podpath_rules::queue::{TO_END_THAT, waits_its_turn};
use serde_json::json;

use super::{Case, preemption};
use crate::objects::{Conditions, Object, text, time};
use crate::words::{between, roughly};
use crate::workload::{Maker, explain_to};
use crate::{Cause, Finding, Health};

/// Kueue's gates, at which a pod waits its turn.
const QUEUE_GATES: &str = "kueue.x-k8s.io/";

impl Case<'_> {
    pub(super) fn pending(&self) -> Health {
        if let Some(health) = self.gated() {
            return health;
        }
        let condition = self.pod.condition("PodScheduled");
        let message = condition.map_or("", |condition| text(&condition.message));
        if waits_its_turn(message) {
            return Health::Waiting(format!("it waits its turn: {message}"));
        }
        if let Some(finding) = self.stuck_gang(message) {
            return finding.into();
        }
        let of_claims = self.claims(message);
        if let Some(Health::Broken(findings)) = of_claims {
            return Health::Broken(findings);
        }
        if let Some(finding) = self.devices(message) {
            return finding.into();
        }
        if let Some(waiting) = self.refused_claim().or(of_claims) {
            return waiting;
        }
        let Some(condition) = condition else { return self.unseen() };
        let nominated = self.pod.status.as_ref().map_or("", |status| text(&status.nominated_node_name));
        let is_overdue = self.snapshot.is_overdue(time(&condition.last_transition_time));
        if !nominated.is_empty() && !is_overdue {
            return Health::Waiting(format!("room is being made for it on {nominated}"));
        }
        // The claims are in order by now, and the scheduler has yet to try again.
        if message.contains("unbound immediate PersistentVolumeClaims") && !is_overdue {
            return Health::Waiting("its claims are being bound".to_owned());
        }
        let mut finding =
            self.own_finding(Cause::Unschedulable, "No node can take the pod").evidence(message);
        if !nominated.is_empty() {
            finding.add_evidence(&format!("It waits for preempted pods to leave {nominated}."));
        }
        if let Some(event) = self.events().iter().rfind(|event| event.reason.ends_with("ScaleUp")) {
            finding.add_evidence(&format!("{}: {}", event.reason, event.message));
        }
        if message.contains("olume") {
            self.tied_volumes().iter().for_each(|tie| finding.add_evidence(tie));
        }
        let preempted = self
            .pod
            .metadata
            .generate_name
            .as_ref()
            .and_then(|prefix| preemption(self.namespace(), prefix, self.snapshot));
        finding.add_evidence(&preempted.unwrap_or_default());
        finding.inspect("See what would let it in:", &["podpath", "why", self.pod.name()]).into()
    }

    /// podpath's scheduler has found that the pod's gang will wait for ever, and how to end that.
    fn stuck_gang(&self, message: &str) -> Option<Finding> {
        let (reason, command) = message.split_once(TO_END_THAT)?;
        let words = shlex::split(command)?;
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let ["kubectl", "-n", _, words @ ..] = &words[..] else { return None };
        let finding =
            self.own_finding(Cause::GangStuck, "The pod's gang will wait for ever").evidence(reason);
        match *words.first()? {
            "patch" => {
                Some(finding.remedy("Suspend one gang, and resume it once the others have ended:", words))
            }
            "delete" => Some(finding.remedy("Have a gang give up what it holds:", words)),
            _ => None,
        }
    }

    fn gates(&self) -> Vec<&str> {
        let gates = self.pod.spec.iter().flat_map(|spec| &spec.scheduling_gates).flatten();
        gates.map(|gate| gate.name.as_str()).collect()
    }

    fn gated(&self) -> Option<Health> {
        let gates = self.gates();
        let is_due = self.snapshot.is_past_reaction(self.pod.created());
        Some(match gates.iter().position(|gate| !gate.starts_with(QUEUE_GATES)) {
            Some(position) if is_due => self.held_by_gate(position).into(),
            _ => Health::Waiting(format!("it waits at the scheduling gate {}", gates.first()?)),
        })
    }

    /// A queue holds a pod for as long as it has to.
    pub(super) fn long_in_a_queue(&self) -> Option<Finding> {
        let gates = self.gates();
        let is_queued = !gates.is_empty() && gates.iter().all(|gate| gate.starts_with(QUEUE_GATES));
        (is_queued && self.snapshot.is_overdue(self.pod.created())).then(|| self.held_by_gate(0).suspected())
    }

    fn held_by_gate(&self, position: usize) -> Finding {
        let gate = self.gates()[position];
        let path = format!("/spec/schedulingGates/{position}");
        let patch = json!([{"op": "test", "path": format!("{path}/name"), "value": gate}, {"op": "remove", "path": path}]);
        self.finding(Cause::Gated, format!("The scheduling gate {gate} holds the pod"))
            .evidence(self.pod.condition("PodScheduled").map_or("", |condition| text(&condition.message)))
            .remedy(
                "The controller that set the gate should remove it. To overrule that controller:",
                &["patch", "pod", self.pod.name(), "--type", "json", "-p", &patch.to_string()],
            )
    }

    /// The controller that makes its claims from their templates is refused.
    fn refused_claim(&self) -> Option<Health> {
        let claims = self.pod.spec.as_ref()?.resource_claims.as_ref()?;
        let made =
            self.pod.status.iter().flat_map(|status| &status.resource_claim_statuses).flatten().count();
        if made >= claims.iter().filter(|claim| claim.resource_claim_template_name.is_some()).count() {
            return None;
        }
        let event = self.events().iter().rfind(|event| event.reason == "FailedResourceClaimCreation")?;
        let maker = Maker {
            subject: self.member.subject(),
            uid: self.member.owner(),
            labels: &self.member.metadata.labels,
        };
        Some(explain_to(&maker, &event.message, 1, self.snapshot))
    }

    /// Names the claims whose volumes tie the pod to some nodes.
    fn tied_volumes(&self) -> Vec<String> {
        let volumes = self.pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
        let tie = |source: &PersistentVolumeClaimVolumeSource| {
            let claim = self.snapshot.related.claim(self.namespace(), &source.claim_name).found()?;
            let name = text(&claim.spec.as_ref()?.volume_name);
            let volume = self.snapshot.related.volumes()?.iter().find(|volume| volume.name() == name)?;
            let terms = &volume.spec.as_ref()?.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms;
            let rules = terms.iter().flat_map(|term| &term.match_expressions).flatten();
            let rules: Vec<_> = rules
                .map(|it| {
                    format!("{} {} {}", it.key, it.operator, it.values.clone().unwrap_or_default().join(","))
                })
                .collect();
            Some(format!(
                "Its claim {} has the volume {name}, which needs a node with {}.",
                source.claim_name,
                rules.join("; ")
            ))
        };
        volumes.flat_map(|volume| &volume.persistent_volume_claim).filter_map(tie).collect()
    }

    fn unseen(&self) -> Health {
        let scheduler = self.pod.spec.as_ref().map_or("", |spec| text(&spec.scheduler_name));
        if !self.snapshot.is_past_reaction(self.pod.created()) {
            return Health::Waiting(format!("it is queued for the scheduler {scheduler}"));
        }
        // A scheduler that waits for a device to be attached writes no condition.
        let nominated = self.pod.status.as_ref().map_or("", |status| text(&status.nominated_node_name));
        if !nominated.is_empty()
            || self.events().iter().any(|event| event.reason == "BindingConditionsPending")
        {
            return Health::Waiting(format!(
                "the scheduler {scheduler} has chosen a node, and waits to bind it"
            ));
        }
        let age = roughly(self.snapshot.since(self.pod.created()));
        self.finding(Cause::NoScheduler, format!("The scheduler {scheduler} has not acted on the pod"))
            .evidence(format!("it names the scheduler {scheduler:?}, and has had no word from it in {age}"))
            .advice("Check that a scheduler of that name runs and keeps up, or correct schedulerName.")
            .into()
    }

    /// `message` is the scheduler's.
    fn devices(&self, message: &str) -> Option<Finding> {
        let claims = self.pod.spec.as_ref()?.resource_claims.as_ref()?;
        if let Some(finding) = claims.iter().find_map(|claim| self.missing_resource_claim(claim)) {
            return Some(finding.evidence(message));
        }
        if message.contains("does not exist")
            && let Some(class) = between(message, "device class ", " does not exist")
        {
            let finding =
                self.finding(Cause::MissingDeviceClass, format!("The DeviceClass {class} does not exist"));
            let text = "Install the driver that brings it, or name one that exists:";
            return Some(finding.evidence(message).inspect_cluster(text, &["get", "deviceclasses"]));
        }
        if !message.contains("cannot allocate all claims") {
            return None;
        }
        let names: Vec<_> = claims.iter().map(|claim| claim.name.as_str()).collect();
        let summary =
            format!("No node that suits the pod has free devices for its claim {}", names.join(", "));
        let finding = self.own_finding(Cause::NoDevice, summary).evidence(message);
        Some(finding.inspect_cluster("See which devices the drivers offer:", &["get", "resourceslices"]))
    }

    fn missing_resource_claim(&self, claim: &PodResourceClaim) -> Option<Finding> {
        let (kind, name) = match &claim.resource_claim_name {
            Some(name) => (Kind::RESOURCE_CLAIM, name),
            None => (Kind::RESOURCE_CLAIM_TEMPLATE, claim.resource_claim_template_name.as_ref()?),
        };
        if !self.snapshot.related.metadata(kind, self.namespace(), name).is_absent() {
            return None;
        }
        let summary = format!("The {} {}/{name} does not exist", kind.name, self.namespace());
        let finding = self
            .finding(Cause::MissingResourceClaim, summary)
            .evidence(format!("The pod's resource claim {} names it.", claim.name))
            .inspect("Create it, or name one that exists:", &["get", kind.plural]);
        Some(finding)
    }
}
