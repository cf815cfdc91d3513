//! What keeps kubelet from starting a container: volumes, the sandbox, the image, its config, its command.

use k8s_openapi::api::core::v1::{Container, ContainerStateWaiting};
use podpath_objects::object::Kind;

use super::Case;
use crate::diagnosis::words::{between, has_any, not_found, roughly};
use crate::diagnosis::{Cause, Event, Finding, Health};
use crate::objects::{Conditions, Object, PodExt, text};

const MOUNT_FAILURES: [&str; 4] =
    ["FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedPrepareDynamicResources"];
const SANDBOX_FAILURES: [&str; 3] = ["FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer"];
/// These come only once the volumes and the sandbox are there.
const LATER_STEPS: [&str; 4] = ["Pulling", "Pulled", "Created", "Started"];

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

    fn pull_failing(&self, container: &Container, waiting: &ContainerStateWaiting) -> Health {
        let image = text(&container.image);
        let event = self.event_about(container, &format!("Failed to pull image \"{image}\""));
        let message = event.map_or(text(&waiting.message), |event| &event.message);
        if message.contains("pull QPS exceeded") && !self.snapshot.is_overdue(self.bound()) {
            return Health::Waiting(format!("kubelet has put off the pull of {image}"));
        }
        // The image's own name must not be taken for the registry's words.
        let said = message.replace(image, "").to_lowercase();
        let refusals =
            ["401 unauthorized", "403 forbidden", "unauthorized:", "access denied", "authorization failed"];
        let finding = match text(&waiting.reason) {
            "InvalidImageName" => self
                .finding(Cause::InvalidImage, format!("{image:?} is not an image's name"))
                .evidence(message)
                .advice(format!("Correct the image of the container {}.", container.name)),
            "ErrImageNeverPull" => self
                .finding(
                    Cause::ImageNotFound,
                    format!("The image {image} is not on the node, and may not be pulled"),
                )
                .evidence(message)
                .advice("Load it onto the node, or change imagePullPolicy from Never."),
            _ if has_any(&said, &refusals) => self.pull_denied(image, message),
            _ if has_any(&said, &[": not found", "manifest unknown"])
                && !said.contains("no match for platform") =>
            {
                self.finding(Cause::ImageNotFound, format!("The registry has no image {image}"))
                    .evidence(message)
                    .advice(format!(
                        "Push it, or correct the name or tag in the container {}.",
                        container.name
                    ))
            }
            _ => self
                .finding(Cause::PullFailing, format!("The image {image} cannot be pulled"))
                .evidence(message)
                .advice(format!(
                    "Check that {} can reach the registry and run that image.",
                    self.pod.node_name()
                )),
        };
        finding.into()
    }

    fn pull_denied(&self, image: &str, message: &str) -> Finding {
        let secrets = self.pod.spec.iter().flat_map(|spec| &spec.image_pull_secrets).flatten();
        let names: Vec<_> = secrets.map(|secret| secret.name.as_str()).collect();
        let namespace = self.namespace();
        let is_absent =
            |name: &&&str| self.snapshot.related.metadata(Kind::SECRET, namespace, name).is_absent();
        if let Some(name) = names.iter().find(is_absent) {
            return self
                .finding(Cause::MissingSecret, format!("The Secret {namespace}/{name} does not exist"))
                .evidence(message)
                .evidence(format!("The pod names it in imagePullSecrets, and the registry refuses {image}."))
                .advice("Create it with `kubectl create secret docker-registry`.");
        }
        let logins = match &names[..] {
            [] => "The pod has no imagePullSecrets.".to_owned(),
            names => format!("The pod's imagePullSecrets are {}.", names.join(", ")),
        };
        self.finding(Cause::PullDenied, format!("The registry refuses the image {image} to the namespace {namespace}"))
            .evidence(message)
            .evidence(logins)
            .advice("Give the pod a login for it. Check the name too: some registries answer so for one that they lack.")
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
