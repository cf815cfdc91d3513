//! What one verdict is made from.

use serde_json::Value;

use super::Policies;
use crate::cel::Meter;
use crate::review::Request;

/// The rules that one call asks for. Each registered webhook has a part of its own, so that each can have
/// its own selectors and failure policy.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    All,
    /// The built-in rule that this namespace label turns on.
    Label(&'static str),
    /// The policies of one [`crate::policy::Hook`].
    Policies(String),
}

pub struct Case<'a> {
    pub request: &'a Request,
    /// The Namespace object; null if the request is in none.
    pub namespace: &'a Value,
    pub part: &'a Part,
    pub policies: &'a Policies,
    pub meter: &'a Meter,
}

impl Case<'_> {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.namespace["metadata"]["labels"][key].as_str()
    }

    pub(crate) fn asks_for(&self, label: &'static str) -> bool {
        [Part::All, Part::Label(label)].contains(self.part)
    }
}
