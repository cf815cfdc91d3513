//! A pod that has no node.

use k8s_openapi::api::core::v1::PodResourceClaim;
use podpath_objects::object::Kind;

use super::Case;
use crate::diagnosis::words::{between, roughly};
use crate::diagnosis::{Cause, Finding, Health};
use crate::objects::{Conditions, Object, text, time};

impl Case<'_> {
    pub(super) fn pending(&self) -> Health {
        if let Some(finding) = self.gated() {
            return finding.into();
        }
        let condition = self.pod.condition("PodScheduled");
        let message = condition.map_or("", |condition| text(&condition.message));
        let of_claims = self.claims(message);
        if let Some(Health::Broken(findings)) = of_claims {
            return Health::Broken(findings);
        }
        if let Some(finding) = self.devices(message) {
            return finding.into();
        }
        if let Some(waiting) = of_claims {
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
        finding.inspect("See what would let it in:", &["podpath", "why", self.pod.name()]).into()
    }

    fn gated(&self) -> Option<Finding> {
        let gates = self.pod.spec.as_ref()?.scheduling_gates.as_ref().filter(|gates| !gates.is_empty())?;
        let names: Vec<_> = gates.iter().map(|gate| gate.name.as_str()).collect();
        let message = self.pod.condition("PodScheduled").map_or("", |condition| text(&condition.message));
        let finding = self
            .finding(Cause::Gated, format!("The scheduling gate {} holds the pod", names.join(", ")))
            .evidence(message)
            .remedy(
                "The controller that set the gate should remove it. To overrule that controller:",
                &[
                    "patch",
                    "pod",
                    self.pod.name(),
                    "--type",
                    "merge",
                    "-p",
                    r#"{"spec":{"schedulingGates":null}}"#,
                ],
            );
        Some(finding)
    }

    fn unseen(&self) -> Health {
        let scheduler = self.pod.spec.as_ref().map_or("", |spec| text(&spec.scheduler_name));
        if !self.snapshot.is_past_reaction(self.pod.created()) {
            return Health::Waiting(format!("it is queued for the scheduler {scheduler}"));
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
