//! The controllers that work beside stock's, in one process, on a large cluster that is at rest.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use podpath_client::api::Request;
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::shapes::{node_name, owned_by, workload};
use super::{IDLE, NAMESPACES};
use crate::bench::{NO_LEASE, Row, Usage};
use crate::cluster::{BESIDE_STOCK, Cluster};
use crate::scheduling::{self, merged};

const DEPLOYMENTS: usize = 5000;
const REPLICAS: usize = 10;

async fn set_status(cluster: &Cluster, kind: Kind, object: &Value, status: Value) -> Result<()> {
    let path =
        kind.path(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"])) + "/status";
    cluster.client().send(&Request::merge_patch(path, &json!({"status": status})).metadata_only()).await?;
    Ok(())
}

/// A Deployment, its ReplicaSet and its pods, as their controllers would leave them.
async fn add_deployment(cluster: &Cluster, number: usize) -> Result<()> {
    let namespace = format!("team{}", number % NAMESPACES);
    let name = format!("app{number}");
    let mut spec = workload(&name, number, REPLICAS);
    for probe in ["readinessProbe", "livenessProbe"] {
        spec["template"]["spec"]["containers"][0][probe] = json!({"httpGet": {"port": 8080}});
    }
    let annotations = json!({
        "kubectl.kubernetes.io/last-applied-configuration": spec.to_string(),
        "podpath.dev/pull-ahead": number.is_multiple_of(2).to_string(),
    });
    let deployment = json!({"metadata": {"name": name, "annotations": annotations}, "spec": spec});
    let deployment = cluster.create(Kind::DEPLOYMENT, &namespace, &deployment).await?;
    let counts =
        ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"].map(|count| (count, REPLICAS));
    set_status(
        cluster,
        Kind::DEPLOYMENT,
        &deployment,
        merged(Value::from_iter(counts), json!({"observedGeneration": 1})),
    )
    .await?;

    let set = json!({"metadata": {"name": name, "ownerReferences": owned_by("Deployment", &deployment)}, "spec": spec});
    let set = cluster.create(Kind::REPLICA_SET, &namespace, &set).await?;
    for index in 0..REPLICAS {
        let metadata =
            json!({"name": format!("{name}-{index}"), "ownerReferences": owned_by("ReplicaSet", &set)});
        let bound = json!({"metadata": metadata, "spec": {"nodeName": node_name(number * REPLICAS + index)}});
        let pod = cluster.create(Kind::POD, &namespace, &merged(spec["template"].clone(), bound)).await?;
        // A status costs a write of its own. One for each Deployment is all that prompt readiness remembers.
        if index == 0 {
            set_status(cluster, Kind::POD, &pod, ready_status()).await?;
        }
    }
    Ok(())
}

fn ready_status() -> Value {
    let ready = ["ContainersReady", "Ready"]
        .map(|condition| json!({"type": condition, "status": "True", "lastTransitionTime": "2026-01-01T00:00:21Z"}));
    let state = json!({"running": {"startedAt": "2026-01-01T00:00:01Z"}});
    let container = json!({"name": "main", "ready": true, "started": true, "state": state});
    json!({"phase": "Running", "conditions": ready, "containerStatuses": [container]})
}

pub(in crate::bench) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    for number in 0..NAMESPACES {
        cluster.create_namespace(&format!("team{number}"), json!({})).await?;
    }
    let additions = stream::iter(0..DEPLOYMENTS).map(|number| add_deployment(&cluster, number));
    additions.buffer_unordered(32).try_collect::<()>().await?;

    let work = "The controllers beside stock's: 5,000 Deployments and 50,000 pods";
    let mut rows = [("peak MiB", Some(50.0)), ("MiB at rest", Some(50.0)), ("idle CPU, millicores", None)]
        .map(|(measure, at_most)| Row::new(work, measure, at_most));
    let sections: Vec<_> = BESIDE_STOCK.iter().map(|(section, _)| *section).collect();
    for _ in 0..runs {
        // It is ready once it has listed everything.
        cluster.start_beside_stock(&sections, &[NO_LEASE]).await?;
        let pid = cluster.sandbox().pid(BESIDE_STOCK[0].1)?;
        let before = Usage::of(pid)?;
        tokio::time::sleep(IDLE).await;
        let after = Usage::of(pid)?;
        let found = [
            after.peak_resident_mib,
            after.resident_mib,
            1e3 * (after.cpu - before.cpu).div_duration_f64(IDLE),
        ];
        for (row, value) in rows.iter_mut().zip(found) {
            row.ours.push(value);
        }
    }
    Ok(rows.into())
}
