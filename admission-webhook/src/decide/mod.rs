//! The verdict on a request, given its namespace and the rules. There is no I/O here.

pub(crate) mod existing_pods;
mod mutations;
mod pod_security;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub(crate) use podpath_cel::Meter;
use podpath_objects::names::{
    AUDIT_LABEL, ENFORCE_LABEL, FILL_LABEL, REQUESTS_LABEL, SCHEDULER_LABEL, WARN_LABEL,
};

pub(crate) use self::mutations::DefaultRequests;
pub(crate) use crate::policy::case::{Case, Part};
use crate::verdict::Verdict;
use crate::workload::belongs_to_a_deployment;

pub(crate) const STOCK_ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

/// The paths that ask for one built-in rule.
pub(crate) const LABEL_PATHS: [(&str, &str); 6] = [
    ("/validate/enforce", ENFORCE_LABEL),
    ("/validate/warn", WARN_LABEL),
    ("/validate/audit", AUDIT_LABEL),
    ("/mutate/fill", FILL_LABEL),
    ("/mutate/requests", REQUESTS_LABEL),
    ("/mutate/scheduler", SCHEDULER_LABEL),
];

impl Case<'_> {
    pub(crate) fn validate(&self) -> Verdict {
        let mut verdict = Verdict::default();
        pod_security::judge(self, &mut verdict);
        crate::policy::validate(self, &mut verdict);
        verdict
    }

    pub(crate) fn mutate(&self, requests: &DefaultRequests) -> Verdict {
        let mut verdict = Verdict::default();
        let original = &self.request.object;
        // A Deployment would no longer know such a set as its own, and would make another, for ever.
        if !original.is_object()
            || self.request.kind() == ("apps", "ReplicaSet") && belongs_to_a_deployment(original)
        {
            return verdict;
        }
        let mut object = Cow::Borrowed(original);
        crate::policy::mutate(self, &mut object, &mut verdict);
        if !verdict.denials.is_empty() {
            return verdict;
        }
        mutations::apply(self, requests, &mut object, &mut verdict);
        if let Cow::Owned(object) = object {
            verdict.mutated = (object != *original).then_some(object);
        }
        verdict
    }
}
