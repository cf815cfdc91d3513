//! Which nodes are likely to run a workload's next pods. There is no I/O here.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, NodeSelectorTerm, Pod, PodSpec, Taint, Toleration};
use kube::ResourceExt;
use podpath_kit::labels::Requirement;
use serde::Deserialize;
use serde_json::json;

use super::puller::{Template, required_nodes};

/// Where a workload's pods are.
#[derive(Default)]
pub(super) struct Occupied {
    /// The nodes of those that lack one of the images.
    outdated: BTreeSet<String>,
    /// The nodes of the others, which are pulling already.
    updated: BTreeSet<String>,
    pub pods: usize,
}

impl Occupied {
    pub(super) fn add(&mut self, pod: &Pod, template: &Template) {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let Some(spec) = pod.spec.as_ref().filter(|_| !matches!(phase, Some("Succeeded" | "Failed"))) else {
            return;
        };
        self.pods += 1;
        let nodes = if template.is_met_by(spec) { &mut self.updated } else { &mut self.outdated };
        nodes.extend(spec.node_name.clone());
    }

    pub(super) fn needs_new_images(&self) -> bool {
        !self.outdated.is_empty()
    }

    /// The nodes of its old pods, and then those of `others` that would take a new one.
    pub(super) fn nodes_to_warm(&self, others: &[Node], spec: &PodSpec) -> Vec<String> {
        let eligible = others.iter().filter(|node| would_take(node, spec)).map(ResourceExt::name_any);
        let further = eligible.filter(|node| !self.outdated.contains(node));
        self.outdated.iter().cloned().chain(further).filter(|node| !self.updated.contains(node)).collect()
    }
}

/// The scheduler has the last word. This only spares it pods that are plainly of no use.
fn would_take(node: &Node, pod: &PodSpec) -> bool {
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let is_tolerated = |taint: &Taint| pod.tolerations.iter().flatten().any(|it| tolerates(it, taint));
    let is_open = taints.filter(|taint| taint.effect != "PreferNoSchedule").all(is_tolerated);
    let is_wanted = required_nodes(pod)
        .is_none_or(|nodes| nodes.node_selector_terms.iter().any(|term| meets(node, term)));
    is_open && is_wanted
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers =
        |field: &Option<String>, value: &str| field.as_deref().is_none_or(|it| it.is_empty() || it == value);
    let has_value =
        toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && (has_value || toleration.operator.as_deref() == Some("Exists"))
}

fn meets(node: &Node, term: &NodeSelectorTerm) -> bool {
    let mut requirements =
        term.match_expressions.iter().flatten().flat_map(|it| Requirement::deserialize(json!(it)));
    requirements.all(|it| it.accepts(node.labels().get(&*it.key).map(String::as_str)))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::model::read;

    #[test]
    fn old_pods_nodes_go_first_and_no_node_that_cannot_run_it_is_warmed() {
        let not_arm =
            json!([{"matchExpressions": [{"key": "arch", "operator": "NotIn", "values": ["arm"]}]}]);
        let spec: PodSpec = read(&json!({
            "containers": [{"name": "a", "image": "new"}],
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": not_arm}}},
        }));
        let template = Template::of(&spec, None).unwrap();
        let mut found = Occupied::default();
        for (image, node, phase) in [("new", "pulling", "Pending"), ("old", "gone", "Failed")] {
            found.add(&pod(image, node, phase), &template);
        }
        assert!(!found.needs_new_images());
        for node in ["pulling", "z-old"] {
            found.add(&pod("old", node, "Running"), &template);
        }
        let node = |name: &str, labels: Value, taints: Value| {
            read(&json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}}))
        };
        let others = [
            node("free", json!({}), json!([])),
            node("arm", json!({"arch": "arm"}), json!([])),
            node("spot", json!({}), json!([{"key": "spot", "value": "yes", "effect": "NoSchedule"}])),
            node("gpu", json!({}), json!([{"key": "gpu", "effect": "NoSchedule"}])),
            node("z-old", json!({}), json!([])),
        ];
        assert_eq!(found.nodes_to_warm(&others, &spec), ["z-old", "free", "spot"]);
    }

    fn pod(image: &str, node: &str, phase: &str) -> Pod {
        let spec = json!({"nodeName": node, "containers": [{"name": "a", "image": image}]});
        read(&json!({"metadata": {}, "spec": spec, "status": {"phase": phase}}))
    }
}
