//! The Events that bear on a trace. No selector finds those of a whole rollout, so the others are dropped as they
//! are read.

use std::borrow::Cow;
use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use podpath_client::api::Error;
use podpath_client::watch::{Mirror, Scope};
use podpath_objects::names::PULL_AHEAD_CONTAINER_PREFIX;
use podpath_objects::object::Kind;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::gather::Target;

/// A watch keeps every Event of the namespace, so with more than this many they are listed from time to time.
const MOST_WATCHED: usize = 2000;
/// Such lists take at most one part in this many of the time.
const REST: u32 = 20;
const LEAST_REST: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Brief<'a> {
    #[serde(borrow, default)]
    involved_object: Subject<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Subject<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    field_path: Cow<'a, str>,
}

/// Also says how many there were in all.
pub(super) async fn list(target: &Target<'_>) -> Result<(Vec<Event>, usize), Error> {
    let mut events = Vec::new();
    let mut total = 0;
    let take = |json: &RawValue| {
        total += 1;
        let Brief { involved_object: Subject { kind, name, field_path } } = serde_json::from_str(json.get())?;
        let may_be_mounted = kind == Kind::PERSISTENT_VOLUME_CLAIM.name || kind == Kind::RESOURCE_CLAIM.name;
        if target.may_have_made(&name) || may_be_mounted || field_path.contains(PULL_AHEAD_CONTAINER_PREFIX) {
            // Anyone may write an Event, with any time in it.
            events.extend(serde_json::from_str(json.get()).map(without_managed_fields));
        }
        Ok(())
    };
    let cluster = target.cluster;
    cluster
        .client
        .each(Kind::EVENT, &cluster.namespace, &[("fieldSelector", &target.event_selector())], take)
        .await?;
    Ok((events, total))
}

fn without_managed_fields(mut event: Event) -> Event {
    event.metadata.managed_fields = None;
    event
}

/// The Events of a trace that is followed.
pub(super) enum Followed {
    Watched(Box<Mirror<Event>>),
    Listed { events: Vec<Event>, again_at: Instant },
}

impl Followed {
    pub(super) async fn start(target: &Target<'_>) -> Result<Self, Error> {
        let began = Instant::now();
        let (events, total) = list(target).await?;
        if total > MOST_WATCHED {
            return Ok(Self::Listed {
                events,
                again_at: Instant::now() + LEAST_REST.max(began.elapsed() * REST),
            });
        }
        let scope = Scope { fields: Some(target.event_selector()), ..Scope::default() };
        Ok(Self::Watched(
            Mirror::in_namespace(&target.cluster.client, &target.cluster.namespace, scope).await?.into(),
        ))
    }

    pub(super) fn is_stale(&self, is_last: bool) -> bool {
        matches!(self, Self::Listed { again_at, .. } if is_last || *again_at <= Instant::now())
    }

    pub(super) fn mirror(&mut self) -> Option<&mut Mirror<Event>> {
        match self {
            Self::Watched(mirror) => Some(mirror),
            Self::Listed { .. } => None,
        }
    }
}
