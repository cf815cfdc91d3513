//! kubectl's conventions.

use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::host;
use podpath_e2e::scheduling::pod;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::plugin::run;

#[test]
fn errors_name_what_is_missing_and_exit_with_2() {
    cluster::test(Spec::default(), async |cluster| {
        cluster.create(Kind::POD, "default", &pod("web", "1", json!({}))).await?;
        cluster.kubectl_line("create role pods --verb=get --resource=pods").await?;
        cluster.kubectl_line("create rolebinding pods --role=pods --user=tenant").await?;
        let file = |name, content| {
            let path = cluster.file(name);
            std::fs::write(&path, content).map(|()| format!("fit -f {}", path.display()))
        };
        for (words, complaint) in [
            ("why gone", "pods \"gone\" not found in the namespace \"default\""),
            ("trace -n other deploy web", "deployments.apps \"web\" not found in the namespace \"other\""),
            ("trace svc/web", "a Service has no rollout to draw"),
            ("why sekret/web", "the cluster has no kind \"sekret\""),
            ("trace secret/web", "\"secret\" is not a pod, Deployment"),
            ("why web -A", "cannot be combined with"),
            ("why -l =(", "found '=', expected"),
            ("trace deploy/web --as stranger", "User \"stranger\" cannot get resource \"deployments\""),
            ("why --as tenant", "User \"tenant\" cannot list resource \"pods\""),
            ("why web --scheduler-config /no/such/file", "/no/such/file"),
            ("why web --context nowhere", "nowhere"),
            ("why web --kubeconfig /no/such/file", "/no/such/file"),
            ("why web -o svg", "-o svg is for trace only"),
            ("fit --without-node gone", "there is no node \"gone\""),
            (
                &file(
                    "deep.yaml",
                    "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {resources: {cpu: 64}}}",
                )?,
                "unknown field spec.resources.cpu",
            ),
            (
                &file(
                    "label.yaml",
                    "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {nodeSelector: {disk: }}}",
                )?,
                "spec.nodeSelector.disk",
            ),
            (&file("broken.yaml", "a: [")?, "broken.yaml"),
            (
                &file("service.yaml", "{apiVersion: v1, kind: Service}")?,
                "no pod, and nothing that makes pods",
            ),
            (
                &file("odd.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: odd}, spec: 7}")?,
                "Pod \"odd\": spec: invalid type",
            ),
        ] {
            let (code, text) = run(cluster, words).await?;
            assert!(
                code == 2 && text.starts_with("error: ") && text.contains(complaint),
                "{words}: {code} {text}"
            );
        }

        let (_, text) = run(cluster, "why web --as tenant").await?;
        assert!(
            text.contains("Where web fits is not known") && text.contains("cannot list resource"),
            "{text}"
        );

        let (code, text) = run(cluster, "doctor --as tenant").await?;
        assert!(code == 2 && text.starts_with("Not judged: webhook"), "{text}");

        let folder = cluster.file("bin");
        std::fs::create_dir(&folder)?;
        for name in ["kubectl-podpath", "kubectl_complete-podpath"] {
            std::os::unix::fs::symlink(host::binary("kubectl-podpath")?, folder.join(name))?;
        }
        for (words, offers) in [
            ("tr", "trace\n:4\n"),
            ("why ", "web\n:4\n"),
            ("why po/", "po/web\n:4\n"),
            ("why -n kube-system ", ":4\n"),
            ("fit --wi", "--without-node\n:4\n"),
        ] {
            let mut kubectl = cluster.tool("kubectl");
            let output = kubectl
                .env("PATH", &folder)
                .args(["__complete", "podpath"])
                .args(words.split(' '))
                .output()
                .await?;
            assert_eq!(String::from_utf8(output.stdout)?, offers, "{words}");
        }
        Ok(())
    });
}
