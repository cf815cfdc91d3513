//! What one verdict is made from.

use podpath_admission::review::Request;
use podpath_cel::{Authorizer, Meter};
use serde_json::Value;

use super::Policies;
use crate::pod_security::NEWEST_MINOR;
use crate::schema::Schemas;

/// The rules that one call asks for. Each registered webhook has a part of its own, so that each can have
/// its own selectors and failure policy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    All,
    /// The built-in rule that this namespace label turns on.
    Label(&'static str),
    /// The policies of one [`crate::policy::Hook`].
    Policies(String),
}

pub(crate) struct Case<'a> {
    pub request: &'a Request,
    /// The Namespace object; null if the request is in none.
    pub namespace: &'a Value,
    pub part: &'a Part,
    pub policies: &'a Policies,
    pub meter: &'a Meter,
    /// The cluster's minor version of Kubernetes.
    pub minor: u32,
    /// `check` also does what the apiserver would do itself.
    pub stands_for_the_apiserver: bool,
    /// Looked at before the built-in ones.
    pub schemas: Option<&'a Schemas>,
    pub authorizer: Option<&'a dyn Authorizer>,
}

impl<'a> Case<'a> {
    /// A case for all rules, in a cluster of the newest version of which nothing else is known.
    pub(crate) fn new(
        request: &'a Request,
        namespace: &'a Value,
        policies: &'a Policies,
        meter: &'a Meter,
    ) -> Self {
        Self {
            request,
            namespace,
            part: &Part::All,
            policies,
            meter,
            minor: NEWEST_MINOR,
            stands_for_the_apiserver: false,
            schemas: None,
            authorizer: None,
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.namespace["metadata"]["labels"][key].as_str()
    }

    pub(crate) fn asks_for(&self, label: &'static str) -> bool {
        [Part::All, Part::Label(label)].contains(self.part)
    }
}
