//! What a broken kubeconfig makes us print.

use anyhow::ensure;
use podpath_e2e::cluster::{self, Spec};
use serde_json::json;

use super::{Admin, Case, Program, credential, exec};

#[test]
fn an_error_names_its_cause_and_no_secret() {
    cluster::test(Spec::default(), async |cluster| {
        const SECRET: &str = "hunter2";
        let admin = Admin { token: SECRET.to_owned(), ..Admin::of(cluster)? };
        let good = admin.yaml();
        let user = |name, user| Case::new(name, admin.with_user(user));
        let answer = credential(json!({"token": SECRET})).to_string();
        let key_at = |path| json!({"client-certificate-data": admin.authority, "client-key": path});
        let proxy = |name, url: String| Case::new(name, admin.with_cluster(json!({"proxy-url": url})));
        let cases = [
            (Case::new("indented too far", format!("{good}      as: a\n")), "at line 14"),
            (Case::new("indented too little", format!("{good}   as: a\n")), "at line 14"),
            (Case::new("an alias", good.replace("token: ", "token: *")), "at line 13"),
            (Case::new("no key", good.replace("token: ", "")), "users[0].user"),
            (Case::new("only a token", SECRET), "not a kubeconfig"),
            (user("a list", json!({"token": [SECRET]})), "users[0].user.token"),
            (user("two lines", json!({"token": format!("{SECRET}\nmore")})), "line break"),
            (user("a token for a path", json!({"tokenFile": SECRET})), "tokenFile"),
            (user("a key for a path", key_at(SECRET)), "client-key"),
            (
                user("a broken key", key_at("key")).file(".kube/key", format!("-----BEGIN {SECRET}\n")),
                "client-key",
            ),
            (
                user("a plugin that fails", exec("cat answer; exit 3")).file("answer", &answer),
                "exit status: 3",
            ),
            (
                user("a plugin's half answer", exec("cat answer"))
                    .file("answer", &answer[..answer.len() - 1]),
                "ExecCredential",
            ),
            (proxy("another scheme", format!("ftp://me:{SECRET}@127.0.0.1:1")), "scheme"),
            (proxy("no URL", format!("http://me:{SECRET} @127.0.0.1:1")), "proxy-url"),
        ];
        let mut failures = Vec::new();
        for (case, cause) in cases {
            for program in [Program::Plugin, Program::Daemon] {
                let (_, log) = case.run(cluster, program).await?;
                if log.contains(SECRET) || !log.contains(cause) {
                    failures.push(format!("{}: {program:?}: {}", case.name, log.trim()));
                }
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    });
}
