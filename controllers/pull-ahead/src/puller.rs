//! The pod that makes a node pull, and what its status says. There is no I/O here.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, Container, ContainerStatus, NodeAffinity, NodeSelector, NodeSelectorRequirement,
    Pod, PodSecurityContext, PodSpec, ResourceRequirements, SeccompProfile, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::ResourceExt;
use podpath_objects::digest::short_digest;
use podpath_objects::names::{
    PULL_AHEAD_CONTAINER_PREFIX, PULL_AHEAD_FOR_LABEL, PULL_AHEAD_NODE_ANNOTATION,
    PULL_AHEAD_ROUND_ANNOTATION,
};
use podpath_rules::node::required_nodes;
use serde_json::json;

/// The runtime mounts /proc over whatever the image has there, so no image can supply this.
const NO_SUCH_COMMAND: &str = "/proc/podpath-only-pulls-this-image";
const NOBODY: i64 = 65534;
/// kubelet then ends the pod by itself, even if we are gone.
const DEADLINE_SECONDS: i64 = 1800;
const HINTS: [(&str, &str); 3] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
    ("sidecar.istio.io/inject", "false"),
    ("linkerd.io/inject", "disabled"),
];
const PULL_ERRORS: [&str; 5] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
/// kubelet gets to these only once it has the image.
const LATER_ERRORS: [&str; 3] = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

/// What all the pullers of one round share.
pub(super) struct Template {
    spec: PodSpec,
    /// Changes with anything that bears on a pull.
    pub digest: String,
}

impl Template {
    /// None if there is nothing to pull.
    pub(super) fn of(workload: &PodSpec, priority_class: Option<&String>) -> Option<Self> {
        let pulled = containers(workload).filter(|it| it.image_pull_policy.as_deref() != Some("Never"));
        let images: BTreeMap<_, _> =
            pulled.filter_map(|it| Some((it.image.as_ref()?, it.image_pull_policy.as_ref()))).collect();
        if images.is_empty() {
            return None;
        }
        let own_user = workload.security_context.as_ref().and_then(|context| context.run_as_user);
        let spec = PodSpec {
            containers: images
                .into_iter()
                .enumerate()
                .map(|(index, (image, policy))| container(index, image, policy))
                .collect(),
            image_pull_secrets: workload.image_pull_secrets.clone(),
            service_account_name: workload.service_account_name.clone(),
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            runtime_class_name: workload.runtime_class_name.clone(),
            scheduler_name: workload.scheduler_name.clone(),
            node_selector: workload.node_selector.clone(),
            affinity: required_nodes(workload).cloned().map(requiring),
            tolerations: workload.tolerations.clone(),
            priority_class_name: priority_class.cloned(),
            restart_policy: Some("Never".into()),
            active_deadline_seconds: Some(DEADLINE_SECONDS),
            termination_grace_period_seconds: Some(0),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                run_as_user: Some(own_user.filter(|user| *user != 0).unwrap_or(NOBODY)),
                seccomp_profile: Some(SeccompProfile {
                    type_: "RuntimeDefault".into(),
                    localhost_profile: None,
                }),
                ..PodSecurityContext::default()
            }),
            ..PodSpec::default()
        };
        Some(Self { digest: short_digest(json!(spec).to_string()), spec })
    }

    /// Whether `pod` has each of the images.
    pub(super) fn is_met_by(&self, pod: &PodSpec) -> bool {
        self.spec.containers.iter().all(|wanted| containers(pod).any(|held| held.image == wanted.image))
    }

    /// Its name follows from the round and the node, so a create can be repeated.
    pub(super) fn puller(
        &self,
        owner: &OwnerReference,
        node: &str,
        amounts: &BTreeMap<String, Quantity>,
    ) -> Pod {
        let mut spec = self.spec.clone();
        spec.affinity = Some(requiring(only(node, required_nodes(&self.spec))));
        for container in &mut spec.containers {
            let amounts = Some(amounts.clone());
            container.resources =
                Some(ResourceRequirements { requests: amounts.clone(), limits: amounts, claims: None });
        }
        let notes = [(PULL_AHEAD_ROUND_ANNOTATION, self.digest.as_str()), (PULL_AHEAD_NODE_ANNOTATION, node)]
            .into_iter()
            .chain(HINTS);
        let metadata = ObjectMeta {
            name: Some(name_for(owner, "pull", &format!("{} {node}", self.digest))),
            labels: Some([(PULL_AHEAD_FOR_LABEL.to_owned(), owner.uid.clone())].into()),
            annotations: Some(notes.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()),
            // Not as its controller, which would have the workload's own controller claim or release it.
            owner_references: Some(vec![owner.clone()]),
            ..ObjectMeta::default()
        };
        Pod { metadata, spec: Some(spec), status: None }
    }
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.iter().flatten().chain(&spec.containers)
}

