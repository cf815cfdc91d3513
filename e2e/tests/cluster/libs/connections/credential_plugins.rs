//! Credential plugins: which may run, what they are told, and when they run again.

use anyhow::ensure;
use podpath_client::api::{Client, Limits, Request, kube_client, load_kubeconfig};
use podpath_daemon::Metrics;
use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::wait::PATIENCE;
use podpath_objects::json::merged;
use serde_json::{Value, json};

use super::{Admin, Case, Program, credential, exec};

#[test]
fn a_plugin_is_run_as_kubectl_runs_it() {
    cluster::test(Spec::default(), async |cluster| {
        let admin = Admin::of(cluster)?;
        let answer = credential(json!({"token": admin.token}));
        let with = |name, settings| {
            let user = merged(exec("echo $KUBERNETES_EXEC_INFO >&2; cat answer"), json!({"exec": settings}));
            Case::new(name, admin.with_user(user)).file("answer", &answer).variable("PATH", "/usr/bin")
        };
        let kuberc = |name, policy: &str| {
            let header =
                "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy:";
            with(name, json!({})).file(".kube/kuberc", format!("{header} {policy}"))
        };
        let allowing =
            |name, entry| kuberc(name, &format!("Allowlist\ncredentialPluginAllowlist: [{entry}]"));
        for (case, connects, words) in [
            (kuberc("deny all", "DenyAll"), false, "does not allow the credential plugin sh"),
            (kuberc("turned off", "DenyAll").variable("KUBERC", "off"), true, ""),
            (kuberc("misspelt", "Deny"), false, "credentialPluginPolicy"),
            (allowing("by name", "{name: sh}"), true, ""),
            (allowing("by path", "{command: /usr/bin/sh}"), true, ""),
            (allowing("another", "{command: /opt/sh}"), false, "does not allow"),
            (with("never", json!({"interactiveMode": "Never"})), true, "ExecCredential"),
            (with("no terminal", json!({"interactiveMode": "IfAvailable"})), true, r#""interactive":false"#),
            (with("always", json!({"interactiveMode": "Always"})), false, "needs a terminal"),
            (
                with("absent", json!({"command": "absent", "installHint": "Ask IT"})),
                false,
                "absent is not installed. Ask IT",
            ),
        ] {
            let (has_connected, log) = case.run(cluster, Program::Plugin).await?;
            ensure!(has_connected == connects && log.contains(words), "{}: {log}", case.name);
        }

        let [file, kubeconfig] = ["answer", "by-plugin"].map(|name| cluster.file(name));
        let own: Value = serde_json::from_slice(&std::fs::read(cluster.file("kubeconfig"))?)?;
        let user = merged(exec(&format!("cat {file:?}")), json!({"token": null}));
        std::fs::write(
            &kubeconfig,
            admin.kubeconfig(own["clusters"][0]["cluster"].clone(), user).to_string(),
        )?;
        let give = |status| std::fs::write(&file, credential(status).to_string());
        give(json!({"token": "revoked"}))?;
        let kube = kube_client(load_kubeconfig(Some(&kubeconfig), None).await?, "test")?;
        let client = Client::new(kube, Limits { concurrency: 1, deadline: PATIENCE }, &Metrics::default());
        let refusal =
            async || client.send(&Request::get("/api/v1/nodes".into())).await.err().map(|error| error.code());

        // It runs again after a 401 and at expiry, and not otherwise.
        give(json!({"token": admin.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}))?;
        assert_eq!([refusal().await, refusal().await], [Some(Some(401)), None]);
        give(json!({"token": "revoked"}))?;
        assert_eq!(refusal().await, Some(Some(401)));
        give(json!({"token": admin.token}))?;
        assert_eq!(refusal().await, None);
        give(json!({"token": "revoked"}))?;
        assert_eq!(refusal().await, None);
        Ok(())
    });
}
