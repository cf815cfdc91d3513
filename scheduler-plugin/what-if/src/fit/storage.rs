//! The classes, volumes and claims that the files would add.

use anyhow::{Context, Result};
use podpath_objects::json::{merged, text};
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::{Claim, Object, Volume};
use podpath_scheduler_core::state::Trial;
use serde::Deserialize;
use serde_json::{Value, json};

/// Stands for every volume that a provisioner is yet to make. Any node reaches it.
const UNMADE: &str = "(not made yet)";

/// Binds claims as kube-controller-manager would.
#[derive(Default)]
pub(super) struct Binder {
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
        trial: &mut Trial,
    ) -> Result<()> {
        if has_claim(namespace, name, trial) {
            return Ok(());
        }
        let metadata =
            json!({"namespace": namespace, "name": name, "uid": format!("claim/{namespace}/{name}")});
        let manifest = json!({"metadata": metadata, "spec": template["spec"]});
        let mut claim = Claim::deserialize(manifest).with_context(|| format!("the claim {name}"))?;
        self.bind(&mut claim, trial)?;
        trial.set_claim(claim);
        Ok(())
    }

    fn bind(&mut self, claim: &mut Claim, trial: &mut Trial) -> Result<()> {
        let class = trial.storage.classes.named(&claim.class).cloned();
        if claim.volume_name.is_none() && class.as_ref().is_some_and(|class| class.waits_for_consumer()) {
            return Ok(());
        }
        let is_meant =
            |volume: &Volume| claim.volume_name.as_ref().is_none_or(|name| *name == volume.metadata.name);
        let suitable = trial.storage.volumes().filter(|volume| is_meant(volume) && claim.accepts(volume));
        let best = suitable.min_by_key(|volume| (!claim.holds(volume), volume.bytes, &volume.metadata.name));
        let is_provisioned = class.is_some_and(|class| &*class.provisioner != "kubernetes.io/no-provisioner");
        if let Some(free) = best.cloned() {
            let mut volume = Volume::clone(&free);
            volume.claim = Some(claim.metadata.clone());
            claim.volume_name = Some(volume.metadata.name.clone());
            trial.set_volume(volume);
        } else if is_provisioned && claim.volume_name.is_none() {
            trial.set_volume(Volume::deserialize(json!({"metadata": {"name": UNMADE, "uid": UNMADE}}))?);
            claim.volume_name = Some(UNMADE.into());
            self.has_unplaced_volumes = true;
        } else {
            return Ok(());
        }
        claim.bound = true;
        Ok(())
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
        state.apply(Object::from_manifest(&made).with_context(|| format!("{kind} {name:?}"))?);
    }
    Ok(())
}
