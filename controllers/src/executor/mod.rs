//! Performs one owner's plan.

mod pods;
mod sets;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures::{StreamExt, stream};
use podpath_client::api::{Client, Error, Request};
use podpath_client::events::{Event, Recorder, Severity};
use podpath_objects::object::{Kind, Meta, MetaOnly, Reference, Version};
use podpath_objects::span::{Span, Step, Subject};
use serde_json::{Value, json};

use crate::action::{Action, Plan};
use crate::expectations::Expectations;
use crate::options::Controller;
use crate::ownership::controlled_by;
use crate::stock_check::Gate;

/// Less than the client's bound, so that one owner's slow requests leave room for the others.
const REQUESTS_AT_ONCE: usize = 16;

/// What one sync must tell the next. Nothing in it is needed after a restart, which lists afresh.
#[derive(Clone, Debug, Default)]
pub(crate) struct LastSync {
    /// Pods that may have been made, or may yet be. Their names are used first, so none is made twice.
    pub unsettled_pods: Vec<String>,
    pub taken_set_name: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the plan was made on a view that is out of date")]
    Stale,
    #[error("the controller has since been told to stand by")]
    StandingBy,
    #[error("the namespace is being deleted, so nothing can be made in it")]
    NamespaceTerminating,
    #[error(transparent)]
    Request(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let details = error.status().and_then(|status| status.details.as_ref());
        let causes = details.map_or(&[][..], |details| &details.causes);
        if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") {
            return Self::NamespaceTerminating;
        }
        match error {
            Error::NotLeader => Self::StandingBy,
            error => Self::Request(error),
        }
    }
}

pub(crate) struct Outcome {
    pub expectations: Expectations,
    pub last_sync: LastSync,
    pub result: Result<(), Failure>,
}

pub(crate) struct Executor<'a> {
    pub client: &'a Client,
    pub recorder: &'a Recorder,
    pub gate: &'a Gate,
    pub controller: Controller,
    pub owner: Reference,
    /// The version of the owner that the plan was made for.
    pub seen: Version,
    /// Whether so many owners need writes that Events should be sparing.
    pub is_crowded: bool,
    pub progress: Progress,
}

/// What a sync's requests, which run side by side, have come to.
pub(crate) struct Progress {
    last_sync: Mutex<LastSync>,
    expectations: Mutex<Expectations>,
}

impl From<LastSync> for Progress {
    fn from(last_sync: LastSync) -> Self {
        Self { last_sync: Mutex::new(last_sync), expectations: Mutex::default() }
    }
}

