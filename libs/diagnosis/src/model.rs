//! The little that a diagnosis needs of objects that may be many. One type reads all six kinds of workload.

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DeploymentCondition as Condition;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::OwnerReference;
use podpath_objects::uid::Uid;
use serde::{Deserialize, Serialize};

use crate::objects::{EventExt, text, time};
use crate::target::{AnyKind, ObjectKind, Subject};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    #[serde(skip)]
    pub kind: ObjectKind,
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: Uid,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub(crate) annotations: Annotations,
    pub(crate) owner_references: Vec<OwnerReference>,
    managed_fields: Vec<Write>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Annotations {
    #[serde(rename = "podpath.dev/expected")]
    pub expected: String,
    #[serde(rename = "podpath.dev/on-failure")]
    pub on_failure: String,
    #[serde(rename = "kubernetes.io/ingress.class")]
    pub ingress_class: String,
    #[serde(rename = "deployment.kubernetes.io/revision")]
    revision: String,
    #[serde(rename = "deprecated.daemonset.template.generation")]
    template_generation: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Write {
    time: Option<Timestamp>,
    subresource: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub selector: Selector,
    template: Template,
    job_template: JobTemplate,
    replicas: Option<usize>,
    pub paused: bool,
    #[serde(alias = "updateStrategy")]
    pub strategy: Strategy,
    pub pod_management_policy: String,
    pub parallelism: Option<usize>,
    pub completions: Option<usize>,
    pub backoff_limit: Option<i64>,
    pub active_deadline_seconds: Option<i64>,
    pub suspend: bool,
    pub managed_by: Option<String>,
    pub concurrency_policy: String,
    pub schedule: String,
    pub time_zone: String,
    pub starting_deadline_seconds: Option<i64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Labelled,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: JobSpec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct JobSpec {
    template: Template,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Labelled {
    labels: Labels,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub r#type: String,
    pub rolling_update: RollingUpdate,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RollingUpdate {
    pub partition: usize,
    #[serde(rename = "maxUnavailable")]
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    observed_generation: i64,
    pub replicas: usize,
    #[serde(alias = "updatedNumberScheduled")]
    pub updated_replicas: usize,
    desired_number_scheduled: usize,
    pub update_revision: String,
    pub start_time: Option<Timestamp>,
    pub completion_time: Option<Timestamp>,
    pub last_schedule_time: Option<Timestamp>,
    pub last_successful_time: Option<Timestamp>,
    pub succeeded: usize,
    pub failed: usize,
    conditions: Vec<Condition>,
}

impl Metadata {
    pub(crate) fn subject(&self, kind: impl Into<AnyKind>) -> Subject {
        Subject::new(kind, &self.namespace, &self.name)
    }

    /// `namespace/name`, or the name alone for a kind that has no namespace.
    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name).trim_start_matches('/').to_owned()
    }

    pub(crate) fn controller(&self) -> Option<Uid> {
        self.owner_references.iter().find(|owner| owner.controller).map(|owner| owner.uid)
    }

    /// When it was last written, other than its status.
    pub(crate) fn edited(&self) -> Option<Timestamp> {
        let writes = self.managed_fields.iter().filter(|write| write.subresource != "status");
        writes.filter_map(|write| write.time).chain(self.creation_timestamp).max()
    }
}

impl Workload {
    pub fn read(kind: ObjectKind, json: &str) -> serde_json::Result<Self> {
        Ok(Self { kind, ..serde_json::from_str(json)? })
    }

    /// From one of k8s-openapi's types.
    pub fn of(kind: ObjectKind, object: &impl Serialize) -> serde_json::Result<Self> {
        Self::read(kind, &serde_json::to_string(object)?)
    }

    pub(crate) fn subject(&self) -> Subject {
        self.metadata.subject(self.kind)
    }

    pub(crate) fn controller(&self) -> Option<Uid> {
        self.metadata.controller()
    }

    /// The labels in its template.
    pub(crate) fn pod_labels(&self) -> &Labels {
        let is_cron_job = self.kind == ObjectKind::CronJob;
        let template = if is_cron_job { &self.spec.job_template.spec.template } else { &self.spec.template };
        &template.metadata.labels
    }

    /// How many pods it should have now.
    pub fn wanted(&self) -> usize {
        match self.kind {
            ObjectKind::DaemonSet => self.status.desired_number_scheduled,
            ObjectKind::Job => {
                let parallelism = self.spec.parallelism.unwrap_or(1);
                match self.spec.completions {
                    Some(completions) => parallelism.min(completions.saturating_sub(self.status.succeeded)),
                    None if self.status.succeeded > 0 => 0,
                    None => parallelism,
                }
            }
            _ => self.spec.replicas.unwrap_or(0),
        }
    }

    /// Whether its controller has seen its latest spec.
    pub fn is_observed(&self) -> bool {
        match self.kind {
            ObjectKind::Job => self.status.start_time.is_some() || !self.status.conditions.is_empty(),
            ObjectKind::CronJob => true,
            _ => self.status.observed_generation >= self.metadata.generation,
        }
    }

    /// Whether a StatefulSet or a DaemonSet has pods that it is yet to replace by itself.
    pub fn is_updating(&self) -> bool {
        let due = self.wanted().saturating_sub(self.spec.strategy.rolling_update.partition);
        self.spec.strategy.r#type == "RollingUpdate" && self.status.updated_replicas < due
    }

    /// Whether `kubectl rollout restart` takes it.
    pub(crate) fn can_restart(&self) -> bool {
        matches!(self.kind, ObjectKind::Deployment | ObjectKind::StatefulSet | ObjectKind::DaemonSet)
    }

    pub(crate) fn revision(&self) -> Option<u64> {
        self.metadata.annotations.revision.parse().ok()
    }

    /// The label that tells the newest pods of a StatefulSet or a DaemonSet that is replacing its pods, and its value.
    pub fn latest_revision(&self) -> Option<(&'static str, &str)> {
        match self.kind {
            _ if !self.is_updating() => None,
            ObjectKind::StatefulSet => Some(("controller-revision-hash", &self.status.update_revision)),
            ObjectKind::DaemonSet => {
                Some(("pod-template-generation", &self.metadata.annotations.template_generation))
            }
            _ => None,
        }
    }

    /// Whether its controller has given up on a Job, or on the rollout of a Deployment's latest spec.
    pub fn has_failed(&self) -> bool {
        let reason = self.condition("Progressing").map(|condition| text(&condition.reason));
        self.holding("Failed").is_some() || (self.is_observed() && reason == Some("ProgressDeadlineExceeded"))
    }

    pub fn has_succeeded(&self) -> bool {
        self.holding("Complete").or(self.holding("SuccessCriteriaMet")).is_some()
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.type_ == name)
    }

    /// The condition, if its status is `True`.
    pub fn holding(&self, name: &str) -> Option<&Condition> {
        self.condition(name).filter(|condition| condition.status == "True")
    }

    /// When it was last written, other than its status.
    pub fn edited(&self) -> Option<Timestamp> {
        self.metadata.edited()
    }

    /// When it was last written at all.
    pub(crate) fn written(&self) -> Option<Timestamp> {
        self.metadata.managed_fields.iter().filter_map(|write| write.time).chain(self.edited()).max()
    }

    /// Its `matchLabels` as a selector. That is wide enough, since ownership decides in the end.
    pub fn label_selector(&self) -> String {
        selector_text(&self.spec.selector.match_labels)
    }
}

/// `app=web,tier=front`.
pub fn selector_text(labels: &Labels) -> String {
    let terms: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    terms.join(",")
}

pub struct Event {
    pub about: Uid,
    /// The name of that object, which may be gone.
    pub name: String,
    /// A second object that it tells of, as `namespace/name`.
    pub other: Option<String>,
    /// Empty unless it is about one container.
    pub container: String,
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    pub count: i32,
    /// When it first and last happened.
    pub first_time: Option<Timestamp>,
    pub time: Option<Timestamp>,
}

impl From<&core::Event> for Event {
    fn from(event: &core::Event) -> Self {
        let series = event.series.as_ref();
        let repeated = series.and_then(|series| series.last_observed_time.as_ref());
        let precise = repeated.or(event.event_time.as_ref()).map(|time| time.0);
        let container = super::words::between(text(&event.involved_object.field_path), "{", "}");
        Self {
            about: event.subject(),
            name: text(&event.involved_object.name).to_owned(),
            other: event.related.as_ref().map(|it| format!("{}/{}", text(&it.namespace), text(&it.name))),
            container: container.unwrap_or_default().to_owned(),
            reason: event.reason().to_owned(),
            message: event.message().to_owned(),
            is_warning: event.is_warning(),
            count: series.and_then(|series| series.count).or(event.count).unwrap_or(1),
            first_time: time(&event.first_timestamp).or(event.event_time.as_ref().map(|time| time.0)),
            time: precise.max(time(&event.last_timestamp)),
        }
    }
}
