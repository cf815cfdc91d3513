//! Using a running cluster, as its admin.

use std::process::Stdio;

use anyhow::{Context, Result};
use podpath_client::api::{Client, Request};
use podpath_objects::object::Kind;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::credentials::kubeconfig;
use super::{Cluster, Stage};
use crate::host::{stdout_of, write_private};
use crate::proxy::{Fault, Proxy};

impl Cluster {
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// For kube's typed `Api`.
    pub fn kube(&self) -> kube::Client {
        self.kube.clone()
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.client.fetch(&Request::get(path.to_owned())).await?)
    }

    /// Every object of `kind` in `namespace`, or in the whole cluster if that is empty.
    pub async fn list(&self, kind: Kind, namespace: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(&kind.collection(namespace)).await?["items"].take())?)
    }

    pub async fn create(&self, kind: Kind, namespace: &str, object: &Value) -> Result<Value> {
        Ok(self.client.fetch(&Request::post(kind.collection(namespace), object)).await?)
    }

    /// Makes a namespace, unless it exists, that takes pods even without a controller manager.
    pub async fn create_namespace(&self, name: &str, labels: Value) -> Result<()> {
        self.create_unless_present(Kind::NAMESPACE, "", json!({"name": name, "labels": labels})).await?;
        self.add_service_account(name).await
    }

    pub(super) async fn add_service_account(&self, namespace: &str) -> Result<()> {
        let kind = Kind::SERVICE_ACCOUNT;
        self.create_unless_present(kind, namespace, json!({"name": "default"})).await
    }

    async fn create_unless_present(&self, kind: Kind, namespace: &str, metadata: Value) -> Result<()> {
        match self
            .client
            .send(&Request::post(kind.collection(namespace), &json!({"metadata": metadata})))
            .await
        {
            Err(error) if !error.is_already_exists() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The stock `kubectl` or `helm`, set to this cluster and to nothing of the user's.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.tools.program(name));
        command
            .env_clear()
            .env("KUBECONFIG", self.credentials.admin_kubeconfig())
            .env("HOME", self.file("home"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    /// Runs kubectl, and returns what it printed.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        stdout_of(
            &format!("kubectl {}", arguments.join(" ")),
            self.tool("kubectl").args(arguments).output().await?,
        )
    }

    /// As [`Cluster::kubectl`], for arguments that have no space in them.
    pub async fn kubectl_line(&self, line: &str) -> Result<String> {
        self.kubectl(&line.split(' ').collect::<Vec<_>>()).await
    }

    /// The sum of the samples of `name` that have all of `labels`, from a stage on the control plane.
    pub fn metric_of(&self, stage: Stage, name: &str, labels: &[&str]) -> Result<f64> {
        Ok(metric(&self.control().http_get(stage.admin_port(), "/metrics")?, name, labels))
    }

    /// Applies YAML or JSON documents.
    pub async fn apply(&self, documents: &str) -> Result<()> {
        let arguments = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"];
        let mut kubectl = self.tool("kubectl").args(arguments).stdin(Stdio::piped()).spawn()?;
        kubectl.stdin.take().context("no pipe")?.write_all(documents.as_bytes()).await?;
        stdout_of("kubectl apply", kubectl.wait_with_output().await?).map(drop)
    }

    /// A proxy to the apiserver, with the admin's rights, that does to each request what `rule` says.
    pub fn proxy(
        &self,
        rule: impl Fn(&http::request::Parts) -> Fault + Send + Sync + 'static,
    ) -> Result<Proxy> {
        Proxy::start(self.kube(), self.control(), rule)
    }

    /// The `--kubeconfig=` flag that sends a daemon on the control plane through `proxy`.
    pub fn kubeconfig_flag(&self, proxy: &Proxy) -> Result<String> {
        let path = self.file(&format!("proxy-{}.kubeconfig", proxy.inside().port()));
        write_private(&path, kubeconfig(json!({"server": format!("http://{}", proxy.inside())}), json!({})))?;
        Ok(super::control_plane::path_flag("kubeconfig", &path))
    }
}

/// The sum of the samples of `name` in a `/metrics` text that have all of `labels`, such as `code="OK"`.
pub fn metric(text: &str, name: &str, labels: &[&str]) -> f64 {
    let samples =
        text.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with(['{', ' ']));
    let chosen = samples.filter(|sample| labels.iter().all(|label| sample.contains(label)));
    chosen.filter_map(|sample| sample.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}
