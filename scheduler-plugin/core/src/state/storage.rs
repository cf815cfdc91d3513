//! Claims and volumes, with the choices that we have made and the watch does not show yet.

use std::sync::Arc;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use smallvec::SmallVec;

use super::supply::Supply;
use super::table::Table;
use crate::model::{
    Attachment, Capacity, Claim, CsiDriver, CsiNode, Header, Key, Pod, StorageClass, StorageObject, Text,
    Volume,
};

/// What must be written for a claim that waited for its pod. Decisions take it as written meanwhile.
#[derive(Clone, Debug)]
pub enum AssumedBinding {
    /// Set a volume that exists aside for the claim.
    Bind {
        /// The PersistentVolume.
        volume: Header,
        /// The PersistentVolumeClaim.
        claim: Header,
    },
    /// Have a volume made for the claim, within reach of a node.
    Provision {
        /// The PersistentVolumeClaim.
        claim: Header,
        /// Where its pod goes.
        node: Text,
    },
}

/// The objects that bear on pods' volumes.
#[derive(Default)]
pub struct Storage {
    /// The StorageClasses.
    pub classes: Table<Arc<StorageClass>>,
    /// The CSIDrivers.
    pub drivers: Table<CsiDriver>,
    /// The CSINodes, each named as its node.
    pub csi_nodes: Table<CsiNode>,
    /// Filed under their class, in place of a namespace.
    pub capacities: Table<Capacity>,
    /// Filed under their node.
    pub attachments: Table<Attachment>,
    claims: Table<Arc<Claim>>,
    volumes: Table<Arc<Volume>>,
    pub(crate) supply: Supply,
    /// The volumes that name each claim.
    set_aside: HashMap<Key, SmallVec<[Arc<Volume>; 1]>>,
    /// How many placed pods use each claim.
    users: HashMap<Key, u32>,
}

impl Storage {
    /// The claim of this name.
    pub fn claim(&self, namespace: &Text, name: &Text) -> Option<&Arc<Claim>> {
        self.claims.get(namespace, name)
    }

    /// Those of the pod's claims that exist.
    pub fn claims_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Claim>> {
        pod.spec.volumes.claims.iter().filter_map(|used| self.claim(&pod.metadata.namespace, &used.name))
    }

    /// The volume of this name.
    pub fn volume(&self, name: &Text) -> Option<&Arc<Volume>> {
        self.volumes.named(name)
    }

    /// The volume that the claim names.
    pub(crate) fn volume_of(&self, claim: &Claim) -> Option<&Arc<Volume>> {
        self.volume(claim.volume_name.as_ref()?)
    }

    /// Every volume.
    pub fn volumes(&self) -> impl Iterator<Item = &Arc<Volume>> {
        self.volumes.within(&Text::default())
    }

    /// Whether a volume names this claim.
    pub(crate) fn has_volume_set_aside(&self, claim: &Claim) -> bool {
        self.set_aside_for(claim).next().is_some()
    }

    pub(crate) fn set_aside_for<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Arc<Volume>> {
        self.set_aside.get(&claim.metadata.key()).into_iter().flatten().filter(|volume| claim.holds(volume))
    }

    /// Whether pods with volumes of this driver must keep off the nodes that lack it.
    pub(crate) fn is_required(&self, driver: &Text) -> bool {
        self.drivers.named(driver).is_some_and(|driver| driver.spec.prevent_pod_scheduling_if_missing)
    }

    /// Whether a placed pod mounts the claim.
    pub(crate) fn is_in_use(&self, claim: &Claim) -> bool {
        self.users.contains_key(&claim.metadata.key())
    }

    pub(super) fn count(&mut self, pod: &Pod, step: i32) {
        for used in &pod.spec.volumes.claims {
            let key = (pod.metadata.namespace.clone(), used.name.clone());
            let users = self.users.remove(&key).unwrap_or(0).saturating_add_signed(step);
            if users > 0 {
                self.users.insert(key, users);
            }
        }
    }

