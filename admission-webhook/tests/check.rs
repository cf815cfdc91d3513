//! `podpath-webhook check`, as a user runs it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const POD: &str =
    "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers: [{name: a, image: nginx}]\n";
const CRON_JOB: &str = "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: nightly, namespace: jobs}\n\
    spec: {jobTemplate: {spec: {template: {spec: {hostPID: yes, containers: [{name: a, image: b}]}}}}}\n";
const ROLLOUT: &str = "apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: api}\n\
    spec: {template: {spec: {hostPID: true, containers: [{name: a, image: b}]}}}\n";
const EXAMPLES: &str = concat!("--policies=", env!("CARGO_MANIFEST_DIR"), "/policies");

/// The exit code, and what it printed: standard output, then standard error.
fn check(arguments: &[&str], input: impl AsRef<[u8]>) -> anyhow::Result<(Option<i32>, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_podpath-webhook"));
    let mut child = command
        .arg("check")
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    // It may end without reading.
    _ = child.stdin.take().map(|mut pipe| pipe.write_all(input.as_ref()));
    let output = child.wait_with_output()?;
    Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

#[test]
fn the_exit_code_and_the_text_tell_the_verdict() {
    let labelled = format!(
        "{POD}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: default, labels: {{podpath.dev/enforce: restricted}}}}}}"
    );
    for (flags, input, code, text) in [
        (&[][..], POD, 0, "1 allowed, 0 denied"),
        (
            &["--level=restricted"],
            POD,
            1,
            "<stdin>: Pod default/web: denied by PodSecurity/allowPrivilegeEscalation,",
        ),
        (
            &["--level=restricted:v1.0"],
            POD,
            1,
            "denied by PodSecurity/runAsNonRoot: violates PodSecurity \"restricted:v1.0\"",
        ),
        (
            &["--level=restricted", "--namespace-label=podpath.dev/fill=restricted", "--diff"],
            POD,
            0,
            "runAsNonRoot: true",
        ),
        (&[], &labelled, 1, "restricted:latest"),
        (&[], CRON_JOB, 1, "CronJob jobs/nightly: denied by PodSecurity/hostNamespaces"),
        (&[EXAMPLES], CRON_JOB, 1, "denied by ValidatingAdmissionPolicy/pinned-images"),
        (&[], &CRON_JOB.replace("nightly", "\"a\\e[2J\""), 1, r"jobs/a\u001b[2J"),
        (&["--level=strict"], POD, 2, "not privileged, baseline or restricted"),
        (&["--policies=/no/such/folder"], POD, 2, "/no/such/folder"),
        (&["missing.yaml"], CRON_JOB, 2, "error: missing.yaml"),
        (&[], "# nothing\n", 2, "holds no object"),
        (&[], "a: b\n", 2, "document 1: not a Kubernetes object"),
        (&[], "a: [\n", 2, "not valid YAML"),
        (&[], &"[".repeat(100_000), 2, "not valid YAML"),
        (
            &[],
            &CRON_JOB.replace("yes", "'true'"),
            2,
            "spec.jobTemplate.spec.template.spec.hostPID: invalid type",
        ),
        (&[], &CRON_JOB.replace("batch/v1", "v1"), 2, "does not serve this kind"),
        (&[], &POD.replace("Pod", "pod"), 2, "does not serve this kind"),
        (&[], &POD.replace("containers", "container"), 2, "unknown field spec.container"),
        (&[], &POD.replace("[{name: a, image: nginx}]", "[]"), 2, "no containers"),
        (&[], &format!("{POD}hostPID: true"), 2, "unknown field hostPID"),
        (&[], &format!("{POD}  schedulingGroup: {{podGroupName: a}}"), 0, "1 allowed"),
        (
            &[],
            &POD.replace("nginx", "a, resources: {limits: {memory: 512MB}}"),
            2,
            "memory: invalid type, expected a quantity\n",
        ),
        (
            &[],
            &POD.replace("nginx", "a, env: [{name: a, value: 73914628}]"),
            2,
            "env[0].value: invalid type, expected string\n",
        ),
        (
            &[],
            &POD.replace("web", "\"a\\u202e\"").replace("nginx", "a, securityContext: {privileged: true}"),
            1,
            r"a\u202e",
        ),
        (&[], ROLLOUT, 1, "Rollout default/api: denied by PodSecurity/hostNamespaces"),
        (&[], &ROLLOUT.replace("true", "'yes'"), 2, "spec.template cannot be read as a pod"),
        (&[], &format!("[{}1]", "1,".repeat(3_000_000)), 2, "more than 3000000 keys and values"),
    ] {
        let (found, printed) = check(&[flags, &["-"]].concat(), input).unwrap();
        assert!(
            found == Some(code) && printed.contains(text),
            "{flags:?} gave {found:?}, not {text:?}: {printed}"
        );
    }
}

#[test]
fn files_are_read_as_people_and_tools_write_them() {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [{"name": "a"}]}});
    let helm = format!(
        "---\n# Source: a.yaml\n---\n# Source: b.yaml\n{POD}  volumes:\n  - {{name: v, secret: {{defaultMode: 0400}}}}\n  tolerations:\n---\n{POD}"
    );
    let untyped = json!({"spec": pod["spec"]});
    for input in [
        format!("\u{feff}{}", helm.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{helm}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{pod:#}\n{pod}").into(),
        json!({"apiVersion": "v1", "kind": "List", "items": [pod, pod]}).to_string().into(),
        json!({"apiVersion": "v1", "kind": "PodList", "items": [untyped, untyped]}).to_string().into(),
    ] {
        assert_eq!(
            check(&["-"], &input).unwrap(),
            (Some(0), "2 allowed, 0 denied\n".into()),
            "{}",
            input.escape_ascii()
        );
    }
}

#[test]
fn a_folder_is_reported_in_json() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("jobs")).unwrap();
    for (name, text) in
        [("jobs/a.yml", CRON_JOB), ("pod.yaml", POD), ("README.md", "# a"), (".hidden.yaml", "[")]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let flags = [
        "-o",
        "json",
        "--namespace-label=podpath.dev/scheduler=rust-scheduler",
        folder.path().to_str().unwrap(),
    ];
    let (code, printed) = check(&flags, "").unwrap();
    let report: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(
        (code, &report["allowed"], &report["results"][0]["denials"][0]["rule"]),
        (Some(1), &json!(false), &json!("PodSecurity/hostNamespaces"))
    );
    let patch = json!([{"op": "replace", "path": "/spec/schedulerName", "value": "rust-scheduler"}]);
    let expected = json!({
        "file": folder.path().join("pod.yaml"), "kind": "Pod", "namespace": "default", "name": "web",
        "allowed": true, "denials": [], "warnings": [], "mutations": [{"kind": "Pod", "patch": patch}],
    });
    assert_eq!(report["results"][1], expected);
}

