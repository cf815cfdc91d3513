//! What keeps kubelet from starting a container: volumes, the sandbox, the image, its config, its command.

use k8s_openapi::api::core::v1::{Container, ContainerStateWaiting, LifecycleHandler};
use podpath_objects::object::Kind;
use podpath_objects::quantity::Quantity;

use super::Case;
use crate::objects::{Conditions, ContainerStatusExt, Object, PodExt, text};
use crate::words::{between, has_any, not_found, roughly, shown_value};
use crate::{Cause, Event, Finding, Health};

const MOUNT_FAILURES: [&str; 4] =
    ["FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedPrepareDynamicResources"];
const SANDBOX_FAILURES: [&str; 3] = ["FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer"];
/// These come only once the volumes and the sandbox are there.
const LATER_STEPS: [&str; 4] = ["Pulling", "Pulled", "Created", "Started"];

/// runc needs more than this to start a container.
const LEAST_MEMORY: i64 = 1 << 20;

impl Case<'_> {
    /// For a pod none of whose containers tells anything.
    pub(super) fn before_containers(&self) -> Option<Health> {
        let is_step = |event: &&Event| {
            let reason = event.reason.as_str();
            MOUNT_FAILURES.contains(&reason)
                || SANDBOX_FAILURES.contains(&reason)
                || LATER_STEPS.contains(&reason)
        };
        let last = self.events().iter().rfind(is_step)?;
        if let Some(image) = self.pull_under_way() {
            return Some(Health::Waiting(image));
        }
        if !last.is_warning || self.pod.holding("PodReadyToStartContainers").is_some() {
            return None;
        }
        if SANDBOX_FAILURES.contains(&last.reason.as_str()) {
            return Some(self.if_it_lasts(last, self.sandbox_failing(last)));
        }
        let mounts =
            self.events().iter().rev().filter(|event| MOUNT_FAILURES.contains(&event.reason.as_str()));
        let mut mended = None;
        let mut other = None;
        for event in mounts {
            match self.missing_reference(&event.message) {
                Some(Health::Broken(findings)) => return Some(Health::Broken(findings)),
                Some(waiting) => mended = Some(waiting),
                // kubelet's summary of all volumes names no cause.
                None if event.message.starts_with("Unable to attach or mount") => {}
                None => other = other.or(Some(event)),
            }
        }
        let event = other.unwrap_or(last);
        mended.or_else(|| Some(self.if_it_lasts(event, self.mount_failing(event))))
    }

    fn pull_under_way(&self) -> Option<String> {
        let pulling = self.events().iter().rfind(|event| event.reason == "Pulling")?;
        let has_ended = |event: &Event| {
            event.container == pulling.container
                && ["Pulled", "Failed"].contains(&event.reason.as_str())
                && event.time >= pulling.time
        };
        if self.events().iter().any(has_ended) {
            return None;
        }
        let image = between(&pulling.message, "\"", "\"")?;
        Some(format!("{image} has been pulling for {}", roughly(self.snapshot.since(pulling.time))))
    }

    /// One failed try is common in a healthy start.
    fn if_it_lasts(&self, failure: &Event, finding: Finding) -> Health {
        let alike = self.events().iter().filter(|event| event.reason == failure.reason);
        let tries: i64 = alike.map(|event| i64::from(event.count)).sum();
        let repeats = tries > 1 && self.snapshot.is_past_reaction(self.bound());
        if repeats || self.snapshot.is_overdue(self.bound()) {
            return finding.into();
        }
        Health::Waiting(format!("kubelet tries again after {}", failure.reason))
    }

    fn sandbox_failing(&self, event: &Event) -> Finding {
        let node = self.pod.node_name();
        let evidence = format!("{}: {}", event.reason, event.message);
        if event.reason == "NetworkNotReady"
            || has_any(&event.message, &["setup network", "set up sandbox", "network sandbox"])
        {
            return self
                .finding(Cause::SandboxFailing, format!("The pod network cannot be set up on {node}"))
                .evidence(evidence)
                .advice("Check the network plugin on that node, and whether it has addresses left.");
        }
        self.own_finding(Cause::SandboxFailing, "The runtime cannot make the pod's sandbox")
            .evidence(evidence)
            .advice(format!(
                "Check the pod's runtimeClassName and securityContext, and the runtime on {node}."
            ))
    }

    fn mount_failing(&self, event: &Event) -> Finding {
        let text = "Check the volume's source, and its driver on that node:";
        self.own_finding(Cause::MountFailing, "A volume or a device cannot be attached or mounted")
            .evidence(format!("{}: {}", event.reason, event.message))
            .inspect(text, &["describe", "pod", self.pod.name()])
            .evidence(format!("The pod is on {}.", self.pod.node_name()))
            .evidence(self.claim_behind(&event.message).unwrap_or_default())
    }

    /// kubelet names a claim's volume, and not the claim.
    fn claim_behind(&self, message: &str) -> Option<String> {
        let volume = between(message, "volume \"", "\"")?;
        let sources =
            self.pod.spec.as_ref()?.volumes.iter().flatten().flat_map(|it| &it.persistent_volume_claim);
        let claims = sources
            .filter_map(|source| self.snapshot.related.claim(self.namespace(), &source.claim_name).found());
        let mut claims = claims.filter_map(|claim| Some((claim.name(), claim.spec.as_ref()?)));
        let (name, spec) = claims.find(|(_, spec)| text(&spec.volume_name) == volume)?;
        Some(format!(
            "That is the volume of its claim {name} ({}).",
            spec.access_modes.clone().unwrap_or_default().join(", ")
        ))
    }

    /// A Secret, a ConfigMap or a key that kubelet's `message` misses.
    fn missing_reference(&self, message: &str) -> Option<Health> {
        let namespace = self.namespace();
        for (word, kind, cause) in [
            ("secret", Kind::SECRET, Cause::MissingSecret),
            ("configmap", Kind::CONFIG_MAP, Cause::MissingConfigMap),
        ] {
            let Some(name) = not_found(message, word) else { continue };
            if self.snapshot.related.metadata(kind, namespace, name).found().is_some() {
                return Some(Health::Waiting(format!(
                    "the {} {name} exists now, and kubelet will try again",
                    kind.name
                )));
            }
            let finding = self
                .finding(cause, format!("The {} {namespace}/{name} does not exist", kind.name))
                .lacking(name)
                .evidence(message)
                .inspect(
                    "Create it, or name one that exists. kubelet tries again by itself.",
                    &["get", kind.plural],
                );
            return Some(finding.into());
        }
        let (kind, name, key) = self.missing_key(message)?;
        let finding = self
            .finding(Cause::MissingKey, format!("The {kind} {namespace}/{name} has no key {key}"))
            .lacking(key)
            .evidence(message)
            .inspect("Add the key, or name one that it has:", &["describe", &kind.to_lowercase(), name]);
        Some(finding.into())
    }

    /// The kind and the name of what lacks a key, and the key.
    fn missing_key<'a>(&'a self, message: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
        if let Some((_, rest)) = message.split_once("couldn't find key ") {
            let (key, holder) = rest.split_once(" in ")?;
            let (kind, full_name) = holder.split_once(' ')?;
            return Some((kind, full_name.split_once('/')?.1, key));
        }
        let key = between(message.split_once("references non-existent ")?.1, "key: ", " ")?;
        let volume_name = between(message, "for volume \"", "\"")?;
        let volume = self.pod.spec.as_ref()?.volumes.iter().flatten().find(|it| it.name == volume_name)?;
        match (&volume.secret, &volume.config_map) {
            (Some(secret), _) => Some(("Secret", text(&secret.secret_name), key)),
            (_, Some(map)) => Some(("ConfigMap", &map.name, key)),
            (None, None) => None,
        }
    }

    pub(super) fn cannot_start(
        &self,
        container: &Container,
        waiting: &ContainerStateWaiting,
    ) -> Option<Health> {
        let message = text(&waiting.message);
        match text(&waiting.reason) {
            "RegistryUnavailable" | "SignatureValidationFailed" => {
                Some(self.pull_failing(container, waiting))
            }
            reason if reason.contains("Image") => Some(self.pull_failing(container, waiting)),
            "PostStartHookError" => Some(self.hook_failing(container, message).into()),
            reason if reason.ends_with("Error") => self
                .missing_reference(message)
                .or_else(|| Some(self.refused_by_runtime(container, message).into())),
            _ => None,
        }
    }

    /// `128m` is a fraction of a byte, and `128` is bytes.
    pub(super) fn memory_limit_too_low(&self) -> Option<Finding> {
        let (container, limit) =
            self.pod.containers().filter(|_| !self.member.is_ready).find_map(|container| {
                let limit = &container.resources.as_ref()?.limits.as_ref()?.get("memory")?.0;
                (1..LEAST_MEMORY)
                    .contains(&limit.parse::<Quantity>().ok()?.units())
                    .then_some((container, limit))
            })?;
        let summary = format!(
            "The memory limit {limit} of the container {} is too low for any program",
            container.name
        );
        let warning = self.events().iter().rfind(|event| event.is_warning);
        let finding = self
            .own_finding(Cause::MemoryLimitTooLow, summary)
            .evidence("A plain number is bytes, and m is a thousandth of a byte.")
            .evidence(warning.map_or("", |event| &event.message))
            .advice("Write it with Mi or Gi.");
        Some(finding)
    }

    /// kubelet reports a container as being created until its postStart hook has ended.
    pub(super) fn waiting_with_a_hook(&self) -> Option<(&Container, &LifecycleHandler)> {
        let container =
            self.pod.containers().find(|it| self.status_of(it).is_some_and(|it| it.waiting().is_some()))?;
        Some((container, container.lifecycle.as_ref()?.post_start.as_ref()?))
    }

    pub(super) fn hook_running(&self) -> Option<Health> {
        let (container, hook) = self.waiting_with_a_hook()?;
        let last = self
            .events()
            .iter()
            .rfind(|event| event.container == container.name && event.reason == "Started")?;
        let (name, ran) = (&container.name, roughly(self.snapshot.since(last.time)));
        if !self.snapshot.is_overdue(last.time) {
            return Some(Health::Waiting(format!("the postStart hook of {name} has run for {ran}")));
        }
        let command = hook.exec.as_ref().and_then(|exec| exec.command.as_ref());
        let finding = self
            .own_finding(Cause::HookHung, format!("The postStart hook of the container {name} has not ended"))
            .evidence(format!("{name} started {ran} ago, and kubelet goes on only once the hook has ended"))
            .evidence(
                command
                    .map(|it| format!("The hook runs: {}", shown_value("", &it.join(" "))))
                    .unwrap_or_default(),
            )
            .advice("Find what the hook waits for, and give it a time limit.");
        Some(finding.into())
    }

    /// `message` is kubelet's or the runtime's. The container never ran, so it has no log.
    pub(super) fn refused_by_runtime(&self, container: &Container, message: &str) -> Finding {
        let name = &container.name;
        if !has_any(message, &["exec: \"", "no command specified", "executable file"]) {
            return self
                .own_finding(Cause::CannotStart, format!("The container {name} cannot be started"))
                .evidence(message)
                .advice("Correct what the message names, in the pod's template or in the image.");
        }
        let command = match &container.command {
            Some(command) => format!("The pod gives the command {command:?}."),
            None => "The pod gives no command, so it comes from the image or from args.".to_owned(),
        };
        self.own_finding(Cause::WrongCommand, format!("The command of the container {name} cannot be run"))
            .evidence(message)
            .evidence(command)
            .advice(format!(
                "Name a program that {} has, with each argument as an item of its own.",
                text(&container.image)
            ))
    }

    pub(super) fn hook_failing(&self, container: &Container, message: &str) -> Finding {
        let summary = format!("The postStart hook of the container {} fails", container.name);
        self.own_finding(Cause::HookFailing, summary)
            .evidence(message)
            .advice("Correct lifecycle.postStart. kubelet kills the container each time that it fails.")
    }
}
