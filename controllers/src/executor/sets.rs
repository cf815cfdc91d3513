//! Making and changing a Deployment's ReplicaSets.

use podpath_client::api::{Error, Request};
use podpath_client::events::Severity;
use podpath_objects::names::STANDS_FOR_ANNOTATION;
use podpath_objects::object::{Kind, Reference};
use serde_json::{Value, json};

use super::{Executor, Failure};
use crate::deployment::{edited_by_admission, stands_for};
use crate::model::{Digest, ReplicaSet};

impl Executor<'_> {
    pub(super) async fn create_set(&self, set: &Value) -> Result<(), Failure> {
        let namespace = &self.owner.namespace;
        let name = set["metadata"]["name"].as_str().unwrap_or_default();
        let path = Kind::REPLICA_SET.path(namespace, name);
        match self
            .create(Kind::REPLICA_SET, name, Request::post(Kind::REPLICA_SET.collection(namespace), set))
            .await
        {
            Err(Failure::Request(error)) if error.is_name_taken() => {
                // Once the watch shows that set, a plan can tell whether it is ours or a collision.
                let existing =
                    self.write(Kind::REPLICA_SET, Request::get(path)).await.map_err(|_| Failure::Stale)?;
                if existing.controller().is_none_or(|owner| owner.uid != self.owner.uid) {
                    self.last_sync().taken_set_name = Some(name.to_owned());
                }
                Err(Failure::Stale)
            }
            Err(Failure::Request(error)) => {
                let message = format!("Failed to create new replica set \"{name}\": {error}");
                self.record(Severity::Warning, "ReplicaSetCreateError", message);
                Err(self.catch_up_if_ambiguous(path, error).await)
            }
            other => other.map(drop),
        }
    }

    pub(super) async fn edit_set(
        &self,
        set: &Reference,
        patch: &Value,
        keeps: Option<Digest>,
    ) -> Result<(), Failure> {
        let reply = match self.send(&Request::merge_patch(set.path(), patch)).await {
            Err(Failure::Request(error)) => return Err(self.catch_up_if_ambiguous(set.path(), error).await),
            other => other?,
        };
        let edited: ReplicaSet = serde_json::from_slice(reply.as_ref()).map_err(Error::from)?;
        self.expectations().wrote(Kind::REPLICA_SET, edited.metadata.resource_version);
        if let Some(template) = keeps.filter(|template| *template != edited.spec.template.digest()) {
            let mark = json!({"metadata": {"uid": set.uid, "annotations": {STANDS_FOR_ANNOTATION: stands_for(set.uid, template)}}});
            self.write(Kind::REPLICA_SET, Request::merge_patch(set.path(), &mark)).await?;
            self.report(edited_by_admission(&set.name));
        }
        Ok(())
    }

    /// If the write may have landed, the next plan must not go by the sizes from before it.
    async fn catch_up_if_ambiguous(&self, path: String, error: Error) -> Failure {
        if error.is_ambiguous() {
            _ = self.write(Kind::REPLICA_SET, Request::get(path)).await;
        }
        Failure::Request(error)
    }
}
