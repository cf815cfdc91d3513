//! The Pod Security Standards, with the built-in admission's messages.

mod baseline;
mod exemption;
mod fill;
mod restricted;
mod standard;
mod wording;

use std::borrow::Cow;
use std::fmt;

use podpath_rules::workload::containers;
use serde_json::Value;

pub(crate) use self::exemption::{Exemption, Exemptions};
pub(crate) use self::fill::fill;
pub(crate) use self::standard::{Level, NEWEST_MINOR, Standard};

#[derive(Debug, PartialEq)]
pub(crate) struct Violation {
    pub reason: &'static str,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.reason, self.detail)
    }
}

/// What one check sees: the containers are those that are not exempt from it.
struct Pod<'a> {
    annotations: &'a Value,
    spec: &'a Value,
    containers: &'a [&'a Value],
    /// Of the standard's version.
    minor: u32,
}

/// From 1.35, root in a user namespace of the pod's own does not count as root.
fn is_confined(spec: &Value, minor: u32) -> bool {
    minor >= 35 && spec["hostUsers"] == false
}

struct Check {
    /// As upstream names it.
    id: &'static str,
    level: Level,
    since: u32,
    run: fn(&Pod) -> Option<Violation>,
}

const fn check(id: &'static str, level: Level, since: u32, run: fn(&Pod) -> Option<Violation>) -> Check {
    Check { id, level, since, run }
}

/// In the order that they are reported in.
static CHECKS: [Check; 19] = [
    check("appArmorProfile", Level::Baseline, 0, baseline::app_armor),
    check("capabilities_baseline", Level::Baseline, 0, baseline::capabilities),
    check("hostNamespaces", Level::Baseline, 0, baseline::host_namespaces),
    check("hostPathVolumes", Level::Baseline, 0, baseline::host_path_volumes),
    check("hostPorts", Level::Baseline, 0, baseline::host_ports),
    check("hostProbesAndHostLifecycle", Level::Baseline, 34, baseline::probe_hosts),
    check("privileged", Level::Baseline, 0, baseline::privileged),
    check("procMount", Level::Baseline, 0, baseline::proc_mount),
    check("seLinuxOptions", Level::Baseline, 0, baseline::se_linux),
    check("seccompProfile_baseline", Level::Baseline, 0, baseline::seccomp),
    check("sysctls", Level::Baseline, 0, baseline::sysctls),
    check("windowsHostProcess", Level::Baseline, 0, baseline::host_process),
    check("allowPrivilegeEscalation", Level::Restricted, 8, restricted::privilege_escalation),
    check("capabilities_restricted", Level::Restricted, 22, restricted::capabilities),
    check("procMount_restricted", Level::Restricted, 35, baseline::unmasked_proc),
    check("restrictedVolumes", Level::Restricted, 0, restricted::volume_types),
    check("runAsNonRoot", Level::Restricted, 0, restricted::run_as_non_root),
    check("runAsUser", Level::Restricted, 23, restricted::run_as_user),
    check("seccompProfile_restricted", Level::Restricted, 19, restricted::seccomp),
];

/// Checks of the baseline, and the stricter ones that take their place.
const REPLACED: [(&str, &str); 4] = [
    ("capabilities_baseline", "capabilities_restricted"),
    ("hostPathVolumes", "restrictedVolumes"),
    ("procMount", "procMount_restricted"),
    ("seccompProfile_baseline", "seccompProfile_restricted"),
];

/// What keeps a pod, or a pod template, from `standard`; each with the name of its check.
pub(crate) fn violations(
    pod: &Value,
    standard: Standard,
    exemptions: &Exemptions,
) -> Vec<(&'static str, Violation)> {
    let checks =
        || CHECKS.iter().filter(|check| check.level <= standard.level && check.since <= standard.minor());
    let all: Vec<_> = containers(pod).collect();
    let is_exempt = |id| all.iter().any(|container| exemptions.cover(id, container));
    // An exemption from the stricter check is none from the one that it replaces.
    let is_replaced = |id| {
        let stricter = REPLACED.iter().find(|(replaced, _)| *replaced == id).map(|(_, stricter)| *stricter);
        stricter.is_some_and(|stricter| checks().any(|check| check.id == stricter) && !is_exempt(stricter))
    };
    let annotations = &pod["metadata"]["annotations"];
    let spec = &pod["spec"];
    let run = |check: &'static Check| {
        let mut containers = Cow::Borrowed(all.as_slice());
        if is_exempt(check.id) {
            containers.to_mut().retain(|container| !exemptions.cover(check.id, container));
            // What the pod itself sets reaches every container, so all of them must be exempt.
            if containers.is_empty() {
                return None;
            }
        }
        let seen = Pod { annotations, spec, containers: &containers, minor: standard.minor() };
        Some((check.id, (check.run)(&seen)?))
    };
    checks().filter(|check| !is_replaced(check.id)).filter_map(run).collect()
}
