//! Enforces, warns of and audits the Pod Security Standards, as a namespace's labels ask.

use std::borrow::Cow;

use serde_json::Value;

use super::{AUDIT_LABEL, Case, ENFORCE_LABEL, FILL_LABEL, WARN_LABEL};
use crate::json::NULL;
use crate::pod_security::{Exemptions, Standard, fill, violations};
use crate::review::{Finding, Reason, Request, Verdict};
use crate::workload::containers;

const RULE: &str = "PodSecurity";

pub(super) fn judge(case: &Case, verdict: &mut Verdict) {
    let [enforce, warn, audit] = [ENFORCE_LABEL, WARN_LABEL, AUDIT_LABEL].map(|label| case.asks_for(label));
    let Some(pod) = subject(case.request).filter(|_| enforce || warn || audit) else { return };
    let exemptions = Exemptions::of(pod, case.request.namespace(), &case.policies.exemptions);
    let mut pod = Cow::Borrowed(pod);
    let is_pod = case.request.is_for_pod();
    if !is_pod && case.label(FILL_LABEL) == Some("restricted") {
        fill(pod.to_mut(), &NULL, &exemptions);
    }
    let complaint = |label: &str, verb: &str| match standard(case, label)? {
        Ok(standard) => complaint(&pod, standard, &exemptions, verb),
        Err(cause) => Some(Finding::new(RULE, format!("the namespace's label {label} is invalid: {cause}"))),
    };
    let denial = if is_pod { complaint(ENFORCE_LABEL, "violates") } else { None };
    // As in stock, a level that is enforced is warned of too, unless the namespace says otherwise.
    if warn && denial.is_none() && (!is_pod || case.label(WARN_LABEL).is_some()) {
        let label = if case.label(WARN_LABEL).is_some() { WARN_LABEL } else { ENFORCE_LABEL };
        verdict.warnings.extend(complaint(label, "would violate"));
    }
    if audit && let Some(found) = complaint(AUDIT_LABEL, "would violate") {
        verdict.audit_annotations.insert("audit-violations", found.message);
    }
    verdict.denials.extend(denial.filter(|_| enforce).map(|denial| (Reason::Forbidden, denial)));
}

fn standard(case: &Case, label: &str) -> Option<Result<Standard, String>> {
    let level = case.label(label).filter(|level| *level != "privileged")?;
    Some(Standard::parse(level, case.label(&format!("{label}-version")).unwrap_or("latest")))
}

fn complaint(pod: &Value, standard: Standard, exemptions: &Exemptions, verb: &str) -> Option<Finding> {
    let found = violations(pod, standard, exemptions).into_iter();
    let (checks, details): (Vec<_>, Vec<_>) =
        found.map(|(check, violation)| (check, violation.to_string())).unzip();
    (!checks.is_empty()).then(|| {
        Finding::new(
            format!("{RULE}/{}", checks.join(",")),
            format!("{verb} {RULE} \"{standard}\": {}", details.join(", ")),
        )
    })
}

/// The pod or template to judge. A pod that predates the label must still be able to lose a finalizer or
/// gain a label, so an update counts only if something new would run.
fn subject(request: &Request) -> Option<&Value> {
    fn images(pod: &Value) -> impl Iterator<Item = &Value> {
        containers(pod).map(|container| &container["image"])
    }
    let judged = match (request.attribute("operation"), request.attribute("subResource")) {
        ("UPDATE", _) if request.is_for_pod() => !images(&request.object).eq(images(&request.old_object)),
        (operation, "") => matches!(operation, "CREATE" | "UPDATE"),
        _ => false,
    };
    request.object.pointer(request.pod_pointer()?).filter(|_| judged)
}
