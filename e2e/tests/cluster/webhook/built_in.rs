//! What the built-in admission lacks: filling in, default requests, routing and exemptions. And auditing.

use anyhow::ensure;
use podpath_e2e::admission::dry_run;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::webhook::{pod, try_create, until_pod, workload};

const EXEMPTION: &str = "
apiVersion: podpath.dev/v1alpha1
kind: PodSecurityExemption
metadata: {name: agent}
spec: {checks: [hostNamespaces], images: [agent:*], namespaces: [mended]}
";

#[test]
fn pods_are_mended_exempted_and_audited() {
    let folder = tempfile::tempdir().unwrap();
    let [audit_policy, audit_log, exemption] =
        ["audit.yaml", "audit.log", "exemption.yaml"].map(|name| folder.path().join(name));
    std::fs::write(
        &audit_policy,
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, namespaces: [audited]}]",
    )
    .unwrap();
    std::fs::write(&exemption, EXEMPTION).unwrap();
    let apiserver_flags = vec![
        format!("--audit-policy-file={}", audit_policy.display()),
        format!("--audit-log-path={}", audit_log.display()),
    ];
    cluster::test(Spec { apiserver_flags, ..Spec::default() }, async |cluster| {
        cluster.start_stage_with(Stage::Webhook, &[&format!("--policies={}", exemption.display())]).await?;
        let labels = json!({
            "podpath.dev/enforce": "restricted", "podpath.dev/fill": "restricted",
            "podpath.dev/default-requests": "true", "podpath.dev/scheduler": "rust-scheduler",
            // Stock agrees that the mended pod is restricted.
            "pod-security.kubernetes.io/warn": "restricted",
        });
        cluster.create_namespace("mended", labels).await?;
        let bare = pod(json!({}));
        let answer = until_pod(cluster, "mended", &bare, |answer| {
            answer.object["spec"]["schedulerName"] == "rust-scheduler"
        })
        .await?;
        assert_eq!(
            answer.object["spec"]["containers"][0]["resources"],
            json!({"requests": {"cpu": "100m", "memory": "128Mi"}})
        );
        assert!(
            matches!(&answer.warnings[..], [only] if only.starts_with("set runAsNonRoot on container \"main\"")),
            "{answer:?}"
        );
        let warnings = try_create(cluster, Kind::DEPLOYMENT, "mended", &workload(&bare)).await?.warnings;
        assert_eq!(
            warnings.len(),
            1,
            "only stock warns, since it does not know of the filling: {warnings:?}"
        );

        let mut debugged = cluster.create(Kind::POD, "mended", &bare).await?;
        debugged["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": "image"}]);
        let path = Kind::POD.path("mended", "pod") + "/ephemeralcontainers";
        let answer = dry_run(cluster, http::Method::PUT, &path, &debugged).await?;
        assert_eq!(
            answer.object["spec"]["ephemeralContainers"][0]["securityContext"]["runAsNonRoot"], true,
            "{answer:?}"
        );

        let mut on_host = pod(json!({"hostNetwork": true}));
        on_host["metadata"]["name"] = "agent".into();
        assert_eq!(try_create(cluster, Kind::POD, "mended", &on_host).await?.code, 403);
        on_host["spec"]["containers"][0]["image"] = "agent:1".into();
        assert_eq!(try_create(cluster, Kind::POD, "mended", &on_host).await?.denial, None);

        cluster.create_namespace("audited", json!({"podpath.dev/audit": "baseline"})).await?;
        eventually("the audit log has the violation", async || {
            let answer = try_create(cluster, Kind::POD, "audited", &on_host).await?;
            assert_eq!((answer.denial, answer.warnings), (None, vec![]));
            let annotation = r#""audit.podpath.dev/audit-violations":"would violate PodSecurity \"baseline:latest\": host namespaces"#;
            ensure!(std::fs::read_to_string(&audit_log)?.contains(annotation));
            Ok(())
        })
        .await
    });
}
