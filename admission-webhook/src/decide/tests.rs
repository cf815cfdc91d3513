use podpath_admission::review::Request;
use podpath_objects::names::{ENFORCE_LABEL, FILL_LABEL, REQUESTS_LABEL, SCHEDULER_LABEL};
use serde_json::{Value, json};

use super::*;
use crate::json::NULL;
use crate::policy::{Files, Policies};

fn request(operation: &str, spec: &Value, old_spec: &Value) -> Request {
    let old = (!old_spec.is_null()).then(|| json!({"spec": old_spec}));
    let request = json!({"kind": {"kind": "Pod"}, "namespace": "ns", "operation": operation, "object": {"spec": spec}, "oldObject": old});
    serde_json::from_value(request).unwrap()
}

/// The verdicts of `/mutate` and `/validate`.
fn decide(request: &Request, labels: Value, policies: &Policies) -> (Verdict, Verdict) {
    let namespace = json!({"metadata": {"labels": labels}});
    let meter = Meter::default();
    let case = Case::new(request, &namespace, policies, &meter);
    (case.mutate(&DefaultRequests::USUAL.parse().unwrap()), case.validate())
}

/// The spec of a new pod after `/mutate`, which a second pass must leave alone.
fn mutated(spec: Value, labels: Value) -> Value {
    let mutate = |spec: &Value| {
        decide(&request("CREATE", spec, &NULL), labels.clone(), &Policies::default()).0.mutated
    };
    let spec = mutate(&spec).map_or(spec, |mut pod| pod["spec"].take());
    assert_eq!(mutate(&spec), None);
    spec
}

#[test]
fn routes_only_new_pods_that_the_default_scheduler_would_place() {
    for (label, operation, spec, verdict) in [
        (Some("rust-scheduler"), "CREATE", json!({"schedulerName": "default-scheduler"}), "patched"),
        (Some("rust-scheduler"), "CREATE", json!({"schedulerName": "rust-scheduler"}), "allowed"),
        (Some("rust-scheduler"), "CREATE", json!({"schedulerName": "volcano"}), "allowed"),
        (Some("rust-scheduler"), "CREATE", json!({"nodeName": "a"}), "allowed"),
        (Some("rust-scheduler"), "CREATE", json!({"resourceClaims": [{}]}), "patched"),
        (Some("rust-scheduler"), "CREATE", json!({"schedulingGroup": {"podGroupName": "a"}}), "allowed"),
        (Some("rust-scheduler"), "CREATE", json!({"workloadRef": {"name": "a"}}), "allowed"),
        (Some("rust-scheduler"), "UPDATE", json!({}), "allowed"),
        (Some("other"), "CREATE", json!({}), "allowed"),
        (None, "CREATE", json!({}), "allowed"),
    ] {
        let (found, _) =
            decide(&request(operation, &spec, &NULL), json!({SCHEDULER_LABEL: label}), &Policies::default());
        assert_eq!(
            (found.label(), found.warnings.len()),
            (verdict, usize::from(label == Some("other"))),
            "{spec}"
        );
    }
}

#[test]
fn enforces_when_something_new_would_run() {
    let privileged =
        |image| json!({"containers": [{"image": image, "securityContext": {"privileged": true}}]});
    for (level, version, operation, spec, verdict) in [
        ("baseline", "latest", "CREATE", privileged("old"), "denied"),
        ("baseline", "v1.99", "CREATE", json!({}), "allowed"),
        ("baseline", "latest", "UPDATE", privileged("old"), "allowed"),
        ("baseline", "latest", "UPDATE", privileged("new"), "denied"),
        ("privileged", "latest", "CREATE", privileged("old"), "allowed"),
        ("strict", "latest", "CREATE", json!({}), "denied"),
        ("baseline", "1.30", "CREATE", json!({}), "denied"),
        ("baseline", "v1.030", "CREATE", json!({}), "denied"),
    ] {
        let labels = json!({ENFORCE_LABEL: level, "podpath.dev/enforce-version": version});
        let (_, found) = decide(&request(operation, &spec, &privileged("old")), labels, &Policies::default());
        assert_eq!(found.label(), verdict, "{level} {version} {operation}");
    }
}

