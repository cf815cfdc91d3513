//! What a ReplicaSet needs next.

use std::cmp::Reverse;

use podpath_kit::object::Kind;

use crate::action::Action;
use crate::model::{Pod, ReplicaSet, Status, controlled_by};

const MAX_BURST: usize = 500;

/// `pods` are the pods that the ReplicaSet controls.
pub fn plan(set: &ReplicaSet, pods: &[&Pod]) -> Vec<Action> {
    let ReplicaSet { metadata, spec, status } = set;
    if spec.min_ready_seconds > 0 {
        return vec![Action::Refuse("minReadySeconds")];
    }
    let mut active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
    if active.iter().any(|pod| !spec.selector.matches(&pod.metadata.labels)) {
        return vec![Action::Refuse("releasing a relabelled pod")];
    }
    let ready = active.iter().filter(|pod| pod.is_ready()).count() as i32;
    let current = Status {
        observed_generation: metadata.generation,
        replicas: active.len() as i32,
        ready_replicas: ready,
        available_replicas: ready,
        updated_replicas: None,
    };
    let mut actions = Vec::new();
    let wanted = usize::try_from(spec.replicas).unwrap_or(0);
    let count = wanted.abs_diff(active.len()).min(MAX_BURST);
    if count > 0 && metadata.deletion_timestamp.is_none() {
        actions.push(if wanted > active.len() {
            let pod =
                spec.template.pod(&format!("{}-", metadata.name), controlled_by(Kind::REPLICA_SET, metadata));
            Action::CreatePods { pod, count }
        } else {
            active.sort_by_key(|pod| {
                (pod.is_ready(), Reverse(pod.metadata.creation_timestamp), pod.metadata.uid)
            });
            Action::DeletePods(active[..count].iter().map(|pod| pod.metadata.reference(Kind::POD)).collect())
        });
    }
    actions.extend((current != *status).then_some(Action::WriteStatus(current)));
    actions
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    fn set(replicas: i32) -> ReplicaSet {
        ReplicaSet::deserialize(json!({"spec": {"replicas": replicas}})).unwrap()
    }

    fn pod(name: &str, phase: &str, ready: &str) -> Pod {
        let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
        Pod::deserialize(json!({"metadata": {"name": name}, "status": status})).unwrap()
    }

    #[test]
    fn replaces_ended_pods_and_removes_unready_ones_first() {
        let pods = [
            pod("ready", "Running", "True"),
            pod("unready", "Running", "False"),
            pod("ended", "Failed", "False"),
        ];
        assert!(matches!(plan(&set(3), &pods.each_ref())[0], Action::CreatePods { count: 1, .. }));
        assert_eq!(
            plan(&set(1), &pods.each_ref())[0],
            Action::DeletePods(vec![pods[1].metadata.reference(Kind::POD)])
        );
    }
}
