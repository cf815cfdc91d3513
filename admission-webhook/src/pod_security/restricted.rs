//! The checks that the restricted level adds.

use std::collections::BTreeSet;

use super::baseline::{self, PROFILE_TYPES};
use super::wording::{Offences, containers_where, named};
use super::{Pod, Violation, is_confined};
use crate::json::{items, text};

const VOLUME_TYPES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

fn is_exempt_as_windows(pod: &Pod) -> bool {
    pod.minor >= 25 && pod.spec["os"]["name"] == "windows"
}

pub(super) fn privilege_escalation(pod: &Pod) -> Option<Violation> {
    let who = containers_where(pod, |context| context["allowPrivilegeEscalation"] != false)?;
    (!is_exempt_as_windows(pod)).then(|| Violation {
        reason: "allowPrivilegeEscalation != false",
        detail: format!("{who} must set securityContext.allowPrivilegeEscalation=false"),
    })
}

pub(super) fn capabilities(pod: &Pod) -> Option<Violation> {
    let keeping =
        containers_where(pod, |context| !items(&context["capabilities"]["drop"]).any(|one| one == "ALL"))
            .map(|who| format!("{who} must set securityContext.capabilities.drop=[\"ALL\"]"));
    let adding = baseline::added_capabilities(pod, &["NET_BIND_SERVICE"]);
    let parts: Vec<_> = keeping.into_iter().chain(adding).collect();
    (!parts.is_empty() && !is_exempt_as_windows(pod))
        .then(|| Violation { reason: "unrestricted capabilities", detail: parts.join("; ") })
}

pub(super) fn volume_types(pod: &Pod) -> Option<Violation> {
    let mut names = Vec::new();
    let mut types = BTreeSet::new();
    for volume in items(&pod.spec["volumes"]) {
        let mut sources = volume
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| *key != "name" && !value.is_null());
        // A volume with no source is an emptyDir.
        if let Some((source, _)) = sources.find(|(source, _)| !VOLUME_TYPES.contains(&source.as_str())) {
            names.push(text(&volume["name"]).to_owned());
            types.insert(source.clone());
        }
    }
    (!names.is_empty()).then(|| {
        let verb = if names.len() == 1 { "uses" } else { "use" };
        let types = named("restricted volume type", &Vec::from_iter(types));
        Violation {
            reason: "restricted volume types",
            detail: format!("{} {verb} {types}", named("volume", &names)),
        }
    })
}

pub(super) fn run_as_non_root(pod: &Pod) -> Option<Violation> {
    if is_confined(pod.spec, pod.minor) {
        return None;
    }
    let refusing = Offences::in_security_contexts(pod, |context| {
        Vec::from_iter((context["runAsNonRoot"] == false).then(String::new))
    });
    let detail = match refusing {
        Some(found) => format!("{} must not set securityContext.runAsNonRoot=false", found.who()),
        None if pod.spec["securityContext"]["runAsNonRoot"] == true => return None,
        None => {
            let who = containers_where(pod, |context| context["runAsNonRoot"] != true)?;
            format!("pod or {who} must set securityContext.runAsNonRoot=true")
        }
    };
    Some(Violation { reason: "runAsNonRoot != true", detail })
}

pub(super) fn run_as_user(pod: &Pod) -> Option<Violation> {
    if is_confined(pod.spec, pod.minor) {
        return None;
    }
    let found = Offences::in_security_contexts(pod, |context| {
        Vec::from_iter((context["runAsUser"] == 0).then(String::new))
    })?;
    Some(Violation { reason: "runAsUser=0", detail: format!("{} must not set runAsUser=0", found.who()) })
}

pub(super) fn seccomp(pod: &Pod) -> Option<Violation> {
    let unset =
        |context: &serde_json::Value| !PROFILE_TYPES.contains(&text(&context["seccompProfile"]["type"]));
    if is_exempt_as_windows(pod) {
        return None;
    }
    baseline::seccomp(pod).or_else(|| {
        if !unset(&pod.spec["securityContext"]) {
            return None;
        }
        let who = containers_where(pod, unset)?;
        let detail = format!(
            "pod or {who} must set securityContext.seccompProfile.type to \"RuntimeDefault\" or \"Localhost\""
        );
        Some(Violation { reason: "seccompProfile", detail })
    })
}