    pub(super) fn apply(&mut self, object: StorageObject) {
        // A relist repeats what is known, and must not wipe out what has been assumed since.
        let is_known =
            |old: &Header, new: &Header| (old.uid, old.resource_version) == (new.uid, new.resource_version);
        match object {
            StorageObject::Claim(claim) => {
                let header = claim.metadata.clone();
                if !self
                    .claim(&header.namespace, &header.name)
                    .is_some_and(|old| old.assumed && is_known(&old.metadata, &header))
                {
                    self.claims.insert(&header, Arc::new(claim));
                }
            }
            StorageObject::Volume(volume) => {
                if !self
                    .volume(&volume.metadata.name)
                    .is_some_and(|old| old.assumed && is_known(&old.metadata, &volume.metadata))
                {
                    self.set_volume(volume);
                }
            }
            StorageObject::Class(class) => {
                drop(self.classes.insert(&class.metadata.clone(), Arc::new(class)))
            }
            StorageObject::Driver(driver) => drop(self.drivers.insert(&driver.metadata.clone(), driver)),
            StorageObject::Node(node) => drop(self.csi_nodes.insert(&node.metadata.clone(), node)),
            StorageObject::Capacity(room) => {
                self.supply.set_capacity(room.clone());
                // Those of several namespaces may have one name.
                let name = room.metadata.uid.to_string().as_str().into();
                let of_class =
                    Header { namespace: room.storage_class_name.clone(), name, ..room.metadata.clone() };
                drop(self.capacities.insert(&of_class, room))
            }
            StorageObject::Attachment(link) => {
                let on_node = Header { namespace: link.spec.node_name.clone(), ..link.metadata.clone() };
                drop(self.attachments.insert(&on_node, link))
            }
        }
    }

    pub(super) fn remove(&mut self, uid: Uid) -> bool {
        self.supply.remove_capacity(uid);
        self.volumes.remove(uid).map(|volume| self.unfile(&volume)).is_some()
            || self.claims.remove(uid).is_some()
            || self.classes.remove(uid).is_some()
            || self.drivers.remove(uid).is_some()
            || self.csi_nodes.remove(uid).is_some()
            || self.capacities.remove(uid).is_some()
            || self.attachments.remove(uid).is_some()
    }

    /// Hands back the claim that had the name before.
    pub(super) fn replace_claim(&mut self, claim: Arc<Claim>) -> Option<Arc<Claim>> {
        self.claims.insert(&claim.metadata.clone(), claim)
    }

    pub(super) fn set_volume(&mut self, volume: Volume) {
        let volume = Arc::new(volume);
        if let Some(old) = self.volumes.insert(&volume.metadata, volume.clone()) {
            self.unfile(&old);
        }
        self.supply.add_volume(&volume);
        if let Some(claim) = &volume.claim {
            self.set_aside.entry(claim.key()).or_default().push(volume);
        }
    }

    fn unfile(&mut self, volume: &Arc<Volume>) {
        self.supply.remove_volume(volume);
        let Some(claim) = volume.claim.as_ref().map(Header::key) else { return };
        let Some(volumes) = self.set_aside.get_mut(&claim) else { return };
        volumes.retain(|other| !Arc::ptr_eq(other, volume));
        if volumes.is_empty() {
            self.set_aside.remove(&claim);
        }
    }

    /// Takes `binding` as written, or no longer, until the watch brings a newer version of its object.
    pub fn assume(&mut self, binding: &AssumedBinding, assumed: bool) {
        match binding {
            AssumedBinding::Bind { volume, claim } => {
                let Some(old) = self
                    .volume(&volume.name)
                    .filter(|old| old.metadata.resource_version == volume.resource_version)
                else {
                    return;
                };
                let mut volume = Volume::clone(old);
                volume.claim = assumed.then(|| claim.clone());
                volume.assumed = assumed;
                self.set_volume(volume);
            }
            AssumedBinding::Provision { claim: header, node } => {
                let old = self.claim(&header.namespace, &header.name);
                let Some(old) = old.filter(|old| old.metadata.resource_version == header.resource_version)
                else {
                    return;
                };
                let mut claim = Claim::clone(old);
                claim.selected_node = assumed.then(|| node.clone());
                claim.assumed = assumed;
                self.claims.insert(header, Arc::new(claim));
            }
        }
    }
}
