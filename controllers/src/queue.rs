//! One controller's owners, as kube-runtime's `applier` needs them: a store, and a stream of those to reconcile.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{Stream, stream};
use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::NamespaceResourceScope;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{Lookup, ObjectRef, Store};
use kube::runtime::watcher;
use podpath_objects::backoff::Backoff;
use podpath_objects::object::{Kind, Reference};
use podpath_objects::uid::Uid;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::executor::LastSync;
use crate::metrics::Counted;
use crate::options::Controller;

const RETRY: Backoff = Backoff { first: Duration::from_millis(5), limit: Duration::from_secs(30) };

/// Names a Deployment or a ReplicaSet. The object itself is read from the snapshot when its turn has come.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    metadata: ObjectMeta,
    pub(crate) controller: Controller,
    pub(crate) uid: Uid,
}

impl Resource for Owner {
    type DynamicType = Kind;
    type Scope = NamespaceResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.name.into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.version().into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

struct Entry {
    key: ObjectRef<Owner>,
    /// Set from its waking until it is planned. Until then a further change needs no further reconcile.
    woken: Option<Counted>,
    failures: u32,
    last_sync: LastSync,
}

pub(crate) struct Queue {
    controller: Controller,
    entries: Mutex<HashMap<Uid, Entry>>,
    writer: Mutex<Writer<Owner>>,
    store: Store<Owner>,
    sender: UnboundedSender<ObjectRef<Owner>>,
    receiver: Mutex<UnboundedReceiver<ObjectRef<Owner>>>,
    queued: Gauge,
}

impl Queue {
    pub(crate) fn new(controller: Controller, queued: &Gauge) -> Self {
        let mut writer = Writer::new(controller.kind());
        // The store is ready at once, since `reconcile` waits for every list itself.
        writer.apply_watcher_event(&watcher::Event::InitDone);
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            controller,
            entries: Mutex::default(),
            store: writer.as_reader(),
            writer: Mutex::new(writer),
            sender,
            receiver: Mutex::new(receiver),
            queued: queued.clone(),
        }
    }

    pub(crate) fn store(&self) -> Store<Owner> {
        self.store.clone()
    }

    /// The owners that have been woken.
    pub(crate) fn requests(&self) -> impl Stream<Item = ObjectRef<Owner>> {
        stream::poll_fn(|task| lock(&self.receiver).poll_recv(task))
    }

    pub(crate) fn add(&self, owner: Reference) {
        let mut entries = lock(&self.entries);
        if entries.contains_key(&owner.uid) {
            return;
        }
        let metadata = ObjectMeta {
            namespace: Some(owner.namespace.into()),
            name: Some(owner.name.into()),
            ..ObjectMeta::default()
        };
        let stub = Owner { metadata, controller: self.controller, uid: owner.uid };
        let key = stub.to_object_ref(owner.kind);
        entries.insert(owner.uid, Entry { key, woken: None, failures: 0, last_sync: LastSync::default() });
        lock(&self.writer).apply_watcher_event(&watcher::Event::Apply(stub));
    }

    pub(crate) fn remove(&self, uid: Uid) {
        let Some(entry) = lock(&self.entries).remove(&uid) else { return };
        // After a relist, a successor may have the name already.
        if let Some(stub) = self.store.get(&entry.key).filter(|stub| stub.uid == uid) {
            lock(&self.writer).apply_watcher_event(&watcher::Event::Delete(Owner::clone(&stub)));
        }
    }

    pub(crate) fn wake(&self, owner: Uid) {
        self.update(owner, |entry| self.request(entry));
    }

    pub(crate) fn wake_all(&self) {
        for entry in lock(&self.entries).values_mut() {
            self.request(entry);
        }
    }

    /// Ends the owner's back-off, if it has one, since what made it fail may have passed.
    pub(crate) fn retry_now(&self, owner: Uid) {
        self.update(owner, |entry| {
            if entry.failures > 0 {
                entry.failures = 0;
                self.request(entry);
            }
        });
    }

    /// Notes that the owner is being planned, and hands back what its last sync had to tell.
    pub(crate) fn begin(&self, owner: Uid) -> Option<LastSync> {
        self.update(owner, |entry| {
            entry.woken = None;
            entry.last_sync.clone()
        })
    }

    pub(crate) fn remember(&self, owner: Uid, last_sync: LastSync) {
        self.update(owner, |entry| entry.last_sync = last_sync);
    }

    pub(crate) fn succeeded(&self, owner: Uid) {
        self.update(owner, |entry| entry.failures = 0);
    }

    /// Counts a failure, and says how long to back off.
    pub(crate) fn failed(&self, owner: Uid) -> Duration {
        let failures = self.update(owner, |entry| {
            entry.failures = entry.failures.saturating_add(1);
            entry.failures
        });
        RETRY.delay(failures.unwrap_or(1))
    }

    fn request(&self, entry: &mut Entry) {
        if entry.woken.is_none() {
            entry.woken = Some(Counted::new(&self.queued));
            // The receiver is this queue's own, and so is never closed.
            _ = self.sender.send(entry.key.clone());
        }
    }

    /// None if the owner is gone, or not this controller's.
    fn update<T>(&self, owner: Uid, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        lock(&self.entries).get_mut(&owner).map(change)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    const OWNER: Uid = Uid::from_u128(1);
    const SUCCESSOR: Uid = Uid::from_u128(2);

    fn queue_with(owners: &[Uid]) -> Queue {
        let queue = Queue::new(Controller::Deployment, &Gauge::default());
        for &uid in owners {
            queue.add(Reference { kind: Kind::DEPLOYMENT, namespace: "a".into(), name: "b".into(), uid });
        }
        queue
    }

    fn pop(queue: &Queue) -> Option<Uid> {
        let key = queue.requests().next().now_or_never()??;
        Some(queue.store().get(&key)?.uid)
    }

    #[test]
    fn an_owner_is_asked_for_once_until_it_is_planned() {
        let queue = queue_with(&[OWNER]);
        queue.wake(OWNER);
        queue.wake(OWNER);
        assert_eq!(([pop(&queue), pop(&queue)], queue.queued.get()), ([Some(OWNER), None], 1));
        queue.begin(OWNER);
        assert_eq!(queue.queued.get(), 0);
        queue.wake(OWNER);
        assert_eq!(pop(&queue), Some(OWNER));
    }

    #[test]
    fn the_back_off_is_capped_and_can_be_cut_short() {
        let queue = queue_with(&[OWNER]);
        let delays: Vec<_> = (0..40).map(|_| queue.failed(OWNER)).collect();
        assert_eq!((pop(&queue), delays.last()), (None, Some(&RETRY.limit)));
        queue.retry_now(OWNER);
        assert_eq!(pop(&queue), Some(OWNER));
    }

    #[test]
    fn the_late_deletion_of_a_predecessor_leaves_its_successor_be() {
        let queue = queue_with(&[OWNER, SUCCESSOR]);
        queue.remove(OWNER);
        queue.wake(SUCCESSOR);
        assert_eq!(pop(&queue), Some(SUCCESSOR));
    }
}
