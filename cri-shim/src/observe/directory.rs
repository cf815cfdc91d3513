//! Whose sandbox or container an ID is. Most calls give nothing else.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use podpath_objects::span::Subject;

use crate::runtime::Runtime;

/// Far above a node's containers, but those that go with their sandbox are never named again.
const CAPACITY: usize = 2048;
/// kubelet's call waits for the answer.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub(super) struct Owner {
    pub pod: Subject,
    /// Empty for a sandbox.
    pub container: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum IdKind {
    Sandbox,
    Container,
}

#[derive(Default)]
struct Entry {
    owner: Owner,
    has_ended: bool,
}

/// A cache, which the runtime fills again after a restart.
#[derive(Default)]
pub(super) struct Directory(Mutex<HashMap<String, Entry>>);

impl Directory {
    pub(super) async fn find(&self, kind: IdKind, id: &str, runtime: &Runtime) -> Option<Owner> {
        if let Some(entry) = self.entries().get(id) {
            return Some(entry.owner.clone());
        }
        let ask = async {
            match kind {
                IdKind::Sandbox => runtime
                    .sandbox(id)
                    .await
                    .map(|status| Owner { pod: status.metadata.into(), ..Owner::default() }),
                IdKind::Container => runtime
                    .container(id)
                    .await
                    .map(|status| Owner { pod: status.pod(), container: status.metadata.name }),
            }
        };
        let owner = tokio::time::timeout(PATIENCE, ask).await.ok()?.ok()?;
        self.insert(id, owner.clone());
        Some(owner)
    }

    pub(super) fn insert(&self, id: &str, owner: Owner) {
        self.with_room().entry(id.to_owned()).or_insert(Entry { owner, has_ended: false });
    }

    pub(super) fn remove(&self, id: &str) {
        self.entries().remove(id);
    }

    /// True the first time.
    pub(super) fn mark_ended(&self, id: &str, owner: &Owner) -> bool {
        let mut entries = self.with_room();
        let entry =
            entries.entry(id.to_owned()).or_insert_with(|| Entry { owner: owner.clone(), has_ended: false });
        !std::mem::replace(&mut entry.has_ended, true)
    }

    fn with_room(&self) -> MutexGuard<'_, HashMap<String, Entry>> {
        let mut entries = self.entries();
        if entries.len() >= CAPACITY {
            entries.clear();
        }
        entries
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
