//! The PersistentVolumeClaims of a pod that has no node.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Volume};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use podpath_objects::quantity::Quantity;
use podpath_objects::text::some_of;

use super::Case;
use crate::objects::{Object, text};
use crate::words::{has_any, not_found, roughly};
use crate::{Answer, Cause, Event, Finding, Health};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

impl Case<'_> {
    /// `message` is the scheduler's.
    pub(super) fn claims(&self, message: &str) -> Option<Health> {
        let mut waiting = None;
        for volume in self.pod.spec.as_ref()?.volumes.iter().flatten() {
            match self.claim_of(volume, message) {
                Some(Health::Broken(findings)) => return Some(Health::Broken(findings)),
                other => waiting = waiting.or(other),
            }
        }
        waiting
    }

    fn claim_of(&self, volume: &Volume, message: &str) -> Option<Health> {
        let name = match &volume.persistent_volume_claim {
            Some(source) => source.claim_name.clone(),
            None => volume.ephemeral.as_ref().map(|_| format!("{}-{}", self.pod.name(), volume.name))?,
        };
        let claim = match self.snapshot.related.claim(self.namespace(), &name) {
            Answer::Found(claim) => claim,
            Answer::Unknown if not_found(message, "persistentvolumeclaim") != Some(&name) => return None,
            Answer::Absent | Answer::Unknown => return Some(self.missing_claim(volume, &name, message)),
        };
        let phase = claim.status.as_ref().map_or("", |status| text(&status.phase));
        let state = match phase {
            _ if claim.is_terminating() => "is being deleted",
            "Lost" => "has lost its volume",
            "Bound" => return None,
            _ => return Unbound { case: self, claim, message }.health(),
        };
        let finding = self.finding(Cause::ClaimUnusable, format!("The claim {} {state}", claim.full_name()));
        let text = "Make the claim anew, from a backup if it held data:";
        Some(finding.evidence(message).inspect(text, &["describe", "pvc", &name]).into())
    }

    fn missing_claim(&self, volume: &Volume, name: &str, message: &str) -> Health {
        if volume.ephemeral.is_some() && !self.snapshot.is_past_reaction(self.pod.created()) {
            return Health::Waiting(format!("its claim {name} is being made"));
        }
        let refusal = self.events().iter().rfind(|event| event.reason == "FailedBinding");
        self.finding(Cause::MissingClaim, format!("The claim {}/{name} does not exist", self.namespace()))
            .lacking(name)
            .evidence(message)
            .evidence(refusal.map_or("", |event| &event.message))
            .evidence(format!("The pod's volume {} names it.", volume.name))
            .inspect("Create it, or name one that exists:", &["get", "pvc"])
            .into()
    }
}

struct Unbound<'a> {
    case: &'a Case<'a>,
    claim: &'a PersistentVolumeClaim,
    /// The scheduler's.
    message: &'a str,
}

