//! Performs a plan's actions.

use std::time::Duration;

use futures::future::join_all;
use podpath_kit::api::{Client, Error, Request};
use podpath_kit::events::{Event, Recorder, Severity};
use podpath_kit::object::{Kind, MetaOnly, Reference, Version};
use serde_json::{Value, json};

use crate::action::Action;

const SETTLE_PAUSE: Duration = Duration::from_secs(1);

/// The versions that our writes made. An owner is not planned again until the watches show them.
#[derive(Clone, Copy, Default)]
pub struct Written {
    pub deployments: Version,
    pub replica_sets: Version,
    pub pods: Version,
}

pub struct Executor<'a> {
    pub client: &'a Client,
    pub recorder: &'a Recorder,
    pub owner: Reference,
    pub seen: Version,
}

impl Executor<'_> {
    /// Stops at the first failure, and says what was written up to there.
    pub async fn perform(&self, actions: Vec<Action>) -> (Written, Result<(), Error>) {
        let mut written = Written::default();
        for action in actions {
            let (kind, results) = self.perform_one(action).await;
            let newest = match kind {
                Kind::DEPLOYMENT => &mut written.deployments,
                Kind::REPLICA_SET => &mut written.replica_sets,
                _ => &mut written.pods,
            };
            *newest = results.iter().flatten().copied().fold(*newest, Version::max);
            if let Some(error) = results.into_iter().find_map(Result::err) {
                return (written, Err(error));
            }
        }
        (written, Ok(()))
    }

    async fn perform_one(&self, action: Action) -> (Kind, Vec<Result<Version, Error>>) {
        match action {
            Action::CreateReplicaSet(set) => {
                let request = Request::post(Kind::REPLICA_SET.collection(&self.owner.namespace), &set);
                (Kind::REPLICA_SET, vec![self.write(&request).await])
            }
            Action::ScaleReplicaSet { set, seen, replicas } => {
                let patch = json!({"metadata": {"resourceVersion": seen}, "spec": {"replicas": replicas}});
                (Kind::REPLICA_SET, vec![self.write(&Request::merge_patch(set.path(), &patch)).await])
            }
            Action::WriteStatus(status) => {
                let patch = json!({"metadata": {"resourceVersion": self.seen}, "status": status});
                (
                    self.owner.kind,
                    vec![self.write(&Request::merge_patch(self.owner.path() + "/status", &patch)).await],
                )
            }
            Action::CreatePods { pod, count } => {
                (Kind::POD, join_all((0..count).map(|_| self.create_pod(pod.clone()))).await)
            }
            Action::DeletePods(pods) => (
                Kind::POD,
                join_all(pods.iter().map(async |pod| self.write(&Request::delete(pod)).await)).await,
            ),
            Action::Refuse(feature) => {
                self.record(
                    Severity::Warning,
                    "Unsupported",
                    format!("podpath does not support {feature} yet"),
                );
                (self.owner.kind, Vec::new())
            }
        }
    }

    /// The name is ours, so a create whose outcome is unknown is settled by sending it again.
    async fn create_pod(&self, mut pod: Value) -> Result<Version, Error> {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let prefix = pod["metadata"]["generateName"].as_str().unwrap_or_default().chars().take(58);
        let name: String =
            prefix.chain((0..5).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]))).collect();
        pod["metadata"]["name"] = json!(name);
        let request = Request::post(Kind::POD.collection(&self.owner.namespace), &pod);
        loop {
            let outcome = match self.write(&request).await {
                Err(error) if error.is_already_exists() => {
                    self.write(&Request::get(Kind::POD.path(&self.owner.namespace, &name))).await
                }
                outcome => outcome,
            };
            match &outcome {
                Ok(_) => self.record(Severity::Normal, "SuccessfulCreate", format!("Created pod: {name}")),
                Err(error) => {
                    self.record(Severity::Warning, "FailedCreate", format!("Error creating: {error}"))
                }
            }
            if !outcome.as_ref().is_err_and(Error::is_ambiguous) {
                return outcome;
            }
            tokio::time::sleep(SETTLE_PAUSE).await;
        }
    }

    async fn write(&self, request: &Request) -> Result<Version, Error> {
        Ok(self.client.fetch::<MetaOnly>(request).await?.metadata.resource_version)
    }

    fn record(&self, severity: Severity, reason: &'static str, message: String) {
        let source = format!("{}-controller", self.owner.kind.name.to_lowercase()).into();
        self.recorder.record(Event {
            regarding: self.owner.clone(),
            severity,
            reason,
            message,
            source,
            action: None,
        });
    }
}
