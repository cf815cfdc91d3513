//! Enforces, warns of and audits the Pod Security Standards, as a namespace's labels ask.

use std::borrow::Cow;

use podpath_admission::review::{Reason, Request};
use podpath_objects::names::{AUDIT_LABEL, ENFORCE_LABEL, FILL_LABEL, WARN_LABEL};
use podpath_rules::workload::{containers, pod_pointer};
use serde_json::Value;

use super::{Case, STOCK_ENFORCE_LABEL};
use crate::json::NULL;
use crate::pod_security::{Exemptions, NEWEST_MINOR, Standard, fill, violations};
use crate::verdict::{Finding, Verdict};

const RULE: &str = "PodSecurity";
const STOCK_WARN_LABEL: &str = "pod-security.kubernetes.io/warn";

pub(super) fn judge(case: &Case, verdict: &mut Verdict) {
    let [enforce, warn, audit] = [ENFORCE_LABEL, WARN_LABEL, AUDIT_LABEL].map(|label| case.asks_for(label));
    let Some(pod) = subject(case.request).filter(|_| enforce || warn || audit) else { return };
    // `check` judges a workload's template as the pod that follows it.
    if case.stands_for_the_apiserver && !case.request.is_for_pod() {
        return;
    }
    let exemptions = Exemptions::of(pod, case.request.namespace(), &case.policies.exemptions);
    let mut pod = Cow::Borrowed(pod);
    let is_pod = case.request.is_for_pod();
    if !is_pod && case.label(FILL_LABEL) == Some("restricted") {
        fill(minor_to_fill_for(case), pod.to_mut(), &NULL, &exemptions);
    }
    let complaint_with = |exemptions: &Exemptions, label: &str, verb: &str| match standard(case, label)? {
        Ok(standard) => complaint(&pod, standard, exemptions, verb),
        Err(cause) => Some(Finding::new(RULE, format!("the namespace's label {label} is invalid: {cause}"))),
    };
    let complaint = |label: &str, verb: &str| complaint_with(&exemptions, label, verb);

    // The built-in admission comes first, and knows nothing of our exemptions.
    if case.stands_for_the_apiserver && is_pod {
        let none = Exemptions::default();
        match complaint_with(&none, STOCK_ENFORCE_LABEL, "violates") {
            Some(denial) => verdict.denials.push((Reason::Forbidden, denial)),
            None => verdict.warnings.extend(complaint_with(&none, STOCK_WARN_LABEL, "would violate")),
        }
        verdict.warnings.extend(unknown_version(case, STOCK_ENFORCE_LABEL));
    }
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
    for label in [ENFORCE_LABEL, WARN_LABEL, AUDIT_LABEL] {
        if case.asks_for(label) {
            verdict.warnings.extend(unknown_version(case, label));
        }
    }
}

/// The oldest version by which a filled pod will be judged.
pub(super) fn minor_to_fill_for(case: &Case) -> u32 {
    let minor = |label| Some(standard(case, label)?.ok()?.minor());
    // The built-in admission has no checks newer than itself.
    let stock = minor(STOCK_ENFORCE_LABEL).map(|pinned| pinned.min(case.minor));
    minor(ENFORCE_LABEL).into_iter().chain(stock).min().unwrap_or(case.minor)
}

fn standard(case: &Case, label: &str) -> Option<Result<Standard, String>> {
    let level = case.label(label).filter(|level| *level != "privileged")?;
    let version = case.label(&format!("{label}-version")).unwrap_or("latest");
    Some(Standard::parse(level, version).map(|standard| standard.in_cluster(case.minor)))
}

fn unknown_version(case: &Case, label: &str) -> Option<Finding> {
    let standard = standard(case, label)?.ok()?;
    if !standard.is_pinned_to_the_unknown() {
        return None;
    }
    let message =
        format!("{RULE} {} is not known here: the checks are those of v1.{NEWEST_MINOR}", standard.version());
    Some(Finding::new(RULE, message))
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
    request.object.pointer(pod_pointer(request.kind())?).filter(|_| judged)
}
