//! The classes, volumes and claims that the files would add.

use std::sync::Arc;

use anyhow::{Context, Result};
use podpath_kit::json::{merged, text};
use rust_scheduler::core::State;
use rust_scheduler::core::model::{Claim, Object, StorageObject, Volume};
use serde::Deserialize;
use serde_json::{Value, json};

/// Stands for every volume that a provisioner is yet to make. Any node reaches it.
const UNMADE: &str = "(not made yet)";

/// Binds claims as kube-controller-manager would.
#[derive(Default)]
pub(super) struct Binder {
    /// The volumes that it has handed out, as they were before.
    taken: Vec<Arc<Volume>>,
    /// Some volume is made before its pod has a node, so where it will be is not known.
    pub has_unplaced_volumes: bool,
}

impl Binder {
    /// Adds a claim with the spec of `template`, unless there is one of that name.
    pub(super) fn add_claim(
        &mut self,
        template: &Value,
        namespace: &str,
        name: &str,
        state: &mut State,
    ) -> Result<()> {
        if has_claim(namespace, name, state) {
            return Ok(());
        }
        let metadata =
            json!({"namespace": namespace, "name": name, "uid": format!("claim/{namespace}/{name}")});
        let manifest = json!({"metadata": metadata, "spec": template["spec"]});
        let mut claim = Claim::deserialize(manifest).with_context(|| format!("the claim {name}"))?;
        self.bind(&mut claim, state)?;
        state.apply(StorageObject::Claim(claim).into());
        Ok(())
    }

    fn bind(&mut self, claim: &mut Claim, state: &mut State) -> Result<()> {
        let class = state.storage.classes.named(&claim.class).cloned();
        if claim.volume_name.is_none() && class.as_ref().is_some_and(|class| class.waits_for_consumer()) {
            return Ok(());
        }
        let is_meant =
            |volume: &Volume| claim.volume_name.as_ref().is_none_or(|name| *name == volume.metadata.name);
        let suitable = state.storage.volumes().filter(|volume| is_meant(volume) && claim.accepts(volume));
        let best = suitable.min_by_key(|volume| (!claim.holds(volume), volume.bytes, &volume.metadata.name));
        let is_provisioned = class.is_some_and(|class| &*class.provisioner != "kubernetes.io/no-provisioner");
        if let Some(free) = best.cloned() {
            let mut volume = Volume::clone(&free);
            volume.claim = Some(claim.metadata.clone());
            claim.volume_name = Some(volume.metadata.name.clone());
            state.apply(StorageObject::Volume(volume).into());
            self.taken.push(free);
        } else if is_provisioned && claim.volume_name.is_none() {
            state.apply(Object::read(
                "PersistentVolume",
                json!({"metadata": {"name": UNMADE, "uid": UNMADE}}),
            )?);
            claim.volume_name = Some(UNMADE.into());
            self.has_unplaced_volumes = true;
        } else {
            return Ok(());
        }
        claim.bound = true;
        Ok(())
    }

    /// Frees the volumes that it has handed out.
    pub(super) fn undo(self, state: &mut State) {
        for volume in self.taken {
            state.apply(StorageObject::Volume(Arc::unwrap_or_clone(volume)).into());
        }
    }
}

pub(super) fn has_claim(namespace: &str, name: &str, state: &State) -> bool {
    state.storage.claim(&namespace.into(), &name.into()).is_some()
}

/// Adds `object` if it is a StorageClass, or a PersistentVolume that the cluster lacks.
pub(super) fn add_class_or_volume(object: &Value, state: &mut State) -> Result<()> {
    let kind = text(&object["kind"]);
    let name = text(&object["metadata"]["name"]);
    let is_new_volume = kind == "PersistentVolume" && state.storage.volume(&name.into()).is_none();
    if kind == "StorageClass" || is_new_volume {
        let metadata = json!({"namespace": "", "uid": format!("{kind}/{name}")});
        let made = merged(object.clone(), json!({"metadata": metadata, "status": {"phase": "Available"}}));
        state.apply(Object::read(kind, made).with_context(|| format!("{kind} {name:?}"))?);
    }
    Ok(())
}