#[test]
fn requests_are_filled_only_where_nothing_stands_for_them() {
    for (pod, container, expected) in [
        (json!({}), json!({}), json!({"cpu": "100m", "memory": "128Mi"})),
        (json!({}), json!({"requests": {"cpu": "0"}}), json!({"cpu": "0", "memory": "128Mi"})),
        (json!({}), json!({"limits": {"memory": "1Mi"}}), json!({"cpu": "100m"})),
        (json!({"limits": {"cpu": "50m"}}), json!({}), json!({"memory": "128Mi"})),
    ] {
        let spec = mutated(
            json!({"resources": pod, "containers": [{"resources": container}]}),
            json!({REQUESTS_LABEL: "true"}),
        );
        assert_eq!(spec["containers"][0]["resources"]["requests"], expected);
    }
}

#[test]
fn filling_changes_nothing_that_is_set_or_that_would_make_the_pod_invalid() {
    let all = "allowPrivilegeEscalation capabilities runAsNonRoot seccompProfile";
    for (mut spec, context, fields) in [
        (json!({}), json!({}), all),
        (json!({}), json!({"allowPrivilegeEscalation": true, "runAsNonRoot": false}), all),
        (json!({}), json!({"privileged": true}), "privileged"),
        (
            json!({}),
            json!({"capabilities": {"add": ["CAP_SYS_ADMIN"], "drop": []}}),
            "capabilities runAsNonRoot seccompProfile",
        ),
        (json!({"os": {"name": "windows"}}), json!({}), "runAsNonRoot"),
        (
            json!({"securityContext": {"runAsUser": 0, "seccompProfile": {}}}),
            json!({}),
            "allowPrivilegeEscalation capabilities",
        ),
    ] {
        spec["containers"] = json!([{"name": "a", "securityContext": context}]);
        let spec = mutated(spec, json!({FILL_LABEL: "restricted"}));
        let filled = spec["containers"][0]["securityContext"].as_object().unwrap();
        assert_eq!(filled.keys().cloned().collect::<Vec<_>>().join(" "), fields);
        assert!(context.as_object().unwrap().iter().all(|(field, value)| filled[field] == *value), "{spec}");
    }
}

#[test]
fn an_exemption_covers_one_check_for_those_it_names() {
    let container =
        |image: &str, context: Value| json!({"name": image, "image": image, "securityContext": context});
    let agent = container("agent:1", json!({"privileged": true}));
    let app = container("app", json!({}));
    let admin = container("agent:1", json!({"capabilities": {"add": ["SYS_ADMIN"]}}));
    for (exemption, spec, check, is_reported) in [
        (
            "checks: [privileged], images: ['agent:*']",
            json!({"containers": [agent, app]}),
            "privileged",
            false,
        ),
        ("checks: [privileged], images: [app]", json!({"containers": [agent, app]}), "privileged", true),
        ("checks: [privileged], images: [agent]", json!({"containers": [agent]}), "privileged", true),
        ("checks: [privileged], namespaces: [ns]", json!({"containers": [agent]}), "privileged", false),
        ("checks: [privileged], namespaces: [ns]", json!({"containers": [agent]}), "runAsNonRoot", true),
        (
            "checks: [privileged], namespaces: [], images: ['*']",
            json!({"containers": [agent]}),
            "privileged",
            true,
        ),
        (
            "checks: [privileged], serviceAccounts: [ns/default]",
            json!({"containers": [agent]}),
            "privileged",
            false,
        ),
        (
            "checks: [privileged], serviceAccounts: [other/default]",
            json!({"containers": [agent]}),
            "privileged",
            true,
        ),
        (
            "checks: [hostNamespaces], images: ['agent:1']",
            json!({"hostPID": true, "containers": [agent]}),
            "hostNamespaces",
            false,
        ),
        (
            "checks: [hostNamespaces], images: ['agent:1']",
            json!({"hostPID": true, "containers": [agent, app]}),
            "hostNamespaces",
            true,
        ),
        (
            "checks: [capabilities_restricted], namespaces: [ns]",
            json!({"containers": [admin]}),
            "capabilities_baseline",
            true,
        ),
    ] {
        let file = format!(
            "{{apiVersion: podpath.dev/v1alpha1, kind: PodSecurityExemption, metadata: {{name: e}}, spec: {{{exemption}}}}}"
        );
        let policies = Files(vec![("e.yaml".into(), file.into())]).load().unwrap();
        let (_, verdict) =
            decide(&request("CREATE", &spec, &NULL), json!({ENFORCE_LABEL: "restricted"}), &policies);
        assert_eq!(
            verdict.denials[0].1.rule.split(['/', ',']).any(|id| id == check),
            is_reported,
            "{exemption} {spec}"
        );
    }
}

