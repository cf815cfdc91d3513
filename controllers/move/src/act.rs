//! The writes of a move. Each is for one version of the pod, or for its UID, so a late or repeated one does nothing.

use jiff::Timestamp;
use podpath_client::api::{Error, Request};
use podpath_objects::moving::{HASH_LABEL, Moving};
use podpath_objects::names::{MOVE_LEASE, MOVE_NOW_ANNOTATION};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::board::{Key, Tracked};
use crate::model::asks_to_move;
use crate::obstacle::{self, Obstacle};
use crate::plan::{Move, Next, Snapshot, Step};
use crate::task::Context;

pub(crate) fn eviction(namespace: &str, pod: &str, options: &Value) -> Request {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}, "deleteOptions": options});
    Request::post(Kind::POD.path(namespace, pod) + "/eviction", &eviction).failing_on_429()
}

impl Context<'_> {
    pub(crate) async fn take(
        &self,
        step: Step,
        key: &Key,
        snapshot: &Snapshot,
        it: &Move,
        tracked: &Tracked,
    ) -> Result<(), Error> {
        let name = &it.pod.metadata.name;
        self.reporter.judged(snapshot, it, tracked.verdict.as_ref(), step.verdict.as_ref());
        self.board.edit(key, name, |tracked| tracked.verdict.clone_from(&step.verdict));
        let mut refusal = String::new();
        if step.verdict.is_some() {
            match self.evict(it).await {
                // The apiserver answers 500 for a pod that has two budgets.
                Err(error) if error.code().is_some() && !error.is_overtaken() => refusal = error.to_string(),
                outcome => return outcome,
            }
        }
        match step.otherwise {
            Next::Wait => {}
            Next::Leave { ready_before } => {
                if let Some(obstacle) = self.leave(snapshot, it, ready_before).await? {
                    self.board.edit(key, name, |tracked| tracked.obstacle = Some(obstacle));
                }
            }
            Next::Return => self.put_back(it, false).await?,
            Next::End(ending) => {
                self.put_back(it, true).await?;
                self.reporter.ended(snapshot, it, &ending, &refusal);
                self.board.forget(key, name, tracked.notices);
            }
        }
        Ok(())
    }

    /// At shutdown. An annotation that asks for the move stays, for the next leader.
    pub(crate) async fn let_go(&self, key: &Key, it: &Move, tracked: &Tracked) -> Result<(), Error> {
        self.put_back(it, false).await?;
        self.board.forget(key, &it.pod.metadata.name, tracked.notices);
        Ok(())
    }

    async fn evict(&self, it: &Move) -> Result<(), Error> {
        let pod = &it.pod.metadata;
        let grace = it.eviction.and_then(|eviction| eviction.grace_period_seconds);
        let options = json!({"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace});
        let request = eviction(&pod.namespace, &pod.name, &options).query("fieldManager", MOVE_LEASE);
        self.client.send(&request).await.map(drop)
    }

    async fn leave(
        &self,
        snapshot: &Snapshot,
        it: &Move,
        ready_before: u32,
    ) -> Result<Option<Obstacle>, Error> {
        let pod = &it.pod.metadata;
        let set = snapshot.sets.iter().find(|set| it.pod.is_controlled_by(set.metadata.uid));
        let Some((deployment, set)) = snapshot.deployment.as_ref().zip(set) else {
            return Ok(Some(Obstacle::NoDeployment));
        };
        let Some(hash) = pod.labels.get(HASH_LABEL) else { return Ok(Some(Obstacle::NoHash)) };
        if let Some(obstacle) = obstacle::look_for(self.client, &it.pod, set, it.eviction.is_some()).await? {
            return Ok(Some(obstacle));
        }
        let moving = Moving {
            pod_uid: pod.uid,
            deployment: deployment.metadata.name.clone(),
            replica_set: set.metadata.name.clone(),
            replica_set_uid: set.metadata.uid,
            hash: hash.into(),
            since: Timestamp::now(),
            ready_before,
            eviction: it.eviction,
        };
        match self.patch(it, &moving.leaving(pod, deployment.metadata.uid)).await {
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => {
                return Ok(Some(Obstacle::Refused(error.to_string())));
            }
            outcome => outcome?,
        }
        self.reporter.began(snapshot, it);
        Ok(None)
    }

    async fn put_back(&self, it: &Move, is_final: bool) -> Result<(), Error> {
        let pod = &it.pod.metadata;
        let drops_the_ask = is_final && asks_to_move(pod);
        let mut patch = match &it.moving {
            Some(moving) => moving.returning(pod),
            None if drops_the_ask => json!({"metadata": {"resourceVersion": pod.resource_version}}),
            None => return Ok(()),
        };
        if drops_the_ask {
            patch["metadata"]["annotations"][MOVE_NOW_ANNOTATION] = Value::Null;
        }
        self.patch(it, &patch).await
    }

    async fn patch(&self, it: &Move, patch: &Value) -> Result<(), Error> {
        let request = Request::strategic_patch(it.pod.metadata.reference(Kind::POD).path(), patch);
        self.client.send(&request.metadata_only()).await.map(drop)
    }
}
