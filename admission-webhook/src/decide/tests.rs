use serde_json::json;

use super::*;
use crate::json::NULL;
use crate::policy::Files;
use crate::policy::Policies;
use crate::review::Request;
use serde_json::Value;

fn request(operation: &str, spec: &Value, old_spec: &Value) -> Request {
    let old = (!old_spec.is_null()).then(|| json!({"spec": old_spec}));
    let request = json!({"kind": {"kind": "Pod"}, "namespace": "ns", "operation": operation, "object": {"spec": spec}, "oldObject": old});
    serde_json::from_value(request).unwrap()
}

/// The verdicts of `/mutate` and `/validate`.
fn decide(request: &Request, labels: Value, policies: &Policies) -> (Verdict, Verdict) {
    let namespace = json!({"metadata": {"labels": labels}});
    let case = Case { request, namespace: &namespace, part: &Part::All, policies, meter: &Meter::default() };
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
        (Some("rust-scheduler"), "CREATE", json!({"resourceClaims": [{}]}), "allowed"),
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
