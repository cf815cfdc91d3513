//! What a stage did to a pod, and when.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::names::{CONTROLLERS, SCHEDULER};
use crate::object::Reference;

/// Where the stages that run outside a pod leave their spans.
pub const DIRECTORY: &str = "/run/podpath/spans";
const FILE_LIMIT: u64 = 1 << 20;
const TEXT_LIMIT: usize = 512;

/// A step on a pod's way to running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// The webhook reviews it.
    Admission,
    /// Its ReplicaSet is created.
    ReplicaSetCreate,
    /// It is created.
    PodCreate,
    /// From when the scheduler first saw the pod until it chose a node.
    Queue,
    /// From that choice until the apiserver has the Binding.
    Bind,
    /// The runtime makes its sandbox.
    Sandbox,
    /// The CNI plugin connects it.
    CniAdd,
    /// One of its images is pulled.
    ImagePull,
    /// One of its containers is created.
    ContainerCreate,
    /// One of its containers is started.
    ContainerStart,
    /// A container's whole life, told once it has ended.
    ContainerRun,
    /// From when its containers ran until they were ready, if kubelet was prompted to probe them.
    ReadinessPrompt,
    /// The instant at which the controllers saw the pod turn ready.
    Ready,
}

impl Step {
    /// The program that takes this step.
    pub fn program(self) -> &'static str {
        match self {
            Self::Admission => "podpath-webhook",
            Self::ReplicaSetCreate | Self::PodCreate | Self::ReadinessPrompt | Self::Ready => CONTROLLERS,
            Self::Queue | Self::Bind => SCHEDULER,
            Self::CniAdd => "podpath-cni",
            Self::Sandbox
            | Self::ImagePull
            | Self::ContainerCreate
            | Self::ContainerStart
            | Self::ContainerRun => "podpath-cri-shim",
        }
    }
}

/// The pod, or for [`Step::ReplicaSetCreate`] the ReplicaSet, that a span is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Subject {
    /// The object's namespace.
    pub namespace: String,
    /// At admission this may be only the `generateName`.
    pub name: String,
    /// Empty until the object exists.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

impl Subject {
    /// Names an object. What is not known yet is left empty.
    pub fn new(namespace: impl ToString, name: impl ToString, uid: impl ToString) -> Self {
        Self { namespace: namespace.to_string(), name: name.to_string(), uid: uid.to_string() }
    }
}

impl From<Reference> for Subject {
    fn from(object: Reference) -> Self {
        Self::new(object.namespace, object.name, object.uid)
    }
}

/// One JSON line. Later versions may add steps and fields, so a reader skips what it does not know.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Span {
    /// What was done.
    #[serde(rename = "span")]
    pub step: Step,
    /// To which object.
    #[serde(flatten)]
    pub subject: Subject,
    /// By the clock of the stage's own machine.
    pub start: Timestamp,
    /// When it ended, by the clock of the machine that did it.
    pub end: Timestamp,
    /// Details, such as the node or the image.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// Why the step failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Span {
    /// A span with both of its times given.
    pub fn between(step: Step, subject: Subject, start: Timestamp, end: Timestamp) -> Self {
        Self { step, subject, start, end, attributes: BTreeMap::new(), error: None }
    }

    /// A span that ends now. Its length is right even if the wall clock was set meanwhile.
    pub fn since(step: Step, subject: Subject, began: Instant) -> Self {
        let end = Timestamp::now();
        Self::between(step, subject, end.checked_sub(began.elapsed()).unwrap_or(end), end)
    }

    /// Adds an attribute, unless its value is empty.
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        let value = bounded(value.to_string());
        if !value.is_empty() {
            self.attributes.insert(key.to_owned(), value);
        }
        self
    }

    /// Marks the span as failed, if there is a cause.
    pub fn failed(self, cause: Option<impl ToString>) -> Self {
        Self { error: cause.map(|cause| bounded(cause.to_string())), ..self }
    }

    /// One of its details.
    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.attributes.get(key).map(String::as_str)
    }

    /// How long the step took.
    pub fn duration(&self) -> SignedDuration {
        self.end.duration_since(self.start)
    }

    /// The span as one line of JSON.
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        line.push(b'\n');
        line
    }

    /// None for a line that is no span, such as one of the log.
    pub fn from_line(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// Adds the span to its program's file in `directory`. Two files of 1 MiB are kept.
    pub fn append_in(&self, directory: &Path) -> std::io::Result<()> {
        let path = directory.join(self.step.program()).with_extension("jsonl");
        crate::file::append(&path, &self.to_line(), FILE_LIMIT, 0o644)
    }
}

/// Keeps both ends of a long text, since a chain of causes has the root last.
fn bounded(text: String) -> String {
    if text.len() <= TEXT_LIMIT {
        return text;
    }
    let head = text.floor_char_boundary(TEXT_LIMIT / 4);
    let tail = text.ceil_char_boundary(text.len() - TEXT_LIMIT * 3 / 4);
    format!("{}…{}", &text[..head], &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = r#"{"span":"image-pull","namespace":"shop","name":"web-1","uid":"u","start":"2026-01-01T00:00:00Z","end":"2026-01-01T00:00:00.25Z","attributes":{"image":"nginx"},"error":"no"}"#;

    #[test]
    fn the_line_format_holds() {
        let span = Span::from_line(RELEASED.as_bytes()).unwrap();
        assert_eq!((span.step, span.duration().as_millis()), (Step::ImagePull, 250));
        assert_eq!(span.to_line(), format!("{RELEASED}\n").as_bytes());
        assert_eq!(Span::from_line(RELEASED.replace("\"uid\"", "\"new\":1,\"uid\"").as_bytes()), Some(span));
        assert_eq!(Span::from_line(br#"{"level":"INFO","message":"serving"}"#), None);
    }

    #[test]
    fn long_text_keeps_its_two_ends() {
        let cause = format!("pull: {}: not found", "é".repeat(10_000));
        let span = Span::since(Step::ImagePull, Subject::default(), Instant::now()).failed(Some(cause));
        let error = span.error.unwrap();
        assert!(error.len() < 520 && error.starts_with("pull: ") && error.ends_with(": not found"));
    }
}
