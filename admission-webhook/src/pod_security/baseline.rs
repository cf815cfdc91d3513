//! The twelve checks of the baseline level.

use serde_json::Value;

use super::wording::{Offences, named, other_than, plural, quoted};
use super::{Pod, Violation, is_confined};
use crate::json::{items, text};

const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
pub(super) const PROFILE_TYPES: [&str; 2] = ["RuntimeDefault", "Localhost"];
/// Each with the minor version from which it is allowed.
const SE_LINUX_TYPES: [(&str, u32); 5] = [
    ("", 0),
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];
const SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.tcp_wmem", 32),
];

fn allowed_for(pod: &Pod, values: &[(&'static str, u32)]) -> Vec<&'static str> {
    values.iter().filter(|(_, since)| pod.minor >= *since).map(|(value, _)| *value).collect()
}

fn if_true(value: &Value) -> Vec<String> {
    Vec::from_iter((*value == true).then(|| value.to_string()))
}

pub(super) fn app_armor(pod: &Pod) -> Option<Violation> {
    let fields = Offences::in_security_contexts(pod, |context| {
        other_than(&PROFILE_TYPES, [&context["appArmorProfile"]["type"]])
    });
    let annotations = pod.annotations.as_object().into_iter().flatten().filter(|(key, value)| {
        let profile = value.as_str().unwrap_or_default();
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !(matches!(profile, "" | "runtime/default") || profile.starts_with("localhost/"))
    });
    let annotations: Vec<_> = annotations.map(|(key, value)| format!("{key}={value}")).collect();
    let values: Vec<_> = fields.iter().flat_map(|fields| &fields.values).chain(&annotations).collect();
    let in_annotations = (!annotations.is_empty()).then(|| plural("annotation", annotations.len()));
    let who: Vec<_> = fields.iter().map(Offences::who).chain(in_annotations).collect();
    (!values.is_empty()).then(|| Violation {
        reason: if values.len() == 1 { "forbidden AppArmor profile" } else { "forbidden AppArmor profiles" },
        detail: format!("{} must not set AppArmor profile type to {}", who.join(" and "), quoted(values)),
    })
}

pub(super) fn capabilities(pod: &Pod) -> Option<Violation> {
    Some(Violation { reason: "non-default capabilities", detail: added_capabilities(pod, &CAPABILITIES)? })
}

pub(super) fn added_capabilities(pod: &Pod, allowed: &[&str]) -> Option<String> {
    let added =
        |container: &Value| other_than(allowed, items(&container["securityContext"]["capabilities"]["add"]));
    let found = Offences::in_containers(pod, added)?;
    Some(format!(
        "{} must not include {} in securityContext.capabilities.add",
        found.who(),
        quoted(&found.values)
    ))
}

pub(super) fn host_namespaces(pod: &Pod) -> Option<Violation> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|field| pod.spec[field] == true);
    let shared: Vec<_> = shared.map(|field| format!("{field}=true")).collect();
    (!shared.is_empty()).then(|| Violation { reason: "host namespaces", detail: shared.join(", ") })
}

pub(super) fn host_path_volumes(pod: &Pod) -> Option<Violation> {
    let volumes = items(&pod.spec["volumes"]).filter(|volume| !volume["hostPath"].is_null());
    let names: Vec<_> =
        volumes.map(|volume| volume["name"].as_str().unwrap_or_default().to_owned()).collect();
    (!names.is_empty()).then(|| Violation { reason: "hostPath volumes", detail: named("volume", &names) })
}

pub(super) fn host_ports(pod: &Pod) -> Option<Violation> {
    let found = Offences::in_containers(pod, |container| {
        let ports = items(&container["ports"]).filter_map(|port| port["hostPort"].as_i64());
        ports.filter(|port| *port != 0).map(|port| port.to_string()).collect()
    })?;
    let ports: Vec<_> = found.values.iter().map(String::as_str).collect();
    Some(Violation {
        reason: "hostPort",
        detail: format!("{} {}", found.who_uses("hostPort"), ports.join(", ")),
    })
}

pub(super) fn probe_hosts(pod: &Pod) -> Option<Violation> {
    const REASON: &str = "probe or lifecycle host";
    let mut found = Offences::in_containers(pod, |container| {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| &container[probe]);
        let lifecycle = &container["lifecycle"];
        let handlers = probes.into_iter().chain([&lifecycle["postStart"], &lifecycle["preStop"]]);
        other_than(
            &[""],
            handlers.flat_map(|handler| [&handler["httpGet"]["host"], &handler["tcpSocket"]["host"]]),
        )
    })?;
    // Stock sorts the names in this check alone.
    found.containers.sort();
    Some(Violation {
        reason: REASON,
        detail: format!("{} {}", found.who_uses(REASON), quoted(&found.values)),
    })
}

