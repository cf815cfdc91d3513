//! One root cause, with its evidence and what to do.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use podpath_objects::uid::Uid;
use serde::Serialize;

use super::Cause;
use super::words::clipped;
use crate::target::{ObjectKind, Subject};

const MAX_EVIDENCE_CHARS: usize = 1000;

/// How much a finding hurts, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Harm {
    /// It strikes whatever runs in the cluster, or on a node.
    Cluster,
    /// Requests fail, or a workload has no ready pod.
    Outage,
    /// A workload still serves, or a Job's work is not done.
    Degraded,
    /// Nothing that runs is hurt yet.
    Minor,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub harm: Harm,
    /// One line, which holds for all of `objects`.
    pub summary: String,
    /// How many pods it holds up, counting those that cannot be made.
    pub pods: usize,
    /// Where it shows. The evidence and the log are the first one's.
    pub objects: Vec<Subject>,
    /// Those of the objects asked about that it breaks.
    pub affects: Vec<Subject>,
    pub evidence: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Log>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    pub next: Vec<Action>,
    /// It may be meant so, and nothing bears it out.
    #[serde(skip)]
    pub(crate) is_suspicion: bool,
    /// The name of the Secret, key, image or the like that a pod needs and does not get.
    #[serde(skip)]
    pub(crate) lacks: String,
    /// Findings with one summary are one, unless they differ in this.
    #[serde(skip)]
    scope: Uid,
}

/// How a template differs from an earlier one, or a pod from its template.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub summary: String,
    pub fields: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Log {
    #[serde(skip)]
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// Of the run before the present one.
    pub previous: bool,
    /// None unless it was read.
    pub lines: Option<Vec<String>>,
    /// The line with the error, if it comes before `lines`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Action {
    pub text: String,
    /// kubectl's arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The command changes the cluster so as to end the fault. Any other only reads.
    pub mends: bool,
}

impl Action {
    pub fn advice(text: impl Into<String>) -> Self {
        Self { text: text.into(), command: Vec::new(), mends: false }
    }

    /// The command's arguments, quoted for a shell.
    pub fn arguments(&self) -> Option<String> {
        let words = self.command.iter().map(String::as_str);
        shlex::try_join(words).ok().filter(|line| !line.is_empty())
    }
}

impl Finding {
    pub(crate) fn new(cause: Cause, object: Subject, summary: impl Into<String>) -> Self {
        Self {
            cause,
            harm: Harm::Minor,
            changes: Vec::new(),
            is_suspicion: false,
            lacks: String::new(),
            summary: clipped(&summary.into(), MAX_EVIDENCE_CHARS),
            pods: usize::from(object.kind == ObjectKind::Pod),
            objects: vec![object],
            affects: Vec::new(),
            evidence: Vec::new(),
            log: None,
            next: Vec::new(),
            scope: Uid::default(),
        }
    }

    /// Keeps it apart from the same finding under another owner.
    pub(crate) fn within(self, scope: Uid) -> Self {
        Self { scope, ..self }
    }

    pub(crate) fn lacking(self, name: &str) -> Self {
        Self { lacks: name.to_owned(), ..self }
    }

    pub(crate) fn suspected(self) -> Self {
        self.suspected_unless(false)
    }

    pub(crate) fn suspected_unless(self, is_certain: bool) -> Self {
        Self { is_suspicion: !is_certain, ..self }
    }

    /// A fault if there is `proof`, which is then evidence, and otherwise a suspicion.
    pub(crate) fn borne_out_by(self, proof: Option<String>) -> Self {
        self.suspected_unless(proof.is_some()).evidence(proof.unwrap_or_default())
    }

    pub(crate) fn evidence(mut self, line: impl AsRef<str>) -> Self {
        self.add_evidence(line.as_ref());
        self
    }

    pub(crate) fn add_evidence(&mut self, line: &str) {
        if !line.trim().is_empty() {
            self.evidence.push(clipped(line.trim(), MAX_EVIDENCE_CHARS));
        }
    }

    pub(crate) fn advice(mut self, text: impl Into<String>) -> Self {
        self.next.push(Action::advice(text));
        self
    }

    /// Adds a command that only reads, in the object's namespace.
    pub(crate) fn inspect(mut self, text: &str, words: &[&str]) -> Self {
        self.add_command(text, words, false);
        self
    }

    /// Adds a command that ends the fault, in the object's namespace.
    pub(crate) fn remedy(mut self, text: &str, words: &[&str]) -> Self {
        self.add_command(text, words, true);
        self
    }

    /// Adds a command that only reads, of objects that have no namespace.
    pub(crate) fn inspect_cluster(mut self, text: &str, words: &[&str]) -> Self {
        let command = words.iter().map(ToString::to_string).collect();
        self.next.push(Action { text: text.to_owned(), command, mends: false });
        self
    }

    pub(crate) fn add_command(&mut self, text: &str, words: &[&str], mends: bool) {
        let namespace = self.objects.first().map_or("", |object| &object.namespace);
        let mut command: Vec<_> = words.iter().map(ToString::to_string).collect();
        if !namespace.is_empty() {
            command.extend(["-n".to_owned(), namespace.to_owned()]);
        }
        self.next.push(Action { text: text.to_owned(), command, mends });
    }

    /// Whether it shows in the pod of this name.
    pub(crate) fn is_of_pod(&self, name: &str) -> bool {
        self.objects.iter().any(|object| object.kind == ObjectKind::Pod && object.name == name)
    }
}

/// Makes one finding of those with one root cause, and puts the most harmful first. Each comes with one object.
pub(crate) fn group(findings: Vec<Finding>) -> Vec<Finding> {
    let mut groups: Vec<Finding> = Vec::new();
    let mut positions = HashMap::new();
    let mut counted = HashSet::new();
    for finding in findings {
        let key = (finding.cause, finding.summary.clone(), finding.scope);
        let position = *positions.entry(key).or_insert(groups.len());
        // A pod is reached both through its workload and through its Service.
        let is_new = counted.insert((position, finding.objects.clone()));
        let Some(group) = groups.get_mut(position) else {
            groups.push(finding);
            continue;
        };
        group.affects.extend(finding.affects);
        group.harm = group.harm.min(finding.harm);
        if is_new {
            group.pods += finding.pods;
            group.objects.extend(finding.objects);
            group.next.extend(finding.next.into_iter().filter(|action| action.mends));
        }
    }
    for group in &mut groups {
        group.affects.sort();
        group.affects.dedup();
        let mut known = HashSet::new();
        group.next.retain(|action| known.insert(action.clone()));
    }
    groups.sort_by_cached_key(|group| {
        let width = Reverse((group.pods, group.affects.len()));
        (group.harm, width, group.cause.is_a_symptom(), group.affects.first().cloned())
    });
    causes_before_symptoms(groups)
}

/// Moves a finding ahead of the first symptom that it may explain, which is one of an object that it affects too.
fn causes_before_symptoms(findings: Vec<Finding>) -> Vec<Finding> {
    let mut first_symptoms = HashMap::new();
    let mut ranked = Vec::new();
    for (position, finding) in findings.into_iter().enumerate() {
        let mut rank = (position, true);
        for subject in &finding.affects {
            if finding.cause.is_a_symptom() {
                first_symptoms.entry(subject.clone()).or_insert(position);
            } else if let Some(symptom) = first_symptoms.get(subject) {
                rank = rank.min((*symptom, false));
            }
        }
        ranked.push((rank, finding));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, finding)| finding).collect()
}
