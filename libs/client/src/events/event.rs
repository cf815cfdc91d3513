//! What a stage has to say about an object.

use std::sync::Arc;

use podpath_objects::object::Reference;

/// An Event's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
pub enum Severity {
    /// All is as it should be.
    Normal,
    /// Someone may have to act.
    Warning,
}

/// Something that happened to an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The object.
    pub regarding: Reference,
    /// Its `type`.
    pub severity: Severity,
    /// One word, for programs.
    pub reason: &'static str,
    /// A sentence, for people.
    pub message: String,
    /// The reporting controller, such as `deployment-controller`.
    pub source: Arc<str>,
    /// With an action the Event has the shape of `events.k8s.io` (`eventTime`, `series`), as the stock
    /// scheduler's have; without, the older one (`count`, `lastTimestamp`) of the stock controllers'.
    pub action: Option<&'static str>,
}
