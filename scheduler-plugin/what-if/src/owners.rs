//! Which workload each pod belongs to. The scheduler's own model of a pod keeps too little of that.

use std::collections::HashMap;

use podpath_objects::object::OwnerReference;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::Pod;
use serde::Deserialize;

/// The controller of each pod and ReplicaSet that has one.
#[derive(Default)]
pub struct Owners(HashMap<Uid, OwnerReference>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: Uid,
    owner_references: Vec<OwnerReference>,
}

impl Metadata {
    /// The apiserver writes the metadata first, so the rest need not be read twice.
    fn of(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        match json.strip_prefix(r#"{"metadata":"#) {
            Some(rest) => serde_json::Deserializer::from_str(rest).into_iter().next()?.ok(),
            None => serde_json::from_str(json).ok().map(|object: Object| object.metadata),
        }
    }
}

impl Owners {
    pub(crate) fn note(&mut self, json: &str) {
        let Some(Metadata { uid, owner_references }) = Metadata::of(json) else { return };
        self.0.extend(owner_references.into_iter().find(|owner| owner.controller).map(|owner| (uid, owner)));
    }

    /// Gives `pod` the controller of `sibling`.
    pub(crate) fn note_sibling(&mut self, pod: &Pod, sibling: &Pod) {
        let controller = self.controller_of(sibling).cloned();
        self.0.extend(controller.map(|controller| (pod.metadata.uid, controller)));
    }

    pub(crate) fn controller_of(&self, pod: &Pod) -> Option<&OwnerReference> {
        self.0.get(&pod.metadata.uid)
    }

    /// The pod's controller, or the controller of its ReplicaSet. None if nothing would make the pod again.
    pub(crate) fn workload_of(&self, pod: &Pod) -> Option<&OwnerReference> {
        let controller = self.controller_of(pod)?;
        Some(self.0.get(&controller.uid).unwrap_or(controller))
    }

    /// Whether the pod's own controller, or that of its ReplicaSet, has this kind and name.
    pub(crate) fn belongs_to(&self, pod: &Pod, kind: &str, name: &str) -> bool {
        let mut owners = self.0.get(&pod.metadata.uid).into_iter().chain(self.workload_of(pod));
        owners.any(|owner| *owner.kind == *kind && *owner.name == *name)
    }

    /// A DaemonSet's pod or a static one, which would come straight back.
    pub(crate) fn belongs_to_its_node(&self, pod: &Pod) -> bool {
        self.workload_of(pod).is_some_and(|owner| matches!(&*owner.kind, "DaemonSet" | "Node"))
    }
}
