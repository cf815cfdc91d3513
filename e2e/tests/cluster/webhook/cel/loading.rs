//! Which expressions a policy may have, and where.

use std::process::Command;

use anyhow::Result;
use podpath_e2e::admission::dry_run;
use podpath_e2e::cluster::Cluster;
use podpath_e2e::host;
use podpath_objects::object::collection_path;
use serde_json::{Value, json};

const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a"}]}}"#;

fn cases() -> Vec<(&'static str, String)> {
    let mut cases = [
        ("validation", "object.spec.hostNetwork"),
        ("validation", "variables.text"),
        ("validation", "variables.text + 1 > 0"),
        ("validation", "has(variables.text) && variables.?text.hasValue()"),
        ("validation", "has(variables.other)"),
        ("validation", "variables['text'] == ''"),
        ("validation", "dyn(variables)['text'] == ''"),
        ("validation", "variables.maybe.hasValue() && variables.maybe + 1 > 0"),
        ("validation", "params.a == 1"),
        ("validation", "request.uid == ''"),
        ("validation", "request.userInfo.usrname == ''"),
        ("validation", "request.userInfo.groups == ''"),
        ("validation", "request.userInfo.extra['a'][0] == request.namespace && request.options.a == 1"),
        ("validation", "namespaceObject.metadata.labels.a == 1"),
        ("validation", "namespaceObject.metadata.uid == ''"),
        ("validation", "namespaceObject != null && namespaceObject.status.phase == ''"),
        ("validation", "[object.kind, 'a'].size() > 0"),
        ("validation", "authorizer.requestResource.fieldSelector('a=b').check('get').allowed()"),
        ("validation", "authorizer.group('').check('get').allowed()"),
        ("validation", "cel.bind(a, 1, a > 0)"),
        ("validation", "jsonpatch.escapeKey('a') == ''"),
        ("validation", "Object{} != null"),
        ("validation", "[1].existsOne(a, true)"),
        ("validation", "'a'.reverse() == 'a'"),
        ("validation", "object.namespace == object.if"),
        ("validation", ".object.a == 1 // why\n"),
        ("validation", "google.protobuf.Duration{seconds: 1} > duration('0s')"),
        ("condition", "variables.text == ''"),
        ("condition", "authorizer.path('/').check('get').allowed()"),
        ("message", "object.metadata.name"),
        ("message", "'a' + object.metadata.name + variables.text"),
        ("message", "authorizer.path('/').check('get').reason()"),
        ("annotation", "null"),
        ("annotation", "true ? 'a' : null"),
        ("annotation", "1"),
        ("variable", "Object{}"),
        ("variable", "[JSONPatch{op: 'add'}]"),
        ("patch", "[]"),
        ("patch", "true ? [] : [JSONPatch{op: 'add', path: jsonpatch.escapeKey('a')}]"),
        ("patch", "JSONPatch{op: 'add'}"),
        ("patch", "[JSONPatch{op: 1}]"),
        ("patch", "[JSONPatch{operation: 'add'}]"),
        ("apply", "Object.spec{}"),
        ("apply", "{'spec': 1}"),
        ("apply", "Object{spec: Spec{}}"),
        ("apply", "true ? Object{} : Object{spec: Object.spec{?a: object.?a}}"),
    ]
    .map(|(place, source)| (place, source.to_owned()))
    .to_vec();
    // At the apiserver's limits.
    cases.extend(
        [
            format!("{}true", "false ? false : ".repeat(240)),
            format!("{}true{}", "(".repeat(240), ")".repeat(240)),
            format!("{}1{} != []", "[".repeat(240), "]".repeat(240)),
            format!("{}1 > 0", "1 + ".repeat(240)),
            format!("object{} == 1", ".a".repeat(240)),
            format!("{}true", "true && ".repeat(400)),
            format!("'{}' != ''", "é".repeat(99_000)),
            format!("'{}' != ''", "a".repeat(100_001)),
            r"'a'.matches(r'^[\pL\pN]{1,1000}$')".to_owned(),
        ]
        .map(|source| ("validation", source)),
    );
    cases
}

fn policy(place: &str, source: &str) -> Value {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let variables =
        json!([{"name": "text", "expression": "'a'"}, {"name": "maybe", "expression": "optional.of(1)"}]);
    let mut spec = json!({"matchConstraints": {"resourceRules": [rule]}, "variables": variables});
    let patch = |source| json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": source}}]);
    let is_mutating = ["variable", "patch", "apply"].contains(&place);
    if is_mutating {
        spec["reinvocationPolicy"] = "Never".into();
        spec["mutations"] = patch("[JSONPatch{}]");
    } else {
        spec["validations"] = json!([{"expression": "true"}]);
    }
    match place {
        "validation" => spec["validations"][0]["expression"] = source.into(),
        "message" => spec["validations"][0]["messageExpression"] = source.into(),
        "condition" => spec["matchConditions"] = json!([{"name": "a", "expression": source}]),
        "annotation" => spec["auditAnnotations"] = json!([{"key": "a", "valueExpression": source}]),
        "variable" => spec["variables"][0]["expression"] = source.into(),
        "patch" => spec["mutations"] = patch(source),
        _ => {
            spec["mutations"] =
                json!([{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": source}}])
        }
    }
    let (version, kind) = if is_mutating { ("v1beta1", "Mutating") } else { ("v1", "Validating") };
    let api_version = format!("admissionregistration.k8s.io/{version}");
    json!({"apiVersion": api_version, "kind": format!("{kind}AdmissionPolicy"), "metadata": {"name": "p"}, "spec": spec})
}

pub(crate) async fn differences(cluster: &Cluster) -> Result<Vec<String>> {
    let file = cluster.file("policy.json");
    let pod = cluster.file("pod.json");
    std::fs::write(&pod, POD)?;
    let mut differences = Vec::new();
    for (place, source) in cases() {
        let policy = policy(place, &source);
        let plural = policy["kind"].as_str().unwrap().to_lowercase().replace("policy", "policies");
        let path = collection_path(policy["apiVersion"].as_str().unwrap(), &plural, "");
        let stock = dry_run(cluster, http::Method::POST, &path, &policy).await?.denial;
        std::fs::write(&file, policy.to_string())?;
        let mut check = Command::new(host::binary("podpath-webhook")?);
        let ours = check.args(["check", "--level=baseline", "--policies"]).args([&file, &pod]).output()?;
        if ours.status.code() != Some(if stock.is_none() { 0 } else { 2 }) {
            let stock = stock.unwrap_or_default();
            let ours = String::from_utf8_lossy(&ours.stderr);
            differences.push(format!("{place} {source:.200}\n  stock {stock:.500}\n  ours  {ours:.500}"));
        }
    }
    Ok(differences)
}
