//! The Event that tells a workload why its images were not pulled ahead.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use podpath_client::api::{Client, Request};
use podpath_client::events::shorten;
use podpath_objects::object::Kind;

use super::puller::name_for;
use super::round::RETRY;
use super::workload::Workload;

const ATTEMPTS: usize = 3;

pub(super) struct Warning {
    reason: &'static str,
    pub message: String,
}

impl Warning {
    pub(super) fn failed(message: String) -> Self {
        Self { reason: "PullAheadFailed", message }
    }

    pub(super) fn skipped(message: String) -> Self {
        Self { reason: "PullAheadSkipped", message }
    }

    pub(super) async fn post(&self, client: &Client, workload: &Workload) {
        tracing::info!(reason = self.reason, detail = self.message, "not pulled ahead");
        let request =
            Request::create(Kind::EVENT.collection(&workload.reference.namespace), &self.event(workload));
        for _ in 0..ATTEMPTS {
            match client.send(&request).await {
                Err(error) if !error.is_name_taken() => {
                    tracing::warn!(error = error.to_string(), "cannot write an Event")
                }
                _ => return,
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Its name follows from the round and the reason, so there is one however many nodes fail, and however often
    /// this process restarts.
    fn event(&self, Workload { reference, template, .. }: &Workload) -> Event {
        let now = Some(Time(Timestamp::now()));
        let name = name_for(reference, &format!("{} {}", template.digest, self.reason));
        Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: Some(reference.kind.api_version.into()),
                kind: Some(reference.kind.name.into()),
                namespace: Some(reference.namespace.to_string()),
                name: Some(reference.name.to_string()),
                uid: Some(reference.uid.to_string()),
                ..ObjectReference::default()
            },
            type_: Some("Warning".into()),
            reason: Some(self.reason.into()),
            message: Some(shorten(&self.message)),
            source: Some(EventSource { component: Some("podpath-pull-ahead".into()), host: None }),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        }
    }
}
