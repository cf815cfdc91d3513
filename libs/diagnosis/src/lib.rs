//! What is wrong with the objects of a cluster, with no I/O and no clock. `why`, `trace` and the
//! Deployment controller share it.
//!
//! A rule that needs more than the [`Snapshot`] holds, such as a pod's node or a log, asks [`Related`] and
//! goes on without it. The caller reads what was asked for and diagnoses again.

mod autoscaler;
mod budget;
mod cause;
mod changes;
mod clues;
mod difference;
mod finalizer;
mod finding;
mod ingress;
mod kinds;
mod log;
mod model;
mod moves;
mod node;
pub mod objects;
mod other;
mod pod;
mod pod_state;
mod pods;
mod related;
mod release;
mod request;
mod service;
mod snapshot;
pub mod target;
#[cfg(test)]
mod tests;
mod verdicts;
mod webhook;
mod words;
mod workload;

use serde::Serialize;

pub use self::cause::Cause;
pub use self::finding::{Action, Finding, Harm, Log};
pub use self::kinds::{AUTOSCALER, Certificate, INGRESS, Service};
pub use self::log::LogLine;
pub use self::model::{Event, Workload, selector_text};
pub use self::related::{Answer, Events, LogSource, Need, Question, Related, Right, Table};
pub use self::snapshot::{Focus, Snapshot};
pub use self::words::roughly;
use crate::target::Subject;

/// How one object is.
#[derive(Clone)]
enum Health {
    Healthy(String),
    /// It has this fault, and its annotation says that it is meant to.
    Expected(Cause),
    /// Not there yet, with no sign of a fault. The text says what it waits for.
    Waiting(String),
    Broken(Vec<Finding>),
}

impl From<Finding> for Health {
    fn from(finding: Finding) -> Self {
        Self::Broken(vec![finding])
    }
}

impl Health {
    fn healthy(detail: &str) -> Self {
        Self::Healthy(detail.to_owned())
    }

    fn findings(&self) -> &[Finding] {
        match self {
            Self::Broken(findings) => findings,
            _ => &[],
        }
    }

    /// None if all are healthy.
    fn worst(healths: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut findings = Vec::new();
        let mut waiting = None;
        let mut expected = None;
        for health in healths {
            match health {
                Self::Broken(more) => findings.extend(more),
                Self::Waiting(_) => waiting = waiting.or(Some(health)),
                Self::Expected(_) => expected = Some(health),
                Self::Healthy(_) => {}
            }
        }
        if findings.is_empty() { waiting.or(expected) } else { Some(Self::Broken(findings)) }
    }

    fn with(self, concerns: impl IntoIterator<Item = Finding>) -> Judgement {
        Judgement { health: self, concerns: concerns.into_iter().collect() }
    }
}

/// An object's own state, and what else is wrong with it or may be.
#[derive(Clone)]
struct Judgement {
    health: Health,
    /// Faults and suspicions. A fault among them makes the object broken, whatever its state.
    concerns: Vec<Finding>,
}

impl From<Health> for Judgement {
    fn from(health: Health) -> Self {
        health.with([])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Healthy,
    Starting,
    /// Being deleted, in good time.
    Ending,
    Broken,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub subject: Subject,
    pub state: Standing,
    /// Empty for a broken object, which the findings tell of.
    pub detail: String,
}

#[derive(Debug, Default)]
pub struct Diagnosis {
    /// One for each root cause, the most harmful first.
    pub findings: Vec<Finding>,
    /// What may be meant so. It makes no object broken.
    pub suspicions: Vec<Finding>,
    /// What is or may be wrong with what stands in front of an object that was named, or behind it.
    pub nearby: Vec<Finding>,
    pub verdicts: Vec<Verdict>,
}
