//! Asking "what if", and taking it back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use podpath_kit::uid::Uid;

use super::{AssumedBinding, ClaimRecord, NodeId, State};
use crate::core::devices::Edits;
use crate::core::model::{Key, Pod};

enum Undo {
    Remove(Uid),
    Unassume(AssumedBinding),
    Restore(Arc<Pod>, NodeId),
    RestoreClaim(Key, Option<Box<ClaimRecord>>),
}

/// The state, with additions and removals of pods that are undone when this is dropped. Trials nest. Only
/// what is done through the trial's own methods is undone, and only on nodes that are present.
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

    /// As [`Trial::take`], but its claims keep their devices.
    pub(crate) fn take_leaving_claims(&mut self, pod: Uid) {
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

    fn set_away(&mut self, pod: &Pod, is_away: bool) {
        if pod.may_use_devices() {
            self.edit_claims(self.state.claims_with_away(pod, is_away));
        }
    }

    fn edit_claims(&mut self, edits: Edits) {
        for (key, record) in edits {
            let before = self.state.devices.replace_claim(&key, Some(record));
            self.undo.push(Undo::RestoreClaim(key, before.map(Box::new)));
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        while let Some(undo) = self.undo.pop() {
            match undo {
                Undo::Unassume(binding) => self.state.storage.assume(&binding, false),
                Undo::RestoreClaim(key, record) => {
                    drop(self.state.devices.replace_claim(&key, record.map(|it| *it)))
                }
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
