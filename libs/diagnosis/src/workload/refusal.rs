//! The apiserver refuses what a controller makes.

use podpath_objects::labels::Labels;
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;

use crate::objects::text;
use crate::target::{ObjectKind, Subject};
use crate::words::{between, has_any, not_found};
use crate::{Cause, Finding, Health, Snapshot, Workload, webhook};

/// The workload whose pod is refused, or the pod whose claim is.
pub(crate) struct Maker<'a> {
    pub subject: Subject,
    pub uid: Uid,
    /// The pod's.
    pub labels: &'a Labels,
}

/// For a workload that has `active` pods.
pub(crate) fn of(workload: &Workload, active: usize, snapshot: &Snapshot) -> Option<Health> {
    let missing = workload.wanted().saturating_sub(active);
    if workload.kind == ObjectKind::ReplicaSet {
        let condition = workload.holding("ReplicaFailure").filter(|_| active != workload.wanted())?;
        return Some(explain(workload, text(&condition.message), missing, snapshot));
    }
    if missing == 0 && workload.is_observed() {
        return None;
    }
    Some(explain(workload, last_refusal(workload, snapshot)?, missing, snapshot))
}

/// The message of its last create, if that failed.
pub(super) fn last_refusal<'a>(workload: &Workload, snapshot: &'a Snapshot) -> Option<&'a str> {
    let events = snapshot.related.events(&workload.metadata.namespace, workload.metadata.uid);
    let last =
        events.iter().rfind(|event| ["FailedCreate", "SuccessfulCreate"].contains(&event.reason.as_str()))?;
    last.is_warning.then_some(&last.message)
}

pub(super) fn explain(workload: &Workload, message: &str, missing: usize, snapshot: &Snapshot) -> Health {
    let maker =
        Maker { subject: workload.subject(), uid: workload.metadata.uid, labels: workload.pod_labels() };
    explain_to(&maker, message, missing, snapshot)
}

pub(crate) fn explain_to(maker: &Maker, message: &str, missing: usize, snapshot: &Snapshot) -> Health {
    let subject = &maker.subject;
    let namespace = &subject.namespace;
    let shared = |cause, summary: String| Finding::new(cause, subject.clone(), summary).evidence(message);
    let own = |cause, summary: String| shared(cause, summary).within(maker.uid);
    let quota = between(message, "exceeded quota: ", ",");
    let priority_class = between(message, "no PriorityClass with name ", " was found");

    let mut finding = if let Some(quota) = quota {
        shared(Cause::Quota, format!("The quota {namespace}/{quota} has too little left"))
            .inspect("Raise the quota, or ask for less:", &["describe", "quota", quota])
    } else if let Some(quota) = between(message, "failed quota: ", ":") {
        shared(
            Cause::Quota,
            format!("The quota {namespace}/{quota} needs requests or limits that the pod lacks"),
        )
        .advice("Give every container those that the message names, or add a LimitRange with defaults.")
    } else if let Some(webhook) = between(message, "failed calling webhook \"", "\"") {
        webhook::failing(maker, Some(webhook), message, snapshot)
    } else if message.contains("did not complete within") {
        webhook::failing(maker, None, message, snapshot)
    } else if has_any(message, &["denied", "violates PodSecurity"]) {
        own(Cause::Denied, format!("{} denies it", denier(message)))
            .advice("Change the template as the message asks, or have the policy exempt it.")
    } else if let Some(account) = not_found(message, "serviceaccount") {
        if snapshot.related.metadata(Kind::SERVICE_ACCOUNT, namespace, account).found().is_some() {
            return Health::Waiting(format!(
                "the ServiceAccount {account} exists now, and its controller will try again"
            ));
        }
        shared(
            Cause::MissingServiceAccount,
            format!("The ServiceAccount {namespace}/{account} does not exist"),
        )
        .lacking(account)
        .remedy("Correct serviceAccountName, or create it:", &["create", "serviceaccount", account])
    } else if let Some(class) = priority_class {
        shared(Cause::MissingClass, format!("The PriorityClass {class} does not exist"))
            .lacking(class)
            .inspect_cluster("Create it, or name one that exists:", &["get", "priorityclasses"])
    } else if let Some(class) = not_found(message, "RuntimeClass") {
        shared(Cause::MissingClass, format!("The RuntimeClass {class} does not exist"))
            .lacking(class)
            .inspect_cluster("Create it, or name one that exists:", &["get", "runtimeclasses"])
    } else if has_any(message, &[" usage per ", "limit to request ratio per "]) {
        own(Cause::LimitRange, format!("A LimitRange of the namespace {namespace} refuses it"))
            .inspect("Bring its requests and limits within the range:", &["describe", "limitranges"])
    } else {
        own(Cause::CannotCreate, "The apiserver refuses what its controller makes".to_owned())
            .advice("Correct what the message names. The controller tries again by itself.")
    };
    finding.pods = missing;
    finding.into()
}

fn denier(message: &str) -> String {
    if let Some(webhook) = between(message, "admission webhook \"", "\"") {
        return format!("The admission webhook {webhook}");
    }
    if let Some(policy) = between(message, "ValidatingAdmissionPolicy '", "'") {
        return format!("The ValidatingAdmissionPolicy {policy}");
    }
    match between(message, "violates PodSecurity \"", "\"") {
        Some(level) => format!("Pod Security at the level {level}"),
        None => "Admission".to_owned(),
    }
}
