//! What a Deployment needs next.

use podpath_kit::object::Kind;
use serde_json::{Value, json};

use crate::action::Action;
use crate::model::{Deployment, ReplicaSet, Status, controlled_by};
use crate::template::HASH_LABEL;

/// `sets` are the ReplicaSets that the Deployment controls.
pub fn plan(deployment: &Deployment, sets: &[&ReplicaSet]) -> Vec<Action> {
    let Deployment { metadata, spec, status } = deployment;
    if metadata.deletion_timestamp.is_some() {
        return Vec::new();
    }
    if spec.paused {
        return vec![Action::Refuse("pausing a Deployment")];
    }
    if spec.min_ready_seconds > 0 {
        return vec![Action::Refuse("minReadySeconds")];
    }
    let set = match sets {
        [] => return vec![Action::CreateReplicaSet(replica_set(deployment))],
        [set] if set.spec.template.same_as(&spec.template) => set,
        _ => return vec![Action::Refuse("rolling out a changed template")],
    };
    if set.spec.replicas != spec.replicas {
        let (seen, replicas) = (set.metadata.resource_version, spec.replicas);
        return vec![Action::ScaleReplicaSet {
            set: set.metadata.reference(Kind::REPLICA_SET),
            seen,
            replicas,
        }];
    }
    let updated_replicas = Some(set.status.replicas).filter(|count| *count > 0);
    let current = Status { observed_generation: metadata.generation, updated_replicas, ..set.status.clone() };
    let written = Status { updated_replicas: Some(set.status.replicas), ..current };
    Vec::from_iter((current != *status).then_some(Action::WriteStatus(written)))
}

fn replica_set(Deployment { metadata, spec, .. }: &Deployment) -> Value {
    let hash = spec.template.hash();
    let template = spec.template.with_hash(&hash);
    let mut selector = json!(spec.selector);
    selector["matchLabels"][HASH_LABEL] = json!(hash);
    let prefix = &metadata.name[..metadata.name.floor_char_boundary(252 - hash.len())];
    json!({
        "metadata": {
            "name": format!("{prefix}-{hash}"),
            "labels": template["metadata"]["labels"],
            "annotations": {"deployment.kubernetes.io/revision": "1"},
            "ownerReferences": [controlled_by(Kind::DEPLOYMENT, metadata)],
        },
        "spec": {"replicas": spec.replicas, "selector": selector, "template": template},
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    fn deployment(image: &str) -> Deployment {
        let template = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"image": image, "future": 1}});
        Deployment::deserialize(
            json!({"metadata": {"name": "a"}, "spec": {"replicas": 3, "template": template}}),
        )
        .unwrap()
    }

    #[test]
    fn makes_one_replica_set_and_refuses_a_rollout() {
        let [Action::CreateReplicaSet(made)] = &plan(&deployment("v1"), &[])[..] else { panic!("no create") };
        assert_eq!(made["spec"]["template"]["spec"]["future"], 1);
        let set = ReplicaSet::deserialize(made).unwrap();
        assert_eq!(plan(&deployment("v1"), &[&set]), []);
        assert_eq!(plan(&deployment("v2"), &[&set]), [Action::Refuse("rolling out a changed template")]);
    }
}
