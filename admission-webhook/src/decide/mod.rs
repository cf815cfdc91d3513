//! The verdict on a request, given its namespace and the rules. There is no I/O here.

mod mutations;
mod pod_security;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use podpath_cel::Meter;

pub use self::mutations::DefaultRequests;
pub(crate) use crate::policy::case::Facts;
pub use crate::policy::case::{Case, Part};
use crate::review::Verdict;
use crate::workload::belongs_to_a_deployment;

pub const ENFORCE_LABEL: &str = "podpath.dev/enforce";
pub const WARN_LABEL: &str = "podpath.dev/warn";
pub const AUDIT_LABEL: &str = "podpath.dev/audit";
pub const FILL_LABEL: &str = "podpath.dev/fill";
pub const REQUESTS_LABEL: &str = "podpath.dev/default-requests";
pub const SCHEDULER_LABEL: &str = "podpath.dev/scheduler";
pub(crate) const STOCK_ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

/// The paths that ask for one built-in rule.
pub const LABEL_PATHS: [(&str, &str); 6] = [
    ("/validate/enforce", ENFORCE_LABEL),
    ("/validate/warn", WARN_LABEL),
    ("/validate/audit", AUDIT_LABEL),
    ("/mutate/fill", FILL_LABEL),
    ("/mutate/requests", REQUESTS_LABEL),
    ("/mutate/scheduler", SCHEDULER_LABEL),
];

impl Case<'_> {
    pub fn validate(&self) -> Verdict {
        self.validate_with(&Facts::default())
    }

    pub fn mutate(&self, requests: &DefaultRequests) -> Verdict {
        self.mutate_with(&Facts::default(), requests)
    }

    pub(crate) fn validate_with(&self, facts: &Facts) -> Verdict {
        let mut verdict = Verdict::default();
        pod_security::judge(self, facts, &mut verdict);
        crate::policy::validate(self, facts, &mut verdict);
        verdict
    }

    pub(crate) fn mutate_with(&self, facts: &Facts, requests: &DefaultRequests) -> Verdict {
        let mut verdict = Verdict::default();
        let original = &self.request.object;
        // A Deployment would no longer know such a set as its own, and would make another, for ever.
        if !original.is_object()
            || self.request.kind() == ("apps", "ReplicaSet") && belongs_to_a_deployment(original)
        {
            return verdict;
        }
        let mut object = Cow::Borrowed(original);
        crate::policy::mutate(self, facts, &mut object, &mut verdict);
        if !verdict.denials.is_empty() {
            return verdict;
        }
        mutations::apply(self, facts, requests, &mut object, &mut verdict);
        if let Cow::Owned(object) = object {
            verdict.mutated = (object != *original).then_some(object);
        }
        verdict
    }
}
