//! A kind cluster of the test's own, and the tools that act on it.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::chart::{NAMESPACE, checkout};
use crate::host;
use crate::host::stdout_of;
use crate::tools::Tools;
use crate::wait::eventually_blocking;

/// Dropping it deletes the cluster.
pub(super) struct KindCluster {
    pub name: String,
    /// Holds the kubeconfig, and is where commands run.
    pub folder: TempDir,
    tools: Tools,
}

impl KindCluster {
    /// Only names it.
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            name: format!("podpath-test-{:04x}", fastrand::u16(..)),
            folder: tempfile::tempdir()?,
            tools: Tools::ensure()?,
        })
    }

    /// A shell with the pinned kubectl, `helm` and `helm3`, our plugin, and nothing of the user's clusters.
    pub(super) fn command(&self, script: &str) -> Result<Command> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = [self.tools.conda().join("bin"), host::binaries_dir()?]
            .into_iter()
            .chain(std::env::split_paths(&path));
        let mut command = Command::new("bash");
        command.args(["-euo", "pipefail", "-c", script]).current_dir(self.folder.path());
        command
            .env("PATH", std::env::join_paths(folders)?)
            .env("CHECKOUT", checkout())
            .env("KIND_NAME", &self.name);
        for (variable, file) in
            [("KUBECONFIG", "kubeconfig"), ("KUBECACHEDIR", "cache"), ("HELM_CACHE_HOME", "helm")]
        {
            command.env(variable, self.folder.path().join(file));
        }
        command
            .env("HELM_NAMESPACE", NAMESPACE)
            .env("KUBE_PROXY_MODE", proxy_mode())
            .env("BIN", self.folder.path().join("bin"))
            .env("PROFILE", std::env::var("PROFILE").unwrap_or_else(|_| "quick".to_owned()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(command)
    }

    pub(super) fn sh(&self, script: &str) -> Result<String> {
        self.feed(script, "")
    }

    pub(super) fn feed(&self, script: &str, input: &str) -> Result<String> {
        let mut child = self.command(script)?.spawn()?;
        child.stdin.take().context("no pipe")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        stdout_of(script, output)
            .map(|text| text.trim_end().to_owned())
            .map_err(|error| anyhow::anyhow!("{error}\n{printed}"))
    }

    /// What a script that must fail has printed.
    pub(super) fn refusal(&self, script: &str) -> Result<String> {
        self.sh(&format!("if {script} 2>&1; then echo 'it succeeded' >&2; false; fi"))
    }

    pub(super) fn until(&self, script: &str) -> Result<String> {
        eventually_blocking("this succeeds", || self.sh(script))
    }

    pub(super) fn list(&self, what: &str) -> Result<Vec<Value>> {
        let mut list: Value = serde_json::from_str(&self.sh(&format!("kubectl get {what} -o json"))?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// The control plane first.
    pub(super) fn nodes(&self) -> Result<Vec<String>> {
        let nodes: Vec<_> =
            self.sh("kind get nodes --name $KIND_NAME | sort")?.lines().map(String::from).collect();
        ensure!(nodes.len() > 1, "the cluster has no workers");
        Ok(nodes)
    }

    pub(super) fn on(&self, node: &str, script: &str) -> Result<String> {
        self.feed(&format!("docker exec -i {node} bash -e"), script)
    }

    pub(super) fn on_each(&self, script: &str) -> Result<Vec<String>> {
        self.nodes()?.iter().map(|node| self.on(node, script)).collect()
    }

    /// How many kubelets run on the shim.
    pub(super) fn kubelets_on_shim(&self) -> Result<usize> {
        let commands =
            self.on_each("tr '\\0' ' ' </proc/$(systemctl show --value -p MainPID kubelet)/cmdline")?;
        Ok(commands.iter().filter(|command| command.contains("/run/podpath/cri.sock")).count())
    }

    /// Adds to `error` what someone would look at first.
    pub(super) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let look = "kubectl get nodes,pods -A -o wide; kubectl get events -A --field-selector type=Warning | tail -20; \
                    kubectl logs -n podpath-system -l app.kubernetes.io/name=podpath --all-containers --prefix --tail 6 --ignore-errors \
                    | grep -v '{\"span\"'";
        anyhow::anyhow!("{error:#}\n{}", self.sh(look).unwrap_or_else(|error| error.to_string()))
    }
}

/// kube-proxy's usual mode on kind's own node images. One that is assembled offline has `nft` alone.
pub(super) fn proxy_mode() -> String {
    let is_kinds_own = std::env::var("KIND_IMAGE").map_or(true, |image| image.contains("kindest/node"));
    let usual = if is_kinds_own { "iptables" } else { "nftables" };
    std::env::var("KUBE_PROXY_MODE").unwrap_or_else(|_| usual.to_owned())
}

impl Drop for KindCluster {
    fn drop(&mut self) {
        if let Err(error) = self.sh("kind delete cluster --name $KIND_NAME") {
            eprintln!("{error:#}");
        }
    }
}
