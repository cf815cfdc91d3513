//! An image that cannot be pulled.

use k8s_openapi::api::core::v1::{Container, ContainerStateWaiting};
use podpath_objects::object::Kind;

use super::Case;
use crate::objects::{PodExt, text};
use crate::words::has_any;
use crate::{Cause, Finding, Health};

impl Case<'_> {
    pub(super) fn pull_failing(&self, container: &Container, waiting: &ContainerStateWaiting) -> Health {
        let (image, holder) = self.image_at_fault(container, text(&waiting.message));
        let failure = format!("Failed to pull image \"{image}\"");
        let event = self.events().iter().rfind(|event| event.message.contains(&failure));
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
                .advice(format!("Correct the image of {holder}.")),
            "ErrImageNeverPull" => self
                .finding(
                    Cause::ImageNotFound,
                    format!("The image {image} is not on the node, and may not be pulled"),
                )
                .evidence(message)
                .advice("Load it onto the node, or change imagePullPolicy from Never."),
            _ if has_any(&said, &refusals) => self.pull_denied(image, message),
            _ if has_any(&said, &["no match for platform", "no matching manifest for"]) => self
                .finding(
                    Cause::PullFailing,
                    format!("The image {image} is not built for the node's platform"),
                )
                .evidence(message)
                .advice(format!(
                    "Build it for {} too, or select nodes by kubernetes.io/arch.",
                    self.pod.node_name()
                )),
            _ if has_any(&said, &[": not found", "manifest unknown"]) => self
                .finding(Cause::ImageNotFound, format!("The registry has no image {image}"))
                .evidence(message)
                .advice(format!("Push it, or correct the name or tag in {holder}.")),
            _ => self
                .finding(Cause::PullFailing, format!("The image {image} cannot be pulled"))
                .evidence(message)
                .advice(format!(
                    "Check that {} can reach the registry and run that image.",
                    self.pod.node_name()
                )),
        };
        if finding.lacks.is_empty() { finding.lacking(image) } else { finding }.into()
    }

    /// The image that kubelet's `message` is about, and what names it. A volume's failure shows in each container that
    /// mounts it.
    fn image_at_fault<'a>(&'a self, container: &'a Container, message: &str) -> (&'a str, String) {
        let is_mounted =
            |name: &String| container.volume_mounts.iter().flatten().any(|mount| mount.name == *name);
        let volumes =
            self.pod.spec.iter().flat_map(|spec| &spec.volumes).flatten().filter(|it| is_mounted(&it.name));
        let mut images =
            volumes.filter_map(|volume| Some((text(&volume.image.as_ref()?.reference), &volume.name)));
        let is_named =
            |image: &str| message.contains(&format!("{image}\"")) || message.contains(&format!("{image}: "));
        match images.find(|(image, _)| is_named(image)) {
            Some((image, volume)) => (image, format!("the volume {volume}")),
            None => (text(&container.image), format!("the container {}", container.name)),
        }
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
                .lacking(name)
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
}
