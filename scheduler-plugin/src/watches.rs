//! One watch of each kind, as a single stream.

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll, select_all};
use podpath_kit::api::Client;
use podpath_kit::daemon::Readiness;
use podpath_kit::uid::Uid;
use podpath_kit::watch::{Event, Watched, watch};

use crate::core::model::{
    Budget, Namespace, Node, Object, Pod, ReplicaSet, ReplicationController, Service, StatefulSet,
};

pub enum Update {
    Applied(Object),
    Deleted(Uid),
}

struct Batch {
    kind: &'static str,
    /// Whether the kind's list is now complete, if that changed.
    listed: Option<bool>,
    updates: Vec<Update>,
}

type Batches = BoxStream<'static, Batch>;

pub struct Watches {
    batches: SelectAll<Batches>,
    listing: Vec<&'static str>,
}

impl Watches {
    pub fn start(client: &Client, readiness: &Readiness) -> Self {
        let kinds = [
            of::<Namespace>,
            of::<Node>,
            of::<Pod>,
            of::<Service>,
            of::<ReplicaSet>,
            of::<StatefulSet>,
            of::<ReplicationController>,
            of::<Budget>,
        ];
        let batches = select_all(kinds.map(|start| start(client, readiness)));
        Self { batches, listing: Object::KINDS.iter().map(|kind| kind.name).collect() }
    }

    /// While any kind is being listed the picture is partial, and nothing may be decided.
    pub fn are_listed(&self) -> bool {
        self.listing.is_empty()
    }

    pub async fn next(&mut self) -> Vec<Update> {
        let Some(Batch { kind, listed, updates }) = self.batches.next().await else {
            return std::future::pending().await;
        };
        if let Some(listed) = listed {
            self.listing.retain(|other| *other != kind);
            self.listing.extend((!listed).then_some(kind));
        }
        updates
    }
}

fn of<T: Watched + Into<Object>>(client: &Client, readiness: &Readiness) -> Batches {
    let translate = |events: Vec<Event<T>>| {
        let mut batch = Batch { kind: T::KIND.name, listed: None, updates: Vec::with_capacity(events.len()) };
        for event in events {
            match event {
                Event::Listing => batch.listed = Some(false),
                Event::Listed => batch.listed = Some(true),
                Event::Applied(object) => batch.updates.push(Update::Applied(object.into())),
                Event::Deleted(uid) => batch.updates.push(Update::Deleted(uid)),
                // A pod goes on taking the room that it was last known to. Nothing else is trusted.
                Event::Unreadable(_) if T::KIND == Pod::KIND => {}
                Event::Unreadable(metadata) => batch.updates.push(Update::Deleted(metadata.uid)),
                Event::Reached(_) => {}
            }
        }
        batch
    };
    watch(client, readiness).map(translate).boxed()
}
