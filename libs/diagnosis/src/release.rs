//! Whether a release has a fault that will not pass, and that is its own.
//!
//! A cause counts only once kubelet has tried again in vain, so a status that is out of date fails nothing. What
//! time may mend never counts: a wait for a node or for quota, a registry that does not answer, a slow start.

use std::collections::HashSet;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;

use crate::objects::{ContainerStatusExt, PodExt, text, time};
use crate::pod_state::{LOOP_RESTARTS, PodState};
use crate::request::uses;
use crate::{Cause, Event, Finding, Need, Snapshot, node, pod, workload};

/// kubelet's second try comes after 10 s.
const ANOTHER_TRY: SignedDuration = SignedDuration::from_secs(8);
/// What another object may be late by, such as a Secret that an operator writes.
const LATENESS: SignedDuration = SignedDuration::from_secs(20);

impl Snapshot {
    /// `maker` is the ReplicaSet, or the workload, that makes the `new` pods. Any other pod is of an earlier release.
    pub fn lasting_fault(&self, maker: Uid, new: &HashSet<Uid>) -> Option<Finding> {
        let active = self.pods.all().iter().filter(|pod| pod.is_active());
        let (new, old): (Vec<_>, Vec<_>) = active.partition(|pod| new.contains(&pod.metadata.uid));
        let finding = of_pods(&new, self).or_else(|| refused(maker, new.len(), self))?;
        let sharing = old.iter().filter(|pod| shares(pod, &finding, self)).count();
        (sharing == 0 || sharing * 2 < old.len()).then_some(finding)
    }
}

fn of_pods(pods: &[&PodState], snapshot: &Snapshot) -> Option<Finding> {
    let mut faults = Vec::new();
    let mut nodes = HashSet::new();
    let mut sound = 0;
    for member in pods {
        match pod::health(member, snapshot).findings().first() {
            None => sound += usize::from(!member.node.is_empty()),
            Some(finding) if lasts(finding.cause, member, snapshot) => {
                faults.push(finding.clone());
                nodes.insert(&member.node);
            }
            Some(_) => {}
        }
    }
    // A pod that works, or still may, points to the others' node.
    let is_the_releases = sound == 0 || (nodes.len() > 1 && faults.len() > sound);
    faults.into_iter().next().filter(|_| is_the_releases)
}

fn lasts(cause: Cause, member: &PodState, snapshot: &Snapshot) -> bool {
    use Cause::*;
    let Some(pod) = member.pod() else { return false };
    let events = snapshot.related.events(&member.metadata.namespace, member.metadata.uid);
    let lasts = match cause {
        InvalidImage | MemoryLimitTooLow => true,
        ImageNotFound | PullDenied => failing_for(events) >= ANOTHER_TRY,
        MissingSecret | MissingConfigMap | MissingKey | CannotStart => failing_for(events) >= LATENESS,
        MissingClaim => snapshot.since(member.metadata.creation_timestamp) >= LATENESS,
        WrongCommand => keeps_ending(pod) || failing_for(events) >= ANOTHER_TRY,
        CrashLoop | OutOfMemory | KilledByProbe | HookFailing => keeps_ending(pod),
        _ => false,
    };
    lasts && !snapshot.node(&member.node, Need::Fault).found().is_some_and(node::is_troubled)
}

/// From the first try that failed to the last. Being put off by a back-off is no try.
fn failing_for(events: &[Event]) -> SignedDuration {
    let is_a_try = |event: &&Event| {
        ["Failed", "FailedMount", "ErrImageNeverPull", "FailedCreate"].contains(&&*event.reason)
            && !event.message.contains("BackOff")
            && !event.message.starts_with("Unable to attach or mount")
    };
    let times = events.iter().filter(is_a_try).flat_map(|event| [event.first_time, event.time]).flatten();
    times
        .clone()
        .min()
        .zip(times.max())
        .map_or(SignedDuration::ZERO, |(first, last)| last.duration_since(first))
}

/// Whether a container's third run has ended too. A Job has a limit of its own for that.
fn keeps_ending(pod: &Pod) -> bool {
    let policy = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
    let has_ended = |status: &&ContainerStatus| {
        let is_done =
            pod.waits_for_end_of(&status.name) && status.terminated().is_some_and(|it| it.exit_code == 0);
        status.running().is_none() && !is_done
    };
    policy.is_none_or(|policy| policy == "Always")
        && pod.statuses().filter(has_ended).any(|status| status.restart_count >= LOOP_RESTARTS)
}

fn refused(maker: Uid, active: usize, snapshot: &Snapshot) -> Option<Finding> {
    let maker = snapshot.workload(maker).filter(|maker| active < maker.wanted())?;
    let finding = workload::refusal(maker, active, snapshot)?.findings().first()?.clone();
    let lasted = match maker.holding("ReplicaFailure") {
        Some(condition) => snapshot.since(time(&condition.last_transition_time)),
        None => failing_for(snapshot.related.events(&maker.metadata.namespace, maker.metadata.uid)),
    };
    let patience = match finding.cause {
        Cause::Denied | Cause::LimitRange => ANOTHER_TRY,
        // The controller's own back-off must have run out once more.
        Cause::MissingServiceAccount | Cause::MissingClass => LATENESS + SignedDuration::from_secs(5),
        _ => return None,
    };
    (lasted >= patience).then_some(finding)
}

/// Whether a pod of an earlier release has the fault too, or would if it were made anew.
fn shares(old: &PodState, finding: &Finding, snapshot: &Snapshot) -> bool {
    let is_of_the_program = |cause: Cause| cause.is_a_symptom() || cause == Cause::HookFailing;
    let shows_it = pod::health(old, snapshot).findings().iter().any(|its| {
        let is_alike = its.cause == finding.cause && its.lacks == finding.lacks;
        is_alike || (is_of_the_program(finding.cause) && is_of_the_program(its.cause))
    });
    let has_lapsed = is_of_the_program(finding.cause) && !old.is_ready && old.started.is_some();
    let needs_it =
        snapshot.pods.sample_of(old).is_some_and(|it| needs(it, finding.cause).contains(&&*finding.lacks));
    shows_it || has_lapsed || needs_it
}

/// The names of what the pod needs, of the sort that is missing with this cause.
fn needs(pod: &Pod, cause: Cause) -> Vec<&str> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let used = uses(pod).into_iter().filter(|used| !used.is_optional);
    match cause {
        Cause::ImageNotFound | Cause::PullDenied => pod.containers().map(|it| text(&it.image)).collect(),
        Cause::MissingSecret => {
            let logins = spec.image_pull_secrets.iter().flatten().map(|it| it.name.as_str());
            used.filter(|it| it.kind == Kind::SECRET).map(|it| it.name).chain(logins).collect()
        }
        Cause::MissingConfigMap => used.filter(|it| it.kind == Kind::CONFIG_MAP).map(|it| it.name).collect(),
        Cause::MissingKey => used.filter_map(|it| it.key).collect(),
        Cause::MissingClaim => {
            let claims = spec.volumes.iter().flatten().flat_map(|volume| &volume.persistent_volume_claim);
            claims.map(|claim| claim.claim_name.as_str()).collect()
        }
        Cause::MissingServiceAccount => vec![text(&spec.service_account_name)],
        Cause::MissingClass => vec![text(&spec.priority_class_name), text(&spec.runtime_class_name)],
        _ => Vec::new(),
    }
}