impl Unbound<'_> {
    fn health(&self) -> Option<Health> {
        let related = &self.case.snapshot.related;
        let classes = related.classes();
        let class =
            classes.and_then(|classes| classes.iter().find(|class| class.name() == self.class_name()));
        let waits_for_pod = class.is_some_and(|it| text(&it.volume_binding_mode) == "WaitForFirstConsumer");
        let has_node = self.claim.annotations().contains_key("volume.kubernetes.io/selected-node");
        let blames_volumes = has_any(self.message, &["persistent volumes to bind", "unbound immediate"]);
        if waits_for_pod && !has_node && !blames_volumes {
            return None;
        }
        let is_provisioned = class.is_some_and(|class| class.provisioner != NO_PROVISIONER);
        if let Some(class) = class.filter(|_| is_provisioned && self.volume_name().is_empty()) {
            return if waits_for_pod && !has_node { None } else { Some(self.provisioning(class)) };
        }
        // Its volume or its class may be a few lines further down in the same file.
        if !self.case.snapshot.is_past_reaction(self.claim.created()) {
            return Some(self.waiting());
        }
        let volumes = related.volumes();
        let of_class: Vec<_> =
            volumes.into_iter().flatten().filter(|volume| self.is_of_class(volume)).collect();
        if let Some(classes) = classes
            && class.is_none()
            && !self.class_name().is_empty()
            && self.volume_name().is_empty()
            && of_class.is_empty()
        {
            return Some(self.missing_class(classes).into());
        }
        // A volume would do, so it is the node that is wrong.
        if waits_for_pod && of_class.iter().any(|volume| self.would_take(volume)) {
            return None;
        }
        if volumes.is_none() && !self.case.snapshot.is_overdue(self.claim.created()) {
            return Some(self.waiting());
        }
        Some(self.no_volume(volumes.map(|_| &of_class[..])).into())
    }

    fn waiting(&self) -> Health {
        Health::Waiting(format!("its claim {} is being bound", self.claim.name()))
    }

    fn provisioning(&self, class: &StorageClass) -> Health {
        let snapshot = self.case.snapshot;
        let failure = self.events().iter().rfind(|event| event.reason == "ProvisioningFailed");
        let began = self.claim.created().max(self.case.pod.created());
        let has_failed = failure.is_some() && snapshot.is_past_reaction(began);
        if !has_failed && !snapshot.is_overdue(began) {
            return self.waiting();
        }
        let summary =
            format!("The provisioner {} has made no volume of the class {}", class.provisioner, class.name());
        self.case
            .finding(Cause::ProvisioningFailing, summary)
            .evidence(failure.or(self.events().last()).map_or("", |event| &event.message))
            .evidence(self.request())
            .evidence(format!("It has waited for {}.", roughly(snapshot.since(began))))
            .inspect(
                "Check that the provisioner runs, and read its log.",
                &["describe", "pvc", self.claim.name()],
            )
            .into()
    }

    fn missing_class(&self, classes: &[StorageClass]) -> Finding {
        let names: Vec<_> = classes.iter().map(Object::name).collect();
        let known = match &names[..] {
            [] => "The cluster has no StorageClass.".to_owned(),
            names => format!("The cluster has {}.", some_of(names, 8)),
        };
        self.case
            .finding(
                Cause::MissingStorageClass,
                format!("The StorageClass {} does not exist", self.class_name()),
            )
            .evidence(self.message)
            .evidence(self.request())
            .evidence(known)
            .advice(
                "Create the class, or make the claim anew with another: a claim's class cannot be changed.",
            )
    }

    /// `of_class` is None if volumes cannot be listed.
    fn no_volume(&self, of_class: Option<&[&PersistentVolume]>) -> Finding {
        let summary = format!("No volume is bound to the claim {}", self.claim.full_name());
        let mut finding =
            self.case.finding(Cause::NoVolume, summary).evidence(self.message).evidence(self.request());
        if !self.volume_name().is_empty() {
            finding.add_evidence(&format!("It names the volume {}.", self.volume_name()));
        } else if let Some(volumes) = of_class {
            let free = volumes.iter().filter(|volume| is_available(volume));
            finding.add_evidence(&match free.max_by_key(|volume| bytes(capacity(volume))) {
                Some(largest) => format!(
                    "The largest free volume of that class is {}, with {} ({}).",
                    largest.name(),
                    capacity(largest),
                    modes(largest).join(", ")
                ),
                None => "No volume of that class is free.".to_owned(),
            });
        }
        let told = self.events().iter().rfind(|event| !event.reason.starts_with("WaitFor"));
        finding.add_evidence(told.map_or("", |event| &event.message));
        let text =
            "Add a volume that suits it, or make the claim anew with less or with a class that provisions:";
        finding.inspect_cluster(text, &["get", "persistentvolumes"])
    }

    fn request(&self) -> String {
        let class = match self.class_name() {
            "" => "with no class".to_owned(),
            name => format!("of the class {name}"),
        };
        format!(
            "The claim {} asks for {} ({}) {class}.",
            self.claim.name(),
            self.size(),
            self.modes().join(", ")
        )
    }

    fn events(&self) -> &[Event] {
        self.case.snapshot.related.events(self.case.namespace(), self.claim.id())
    }

    fn class_name(&self) -> &str {
        let annotated = self.claim.annotations().get("volume.beta.kubernetes.io/storage-class");
        annotated
            .or(self.claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_ref()))
            .map_or("", |it| it)
    }

    fn volume_name(&self) -> &str {
        self.claim.spec.as_ref().map_or("", |spec| text(&spec.volume_name))
    }

    fn size(&self) -> &str {
        let requests = self.claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
        requests.and_then(|requests| requests.get("storage")).map_or("", |size| &size.0)
    }

    fn modes(&self) -> &[String] {
        self.claim.spec.as_ref().and_then(|spec| spec.access_modes.as_deref()).unwrap_or_default()
    }

    fn is_of_class(&self, volume: &PersistentVolume) -> bool {
        volume.spec.as_ref().is_some_and(|spec| text(&spec.storage_class_name) == self.class_name())
    }

    fn would_take(&self, volume: &PersistentVolume) -> bool {
        is_available(volume)
            && bytes(capacity(volume)) >= bytes(self.size())
            && self.modes().iter().all(|mode| modes(volume).contains(mode))
    }
}

fn is_available(volume: &PersistentVolume) -> bool {
    volume.status.as_ref().is_some_and(|status| text(&status.phase) == "Available")
}

fn capacity(volume: &PersistentVolume) -> &str {
    volume.spec.as_ref().and_then(|spec| spec.capacity.as_ref()?.get("storage")).map_or("", |size| &size.0)
}

fn modes(volume: &PersistentVolume) -> &[String] {
    volume.spec.as_ref().and_then(|spec| spec.access_modes.as_deref()).unwrap_or_default()
}

fn bytes(size: &str) -> Quantity {
    size.parse().unwrap_or_default()
}