impl Executor<'_> {
    pub(crate) async fn perform(self, Plan { actions, mut fallback, .. }: Plan) -> Outcome {
        let mut result = Ok(());
        for action in actions {
            let has_fallback =
                matches!(action, Action::CreateSet(_) | Action::CreatePods { .. } | Action::DeletePods(_));
            tracing::debug!(action = action.to_string(), "performing");
            result = self.perform_one(action).await;
            let reason = match &result {
                Ok(()) => continue,
                Err(Failure::Request(error)) if has_fallback => Some(error.to_string()),
                Err(Failure::NamespaceTerminating) => None,
                Err(_) => break,
            };
            if let Some(patch) = fallback.take().and_then(|fallback| fallback(reason)) {
                // If this fails too, the retry writes it.
                _ = self.write_status(patch).await;
            }
            break;
        }
        let expectations = std::mem::take(&mut *self.expectations());
        let last_sync = std::mem::take(&mut *self.last_sync());
        Outcome { expectations, last_sync, result }
    }

    fn last_sync(&self) -> MutexGuard<'_, LastSync> {
        self.progress.last_sync.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn expectations(&self) -> MutexGuard<'_, Expectations> {
        self.progress.expectations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn perform_one(&self, action: Action) -> Result<(), Failure> {
        match action {
            Action::Adopt(children) => self.adopt(children).await,
            Action::Release(child) => {
                self.change_owners(&child, json!({"$patch": "delete", "uid": self.owner.uid})).await
            }
            Action::StopIfOrphaned(child) => self.stop_if_orphaned(&child).await,
            Action::CreateSet(set) => self.create_set(&set).await,
            Action::EditSet { set, patch, keeps } => self.edit_set(&set, &patch, keeps).await,
            Action::DeleteSet(set) => self.delete(&set).await.map(drop),
            Action::CreatePods { pod, count } => self.create_pods(&pod, count).await,
            Action::DeletePods(pods) => self.delete_pods(&pods).await,
            Action::EditOwner(patch) => {
                let request = Request::strategic_patch(self.owner.path(), &self.unless_changed(patch));
                self.write(self.owner.kind, request).await.map(drop)
            }
            Action::WriteStatus(patch) => self.write_status(patch).await,
            report @ Action::Report(..) => {
                self.report(report);
                Ok(())
            }
        }
    }

    async fn write_status(&self, patch: Value) -> Result<(), Failure> {
        let request = Request::merge_patch(self.owner.path() + "/status", &self.unless_changed(patch));
        self.write(self.owner.kind, request).await.map(drop)
    }

    fn unless_changed(&self, mut patch: Value) -> Value {
        patch["metadata"]["resourceVersion"] = json!(self.seen);
        patch
    }

    /// The owner is read afresh first. If it is being deleted with its children orphaned, adopting them
    /// again would hand them to the garbage collector.
    async fn adopt(&self, children: Vec<Reference>) -> Result<(), Failure> {
        let owner = self.write(self.owner.kind, Request::get(self.owner.path())).await?;
        if owner.uid != self.owner.uid || owner.deletion_timestamp.is_some() {
            return Err(Failure::Stale);
        }
        let controller = json!(controlled_by(&self.owner));
        let adopt = |index: usize| self.change_owners(&children[index], controller.clone());
        at_once(children.len(), adopt).await.into_iter().collect()
    }

    /// If it is, or has gone, the next plan sees that.
    async fn stop_if_orphaned(&self, child: &Reference) -> Result<(), Failure> {
        match self.write(child.kind, Request::get(child.path())).await {
            Ok(found) if found.uid == child.uid && found.controller().is_some() => Ok(()),
            Ok(_) => Err(Failure::Stale),
            Err(Failure::Request(error)) if error.is_overtaken() => {
                self.expectations().deleted(child.kind, child.uid);
                Err(Failure::Stale)
            }
            Err(failure) => Err(failure),
        }
    }

    async fn change_owners(&self, child: &Reference, change: Value) -> Result<(), Failure> {
        let patch = json!({"metadata": {"uid": child.uid, "ownerReferences": [change]}});
        self.write(child.kind, Request::strategic_patch(child.path(), &patch)).await.map(drop)
    }

    /// False if it was gone already.
    async fn delete(&self, object: &Reference) -> Result<bool, Failure> {
        let was_there = match self.send(&Request::delete(object)).await {
            Ok(_) => true,
            Err(Failure::Request(error)) if error.is_overtaken() => false,
            Err(failure) => return Err(failure),
        };
        self.expectations().deleted(object.kind, object.uid);
        Ok(was_there)
    }

    /// Sends `request`, and makes the next plan wait until the watch shows the object as the reply does.
    async fn write(&self, kind: Kind, request: Request) -> Result<Meta, Failure> {
        let reply = self.send(&request.metadata_only()).await?;
        let MetaOnly { metadata } = serde_json::from_slice(reply.as_ref()).map_err(Error::from)?;
        self.expectations().wrote(kind, metadata.resource_version);
        Ok(metadata)
    }

    /// A write that makes the object `name`, and tells of that in a span.
    async fn create(&self, kind: Kind, name: &str, request: Request) -> Result<Meta, Failure> {
        let began = Instant::now();
        let step = if kind == Kind::POD { Step::PodCreate } else { Step::ReplicaSetCreate };
        let result = self.write(kind, request).await;
        let span = |subject| Span::since(step, subject, began).with("owner", self.owner.uid);
        match &result {
            Ok(made) => podpath_span_export::emit(|| span(made.reference(kind).into())),
            // An admission error may quote the object, and is in the owner's status already.
            Err(Failure::Request(error)) => podpath_span_export::emit(|| {
                let cause = error
                    .status()
                    .map_or_else(|| error.to_string(), |status| format!("{} {}", status.code, status.reason));
                span(Subject::new(&self.owner.namespace, name, "")).failed(Some(cause))
            }),
            Err(_) => {}
        }
        result
    }

    async fn send(&self, request: &Request) -> Result<impl AsRef<[u8]> + use<>, Failure> {
        if !self.gate.is_open() {
            return Err(Failure::StandingBy);
        }
        Ok(self.client.send(request).await?)
    }

    fn report(&self, report: Action) {
        if let Action::Report(severity, reason, message) = report {
            self.record(severity, reason, message);
        }
    }

    fn record(&self, severity: Severity, reason: &'static str, message: String) {
        let regarding = self.owner.clone();
        let source = self.controller.stock_name().into();
        self.recorder.record(Event { regarding, severity, reason, message, source, action: None });
    }
}

/// Each request is made only when its turn comes, since one that waits would hold kilobytes.
async fn at_once<F: Future>(count: usize, request: impl FnMut(usize) -> F) -> Vec<F::Output> {
    stream::iter(0..count).map(request).buffer_unordered(REQUESTS_AT_ONCE).collect().await
}
