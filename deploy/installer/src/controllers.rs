//! Refusing to take our controllers away while stock's are off.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::ResourceExt;
use podpath_client::api::{Client, Error, Request};
use podpath_client::stock_probe;
use podpath_objects::names::ALLOW_REMOVAL_ANNOTATION;
use podpath_objects::object::Kind;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::release::{Release, insist};

const DAEMON_SET: &str = "podpath-controllers";
/// A kube-controller-manager that has just been restarted with its controllers must first wait out its old Lease.
const PATIENCE: Duration = Duration::from_secs(40);
const POLL: Duration = Duration::from_millis(500);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Probe {
    metadata: Fields,
    spec: Fields,
    status: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    generation: i64,
    min_ready_seconds: i32,
    observed_generation: i64,
}

/// `probe_namespace` is that of the controllers' Lease, where ours leave the probes alone.
pub(crate) async fn ensure_stock_runs(release: &Release, probe_namespace: &str) -> Result<()> {
    let daemon_sets = release.api::<DaemonSet>();
    let Some(ours) = insist(async || daemon_sets.get_opt(DAEMON_SET).await).await? else { return Ok(()) };
    if ours.annotations().get(ALLOW_REMOVAL_ANNOTATION).is_some_and(|value| value == "true") {
        tracing::warn!("{ALLOW_REMOVAL_ANNOTATION} is set, so the controllers go whether or not stock's run");
        return Ok(());
    }
    let client = &release.client;
    let both = async {
        until_answered(client, Kind::DEPLOYMENT, probe_namespace, &stock_probe::deployment()).await?;
        until_answered(client, Kind::REPLICA_SET, probe_namespace, &stock_probe::replica_set()).await
    };
    let Ok(answered) = timeout(PATIENCE, both).await else {
        bail!(
            "this would leave the cluster with no Deployment controller, so nothing was changed. Take \
             -deployment-controller and -replicaset-controller out of kube-controller-manager's --controllers flag, \
             and run the same command again. If `helm history` now ends in a failed or pending revision, first delete \
             that revision's Secret, or Helm will leave these controllers behind. To go on without them, first run: \
             kubectl annotate --namespace {} daemonset/{DAEMON_SET} {ALLOW_REMOVAL_ANNOTATION}=true",
            release.namespace
        );
    };
    answered.context("cannot find out whether stock's controllers run")
}

async fn until_answered(
    client: &Client,
    kind: Kind,
    namespace: &str,
    probe: &impl Serialize,
) -> Result<(), Error> {
    let path = kind.path(namespace, stock_probe::NAME);
    let read = Request::get(path.clone());
    // An old answer proves nothing, so the probe gets a new generation.
    let posed: Probe = match client.fetch::<Probe>(&read).await {
        Err(error) if error.is_not_found() => {
            client.fetch(&Request::create(kind.collection(namespace), probe)).await?
        }
        found => {
            let other = i32::from(found?.spec.min_ready_seconds == 0);
            client.fetch(&Request::merge_patch(path, &json!({"spec": {"minReadySeconds": other}}))).await?
        }
    };
    while client.fetch::<Probe>(&read).await?.status.observed_generation < posed.metadata.generation {
        sleep(POLL).await;
    }
    Ok(())
}