/// The verdicts of `/mutate` and `/validate` on a new pod, in a cluster of this minor version.
fn decide_in(minor: u32, spec: &Value, labels: Value) -> (Verdict, Verdict) {
    let request = request("CREATE", spec, &NULL);
    let namespace = json!({"metadata": {"labels": labels}});
    let policies = Policies::default();
    let meter = Meter::default();
    let case = Case { minor, ..Case::new(&request, &namespace, &policies, &meter) };
    (case.mutate(&DefaultRequests::USUAL.parse().unwrap()), case.validate())
}

#[test]
fn each_version_has_its_own_checks_and_latest_is_the_clusters() {
    let context = json!({
        "runAsUser": 0, "procMount": "Unmasked", "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let root = |host_users| json!({"hostUsers": host_users, "containers": [{"securityContext": context}]});
    let sysctl = |name| json!({"securityContext": {"sysctls": [{"name": name}]}});
    for (cluster, level, version, spec, checks) in [
        (34, "baseline", "latest", root(false), "procMount"),
        (35, "baseline", "latest", root(false), ""),
        (35, "baseline", "latest", root(true), "procMount"),
        (37, "baseline", "v1.34", root(false), "procMount"),
        (34, "baseline", "v1.35", root(false), ""),
        (34, "restricted", "latest", root(false), "procMount,runAsNonRoot,runAsUser"),
        (35, "restricted", "latest", root(false), "procMount_restricted"),
        (35, "restricted", "latest", root(true), "procMount_restricted,runAsNonRoot,runAsUser"),
        (36, "baseline", "latest", sysctl("net.ipv4.tcp_notsent_lowat"), "sysctls"),
        (37, "baseline", "latest", sysctl("net.ipv4.tcp_notsent_lowat"), ""),
        (37, "baseline", "v1.36", sysctl("net.ipv4.tcp_slow_start_after_idle"), "sysctls"),
        (34, "baseline", "v1.37", sysctl("net.ipv4.tcp_slow_start_after_idle"), ""),
    ] {
        let labels = json!({ENFORCE_LABEL: level, "podpath.dev/enforce-version": version});
        let (_, verdict) = decide_in(cluster, &spec, labels);
        let found = verdict.denials.first().map_or("", |(_, denial)| &denial.rule["PodSecurity/".len()..]);
        assert_eq!((found, verdict.warnings.len()), (checks, 0), "1.{cluster} {level}:{version}");
    }
}

#[test]
fn a_version_that_is_not_known_is_said_to_be_so() {
    let labels = json!({ENFORCE_LABEL: "baseline", "podpath.dev/enforce-version": "v1.38"});
    let (_, verdict) = decide_in(37, &json!({"containers": [{"name": "a"}]}), labels);
    assert_eq!(
        verdict.warnings[0].message,
        "PodSecurity v1.38 is not known here: the checks are those of v1.37"
    );
    let (_, verdict) =
        decide_in(38, &json!({"containers": [{"name": "a"}]}), json!({ENFORCE_LABEL: "baseline"}));
    assert_eq!(verdict.warnings, []);
}

#[test]
fn filling_leaves_root_to_a_user_namespace_where_every_enforced_version_does() {
    let stock = STOCK_ENFORCE_LABEL;
    for (cluster, mut labels, is_filled) in [
        (35, json!({}), false),
        (34, json!({}), true),
        (35, json!({ENFORCE_LABEL: "restricted", "podpath.dev/enforce-version": "v1.34"}), true),
        (34, json!({ENFORCE_LABEL: "restricted", "podpath.dev/enforce-version": "v1.35"}), false),
        (34, json!({stock: "restricted", "pod-security.kubernetes.io/enforce-version": "v1.35"}), true),
    ] {
        labels[FILL_LABEL] = "restricted".into();
        let spec = json!({"hostUsers": false, "containers": [{"name": "a"}]});
        let pod = decide_in(cluster, &spec, labels.clone()).0.mutated.unwrap();
        let context = &pod["spec"]["containers"][0]["securityContext"];
        assert_eq!(context["runAsNonRoot"] == true, is_filled, "1.{cluster} {labels}");
    }
}
