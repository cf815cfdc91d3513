//! Asking "what if", and taking it back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use podpath_objects::uid::Uid;

use super::{AssumedBinding, ClaimRecord, Edits, NodeId, State};
use crate::model::{Claim, Key, Node, Pod, ResourceClaim, Volume};

enum Undo {
    Remove(Uid),
    Unassume(AssumedBinding),
    Restore(Arc<Pod>, NodeId),
    RestoreResourceClaim(Key, Option<Box<ClaimRecord>>),
    /// None if the node was not present.
    RestoreNode(NodeId, Option<Box<Node>>),
    RestoreClaim(Arc<Claim>),
    RestoreVolume(Arc<Volume>),
    RemoveStorage(Uid),
}

/// The state, with changes to pods, nodes, volumes and claims that are undone when this is dropped. Trials nest.
///
/// Only what is done through the trial's own methods is undone. It also lends the state, since a decision builds indexes.
pub struct Trial<'a> {
    state: &'a mut State,
    undo: Vec<Undo>,
}

impl State {
    /// Starts changes that are undone when the trial is dropped.
    pub fn trial(&mut self) -> Trial<'_> {
        Trial { state: self, undo: Vec::new() }
    }
}

impl Trial<'_> {
    /// Places the pod on `node`.
    pub fn add(&mut self, pod: Arc<Pod>, node: NodeId) {
        self.take(pod.metadata.uid);
        self.undo.push(Undo::Remove(pod.metadata.uid));
        self.set_away(&pod, false);
        self.state.attach(pod, node);
    }

    /// Adds the pod, and sets aside the volumes and devices that it would get there.
    pub fn reserve(&mut self, pod: Arc<Pod>, node: NodeId) {
        for binding in self.state.volume_bindings(&pod, node) {
            self.state.storage.assume(&binding, true);
            self.undo.push(Undo::Unassume(binding));
        }
        let claims = self.state.claims_for(&pod, node);
        self.edit_claims(claims.unwrap_or_default());
        self.add(pod, node);
    }

    /// Takes the pod off its node. A resource claim that only such pods use gives up its devices.
    pub fn take(&mut self, pod: Uid) {
        let Some((pod, node)) = self.state.detach(pod) else { return };
        self.set_away(&pod, true);
        self.undo.push(Undo::Restore(pod, node));
    }

    /// Takes the pod off its node for good, so that its resource claims can be given other devices.
    pub fn delete_pod(&mut self, pod: &Pod) {
        self.take_leaving_claims(pod.metadata.uid);
        self.edit_claims(self.state.claims_after_deleting(pod));
    }

    /// Adds the node, or changes the one of its name.
    pub fn set_node(&mut self, node: Node) -> NodeId {
        let id = self.state.host_for(&node.metadata.name);
        self.change_node(id, Some(node));
        id
    }

    /// Deletes the node with its pods, and hands those back.
    pub fn remove_node(&mut self, node: NodeId) -> Vec<Arc<Pod>> {
        let pods = self.state.host(node).pods.clone();
        pods.iter().for_each(|pod| self.delete_pod(pod));
        self.change_node(node, None);
        pods
    }

    /// Adds the claim, or changes the one of its name.
    pub fn set_claim(&mut self, claim: Claim) {
        let uid = claim.metadata.uid;
        let before = self.state.storage.replace_claim(Arc::new(claim));
        self.undo.push(before.map_or(Undo::RemoveStorage(uid), Undo::RestoreClaim));
    }

    /// Adds the volume, or changes the one of its name.
    pub fn set_volume(&mut self, volume: Volume) {
        let before = self.state.storage.volume(&volume.metadata.name).cloned();
        self.undo.push(before.map_or(Undo::RemoveStorage(volume.metadata.uid), Undo::RestoreVolume));
        self.state.storage.set_volume(volume);
    }

    /// Adds the resource claim, in place of any of its name.
    pub fn set_resource_claim(&mut self, claim: ResourceClaim) {
        let key = claim.metadata.key();
        self.edit_claims(vec![(key, ClaimRecord { seen: Arc::new(claim), ..ClaimRecord::default() })]);
    }

    /// Ends the trial, and undoes nothing.
    pub fn keep(mut self) {
        self.undo.clear();
    }

    /// As [`Trial::take`], but its claims keep their devices.
    pub fn take_leaving_claims(&mut self, pod: Uid) {
        self.undo.extend(self.state.detach(pod).map(|(pod, node)| Undo::Restore(pod, node)));
    }

    /// Sets aside the devices that a nominee is to get on `node`, whether or not they are free yet.
    pub(crate) fn keep_devices(&mut self, nominee: &Pod, node: NodeId) {
        if nominee.may_use_devices() {
            let claims = self.state.claims_for_nominee(nominee, node);
            self.edit_claims(claims.unwrap_or_default());
        }
    }

    /// Frees the devices of `node` whose pods have gone or, with `and_doomed`, are being preempted.
    pub(crate) fn free_devices(&mut self, node: NodeId, and_doomed: bool) {
        self.edit_claims(self.state.claims_without_leavers(node, and_doomed));
    }

    fn change_node(&mut self, id: NodeId, node: Option<Node>) {
        let host = self.state.host(id);
        self.undo.push(Undo::RestoreNode(id, host.present.then(|| Box::new(host.node.clone()))));
        self.state.put_node(id, node);
    }

    fn set_away(&mut self, pod: &Pod, is_away: bool) {
        if pod.may_use_devices() {
            self.edit_claims(self.state.claims_with_away(pod, is_away));
        }
    }

    fn edit_claims(&mut self, edits: Edits) {
        for (key, record) in edits {
            let before = self.state.devices.replace_claim(&key, Some(record));
            self.undo.push(Undo::RestoreResourceClaim(key, before.map(Box::new)));
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        while let Some(undo) = self.undo.pop() {
            match undo {
                Undo::Unassume(binding) => self.state.storage.assume(&binding, false),
                Undo::RestoreResourceClaim(key, record) => {
                    drop(self.state.devices.replace_claim(&key, record.map(|it| *it)))
                }
                Undo::RestoreNode(id, node) => drop(self.state.put_node(id, node.map(|node| *node))),
                Undo::RestoreClaim(claim) => drop(self.state.storage.replace_claim(claim)),
                Undo::RestoreVolume(volume) => self.state.storage.set_volume(Arc::unwrap_or_clone(volume)),
                Undo::RemoveStorage(uid) => drop(self.state.storage.remove(uid)),
                Undo::Remove(pod) => drop(self.state.detach(pod)),
                Undo::Restore(pod, node) => self.state.attach(pod, node),
            }
        }
    }
}

impl Deref for Trial<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
    }
}

impl DerefMut for Trial<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.state
    }
}
