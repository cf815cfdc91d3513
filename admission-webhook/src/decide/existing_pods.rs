//! What a namespace's new `enforce` label would say of the pods that are there, in the built-in admission's words.

use std::collections::BTreeMap;

use podpath_admission::review::Request;
use podpath_objects::names::ENFORCE_LABEL;
use serde_json::Value;

use crate::json::text;
use crate::pod_security::{Exemption, Exemptions, Standard, violations};

/// The standard that this request turns on or changes. An error if its labels name none.
pub(crate) fn new_standard(request: &Request) -> Option<Result<Standard, String>> {
    fn labels(namespace: &Value) -> [Option<&str>; 2] {
        [ENFORCE_LABEL, &format!("{ENFORCE_LABEL}-version")]
            .map(|key| namespace["metadata"]["labels"][key].as_str())
    }
    let [level, version] = labels(&request.object);
    let is_changed = request.kind() == ("", "Namespace") && [level, version] != labels(&request.old_object);
    let level = level.filter(|level| is_changed && *level != "privileged")?;
    Some(Standard::parse(level, version.unwrap_or("latest")))
}

/// Pods that fail the same checks share a line.
pub(crate) fn warnings(
    namespace: &str,
    pods: &[Value],
    standard: Standard,
    exemptions: &[Exemption],
) -> Vec<String> {
    let mut by_reasons = BTreeMap::<String, Vec<&str>>::new();
    for pod in pods {
        let found = violations(pod, standard, &Exemptions::of(pod, namespace, exemptions));
        let reasons: Vec<_> = found.iter().map(|(_, violation)| violation.reason).collect();
        if !reasons.is_empty() {
            by_reasons.entry(reasons.join(", ")).or_default().push(text(&pod["metadata"]["name"]));
        }
    }
    let line = |(reasons, names): (String, Vec<&str>)| {
        let first = names.iter().min().copied().unwrap_or_default();
        match names.len() - 1 {
            0 => format!("{first}: {reasons}"),
            1 => format!("{first} (and 1 other pod): {reasons}"),
            others => format!("{first} (and {others} other pods): {reasons}"),
        }
    };
    let mut lines: Vec<_> = by_reasons.into_iter().map(line).collect();
    lines.sort();
    if !lines.is_empty() {
        let heading = format!(
            "existing pods in namespace {namespace:?} violate the new PodSecurity enforce level \"{standard}\""
        );
        lines.insert(0, heading);
    }
    lines
}