pub(super) fn privileged(pod: &Pod) -> Option<Violation> {
    let found =
        Offences::in_containers(pod, |container| if_true(&container["securityContext"]["privileged"]))?;
    Some(Violation {
        reason: "privileged",
        detail: format!("{} must not set securityContext.privileged=true", found.who()),
    })
}

pub(super) fn proc_mount(pod: &Pod) -> Option<Violation> {
    if is_confined(pod.spec, pod.minor) { None } else { unmasked_proc(pod) }
}

pub(super) fn unmasked_proc(pod: &Pod) -> Option<Violation> {
    let found = Offences::in_containers(pod, |container| {
        other_than(&["Default"], [&container["securityContext"]["procMount"]])
    })?;
    let detail =
        format!("{} must not set securityContext.procMount to {}", found.who(), quoted(&found.values));
    Some(Violation { reason: "procMount", detail })
}

pub(super) fn se_linux(pod: &Pod) -> Option<Violation> {
    let types = allowed_for(pod, &SE_LINUX_TYPES);
    // One set holds all three kinds of offence, so each value is tagged with its field.
    let found = Offences::in_security_contexts(pod, |context| {
        let fields = [("type", &types[..]), ("user", &[""]), ("role", &[""])];
        let forbidden = |(field, allowed)| {
            other_than(allowed, [&context["seLinuxOptions"][field]])
                .into_iter()
                .map(move |value| format!("{field}={value}"))
        };
        fields.into_iter().flat_map(forbidden).collect()
    })?;
    let values_of = |field: &str| -> Vec<String> {
        found
            .values
            .iter()
            .filter_map(|value| value.strip_prefix(field)?.strip_prefix('='))
            .map(Into::into)
            .collect()
    };
    let types = Some(values_of("type")).filter(|types| !types.is_empty()).map(|types| named("type", &types));
    let others = ["user", "role"].into_iter().filter(|field| !values_of(field).is_empty());
    let parts: Vec<_> =
        types.into_iter().chain(others.map(|field| format!("{field} may not be set"))).collect();
    let detail =
        format!("{} set forbidden securityContext.seLinuxOptions: {}", found.who(), parts.join("; "));
    Some(Violation { reason: "seLinuxOptions", detail })
}

pub(super) fn seccomp(pod: &Pod) -> Option<Violation> {
    if pod.minor < 19 {
        return seccomp_annotations(pod);
    }
    let found = Offences::in_security_contexts(pod, |context| {
        other_than(&PROFILE_TYPES, [&context["seccompProfile"]["type"]])
    })?;
    let detail = format!(
        "{} must not set securityContext.seccompProfile.type to {}",
        found.who(),
        quoted(&found.values)
    );
    Some(Violation { reason: "seccompProfile", detail })
}

fn seccomp_annotations(pod: &Pod) -> Option<Violation> {
    let keys = pod.containers.iter().map(|container| {
        format!("container.seccomp.security.alpha.kubernetes.io/{}", text(&container["name"]))
    });
    let forbidden = keys.chain(["seccomp.security.alpha.kubernetes.io/pod".to_owned()]).filter_map(|key| {
        let profile = pod.annotations[&key].as_str()?;
        let allowed =
            matches!(profile, "runtime/default" | "docker/default") || profile.starts_with("localhost/");
        (!allowed).then(|| format!("{key}={profile:?}"))
    });
    let mut forbidden: Vec<_> = forbidden.collect();
    forbidden.sort();
    let detail = format!("forbidden {} {}", plural("annotation", forbidden.len()), forbidden.join(", "));
    (!forbidden.is_empty()).then_some(Violation { reason: "seccompProfile", detail })
}

pub(super) fn sysctls(pod: &Pod) -> Option<Violation> {
    let names = other_than(
        &allowed_for(pod, &SYSCTLS),
        items(&pod.spec["securityContext"]["sysctls"]).map(|sysctl| &sysctl["name"]),
    );
    (!names.is_empty()).then(|| Violation { reason: "forbidden sysctls", detail: names.join(", ") })
}

pub(super) fn host_process(pod: &Pod) -> Option<Violation> {
    let found =
        Offences::in_security_contexts(pod, |context| if_true(&context["windowsOptions"]["hostProcess"]))?;
    let detail = format!("{} must not set securityContext.windowsOptions.hostProcess=true", found.who());
    Some(Violation { reason: "hostProcess", detail })
}
