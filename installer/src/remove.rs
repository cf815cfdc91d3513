//! What must be undone before Helm deletes the release's objects. It may be run again after a failure.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use podpath_kit::api::Request;
use podpath_kit::daemon::parse_duration;
use podpath_kit::object::Kind;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{DAEMON_SET, POLL, Release, items, name, ready_status};

#[derive(clap::Args)]
pub struct Args {
    /// Delete the webhook configurations of this name
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,

    /// Delete this DaemonSet and wait for its pods to go, so that none installs again
    #[arg(long, value_name = "NAME")]
    daemon_set: Option<String>,

    /// Run this pod to its end on each Linux node, one after another
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<serde_json::Map<String, Value>>(text).map(Value::Object))]
    on_each_node: Option<Value>,

    /// How long each of those steps may take
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    patience: Duration,
}

fn delete(path: String, propagation: &str) -> Request {
    Request::new(Method::DELETE, path, json!({"propagationPolicy": propagation}).to_string())
}

pub async fn run(args: &Args, release: &Release) -> Result<()> {
    if let Some(name) = &args.webhook {
        for kind in ["validating", "mutating"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{name}");
            release.find(&delete(path, "Background")).await?;
        }
        tracing::info!("the webhook is unregistered");
    }
    if let Some(name) = &args.daemon_set {
        let path = DAEMON_SET.path(&release.namespace, name);
        release.find(&delete(path.clone(), "Foreground")).await?;
        let gone = async {
            while release.find(&Request::get(path.clone())).await?.is_some() {
                sleep(POLL).await;
            }
            anyhow::Ok(())
        };
        // A pod on a node that is down never goes. That node is named below.
        timeout(args.patience, gone).await.ok().transpose()?;
    }
    let Some(pod) = &args.on_each_node else { return Ok(()) };
    let nodes = release
        .ask(&Request::get(Kind::NODE.collection("")).query("labelSelector", "kubernetes.io/os=linux"))
        .await?;
    let mut failed = Vec::new();
    for node in items(&nodes["items"]) {
        match run_on(node, pod.clone(), release, args.patience).await {
            Ok(()) => tracing::info!(node = name(node), "done"),
            Err(error) => failed.push(format!("{}: {error:#}", name(node))),
        }
    }
    ensure!(
        failed.is_empty(),
        "run `podpath-cri-shim uninstall` on these nodes, then helm with --no-hooks: {}",
        failed.join("; ")
    );
    Ok(())
}

async fn run_on(node: &Value, mut pod: Value, release: &Release, patience: Duration) -> Result<()> {
    ensure!(ready_status(node) != "Unknown", "it cannot be reached");
    pod.get_mut("spec")
        .and_then(Value::as_object_mut)
        .context("the pod has no spec")?
        .insert("nodeName".into(), name(node).into());
    // Sent once, since a repeat would make a second pod.
    let made: Value =
        release.client.fetch(&Request::post(Kind::POD.collection(&release.namespace), &pod)).await?;
    let path = Kind::POD.path(&release.namespace, name(&made));
    let ended = async {
        loop {
            let status = release.ask(&Request::get(path.clone())).await?["status"].take();
            let said = status["containerStatuses"][0]["state"]["terminated"]["message"]
                .as_str()
                .or(status["message"].as_str());
            match status["phase"].as_str() {
                Some("Succeeded") => return Ok(()),
                Some("Failed") => bail!("{}", said.unwrap_or("its pod failed").trim()),
                _ => sleep(POLL).await,
            }
        }
    };
    let outcome =
        timeout(patience, ended).await.with_context(|| format!("its pod did not end within {patience:?}"));
    release.find(&delete(path, "Background")).await?;
    outcome?
}
