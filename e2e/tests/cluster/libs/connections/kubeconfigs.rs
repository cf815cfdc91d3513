//! Kubeconfigs as people and tools write them.

use base64::prelude::*;
use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::proxy::Fault;
use podpath_objects::json::merged;
use serde_json::json;

use super::{Admin, Case, LOOPBACK, Program, assert_all_connect, credential, exec};

#[test]
fn the_files_that_kubectl_finds_and_merges_connect() {
    cluster::test(Spec::default(), async |cluster| {
        let admin = Admin::of(cluster)?;
        let good = admin.yaml();
        let listed =
            |name, list| Case::new(name, "not: [read").file("real", &good).variable("KUBECONFIG", list);
        let cases = [
            Case::new("the usual place", &good).variable("KUBECONFIG", ""),
            listed("a missing file", "missing:real"),
            listed("empty entries", ":real::real:"),
            listed("an empty file", "empty:real").file("empty", ""),
            listed("a blank current-context", "first:real")
                .file("first", "apiVersion: v1\nclusters: null\ncurrent-context: \"\"\npreferences: {}\n"),
            listed("the first file wins", "real:second").file("second", good.replace(&admin.token, "other")),
            listed("a context in another file", "first:real")
                .file("first", "current-context: z\ncontexts: [{name: z, context: {cluster: c, user: u}}]"),
            listed("paths from the file's folder", "sub/config")
                .file("sub/ca.crt", String::from_utf8(BASE64_STANDARD.decode(&admin.authority)?)?)
                .file("sub/token", &admin.token)
                .file(
                    "sub/config",
                    admin.kubeconfig(
                        json!({"certificate-authority-data": null, "certificate-authority": "ca.crt"}),
                        json!({"token": null, "tokenFile": "token"}),
                    ),
                ),
        ];
        assert_all_connect(cluster, cases).await
    });
}

#[test]
fn the_spellings_that_kubectl_takes_connect() {
    cluster::test(Spec::default(), async |cluster| {
        let admin = Admin::of(cluster)?;
        let good = admin.yaml();
        let token = &admin.token;
        let wrapped: Vec<_> = admin.authority.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
        let blanks = admin.kubeconfig(
            json!({"certificate-authority": "", "proxy-url": "", "tls-server-name": ""}),
            json!({"client-key-data": "", "client-certificate": "", "username": "", "password": "", "as": "", "tokenFile": ""}),
        );
        let contexts = json!([
            {"name": "x", "context": {"cluster": "c", "user": "u", "namespace": "", "extensions": [{"name": "tool"}]}},
            {"name": "half", "context": {"user": "u"}},
            {"context": {}},
        ]);
        // As `kubectl proxy` serves it.
        let plain = cluster.proxy(|_| Fault::None)?;
        let bare = json!({"server": plain.inside().to_string(), "certificate-authority-data": null});
        let by_plugin = credential(json!({"token": token}));
        let cases = [
            Case::new("saved on Windows", format!("\u{feff}{}", good.replace('\n', "\r\n"))),
            Case::new("a repeated key", format!("current-context: old\n{good}")),
            Case::new("no kind", good.replace("apiVersion: v1\nkind: Config\n", "")),
            Case::new("blank fields", blanks),
            Case::new(
                "unfinished contexts",
                merged(admin.with_cluster(json!({})), json!({"contexts": contexts})),
            ),
            Case::new(
                "wrapped base64",
                admin.with_cluster(json!({"certificate-authority-data": wrapped.join("\n") + "\n"})),
            ),
            Case::new("no scheme", admin.kubeconfig(bare, json!({"token": null}))),
            Case::new("a slash", admin.with_cluster(json!({"server": format!("{LOOPBACK}/")}))),
            Case::new(
                "a server name",
                admin.with_cluster(json!({"tls-server-name": "kubernetes.default.svc"})),
            ),
            Case::new(
                "no verification",
                admin.with_cluster(
                    json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}),
                ),
            ),
            Case::new("a token file from an editor", admin.with_user(json!({"tokenFile": "token"})))
                .file(".kube/token", format!("{token}\n")),
            Case::new(
                "a token file beside an old token",
                admin.with_user(json!({"tokenFile": "token", "token": "old"})),
            )
            .file(".kube/token", token),
            Case::new(
                "another user",
                admin.with_user(json!({"token": token, "as": "a", "as-groups": ["system:masters"]})),
            ),
            Case::new("a credential plugin", admin.with_user(exec("cat answer"))).file("answer", by_plugin),
        ];
        assert_all_connect(cluster, cases).await
    });
}

/// Each run may ask the user to log in.
#[test]
fn a_credential_plugin_runs_once() {
    cluster::test(Spec::default(), async |cluster| {
        let admin = Admin::of(cluster)?;
        let case = Case::new("once", admin.with_user(exec("echo logging in >&2; cat answer")))
            .file("answer", credential(json!({"token": admin.token})));
        let (has_connected, log) = case.run(cluster, Program::Plugin).await?;
        assert!(has_connected && log.matches("logging in").count() == 1, "{log}");
        Ok(())
    });
}