fn container(index: usize, image: &str, policy: Option<&String>) -> Container {
    Container {
        name: format!("{PULL_AHEAD_CONTAINER_PREFIX}{index}"),
        image: Some(image.into()),
        image_pull_policy: policy.cloned(),
        command: Some(vec![NO_SUCH_COMMAND.into()]),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..SecurityContext::default()
        }),
        ..Container::default()
    }
}

fn requiring(nodes: NodeSelector) -> Affinity {
    let node_affinity = NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(nodes),
        ..NodeAffinity::default()
    };
    Affinity { node_affinity: Some(node_affinity), ..Affinity::default() }
}

/// Through the scheduler, as a DaemonSet does it. With `nodeName`, a puller could take the last slot of a node
/// from a pod that is bound already, which kubelet would then fail.
fn only(node: &str, among: Option<&NodeSelector>) -> NodeSelector {
    let mut terms = among.map_or_else(|| vec![Default::default()], |among| among.node_selector_terms.clone());
    for term in &mut terms {
        let values = Some(vec![node.to_owned()]);
        let is_named = NodeSelectorRequirement { key: "metadata.name".into(), operator: "In".into(), values };
        term.match_fields.get_or_insert_default().push(is_named);
    }
    NodeSelector { node_selector_terms: terms }
}

/// `web-pull-0a1b2c3d4e`. It is the same for the same owner and `seed`, and short enough for a host name.
pub(super) fn name_for(owner: &OwnerReference, word: &str, seed: &str) -> String {
    let prefix = owner.name[..owner.name.floor_char_boundary(40)].trim_end_matches(['.', '-']);
    format!("{prefix}-{word}-{}", short_digest(format!("{} {seed}", owner.uid)))
}

pub(super) fn round_of(puller: &Pod) -> &str {
    puller.annotations().get(PULL_AHEAD_ROUND_ANNOTATION).map_or("", String::as_str)
}

pub(super) fn node_of(puller: &Pod) -> &str {
    puller.annotations().get(PULL_AHEAD_NODE_ANNOTATION).map_or("", String::as_str)
}

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Pulled,
    Failed(String),
    /// The node would not take the pod. It is full, or not for this workload after all.
    Skipped,
}

/// None while it is still at work.
pub(super) fn outcome(puller: &Pod) -> Option<Outcome> {
    let status = puller.status.as_ref()?;
    // Admission may have added containers.
    let ours = status
        .container_statuses
        .iter()
        .flatten()
        .filter(|it| it.name.starts_with(PULL_AHEAD_CONTAINER_PREFIX));
    let ours: Vec<_> = ours.collect();
    if let Some(failure) = ours.iter().copied().find_map(pull_error) {
        return Some(Outcome::Failed(failure));
    }
    if !ours.is_empty() && ours.iter().copied().all(has_image) {
        return Some(Outcome::Pulled);
    }
    if status.reason.as_deref() == Some("DeadlineExceeded") {
        return Some(Outcome::Failed(format!("the pull took over {} minutes", DEADLINE_SECONDS / 60)));
    }
    let mut conditions = status.conditions.iter().flatten();
    let is_unschedulable = conditions.any(|it| it.reason.as_deref() == Some("Unschedulable"));
    (is_unschedulable || status.phase.as_deref() == Some("Failed")).then_some(Outcome::Skipped)
}

fn pull_error(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let reason = waiting.reason.as_deref().filter(|reason| PULL_ERRORS.contains(reason))?;
    Some(format!("{}: {}", container.image, waiting.message.as_deref().unwrap_or(reason)))
}

