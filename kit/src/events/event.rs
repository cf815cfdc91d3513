//! What a stage has to say about an object.

use std::sync::Arc;

use crate::object::Reference;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub regarding: Reference,
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
    /// The reporting controller, such as `deployment-controller`.
    pub source: Arc<str>,
    /// With an action the Event has the shape of `events.k8s.io` (`eventTime`, `series`), as the stock
    /// scheduler's have; without, the older one (`count`, `lastTimestamp`) of the stock controllers'.
    pub action: Option<&'static str>,
}
