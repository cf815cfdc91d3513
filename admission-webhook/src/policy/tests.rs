use podpath_admission::review::Request;
use serde_json::json;

use super::*;
use crate::decide::{Case, DefaultRequests, Meter, Part};
use crate::verdict::Verdict;

const RULE: &str =
    "{apiGroups: ['', apps], apiVersions: [v1], operations: [CREATE], resources: [pods, replicasets]}";
const LABEL: &str = "mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: \"Object{metadata: {'labels': {'a': 'b'}}}\"}}]";

/// A policy and its binding, each with further fields of its spec.
fn file(kind: &str, policy: &str, binding: &str) -> String {
    let head = format!(
        "apiVersion: admissionregistration.k8s.io/v1, metadata: {{name: p}}, kind: {kind}AdmissionPolicy"
    );
    format!(
        "{{{head}, spec: {{matchConstraints: {{resourceRules: [{RULE}]}}, {policy}}}}}\n---\n{{{head}Binding, spec: {{policyName: p, {binding}}}}}"
    )
}

fn validating(policy: &str, binding: &str) -> String {
    file("Validating", policy, binding)
}

fn load(file: &str) -> anyhow::Result<Policies> {
    Files(vec![("a.yaml".into(), file.into())]).load()
}

fn decide(file: &str, part: Part, (group, kind): (&str, &str), object: Value) -> (Verdict, Verdict) {
    let resource = json!({"group": group, "version": "v1", "resource": kind.to_lowercase() + "s"});
    let request = json!({"kind": {"group": group, "version": "v1", "kind": kind}, "resource": resource, "operation": "CREATE", "namespace": "ns", "object": object});
    let request: Request = serde_json::from_value(request).unwrap();
    let namespace = json!({});
    let policies = load(file).unwrap();
    let meter = Meter::default();
    let case = Case { part: &part, ..Case::new(&request, &namespace, &policies, &meter) };
    (case.mutate(&DefaultRequests::USUAL.parse().unwrap()), case.validate())
}