fn has_image(container: &ContainerStatus) -> bool {
    let reason = container.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
    !container.image_id.is_empty() || reason.is_some_and(|reason| LATER_ERRORS.contains(&reason))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::read;

    fn template(spec: &Value) -> Option<Template> {
        Template::of(&read(spec), None)
    }

    #[test]
    fn only_what_bears_on_a_pull_starts_a_round() {
        let base = json!({"containers": [{"name": "a", "image": "a:1"}]});
        let digest =
            |more: Value| template(&podpath_objects::json::merged(base.clone(), more)).map(|it| it.digest);
        #[rustfmt::skip]
        let cases = [
            (json!({"containers": [{"name": "b", "image": "a:1", "env": [{"name": "A"}]}]}), false),
            (json!({"initContainers": [{"name": "i", "image": "a:1"}]}), false),
            (json!({"initContainers": [{"name": "i", "image": "local", "imagePullPolicy": "Never"}]}), false),
            (json!({"initContainers": [{"name": "i", "image": "b:1"}]}), true),
            (json!({"imagePullSecrets": [{"name": "login"}]}), true),
            (json!({"serviceAccountName": "other"}), true),
        ];
        for (more, is_new) in cases {
            assert_eq!(digest(more.clone()) != digest(json!({})), is_new, "{more}");
        }
        assert_eq!(
            digest(json!({"containers": [{"name": "a", "image": "a", "imagePullPolicy": "Never"}]})),
            None
        );
    }

    #[test]
    fn a_puller_keeps_to_the_workloads_nodes_and_takes_nothing_else_of_it() {
        let zone =
            |name: &str| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [name]}]});
        let required = json!({"nodeSelectorTerms": [zone("a"), zone("b")]});
        let spec = json!({
            "containers": [{"name": "a", "image": "a", "command": ["serve"], "ports": [{"containerPort": 1, "hostPort": 1}]}],
            "hostNetwork": true,
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}, "podAntiAffinity": {}},
        });
        let owner = OwnerReference { name: format!("{}.b", "a".repeat(39)), ..OwnerReference::default() };
        let puller = template(&spec).unwrap().puller(&owner, "node1", &BTreeMap::new());
        assert!(podpath_objects::object::is_name(&puller.name_any()) && puller.name_any().len() <= 63);
        let text = json!(puller).to_string();
        for taken in ["serve", "hostPort", "hostNetwork", "claimName", "podAntiAffinity"] {
            assert!(!text.contains(taken), "{taken}");
        }
        let terms = json!(required_nodes(puller.spec.as_ref().unwrap()))["nodeSelectorTerms"].take();
        for (index, zone) in ["a", "b"].into_iter().enumerate() {
            assert_eq!(terms[index]["matchExpressions"][0]["values"], json!([zone]));
            assert_eq!(terms[index]["matchFields"][0]["values"], json!(["node1"]));
        }
    }

    #[test]
    fn the_status_tells_the_outcome() {
        let waiting = |reason: &str| json!({"name": "pull-ahead-0", "image": "a", "state": {"waiting": {"reason": reason}}});
        let ended = json!({"name": "pull-ahead-1", "imageID": "sha256:1", "state": {"terminated": {"exitCode": 128}}});
        let injected = json!({"name": "proxy", "state": {"waiting": {"reason": "ErrImagePull"}}});
        let unscheduled = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        let failed = |text: &str| Some(Outcome::Failed(text.into()));
        #[rustfmt::skip]
        let cases = [
            (json!({"phase": "Pending"}), None),
            (json!({"containerStatuses": [waiting("ContainerCreating"), ended]}), None),
            (json!({"containerStatuses": [ended, injected]}), Some(Outcome::Pulled)),
            (json!({"containerStatuses": [waiting("CreateContainerError")]}), Some(Outcome::Pulled)),
            (json!({"containerStatuses": [waiting("ErrImagePull"), ended]}), failed("a: ErrImagePull")),
            (json!({"phase": "Failed", "reason": "DeadlineExceeded"}), failed("the pull took over 30 minutes")),
            (json!({"phase": "Failed", "reason": "OutOfpods"}), Some(Outcome::Skipped)),
            (json!({"conditions": unscheduled}), Some(Outcome::Skipped)),
        ];
        for (status, expected) in cases {
            assert_eq!(outcome(&read(&json!({"metadata": {}, "status": status}))), expected, "{status}");
        }
    }
}
