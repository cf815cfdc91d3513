//! What one verdict is made from.

use std::cell::Cell;

use podpath_cel::{Authorizer, Meter};
use serde_json::Value;

use super::Policies;
use crate::pod_security::NEWEST_MINOR;
use crate::review::Request;
use crate::schema::Schemas;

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

/// What is known of the cluster.
pub(crate) struct Facts<'a> {
    pub minor: u32,
    /// `check` also does what the apiserver would do itself.
    pub stands_for_the_apiserver: bool,
    /// Looked at before the built-in ones.
    pub schemas: Option<&'a Schemas>,
    pub authorizer: Option<&'a dyn Authorizer>,
    /// Set by a patch that could tell if the object's `managedFields` were left out.
    pub reached_managed_fields: Cell<bool>,
    /// Set once a request matches a binding.
    pub matched_a_policy: Cell<bool>,
}

impl Default for Facts<'_> {
    fn default() -> Self {
        Self {
            minor: NEWEST_MINOR,
            stands_for_the_apiserver: false,
            schemas: None,
            authorizer: None,
            reached_managed_fields: false.into(),
            matched_a_policy: false.into(),
        }
    }
}

impl Case<'_> {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.namespace["metadata"]["labels"][key].as_str()
    }

    pub(crate) fn asks_for(&self, label: &'static str) -> bool {
        [Part::All, Part::Label(label)].contains(self.part)
    }
}
