//! Refusing to take our controllers away while stock's are off.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::Api;
use podpath_client::api::{Client, Error, Request};
use podpath_client::stock_probe;
use podpath_objects::names::{CONTROLLERS, IGNORED_BY_ANNOTATION};
use podpath_objects::object::Kind;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::obstacle::{Obstacle, is_overridden};
use crate::release::Release;

/// Stock renews its Lease every 2 s.
const RENEWALS: usize = 2;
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
    annotations: BTreeMap<String, String>,
    generation: i64,
    min_ready_seconds: i32,
    observed_generation: i64,
}

/// `probe_namespace` is that of the controllers' Lease, where ours leave the probes alone.
pub(crate) async fn obstacle(release: &Release, probe_namespace: &str) -> Result<Option<Obstacle>> {
    let ours = release.find::<DaemonSet>(CONTROLLERS).await?;
    let Some(ours) = ours.filter(|ours| !is_overridden(ours)) else { return Ok(None) };
    let client = &release.client;
    let both = async {
        Ok::<_, Error>(
            is_answered(client, Kind::DEPLOYMENT, probe_namespace, &stock_probe::deployment()).await?
                && is_answered(client, Kind::REPLICA_SET, probe_namespace, &stock_probe::replica_set())
                    .await?,
        )
    };
    if timeout(PATIENCE, both)
        .await
        .unwrap_or(Ok(false))
        .context("cannot find out whether stock's controllers run")?
    {
        return Ok(None);
    }
    let obstacle = Obstacle {
        cause: "The cluster would have no Deployment controller.".to_owned(),
        remedy: "Take -deployment-controller and -replicaset-controller out of kube-controller-manager's \
                 --controllers flag, and wait until it has restarted."
            .to_owned(),
    };
    Ok(Some(obstacle.with_override(&ours)))
}

/// False once the kube-controller-manager that our controllers found to ignore the probe is seen to be still at work.
async fn is_answered(
    client: &Client,
    kind: Kind,
    namespace: &str,
    probe: &impl Serialize,
) -> Result<bool, Error> {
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
    let ignored_by = posed.metadata.annotations.get(IGNORED_BY_ANNOTATION);
    let mut renewals = BTreeSet::new();
    while client.fetch::<Probe>(&read).await?.status.observed_generation < posed.metadata.generation {
        let lease = stock_lease(client).await?;
        if ignored_by.is_some() && lease.holder_identity.as_ref() == ignored_by {
            renewals.insert(lease.renew_time);
        }
        if renewals.len() > RENEWALS {
            return Ok(false);
        }
        sleep(POLL).await;
    }
    Ok(true)
}

async fn stock_lease(client: &Client) -> Result<LeaseSpec, Error> {
    let leases = Api::<Lease>::namespaced(client.kube(), "kube-system");
    Ok(leases.get_opt("kube-controller-manager").await?.and_then(|lease| lease.spec).unwrap_or_default())
}
