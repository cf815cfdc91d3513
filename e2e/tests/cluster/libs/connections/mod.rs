//! Whatever connects with kubectl connects with the plugin and with a daemon. All three run on the control plane.

mod certificates;
mod credential_plugins;
mod kubeconfigs;
mod proxies;
mod retries;
mod secrets;

use anyhow::{Result, ensure};
use podpath_e2e::cluster::Cluster;
use podpath_e2e::host::{binary, write_private};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{merged, text};
use serde_json::{Value, json};

const LOOPBACK: &str = "https://127.0.0.1:6443";
/// The same apiserver, at an address that a proxy in the environment applies to.
const REMOTE: &str = "https://172.30.0.1:6443";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Program {
    Kubectl,
    Plugin,
    Daemon,
}

const PROGRAMS: [Program; 3] = [Program::Kubectl, Program::Plugin, Program::Daemon];

/// The files and variables of one user.
#[derive(Clone, Default)]
struct Case {
    name: &'static str,
    /// In the home folder, where the programs run.
    files: Vec<(&'static str, String)>,
    variables: Vec<String>,
}

impl Case {
    /// With `kubeconfig` in its usual place.
    fn new(name: &'static str, kubeconfig: impl ToString) -> Self {
        Self { name, files: vec![(".kube/config", kubeconfig.to_string())], variables: Vec::new() }
    }

    fn file(mut self, path: &'static str, content: impl ToString) -> Self {
        self.files.push((path, content.to_string()));
        self
    }

    fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push(format!("{name}={value}"));
        self
    }

    /// Whether `program` got an answer that needs the admin's rights, and what it printed.
    async fn run(&self, cluster: &Cluster, program: Program) -> Result<(bool, String)> {
        let label = format!("{program:?}-{}", self.name.replace(|c: char| !c.is_alphanumeric(), "-"));
        let home = cluster.file(&label);
        for (path, content) in &self.files {
            write_private(&home.join(path), content)?;
        }
        let (path, arguments, proof) = match program {
            Program::Kubectl => (cluster.tools().program("kubectl"), "get node absent", "(NotFound)"),
            Program::Plugin => (binary("kubectl-podpath")?, "why absent", "\"absent\" not found"),
            Program::Daemon => (binary("podpath-node")?, "--node-name=absent", "there is no node called"),
        };
        let mut words =
            vec!["env".to_owned(), format!("--chdir={}", home.display()), format!("HOME={}", home.display())];
        words.extend(self.variables.iter().cloned());
        words.push(path.display().to_string());
        words.extend(arguments.split(' ').map(String::from));
        let sandbox = cluster.sandbox();
        sandbox.start(cluster.control(), &label, &words)?;
        let outcome = eventually("it has an answer, or gives up", async || {
            let has_ended = sandbox.exit_status(&label)?.is_some();
            let log = sandbox.log(&label)?;
            ensure!(has_ended || log.contains(proof), "{log}");
            Ok((log.contains(proof), log))
        });
        let outcome = outcome.await;
        sandbox.kill(&label)?;
        Ok(outcome.unwrap_or_else(|error| (false, format!("{error:#}"))))
    }
}

async fn assert_all_connect(cluster: &Cluster, cases: impl IntoIterator<Item = Case>) -> Result<()> {
    let mut failures = Vec::new();
    for case in cases {
        for program in PROGRAMS {
            let (has_connected, log) = case.run(cluster, program).await?;
            if !has_connected {
                failures.push(format!("{}: {program:?}: {}", case.name, log.trim()));
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// What the admin's own kubeconfig holds.
struct Admin {
    token: String,
    authority: String,
}

impl Admin {
    fn of(cluster: &Cluster) -> Result<Self> {
        let own: Value = serde_json::from_slice(&std::fs::read(cluster.file("kubeconfig"))?)?;
        Ok(Self {
            token: text(&own["users"][0]["user"]["token"]).to_owned(),
            authority: text(&own["clusters"][0]["cluster"]["certificate-authority-data"]).to_owned(),
        })
    }

    /// A kubeconfig that works, with `cluster` and `user` merged in. A null takes a field away.
    fn kubeconfig(&self, cluster: Value, user: Value) -> Value {
        let cluster =
            merged(json!({"server": LOOPBACK, "certificate-authority-data": self.authority}), cluster);
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": merged(json!({"token": self.token}), user)}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        })
    }

    fn with_cluster(&self, cluster: Value) -> Value {
        self.kubeconfig(cluster, json!({}))
    }

    /// With `user` in place of the token.
    fn with_user(&self, user: Value) -> Value {
        self.kubeconfig(json!({}), merged(json!({"token": null}), user))
    }

    /// With the token on line 13.
    fn yaml(&self) -> String {
        let Self { token, authority } = self;
        format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: x\n\
             clusters:\n- name: c\n  cluster: {{server: '{LOOPBACK}', certificate-authority-data: {authority}}}\n\
             contexts:\n- name: x\n  context: {{cluster: c, user: u}}\n\
             users:\n- name: u\n  user:\n    token: {token}\n"
        )
    }
}

/// A user whose credential plugin is this shell script.
fn exec(script: &str) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "sh", "args": ["-c", script], "env": null}})
}

fn credential(status: Value) -> Value {
    json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": status})
}
