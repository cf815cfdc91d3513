//! The pod that makes a node pull. There is no I/O here.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, Container, NodeAffinity, NodeSelector, NodeSelectorRequirement, Pod,
    PodSecurityContext, PodSpec, ResourceRequirements, SeccompProfile, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use podpath_objects::digest::short_digest;
use podpath_objects::names::{
    PULL_AHEAD_CONTAINER_PREFIX, PULL_AHEAD_FOR_LABEL, PULL_AHEAD_NODE_ANNOTATION,
    PULL_AHEAD_ROUND_ANNOTATION,
};
use podpath_objects::object::Reference;
use podpath_rules::node::required_nodes;
use serde_json::json;

/// The runtime mounts /proc over whatever the image has there, so no image can supply this.
const NO_SUCH_COMMAND: &str = "/proc/podpath-only-pulls-this-image";
const NOBODY: i64 = 65534;
/// kubelet then ends the pod by itself, even if we are gone.
pub(super) const DEADLINE: Duration = Duration::from_secs(1800);
const HINTS: [(&str, &str); 3] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
    ("sidecar.istio.io/inject", "false"),
    ("linkerd.io/inject", "disabled"),
];

/// What all the pullers of one round share.
pub(super) struct Template {
    spec: PodSpec,
    /// Changes with anything that bears on a pull.
    pub digest: String,
}

impl Template {
    /// None if there is nothing to pull.
    pub(super) fn of(workload: &PodSpec) -> Option<Self> {
        let pulled = images(workload).filter(|(_, policy)| policy.is_none_or(|policy| policy != "Never"));
        let images: BTreeMap<_, _> = pulled.collect();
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
            restart_policy: Some("Never".into()),
            active_deadline_seconds: Some(DEADLINE.as_secs().cast_signed()),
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
        images(&self.spec).all(|(wanted, _)| images(pod).any(|(held, _)| held == wanted))
    }

    /// It asks of a node what the workload's pods ask, but for resources.
    pub(super) fn spec(&self) -> &PodSpec {
        &self.spec
    }

    /// Its name follows from the round and the node, so a create can be repeated.
    pub(super) fn puller(
        &self,
        workload: &Reference,
        node: &Reference,
        amounts: &BTreeMap<String, Quantity>,
        priority_class: Option<&String>,
    ) -> Pod {
        let mut spec = self.spec.clone();
        spec.priority_class_name = priority_class.cloned();
        spec.affinity = Some(requiring(only(&node.name, required_nodes(&self.spec))));
        for container in &mut spec.containers {
            let amounts = Some(amounts.clone());
            container.resources =
                Some(ResourceRequirements { requests: amounts.clone(), limits: amounts, claims: None });
        }
        let notes =
            [(PULL_AHEAD_ROUND_ANNOTATION, self.digest.as_str()), (PULL_AHEAD_NODE_ANNOTATION, &*node.name)]
                .into_iter()
                .chain(HINTS);
        let metadata = ObjectMeta {
            name: Some(name_for(workload, &format!("{} {}", self.digest, node.name))),
            labels: Some([(PULL_AHEAD_FOR_LABEL.to_owned(), workload.uid.to_string())].into()),
            annotations: Some(notes.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()),
            // `kubectl drain` refuses a pod that has no controller. The workload cannot be that, since its own
            // controller would claim or release the pod.
            owner_references: Some(vec![
                owner(workload),
                OwnerReference { controller: Some(true), ..owner(node) },
            ]),
            ..ObjectMeta::default()
        };
        Pod { metadata, spec: Some(spec), status: None }
    }
}

/// Each image with its pull policy. kubelet pulls a volume's image as it pulls a container's, so a puller has a
/// container for either.
fn images(spec: &PodSpec) -> impl Iterator<Item = (&String, Option<&String>)> {
    let volumes = spec.volumes.iter().flatten().filter_map(|volume| volume.image.as_ref());
    let of_volumes = volumes.map(|volume| (&volume.reference, &volume.pull_policy));
    let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
    let of_containers = containers.map(|container| (&container.image, &container.image_pull_policy));
    of_volumes.chain(of_containers).filter_map(|(image, policy)| Some((image.as_ref()?, policy.as_ref())))
}

fn owner(object: &Reference) -> OwnerReference {
    OwnerReference {
        api_version: object.kind.api_version.into(),
        kind: object.kind.name.into(),
        name: object.name.to_string(),
        uid: object.uid.to_string(),
        ..OwnerReference::default()
    }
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
pub(super) fn name_for(owner: &Reference, seed: &str) -> String {
    let prefix = owner.name[..owner.name.floor_char_boundary(40)].trim_end_matches(['.', '-']);
    format!("{prefix}-pull-{}", short_digest(format!("{} {seed}", owner.uid)))
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use podpath_objects::object::Kind;
    use serde_json::Value;

    use super::*;
    use crate::read;

    fn template(spec: &Value) -> Option<Template> {
        Template::of(&read(spec))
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
            (json!({"volumes": [{"name": "v", "emptyDir": {}}]}), false),
            (json!({"volumes": [{"name": "v", "image": {"reference": "model:1"}}]}), true),
            (json!({"volumes": [{"name": "v", "image": {"reference": "model:1", "pullPolicy": "Never"}}]}), false),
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
    fn a_pod_with_an_older_image_volume_lacks_an_image() {
        let spec = |model: &str| json!({"containers": [{"name": "a", "image": "a"}], "volumes": [{"name": "v", "image": {"reference": model}}]});
        let template = template(&spec("model:2")).unwrap();
        assert_eq!(
            ["model:1", "model:2"].map(|model| template.is_met_by(&read(&spec(model)))),
            [false, true]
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
        let named =
            |kind, name: &str| Reference { kind, namespace: "".into(), name: name.into(), uid: name.into() };
        let workload = named(Kind::DEPLOYMENT, &format!("{}.b", "a".repeat(39)));
        let puller =
            template(&spec).unwrap().puller(&workload, &named(Kind::NODE, "node1"), &BTreeMap::new(), None);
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
}
