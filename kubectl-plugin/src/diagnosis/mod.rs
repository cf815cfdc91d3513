//! What is wrong with workloads, pods and Services, with no I/O and no clock. `why` and `trace` share it.
//!
//! A rule that needs more than the [`Snapshot`] holds, such as a pod's node or a claim, asks [`Related`] and
//! goes on without it. The caller reads what was asked for and diagnoses again, so only what bears on a fault
//! is ever read.

mod cause;
mod finding;
mod model;
mod pod;
mod pod_state;
mod related;
mod service;
mod snapshot;
#[cfg(test)]
mod tests;
mod words;
mod workload;

use serde::Serialize;

pub(crate) use self::cause::Cause;
pub(crate) use self::finding::{Action, Finding, Log};
pub(crate) use self::model::{Event, Workload};
pub(crate) use self::related::{Answer, Events, Question, Related, Table};
pub(crate) use self::snapshot::{Focus, Snapshot};
pub(crate) use self::words::clipped;
use crate::target::Subject;

/// How one object is.
enum Health {
    Healthy(String),
    /// Not there yet, with no sign of a fault. The text says what it waits for.
    Waiting(String),
    Broken(Vec<Finding>),
}

impl From<Finding> for Health {
    fn from(finding: Finding) -> Self {
        Self::Broken(vec![finding])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Standing {
    Healthy,
    Starting,
    /// Being deleted, in good time.
    Ending,
    Broken,
}

#[derive(Debug, Serialize)]
pub(crate) struct Verdict {
    #[serde(flatten)]
    pub subject: Subject,
    pub state: Standing,
    /// Empty for a broken object, which the findings tell of.
    pub detail: String,
}

#[derive(Debug, Default)]
pub(crate) struct Diagnosis {
    /// One for each root cause, the widest first.
    pub findings: Vec<Finding>,
    pub verdicts: Vec<Verdict>,
}

impl Diagnosis {
    pub(crate) fn of(snapshot: &Snapshot, focus: &Focus) -> Self {
        let mut diagnosis = Self::default();
        for workload in snapshot.workloads_in(focus) {
            let health = workload::health(workload, snapshot);
            diagnosis.add(workload.subject(), health, workload.metadata.deletion_timestamp.is_some());
        }
        for member in snapshot.pods_in(focus) {
            diagnosis.add(member.subject(), pod::health(member, snapshot), member.is_terminating());
        }
        for service in snapshot.services_in(focus) {
            let is_named = matches!(focus, Focus::One(_));
            diagnosis.add(service.subject(), service::health(service, is_named, snapshot), false);
        }
        diagnosis.findings = finding::group(diagnosis.findings);
        diagnosis
    }

    fn add(&mut self, subject: Subject, health: Health, is_terminating: bool) {
        let (state, detail) = match health {
            Health::Healthy(detail) => (Standing::Healthy, detail),
            Health::Waiting(detail) if is_terminating => (Standing::Ending, detail),
            Health::Waiting(detail) => (Standing::Starting, detail),
            Health::Broken(findings) => {
                for mut finding in findings {
                    finding.affects.push(subject.clone());
                    self.findings.push(finding);
                }
                (Standing::Broken, String::new())
            }
        };
        self.verdicts.push(Verdict { subject, state, detail });
    }
}
