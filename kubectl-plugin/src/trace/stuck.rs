//! Where a rollout is stuck, by the diagnosis that `why` makes too.

use serde::Serialize;

use super::facts::Facts;
use crate::diagnosis::{Action, Cause, Event, Finding, Focus, Related, Snapshot, Workload};
use crate::objects::Object;
use crate::target::ObjectKind;

#[derive(Debug, Serialize)]
pub(super) struct Stuck {
    /// The step that fails. The finding has the root cause.
    pub cause: Cause,
    /// Such as `pod/web-1`. The message is the first one's.
    pub objects: Vec<String>,
    pub message: String,
    /// kubectl's arguments for going on.
    pub next: Option<String>,
    pub finding: Finding,
}

impl From<Finding> for Stuck {
    fn from(finding: Finding) -> Self {
        Self {
            cause: broadly(finding.cause),
            objects: finding.objects.iter().map(ToString::to_string).collect(),
            message: finding.evidence.first().unwrap_or(&finding.summary).clone(),
            next: next(&finding),
            finding,
        }
    }
}

/// A command that only reads, unless all there is to do is to resume.
fn next(finding: &Finding) -> Option<String> {
    let harmless = finding.next.iter().filter(|action| !action.mends || finding.cause == Cause::Paused);
    harmless.filter_map(Action::arguments).next().or_else(|| {
        let pod = finding.objects.first().filter(|object| object.kind == ObjectKind::Pod)?;
        Some(format!("podpath why {} -n {}", pod.name, pod.namespace))
    })
}

fn broadly(cause: Cause) -> Cause {
    use Cause::*;
    match cause {
        WebhookFailing | LimitRange | MissingServiceAccount | MissingClass => CannotCreate,
        MissingClaim | ClaimUnusable | MissingStorageClass | NoVolume | ProvisioningFailing => Unschedulable,
        MissingResourceClaim | MissingDeviceClass | NoDevice => Unschedulable,
        InvalidImage | ImageNotFound | PullDenied => PullFailing,
        NodeRefused | MissingSecret | MissingConfigMap | MissingKey | MountFailing | SandboxFailing => {
            CannotStart
        }
        WrongCommand | HookFailing | OutOfMemory | KilledByProbe | PodFailed => CrashLoop,
        other => other,
    }
}

/// The traced object as a diagnosis takes it.
pub(super) fn snapshot(
    facts: &Facts,
    namespace: &str,
    related: Related,
) -> serde_json::Result<(Snapshot, Focus)> {
    let mut snapshot = Snapshot::default();
    snapshot.related = related;
    snapshot.related.set_events(namespace, facts.events.values().flatten().map(Event::from).collect());
    for set in &facts.sets {
        snapshot.add_workload(Workload::of(ObjectKind::ReplicaSet, set)?);
    }
    for pod in facts.pods.iter().chain(&facts.other_pods) {
        snapshot.add(ObjectKind::Pod, &serde_json::to_string(pod)?)?;
    }
    let traced = match &facts.workload {
        Some(workload) => snapshot.add_workload(workload.clone()),
        None => facts.pods.first().map(Object::id).unwrap_or_default(),
    };
    Ok((snapshot, Focus::One(traced)))
}
