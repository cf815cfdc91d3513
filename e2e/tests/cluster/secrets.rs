//! A marker in each place where a pod can hold a secret, and a failure at each step. No span or log may have it.

use anyhow::ensure;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::json::merged;
use podpath_objects::span::{DIRECTORY, Span, Step};
use serde_json::{Value, json};

const MARKER: &str = "hush7f3a";
/// Its message quotes the pod's variables.
const POLICY: &str = "---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: quoting}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: \"object.spec.containers[0].name != 'denied'\", messageExpression: 'string(object.spec.containers[0].env[0].value)'}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: quoting},
 spec: {policyName: quoting, validationActions: [Deny]}}";

/// A Deployment whose container is `base` with `container` laid over it.
fn deployment(name: &str, container: Value, pod: Value) -> String {
    let from_secret = json!({"secretKeyRef": {"name": "secret", "key": "password"}});
    let base = json!({
        "name": name,
        "image": "busybox",
        "command": ["sleep", "inf"],
        "env": [{"name": "PLAIN", "value": MARKER}, {"name": "PASSWORD", "valueFrom": from_secret}],
        "envFrom": [{"secretRef": {"name": "secret"}}],
    });
    let spec = json!({
        "containers": [merged(base, container)],
        "schedulerName": "rust-scheduler",
        "imagePullSecrets": [{"name": "login"}],
        "volumes": [{"name": "secret", "secret": {"secretName": "secret"}}, {"name": "empty", "emptyDir": {}}],
    });
    let metadata = json!({"labels": {"app": name}, "annotations": {"token": MARKER}});
    let template = json!({"metadata": metadata, "spec": merged(spec, pod)});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

#[test]
fn no_span_or_log_holds_a_value_from_a_secret_or_a_variable() {
    cluster::test(Spec { nodes: 1, spans: true, ..Spec::full() }, async |cluster| {
        let node = &cluster.nodes()[0];
        let policies = cluster.file("policies.yaml");
        std::fs::write(&policies, POLICY)?;
        std::fs::write(node.path("/etc/shim.yaml"), "audit: {path: /var/log/audit.jsonl}")?;
        let debug = "--log-level=debug";
        cluster
            .start_stage_with(Stage::Webhook, &[debug, &format!("--policies={}", policies.display())])
            .await?;
        cluster.start_stage_with(Stage::Shim, &[debug, "--config=/etc/shim.yaml"]).await?;
        for stage in [Stage::Controllers, Stage::Scheduler, Stage::Cni] {
            cluster.start_stage_with(stage, &[debug]).await?;
        }
        cluster
            .kubectl_line(&format!("create secret generic secret --from-literal=password={MARKER}"))
            .await?;
        let login =
            format!("--docker-server=a.example --docker-username={MARKER} --docker-password={MARKER}");
        cluster.kubectl_line(&format!("create secret docker-registry login {login}")).await?;

        let failing = json!({"exec": {"command": ["sh", "-c", format!("echo {MARKER} $PASSWORD; false")]}});
        let probe = merged(failing.clone(), json!({"periodSeconds": 1, "failureThreshold": 1}));
        let mount = json!({"name": "empty", "mountPath": "/proc/a", "subPathExpr": "$(PASSWORD)"});
        let sysctl =
            json!({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": MARKER}]}});
        let none = json!({});
        let quick = json!({"terminationGracePeriodSeconds": 0});
        let cases = [
            ("denied", none.clone(), &none, Step::PodCreate),
            ("sandbox", none.clone(), &sysctl, Step::Sandbox),
            ("pull", json!({"image": "a.example/private/busybox"}), &none, Step::ImagePull),
            ("command", json!({"command": ["mysql -p$(PASSWORD)"]}), &none, Step::ContainerStart),
            ("path", json!({"command": ["/$(PLAIN)"]}), &none, Step::ContainerStart),
            ("mount", json!({"volumeMounts": [mount]}), &none, Step::ContainerStart),
            (
                "nul",
                json!({"env": [{"name": "A", "value": format!("{MARKER}\0")}]}),
                &none,
                Step::ContainerStart,
            ),
            (
                "exit",
                json!({"command": ["sh", "-c", "echo $(PASSWORD) | tee /dev/termination-log; false"]}),
                &none,
                Step::ContainerRun,
            ),
            ("hook", json!({"lifecycle": {"postStart": failing}}), &quick, Step::ContainerRun),
            ("probe", json!({"livenessProbe": probe}), &quick, Step::ContainerRun),
        ];
        let unschedulable = deployment("pending", none.clone(), json!({"nodeSelector": {"no": "where"}}));
        let all =
            cases.iter().map(|(name, container, pod, _)| deployment(name, container.clone(), (*pod).clone()));
        cluster.apply(&all.chain([unschedulable]).collect::<String>()).await?;

        let mut written = eventually("each step has failed", async || {
            let files = node.path(DIRECTORY).read_dir()?.map(|file| std::fs::read_to_string(file?.path()));
            let text = files.collect::<Result<String, _>>()?;
            let failed: Vec<_> = text
                .lines()
                .filter_map(|line| Span::from_line(line.as_bytes()))
                .filter(|span| span.error.is_some())
                .collect();
            for (name, _, _, step) in &cases {
                ensure!(
                    failed.iter().any(|span| span.step == *step && span.subject.name.starts_with(name)),
                    "{name} has not: {failed:#?}"
                );
            }
            Ok(text)
        })
        .await?;
        written += &std::fs::read_to_string(node.path("/var/log/audit.jsonl"))?;
        for stage in Stage::ALL {
            let place = if matches!(stage, Stage::Shim | Stage::Cni) { "node1-" } else { "" };
            written += &cluster.sandbox().log(&format!("{place}{}", stage.program()))?;
        }
        written +=
            &cluster.kubectl_line("get events --field-selector reportingComponent=rust-scheduler").await?;
        assert_eq!(Vec::from_iter(written.lines().filter(|line| line.contains(MARKER))), [""; 0]);
        Ok(())
    });
}
