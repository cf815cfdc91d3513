//! Evicting pods as a preemption does: `DisruptionTarget` first, and then a DELETE.

use futures::future::join_all;
use jiff::Timestamp;
use podpath_client::api::{Error, Request};
use podpath_objects::object::format_time;
use podpath_scheduler_core::model::{Disruption, Pod};
use serde_json::json;

use super::report::patch_status;
use super::{Executor, GANG_INCOMPLETE, GAVE_WAY, PREEMPTED, complain, is_gone};
use crate::planner::{Cause, Eviction};

impl Executor<'_> {
    /// False if the pod stays.
    pub(super) async fn evict_one(&self, victim: &Pod, cause: &Cause) -> bool {
        self.mark(victim, cause).await && self.delete(victim, cause).await
    }

    /// Deletes none unless all are marked.
    pub(super) async fn evict_all(&self, eviction: Eviction) -> Eviction {
        let Eviction { victims, cause, .. } = &eviction;
        let is_done = !join_all(victims.iter().map(|victim| self.mark(victim, cause))).await.contains(&false)
            && !join_all(victims.iter().map(|victim| self.delete(victim, cause))).await.contains(&false);
        Eviction { failures: if is_done { 0 } else { eviction.failures.saturating_add(1) }, ..eviction }
    }

    /// The reason is the same for every cause, so that one rule of a Job's `podFailurePolicy` covers them.
    async fn mark(&self, victim: &Pod, cause: &Cause) -> bool {
        const PREEMPTING: &str = "preempting to accommodate a higher priority pod";
        let (scheduler, why) = match (cause, &victim.disruption) {
            (Cause::Resumed, Disruption::Preempted(_)) => return true,
            (Cause::Resumed, _) => (&victim.spec.scheduler_name, PREEMPTING),
            (Cause::Preemption { by, .. }, _) => (&by.spec.scheduler_name, PREEMPTING),
            (Cause::Conflict(why) | Cause::PartialGang(why), _) => {
                (&victim.spec.scheduler_name, why.as_str())
            }
        };
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{scheduler}: {why}"),
            "observedGeneration": victim.generation,
            "lastTransitionTime": format_time(Timestamp::now()),
        });
        let marked = patch_status(&self.general, victim, None, json!({"conditions": [condition]})).await;
        is_settled(victim, marked.map(drop))
    }

    async fn delete(&self, victim: &Pod, cause: &Cause) -> bool {
        let deleted = self.general.send(&Request::delete(&victim.reference())).await;
        if deleted.is_ok() {
            let (by, note, message) = match cause {
                Cause::Preemption { by, node } => {
                    (&**by, PREEMPTED, format!("Preempted by pod {} on node {node}", by.metadata.uid))
                }
                Cause::Resumed => (victim, PREEMPTED, "Preempted with the rest of its gang".to_owned()),
                Cause::Conflict(why) => (victim, GAVE_WAY, format!("Evicted, since {why}")),
                Cause::PartialGang(why) => (victim, GANG_INCOMPLETE, format!("Evicted, since {why}")),
            };
            tracing::info!(victim = %victim.reference(), by = %by.reference(), why = message, "preempted");
            self.record(victim, by, note, message);
        }
        is_settled(victim, deleted)
    }
}

/// Whether the write held, or the pod is gone.
fn is_settled(victim: &Pod, outcome: Result<(), Error>) -> bool {
    let error = outcome.err().filter(|error| !is_gone(error));
    error.inspect(|error| complain(victim, "cannot preempt a pod", error)).is_none()
}
