//! One watch of each kind, as a single stream.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll, select_all};
use podpath_kit::api::{Client, Request};
use podpath_kit::daemon::Readiness;
use podpath_kit::uid::Uid;
use podpath_kit::watch::{Event, Watched, watch};

use crate::core::model::{
    AnyObject, Attachment, Capacity, Claim, CsiNode, DeviceClass, DisruptionBudget, Input, Member, Namespace,
    Node, Object, Pod, PodGroup, ReplicaSet, ReplicationController, Service, StatefulSet, StorageClass,
    Volume, WholeCsiDriver,
};

/// How often the apiserver is asked whether it has come to serve an optional kind.
const PROBE_PERIOD: Duration = Duration::from_secs(5);

pub(crate) enum Update {
    Applied(Input),
    Deleted(Uid),
    /// A pod that names a PodGroup or, with none, has ceased to.
    Member(Uid, Option<Box<Member>>),
}

struct Batch {
    kind: &'static str,
    /// Whether the kind's list is now complete, if that changed.
    listed: Option<bool>,
    updates: Vec<Update>,
}

type Batches = BoxStream<'static, Batch>;

pub(crate) struct Watches {
    batches: SelectAll<Batches>,
    listing: Vec<&'static str>,
    /// Joins the others with the first PodGroup.
    members: Option<Batches>,
}

impl Watches {
    pub(crate) fn start(client: &Client, readiness: &Readiness) -> Self {
        let kinds = [
            of::<Namespace>,
            of::<Node>,
            of::<Pod>,
            of::<Service>,
            of::<ReplicaSet>,
            of::<StatefulSet>,
            of::<ReplicationController>,
            of::<DisruptionBudget>,
            of::<Claim>,
            of::<Volume>,
            of::<StorageClass>,
            of::<WholeCsiDriver>,
            of::<CsiNode>,
            of::<Capacity>,
            of::<Attachment>,
            of_optional::<PodGroup>,
            of_optional::<DeviceClass>,
        ];
        let batches = select_all(kinds.map(|start| start(client, readiness)));
        let listing = Object::KINDS.iter().chain(Input::OPTIONAL_KINDS).map(|kind| kind.name).collect();
        Self { batches, listing, members: Some(members(client)) }
    }

    /// While any kind is being listed the picture is partial, and nothing may be decided.
    pub(crate) fn are_listed(&self) -> bool {
        self.listing.is_empty()
    }

    pub(crate) async fn next(&mut self) -> Vec<Update> {
        let Some(Batch { kind, listed, updates }) = self.batches.next().await else {
            return std::future::pending().await;
        };
        if let Some(listed) = listed {
            self.listing.retain(|other| *other != kind);
            if !listed {
                self.listing.push(kind);
            }
        }
        let is_group = |update: &Update| {
            matches!(update, Update::Applied(Input(AnyObject::Object(Object::PodGroup(_)))))
        };
        if let Some(members) = self.members.take_if(|_| updates.iter().any(is_group)) {
            self.batches.push(members);
        }
        updates
    }
}

/// It holds up no decision: until it is listed, a gang merely waits for members that have succeeded.
fn members(client: &Client) -> Batches {
    let update = |event: Event<Member>| match event {
        Event::Applied(member) => Some(Update::Member(member.uid(), Some(Box::new(member)))),
        Event::Deleted(uid) => Some(Update::Member(uid, None)),
        Event::Listing | Event::Listed | Event::Unreadable(_) | Event::Reached(_) => None,
    };
    let translate = move |events: Vec<_>| Batch {
        kind: Member::KIND.name,
        listed: None,
        updates: events.into_iter().filter_map(update).collect(),
    };
    watch(client, &Readiness::default()).map(translate).boxed()
}

fn of<T: Watched + Into<Input>>(client: &Client, readiness: &Readiness) -> Batches {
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

/// For a kind that the cluster may not serve, or we may not read. It is watched from when it can be. Only if
/// that is at once does its first list hold up decisions, and its CRD may go again without harm.
fn of_optional<T: Watched + Into<Input>>(client: &Client, _: &Readiness) -> Batches {
    let client = client.clone();
    let start = async move {
        let unhindering = |batch: Batch| Batch { listed: batch.listed.filter(|listed| *listed), ..batch };
        let watching = of::<T>(&client, &Readiness::default()).map(unhindering);
        let probe = Request::get(T::KIND.collection("")).query("limit", "1");
        let Err(error) = client.send(&probe).await else { return watching.boxed() };
        tracing::info!(
            kind = T::KIND.plural,
            reason = error.to_string(),
            "going on without this kind for now"
        );
        let later = async move {
            while client.send(&probe).await.is_err() {
                tokio::time::sleep(PROBE_PERIOD).await;
            }
            watching
        };
        let absent = Batch { kind: T::KIND.name, listed: Some(true), updates: Vec::new() };
        stream::iter([absent]).chain(stream::once(later).flatten()).boxed()
    };
    stream::once(start).flatten().boxed()
}
