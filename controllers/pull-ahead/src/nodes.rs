//! Which nodes are likely to run a workload's next pods. There is no I/O here.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, Pod, PodSpec};
use kube::ResourceExt;
use podpath_rules::node::takes;

use super::puller::Template;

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
        let eligible = others.iter().filter(|node| takes(node, spec)).map(ResourceExt::name_any);
        let further = eligible.filter(|node| !self.outdated.contains(node));
        self.outdated.iter().cloned().chain(further).filter(|node| !self.updated.contains(node)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::read;

    #[test]
    fn old_pods_nodes_go_first_and_no_node_that_cannot_run_it_is_warmed() {
        let not_arm =
            json!([{"matchExpressions": [{"key": "arch", "operator": "NotIn", "values": ["arm"]}]}]);
        let spec: PodSpec = read(&json!({
            "containers": [{"name": "a", "image": "new"}],
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": not_arm}}},
        }));
        let template = Template::of(&spec).unwrap();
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
