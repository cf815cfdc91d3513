//! One watch of each kind, as a single stream.

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll, select_all};
use podpath_client::api::Client;
use podpath_client::watch::{Event, watch, watch_at};
use podpath_daemon::Readiness;
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{
    AnyMember, Attachment, Capacity, Claim, CsiDriver, CsiNode, DeviceClass, DeviceTaintRule,
    DisruptionBudget, ElasticQuota, Member, Namespace, NativeGroup, Node, Object, Pod, PodGroup, ReplicaSet,
    ReplicationController, ResourceClaim, ResourceQuota, ResourceSlice, Service, Spelling, StatefulSet,
    StorageClass, VolcanoGroup, Volume,
};
use podpath_scheduler_core::state::Availability;

use crate::threads::from_main_thread;

mod optional;

pub(crate) enum Update {
    Applied(Object),
    Deleted(Uid),
    /// A pod that names a gang or, with none, has ceased to.
    Member(Uid, Option<Box<Member>>),
    Availability(Kind, Availability),
}

struct Batch {
    kind: Kind,
    /// Whether the kind's list is now complete, if that changed.
    listed: Option<bool>,
    updates: Vec<Update>,
}

type Batches = BoxStream<'static, Batch>;

pub(crate) struct Watches {
    batches: SelectAll<Batches>,
    listing: Vec<Kind>,
    has_ended_a_list: bool,
    /// Joins the others with the first PodGroup.
    members: Option<Batches>,
    /// And with the first gang of another spelling.
    other_members: Option<Batches>,
}

impl Watches {
    pub(crate) fn start(client: &Client, readiness: &Readiness) -> Self {
        let kinds: [fn(&Client, &Readiness) -> Batches; _] = [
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
            of::<CsiDriver>,
            of::<CsiNode>,
            of::<Capacity>,
            of::<Attachment>,
            of_optional::<PodGroup>,
            |client, _| optional::watch::<NativeGroup>(&NativeGroup::VERSIONS, client),
            of_optional::<VolcanoGroup>,
            of_optional::<ElasticQuota>,
            of_optional::<ResourceQuota>,
            of_optional::<DeviceClass>,
            of_optional::<ResourceSlice>,
            of_optional::<ResourceClaim>,
            of_optional::<DeviceTaintRule>,
        ];
        let batches = select_all(kinds.map(|start| from_main_thread(start(client, readiness))));
        let listing = Object::kinds().collect();
        let unlabelled =
            |AnyMember(member)| member.group().is_some_and(|gang| is_unlabelled(&gang.1)).then_some(member);
        let other_members = Some(members::<AnyMember>(client, unlabelled));
        let members = Some(members::<Member>(client, Some));
        Self { batches, listing, has_ended_a_list: false, members, other_members }
    }

    /// While any kind is being listed the picture is partial, and nothing may be decided.
    pub(crate) fn are_listed(&self) -> bool {
        self.listing.is_empty()
    }

    /// Whether the last updates were the end of a list, or all of a short one.
    pub(crate) fn has_ended_a_list(&self) -> bool {
        self.has_ended_a_list
    }

    pub(crate) async fn next(&mut self) -> Vec<Update> {
        let Some(Batch { kind, listed, updates }) = self.batches.next().await else {
            return std::future::pending().await;
        };
        self.has_ended_a_list = listed == Some(true);
        if let Some(listed) = listed {
            self.listing.retain(|other| *other != kind);
            if !listed {
                self.listing.push(kind);
            }
        }
        let is_group = |update: &Update| matches!(update, Update::Applied(Object::PodGroup(_)));
        if let Some(members) = self.members.take_if(|_| updates.iter().any(is_group)) {
            self.batches.push(members);
        }
        let is_other_member = |update: &Update| match update {
            Update::Applied(Object::Pod(pod)) => {
                pod.membership.as_ref().is_some_and(|it| is_unlabelled(&it.gang))
            }
            _ => false,
        };
        if let Some(members) = self.other_members.take_if(|_| updates.iter().any(is_other_member)) {
            self.batches.push(members);
        }
        updates
    }
}

fn is_unlabelled(gang: &str) -> bool {
    Spelling::of(gang) != Spelling::SchedulerPlugins
}

/// It holds up no decision: until it is listed, a gang merely waits for members that have succeeded.
fn members<T: Watched>(client: &Client, read: fn(T) -> Option<Member>) -> Batches {
    let update = move |event: Event<T>| match event {
        Event::Applied(pod) => read(pod).map(|member| Update::Member(member.uid(), Some(Box::new(member)))),
        Event::Deleted(uid) => Some(Update::Member(uid, None)),
        Event::Listing | Event::Listed | Event::Unreadable(_) | Event::Reached(_) => None,
    };
    let translate = move |events: Vec<_>| Batch {
        kind: T::KIND,
        listed: None,
        updates: events.into_iter().filter_map(update).collect(),
    };
    from_main_thread(watch(client, &Readiness::default()).map(translate).boxed())
}

fn of<T: Watched + Into<Object>>(client: &Client, readiness: &Readiness) -> Batches {
    at::<T>(T::KIND, client, readiness)
}

fn of_optional<T: Watched + Into<Object>>(client: &Client, _: &Readiness) -> Batches {
    optional::watch::<T>(&[T::KIND], client)
}

fn at<T: Watched + Into<Object>>(version: Kind, client: &Client, readiness: &Readiness) -> Batches {
    let translate = |events: Vec<Event<T>>| {
        let mut batch = Batch { kind: T::KIND, listed: None, updates: Vec::with_capacity(events.len()) };
        for event in events {
            match event {
                Event::Listing => batch.listed = Some(false),
                Event::Listed => batch.listed = Some(true),
                Event::Applied(object) => batch.updates.push(Update::Applied(object.into())),
                Event::Deleted(uid) => batch.updates.push(Update::Deleted(uid)),
                // A pod or a resource claim goes on holding what it was last known to. Nothing else is trusted.
                Event::Unreadable(_) if [Pod::KIND, ResourceClaim::KIND].contains(&T::KIND) => {}
                Event::Unreadable(metadata) => batch.updates.push(Update::Deleted(metadata.uid)),
                Event::Reached(_) => {}
            }
        }
        batch
    };
    watch_at(version, client, readiness).map(translate).boxed()
}
