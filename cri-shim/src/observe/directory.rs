//! Whose sandbox or container an ID is. Most calls give nothing else.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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

struct Entry {
    owner: Owner,
    has_ended: bool,
    last_used: Instant,
}

impl Entry {
    fn new(owner: Owner) -> Self {
        Self { owner, has_ended: false, last_used: Instant::now() }
    }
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
        self.with_room().entry(id.to_owned()).or_insert(Entry::new(owner));
    }

    pub(super) fn remove(&self, id: &str) {
        self.entries().remove(id);
    }

    /// True the first time.
    pub(super) fn mark_ended(&self, id: &str, owner: &Owner) -> bool {
        let mut entries = self.with_room();
        let entry = entries.entry(id.to_owned()).or_insert_with(|| Entry::new(owner.clone()));
        entry.last_used = Instant::now();
        !std::mem::replace(&mut entry.has_ended, true)
    }

    /// A full directory forgets the half that was used longest ago.
    fn with_room(&self) -> MutexGuard<'_, HashMap<String, Entry>> {
        let mut entries = self.entries();
        if entries.len() >= CAPACITY {
            let mut times: Vec<_> = entries.values().map(|entry| entry.last_used).collect();
            let (_, median, _) = times.select_nth_unstable(CAPACITY / 2);
            entries.retain(|_, entry| entry.last_used > *median);
        }
        entries
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_that_is_still_asked_about_ends_once_however_many_others_come() {
        let directory = Directory::default();
        assert!(directory.mark_ended("ended", &Owner::default()));
        for number in 0..3 * CAPACITY {
            directory.insert(&number.to_string(), Owner::default());
            assert!(number % 500 != 0 || !directory.mark_ended("ended", &Owner::default()), "{number}");
        }
        assert!(directory.entries().len() <= CAPACITY);
    }
}
