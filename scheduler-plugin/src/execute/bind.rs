//! Binding a pod, and finding out for certain what came of it.
//!
//! A Binding names the pod's version, so it can take effect only while the pod is unchanged. One that got
//! no clear answer may still be on its way. It is made harmless by changing the pod, and only then is the
//! pod's room given back.

use std::time::Duration;

use jiff::Timestamp;
use podpath_kit::api::{Error, Request};
use podpath_kit::backoff::{Backoff, jitter};
use podpath_kit::object::{Version, format_time};
use serde_json::json;

use super::report::{condition, patch_status};
use super::{Executor, SCHEDULED};
use crate::core::model::{Pod, Text};
use crate::planner::{Outcome, Report};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };

impl Executor<'_> {
    pub(super) async fn bind(&self, pod: &Pod, version: Version, node: &Text) -> Outcome {
        let reference = pod.reference();
        let metadata = json!({"name": reference.name, "uid": reference.uid, "resourceVersion": version});
        let binding = json!({"metadata": metadata, "target": {"kind": "Node", "name": &**node}});
        let Err(error) = self.binder.send(&Request::post(reference.path() + "/binding", &binding)).await else {
            return self.bound(pod, node);
        };
        if !error.is_conflict() && !error.is_not_found() && !matches!(error, Error::NotLeader) {
            tracing::warn!(pod = %reference, %node, error = error.to_string(), "cannot bind");
        }
        self.stalled.set(self.stalled.get() + 1);
        self.stall.notify_one();
        let mut tries = 0u32;
        let outcome = loop {
            match self.settle(pod, version, node, &error).await {
                Ok(Some(outcome)) => break outcome,
                Ok(None) => {}
                Err(error) => tracing::debug!(pod = %reference, error = error.to_string(), "a binding is unsettled"),
            }
            tries = tries.saturating_add(1);
            tokio::time::sleep(jitter(RETRY.delay(tries))).await;
        };
        self.stalled.set(self.stalled.get() - 1);
        outcome
    }

    /// None while the binding may yet take effect.
    async fn settle(&self, pod: &Pod, sent: Version, node: &Text, error: &Error) -> Result<Option<Outcome>, Error> {
        let uid = pod.metadata.uid;
        let current = match self.evictor.fetch::<Pod>(&Request::get(pod.reference().path())).await {
            Ok(current) if current.metadata.uid == uid && (current.node_name.is_some() || !current.terminating) => current,
            Err(error) if !error.is_not_found() => return Err(error),
            _ => return Ok(Some(Outcome::Settled)),
        };
        let unchanged = current.metadata.resource_version == sent;
        Ok(match &current.node_name {
            Some(actual) if actual == node && error.is_ambiguous() => Some(self.bound(pod, node)),
            Some(_) => Some(Outcome::Settled),
            None if unchanged && error.is_ambiguous() => {
                let report = Report::new(pod, Report::ERROR, Report::binding_failed(error).into(), None);
                let mut condition = condition(&current, &report);
                // The patch must change something, even if the last binding failed in the same way.
                condition["lastProbeTime"] = json!(format_time(Timestamp::now()));
                let version = patch_status(&self.evictor, pod, Some(sent), json!({"conditions": [condition]})).await?;
                (version != sent).then(|| Outcome::NotBound { pod: uid, sent, error: Some(report.message.to_string()) })
            }
            None => {
                let is_fault = unchanged || !error.is_conflict();
                Some(Outcome::NotBound { pod: uid, sent, error: is_fault.then(|| Report::binding_failed(error)) })
            }
        })
    }

    fn bound(&self, pod: &Pod, node: &Text) -> Outcome {
        self.record(pod, pod, SCHEDULED, format!("Successfully assigned {} to {node}", pod.reference()));
        Outcome::Settled
    }
}
