//! Asking "what if", and taking it back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use podpath_kit::uid::Uid;

use super::{AssumedBinding, NodeId, State};
use crate::core::model::Pod;

enum Undo {
    Remove(Uid),
    Unassume(AssumedBinding),
    Restore(Arc<Pod>, NodeId),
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
        self.state.attach(pod, node);
    }

    /// Adds the pod, and sets aside the volumes that it would get there.
    pub fn reserve(&mut self, pod: Arc<Pod>, node: NodeId) {
        for binding in self.state.volume_bindings(&pod, node) {
            self.state.storage.assume(&binding, true);
            self.undo.push(Undo::Unassume(binding));
        }
        self.add(pod, node);
    }

    /// Takes the pod off its node.
    pub fn take(&mut self, pod: Uid) {
        self.undo.extend(self.state.detach(pod).map(|(pod, node)| Undo::Restore(pod, node)));
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        while let Some(undo) = self.undo.pop() {
            match undo {
                Undo::Unassume(binding) => self.state.storage.assume(&binding, false),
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