#[test]
fn a_set_with_any_fault_is_refused_with_its_file_and_cause() {
    let sound = "validations: [{expression: 'true'}]";
    let deny = "validationActions: [Deny]";
    let good = validating(sound, deny);
    for (file, cause) in [
        (
            validating("validations: [{expression: 'object.a'}]", deny),
            "expression `object.a`: must evaluate to bool but got dyn",
        ),
        (validating("validation: []", deny), "unknown field spec.validation"),
        (validating(sound, "validationActions: [deny]"), "spec.validationActions[0]: unknown variant"),
        (validating(sound, ""), "need validationActions"),
        (validating(LABEL, deny), "no mutations"),
        (
            validating(
                sound,
                "validationActions: [Deny], matchResources: {objectSelector: {matchLabel: {a: b}}}",
            ),
            "matchLabel",
        ),
        (
            validating(
                sound,
                "validationActions: [Deny], matchResources: {objectSelector: {matchLabels: {a b: c}}}",
            ),
            "label's key",
        ),
        (good.replace("policyName: p", "policyName: q"), "there is no policy \"q\""),
        (good.replace("CREATE", "PATCH"), "unknown operation"),
        (good.replace("k8s.io", "k8s.org"), "not supported"),
        (format!("{good}\n---\n{good}"), "defined twice"),
        ("a: [".to_owned(), "not valid YAML"),
    ] {
        let error = format!("{:#}", load(&file).err().unwrap_or_else(|| panic!("{file}")));
        assert!(error.starts_with("a.yaml: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn only_a_policy_that_denies_and_fails_is_registered_to_fail_closed() {
    for (failure, action, closed) in
        [("Fail", "Deny", true), ("Ignore", "Deny", false), ("Fail", "Warn", false), ("Fail", "Audit", false)]
    {
        let file = validating(
            &format!("failurePolicy: {failure}, validations: [{{expression: 'true'}}]"),
            &format!("validationActions: [{action}]"),
        );
        assert_eq!(load(&file).unwrap().hooks[0].fails_closed, closed, "{failure} {action}");
    }
}

#[test]
fn a_binding_narrows_the_registration() {
    let narrower = "validationActions: [Deny], matchResources: {resourceRules: [{apiGroups: [apps], apiVersions: ['*'], operations: ['*'], resources: [replicasets]}]}";
    let policies = load(&validating("validations: [{expression: 'true'}]", narrower)).unwrap();
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["replicasets"], "scope": "*"});
    assert_eq!(policies.hooks[0].rules, [rule]);
}

#[test]
fn running_out_of_budget_denies_unless_the_policy_ignores_errors() {
    for (failure, verdict) in [("Fail", "denied"), ("Ignore", "allowed")] {
        let policy = format!(
            "failurePolicy: {failure}, validations: [{{expression: 'lists.range(99999999) == [0]'}}]"
        );
        assert_eq!(
            decide(&validating(&policy, "validationActions: [Deny]"), Part::All, ("", "Pod"), json!({}))
                .1
                .label(),
            verdict
        );
    }
}

#[test]
fn a_call_for_policies_that_this_replica_lacks_gets_all_that_it_has() {
    let file = validating("validations: [{expression: 'false'}]", "validationActions: [Deny]");
    assert_eq!(decide(&file, Part::Policies("newer".into()), ("", "Pod"), json!({})).1.label(), "denied");
}

#[test]
fn params_may_be_of_any_kind_and_audits_are_annotated() {
    let policy = "paramKind: {apiVersion: a.example/v1, kind: Limit}, validations: [{expression: 'params.most > 3', message: low}],
        auditAnnotations: [{key: most, valueExpression: 'string(params.most)'}]";
    let file = validating(policy, "validationActions: [Audit], paramRef: {name: l}")
        + "\n---\n{apiVersion: a.example/v1, kind: Limit, metadata: {name: l}, most: 3}";
    let (_, verdict) = decide(&file, Part::All, ("", "Pod"), json!({}));
    assert_eq!(
        (verdict.label(), verdict.audit_annotations["annotations"].as_str()),
        ("allowed", r#"{"p/most":"3"}"#)
    );
    assert!(verdict.audit_annotations["validation_failure"].contains(r#""message":"low""#));
}

#[test]
fn patches_keep_unknown_fields_are_empty_the_second_time_and_spare_a_deployments_set() {
    let mutate =
        |object| decide(&file("Mutating", LABEL, ""), Part::All, ("apps", "ReplicaSet"), object).0.mutated;
    let once = mutate(json!({"future": [1]})).unwrap();
    assert_eq!(once, json!({"future": [1], "metadata": {"labels": {"a": "b"}}}));
    assert_eq!(mutate(once), None);
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "controller": true});
    assert_eq!(mutate(json!({"metadata": {"ownerReferences": [owner]}})), None);
}

#[test]
fn a_list_whose_schema_is_unknown_is_not_merged_blindly() {
    let error = apply_configuration::merge(&mut json!({}), json!({"spec": {"ports": [{"port": 1}]}}), None)
        .unwrap_err();
    assert!(error.contains(".spec.ports") && error.contains("not known"), "{error}");
}

#[test]
fn a_patch_is_blamed_for_the_fields_that_it_misspells_and_no_others() {
    for (path, value, denial) in [
        ("/spec/hostname", "'a'", None),
        ("/spec/hostName", "'a'", Some("unknown field \"spec.hostName\"")),
        ("/spec/hostname", "1", Some("spec.hostname: expected string")),
        ("/spec/priority", "3.0", None),
        ("/spec/priority", "3.5", Some("spec.priority: expected integer")),
        ("/spec/containers/-1/resources", "{'limits': {'cpu': 'a lot'}}", Some("expected a quantity")),
    ] {
        let patch = format!("[JSONPatch{{op: 'add', path: '{path}', value: {value}}}]");
        let policy = format!(
            "failurePolicy: Ignore, mutations: [{{patchType: JSONPatch, jsonPatch: {{expression: {patch:?}}}}}]"
        );
        let pod = json!({"spec": {"future": 1, "containers": [{"name": "a"}]}});
        let (verdict, _) = decide(&file("Mutating", &policy, ""), Part::All, ("", "Pod"), pod);
        match (verdict.denials.first(), denial) {
            (Some((_, found)), Some(denial)) => assert!(found.message.contains(denial), "{found:?}"),
            (found, denial) => {
                assert_eq!((found, denial, verdict.label()), (None, None, "patched"), "{path}")
            }
        }
    }
}

#[test]
fn managed_fields_are_read_if_any_part_of_a_policy_may_touch_them() {
    let sound = "validations: [{expression: 'has(object.spec)'}]";
    let all = "'string(size(object.metadata))'";
    for (policy, expected) in [
        (sound.to_owned(), false),
        ("validations: [{expression: 'size(object.metadata) > 0'}]".to_owned(), true),
        (format!("validations: [{{expression: 'true', messageExpression: {all}}}]"), true),
        (format!("{sound}, variables: [{{name: a, expression: {all}}}]"), true),
        (format!("{sound}, matchConditions: [{{name: a, expression: 'oldObject == null'}}]"), true),
        (format!("{sound}, auditAnnotations: [{{key: a, valueExpression: {all}}}]"), true),
    ] {
        let policies = load(&validating(&policy, "validationActions: [Deny]")).unwrap();
        assert_eq!(
            [false, true].map(|side| policies.may_touch_managed_fields(side)),
            [expected, false],
            "{policy}"
        );
    }
    let policies =
        load(&file("Mutating", &format!("{LABEL}, variables: [{{name: a, expression: {all}}}]"), ""))
            .unwrap();
    assert_eq!([false, true].map(|side| policies.may_touch_managed_fields(side)), [false, true]);
}
