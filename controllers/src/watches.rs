//! A task for each kind, which keeps the snapshot current and wakes the owners that a change concerns.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Instant;

use futures::StreamExt;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;

use crate::context::Context;
use crate::endpoints::Endpoints;
use crate::index::Index;
use crate::metrics::Counted;
use crate::model::{Deployment, Node, Object, Pod, ReplicaSet};
use crate::options::Controller;
use crate::snapshot::{Snapshot, Wake};
use crate::stock_check::{StockCheck, StockLease};

pub(crate) struct Watches<'a> {
    pub(crate) context: &'a Context,
    pub(crate) stock_check: &'a StockCheck<'a>,
    pub(crate) readiness: &'a Readiness,
}

impl Watches<'_> {
    pub(crate) async fn deployments(&self) {
        let apply = |snapshot: &mut Snapshot, event: Event<Deployment>, wakes: &mut Vec<Wake>| {
            self.stock_check
                .see(Controller::Deployment, &event, |it| (&it.metadata, it.status.observed_generation));
            self.track_owner(Controller::Deployment, &event);
            snapshot.apply_deployment(event, wakes);
        };
        self.follow(|snapshot| &snapshot.deployments, apply).await;
    }

    pub(crate) async fn replica_sets(&self) {
        let apply = |snapshot: &mut Snapshot, event: Event<ReplicaSet>, wakes: &mut Vec<Wake>| {
            self.stock_check
                .see(Controller::ReplicaSet, &event, |it| (&it.metadata, it.status.observed_generation));
            self.track_owner(Controller::ReplicaSet, &event);
            snapshot.apply_set(event, wakes);
        };
        self.follow(|snapshot| &snapshot.sets, apply).await;
    }

    pub(crate) async fn pods(&self) {
        self.follow::<Pod>(|snapshot| &snapshot.pods, Snapshot::apply_pod).await;
    }

    pub(crate) async fn nodes(&self) {
        let mut batches = watch::<Node>(&self.context.client, self.readiness);
        while let Some(batch) = batches.next().await {
            self.apply_batch(batch, |snapshot, event, _| snapshot.apply_node(event));
        }
    }

    pub(crate) async fn endpoints(&self) {
        let _watching = Counted::new(&self.context.metrics.watches_endpoints);
        tokio::join!(
            self.follow_endpoints(Endpoints::apply_service),
            self.follow_endpoints(|endpoints, event| endpoints.apply_slice(event, Instant::now())),
        );
    }

    pub(crate) async fn stock_lease(&self) {
        let mut batches = watch::<StockLease>(&self.context.client, self.readiness);
        while let Some(batch) = batches.next().await {
            for event in batch {
                self.stock_check.see_lease(event);
            }
        }
    }

    async fn follow_endpoints<T: Watched>(&self, apply: impl Fn(&mut Endpoints, Event<T>)) {
        let mut batches = watch::<T>(&self.context.client, self.readiness);
        while let Some(batch) = batches.next().await {
            self.apply_batch(batch, |snapshot, event, _| apply(&mut snapshot.endpoints, event));
            self.context.wake_held();
        }
    }

    /// For a kind that we write, and whose watch is started anew if it does not show a write.
    async fn follow<T: Object>(
        &self,
        index: fn(&Snapshot) -> &Index<T>,
        apply: impl Fn(&mut Snapshot, Event<T>, &mut Vec<Wake>),
    ) {
        loop {
            let mut unseen = index(&self.context.snapshot.borrow()).uids();
            let batches = watch::<T>(&self.context.client, self.readiness);
            let mut batches = pin!(batches.take_until(self.context.relist.notified()));
            while let Some(mut batch) = batches.next().await {
                add_missed_deletions(&mut batch, &mut unseen);
                self.apply_batch(batch, &apply);
            }
        }
    }

    fn apply_batch<T>(&self, batch: Vec<Event<T>>, apply: impl Fn(&mut Snapshot, Event<T>, &mut Vec<Wake>)) {
        let mut wakes = Vec::new();
        self.context.snapshot.send_modify(|snapshot| {
            for event in batch {
                apply(snapshot, event, &mut wakes);
            }
        });
        wakes.dedup();
        self.context.wake(&wakes);
    }

    /// Only an owner that its queue knows is ever reconciled.
    fn track_owner(&self, controller: Controller, event: &Event<impl Object>) {
        if !self.context.options.runs(controller) {
            return;
        }
        let queue = self.context.queue(controller);
        match event {
            Event::Applied(object) => {
                let owner = object.reference();
                if !self.stock_check.is_probe(&owner.namespace, &owner.name) {
                    queue.add(owner);
                }
            }
            Event::Deleted(uid) => {
                queue.remove(*uid);
                self.context.holds.release(*uid);
            }
            _ => {}
        }
    }
}

/// A new watch knows nothing of the objects that an earlier one told of. Those that its list lacks are gone.
fn add_missed_deletions<T: Watched>(batch: &mut Vec<Event<T>>, unseen: &mut HashSet<Uid>) {
    for (position, event) in batch.iter().enumerate() {
        match event {
            Event::Applied(object) => _ = unseen.remove(&object.uid()),
            Event::Unreadable(metadata) => _ = unseen.remove(&metadata.uid),
            Event::Listed => {
                batch.splice(position..position, std::mem::take(unseen).into_iter().map(Event::Deleted));
                return;
            }
            _ => {}
        }
    }
}
