//! The Event that tells a workload why its images were not pulled ahead.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::ResourceExt;
use podpath_client::api::{Client, Error, Request};
use podpath_client::events::shorten;
use podpath_objects::object::Kind;

use super::puller::name_for;
use super::round::Round;
use super::workload::Workload;

pub(super) const FAILED: &str = "PullAheadFailed";
pub(super) const SKIPPED: &str = "PullAheadSkipped";

/// Its name follows from the round and the reason, so there is one however many nodes fail, and however often
/// this process restarts.
pub(super) async fn warn(
    client: &Client,
    workload: &impl Workload,
    round: &Round,
    reason: &str,
    message: &str,
) -> Result<(), Error> {
    let owner = workload.owner_ref(&()).unwrap_or_default();
    let now = Some(Time(Timestamp::now()));
    let name = name_for(&owner, "pull", &format!("{} {reason}", round.digest));
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: workload.object_ref(&()),
        type_: Some("Warning".into()),
        reason: Some(reason.into()),
        message: Some(shorten(message)),
        source: Some(EventSource { component: Some("podpath-pull-ahead".into()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    tracing::info!(reason, detail = message, "not pulled ahead");
    let path = Kind::EVENT.collection(&workload.namespace().unwrap_or_default());
    match client.send(&Request::create(path, &event)).await {
        Err(error) if !error.is_name_taken() => Err(error),
        _ => Ok(()),
    }
}
