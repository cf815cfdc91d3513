//! The twelve checks of the baseline level.

use serde_json::Value;

use super::wording::{Offences, named, plural, quoted};
use super::{Violation, items};

/// In the order that they are reported in.
pub const CHECKS: [fn(&Value) -> Option<Violation>; 12] = [
    app_armor,
    capabilities,
    host_namespaces,
    host_path_volumes,
    host_ports,
    probe_hosts,
    privileged,
    proc_mount,
    se_linux,
    seccomp,
    sysctls,
    host_process,
];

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
const PROFILE_TYPES: [&str; 2] = ["RuntimeDefault", "Localhost"];
const SE_LINUX_TYPES: [&str; 5] =
    ["", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"];
const SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// The strings among `values` that are not `allowed`.
fn other_than<'a>(allowed: &[&str], values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    values
        .into_iter()
        .filter_map(Value::as_str)
        .filter(|value| !allowed.contains(value))
        .map(Into::into)
        .collect()
}

fn if_true(value: &Value) -> Vec<String> {
    Vec::from_iter((*value == true).then(|| value.to_string()))
}

fn app_armor(pod: &Value) -> Option<Violation> {
    let fields = Offences::in_security_contexts(pod, |context| {
        other_than(&PROFILE_TYPES, [&context["appArmorProfile"]["type"]])
    });
    let annotations =
        pod["metadata"]["annotations"].as_object().into_iter().flatten().filter(|(key, value)| {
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

fn capabilities(pod: &Value) -> Option<Violation> {
    let added = |container: &Value| {
        other_than(&CAPABILITIES, items(&container["securityContext"]["capabilities"]["add"]))
    };
    let found = Offences::in_containers(pod, added)?;
    let detail = format!(
        "{} must not include {} in securityContext.capabilities.add",
        found.who(),
        quoted(&found.values)
    );
    Some(Violation { reason: "non-default capabilities", detail })
}

fn host_namespaces(pod: &Value) -> Option<Violation> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|field| pod["spec"][field] == true);
    let shared: Vec<_> = shared.map(|field| format!("{field}=true")).collect();
    (!shared.is_empty()).then(|| Violation { reason: "host namespaces", detail: shared.join(", ") })
}

fn host_path_volumes(pod: &Value) -> Option<Violation> {
    let volumes = items(&pod["spec"]["volumes"]).filter(|volume| !volume["hostPath"].is_null());
    let names: Vec<_> =
        volumes.map(|volume| volume["name"].as_str().unwrap_or_default().to_owned()).collect();
    (!names.is_empty()).then(|| Violation { reason: "hostPath volumes", detail: named("volume", &names) })
}

fn host_ports(pod: &Value) -> Option<Violation> {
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

fn probe_hosts(pod: &Value) -> Option<Violation> {
    const HANDLERS: [&str; 5] =
        ["/livenessProbe", "/readinessProbe", "/startupProbe", "/lifecycle/postStart", "/lifecycle/preStop"];
    const REASON: &str = "probe or lifecycle host";
    let found = Offences::in_containers(pod, |container| {
        let handlers = HANDLERS.iter().filter_map(|path| container.pointer(path));
        other_than(
            &[""],
            handlers.flat_map(|handler| [&handler["httpGet"]["host"], &handler["tcpSocket"]["host"]]),
        )
    })?;
    Some(Violation {
        reason: REASON,
        detail: format!("{} {}", found.who_uses(REASON), quoted(&found.values)),
    })
}

fn privileged(pod: &Value) -> Option<Violation> {
    let found =
        Offences::in_containers(pod, |container| if_true(&container["securityContext"]["privileged"]))?;
    Some(Violation {
        reason: "privileged",
        detail: format!("{} must not set securityContext.privileged=true", found.who()),
    })
}

fn proc_mount(pod: &Value) -> Option<Violation> {
    let found = Offences::in_containers(pod, |container| {
        other_than(&["Default"], [&container["securityContext"]["procMount"]])
    })?;
    let detail =
        format!("{} must not set securityContext.procMount to {}", found.who(), quoted(&found.values));
    Some(Violation { reason: "procMount", detail })
}

fn se_linux(pod: &Value) -> Option<Violation> {
    // One set holds all three kinds of offence, so each value is tagged with its field.
    let found = Offences::in_security_contexts(pod, |context| {
        let fields = [("type", &SE_LINUX_TYPES[..]), ("user", &[""]), ("role", &[""])];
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

fn seccomp(pod: &Value) -> Option<Violation> {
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

fn sysctls(pod: &Value) -> Option<Violation> {
    let names =
        other_than(&SYSCTLS, items(&pod["spec"]["securityContext"]["sysctls"]).map(|sysctl| &sysctl["name"]));
    (!names.is_empty()).then(|| Violation { reason: "forbidden sysctls", detail: names.join(", ") })
}

fn host_process(pod: &Value) -> Option<Violation> {
    let found =
        Offences::in_security_contexts(pod, |context| if_true(&context["windowsOptions"]["hostProcess"]))?;
    let detail = format!("{} must not set securityContext.windowsOptions.hostProcess=true", found.who());
    Some(Violation { reason: "hostProcess", detail })
}