/// A policy for new objects of one resource, and its binding.
fn policy(kind: &str, resource: &str, mut spec: Value) -> String {
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]});
    spec["matchConstraints"] = json!({"resourceRules": [rule]});
    let object = |kind: String, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": resource}, "spec": spec});
    let binding =
        json!({"policyName": resource, "validationActions": (kind == "Validating").then_some(["Deny"])});
    let binding = object(format!("{kind}AdmissionPolicyBinding"), binding);
    format!("{}\n{binding}\n", object(format!("{kind}AdmissionPolicy"), spec))
}

#[test]
fn nothing_passes_in_silence() {
    let validating =
        |resource, source| policy("Validating", resource, json!({"validations": [{"expression": source}]}));
    let applying = |resource, source| {
        let mutation =
            json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": source}});
        policy("Mutating", resource, json!({"mutations": [mutation]}))
    };
    let labelled = |level| {
        let labels = format!("{{pod-security.kubernetes.io/enforce: {level}}}");
        format!(
            "{POD}  hostPID: true\n---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: default, labels: {labels}}}}}"
        )
    };
    let exemption = "{apiVersion: podpath.dev/v1alpha1, kind: PodSecurityExemption, metadata: {name: a}, spec: {checks: [hostPorts], namespaces: [a]}}";
    let lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: a}}";
    let autoscaler = "{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a}}";
    let ranged = format!(
        "{POD}---\n{{apiVersion: v1, kind: LimitRange, metadata: {{name: a}}, spec: {{limits: [{{type: Container, max: {{cpu: 1}}}}]}}}}"
    );
    let widget = "{apiVersion: a.example/v1, kind: Widget, metadata: {name: a}, spec: {}}";
    let schema = "{type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}";
    let defined = format!(
        "{widget}\n---\n{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: w}}, \
         spec: {{group: a.example, names: {{kind: Widget, plural: widgets}}, versions: [{{name: v1, schema: {{openAPIV3Schema: {schema}}}}}]}}}}"
    );
    let tokenless = format!(
        "{POD}---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: default}}, automountServiceAccountToken: false}}"
    );
    let has_token = validating("pods", "object.spec.volumes.all(v, v.name.startsWith('kube-api-access-'))");
    let asks = validating("pods", "authorizer.path('/').check('get').allowed()");
    let misspelt = applying("widgets", "Object{spec: Object.spec{sise: 1}}");
    for (policies, input, code, text) in [
        (String::new(), POD, 2, "error: nothing is enforced"),
        (exemption.to_owned(), POD, 0, "1 allowed"),
        (
            exemption.to_owned(),
            &secret.replace("password: a", "password: 48e1207"),
            2,
            ": a word at line 1 reads",
        ),
        (
            policy("Validating", "pods", json!({"validations": [{"expression": "true", "message": "a\nb"}]})),
            POD,
            2,
            "must be one line",
        ),
        (validating("secrets", "false"), lease, 0, "warning: nothing is enforced"),
        (validating("secrets", "false"), &format!("{POD}  hostPID: true"), 1, "baseline:latest"),
        (validating("secrets", "!('password' in object.data)"), secret, 1, "failed expression"),
        (
            validating("pods", "has(object.metadata.ownerReferences)"),
            &CRON_JOB.replace("yes", "no"),
            0,
            "1 allowed",
        ),
        (validating("pods", "has(object.spec.containers[0].resources.limits)"), &ranged, 0, "2 allowed"),
        (validating("indices", "false"), &widget.replace("Widget", "Index"), 2, "may be this kind's plural"),
        (
            validating("horizontalpodautoscalers", "false")
                .replace(r#""apiVersions":["*"]"#, r#""apiVersions":["v2"]"#),
            autoscaler,
            2,
            "a policy is for v2",
        ),
        (
            validating("secrets", "false"),
            &labelled("restricted"),
            1,
            "violates PodSecurity \"restricted:latest\"",
        ),
        (validating("secrets", "false"), &labelled("privileged"), 0, "2 allowed"),
        (validating("leases", "false"), lease, 1, "denied by ValidatingAdmissionPolicy/leases"),
        (has_token.clone(), POD, 0, "1 allowed"),
        (has_token, &tokenless, 1, "no such key: volumes"),
        (asks.clone(), POD, 2, "0 allowed, 0 denied; 1 not judged by every policy"),
        (
            asks + &validating("leases", "false"),
            &format!("{POD}---\n{lease}"),
            1,
            "not judged by ValidatingAdmissionPolicy/pods",
        ),
        (
            applying("pods", "Object{spec: Object.spec{hostName: 'a'}}"),
            POD,
            1,
            ".spec.hostName: field not declared in schema",
        ),
        (misspelt.clone(), widget, 2, "are not checked: the schema of Widget is not known"),
        (misspelt, &defined, 1, ".spec.sise: field not declared in schema"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("policies.yaml"), &policies).unwrap();
        for overlay in ["base", "production"] {
            std::fs::create_dir(folder.path().join(overlay)).unwrap();
            std::fs::write(folder.path().join(overlay).join("kustomization.yaml"), "resources: [..]")
                .unwrap();
        }
        let (found, printed) = check(&["--policies", folder.path().to_str().unwrap(), "-"], input).unwrap();
        assert!(
            found == Some(code) && printed.contains(text),
            "{policies} gave {found:?}, not {text:?}: {printed}"
        );
    }
}
