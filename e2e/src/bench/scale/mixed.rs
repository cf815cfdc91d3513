//! A large cluster in which little is shared: small Deployments, StatefulSets with claims, nodes with images.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{Attachment, Claim, CsiNode, StatefulSet, Volume};
use serde_json::{Value, json};

use super::shapes::{csi_node, node, node_name, owned_by, storage, workload};
use super::{IDLE, NODES, set_to_work, take_turns};
use crate::bench::{Bill, Meter, NO_LEASE, Row, Side, bill};
use crate::cluster::{Cluster, Stage};
use crate::scheduling::{self, create_all, merged};
use crate::wait::eventually;

const NAMESPACES: usize = 250;
const DEPLOYMENTS: usize = 5000;
const DEPLOYMENT_REPLICAS: usize = 5;
const STATEFUL_SETS: usize = 2500;
const STATEFUL_REPLICAS: usize = 10;
const HASH: &str = "7d9c6b5f48";

fn namespace(number: usize) -> String {
    format!("team{}", number % NAMESPACES)
}

/// With its ReplicaSet and its pods, as the controllers and a scheduler would have left them.
async fn add_deployment(cluster: &Cluster, number: usize) -> Result<()> {
    let name = format!("service-{number}");
    let namespace = namespace(number);
    let spec = workload(&name, number, DEPLOYMENT_REPLICAS);
    let revision = json!({"deployment.kubernetes.io/revision": "1"});
    // No pod gets ready, and that must not turn into news while a side is measured.
    let patient = merged(spec.clone(), json!({"progressDeadlineSeconds": i32::MAX}));
    let deployment = json!({"metadata": {"name": name, "annotations": revision}, "spec": patient});
    let deployment = cluster.create(Kind::DEPLOYMENT, &namespace, &deployment).await?;

    let hash = json!({"pod-template-hash": HASH});
    let spec =
        merged(spec, json!({"selector": {"matchLabels": hash}, "template": {"metadata": {"labels": hash}}}));
    let sizes = json!({"deployment.kubernetes.io/desired-replicas": "5", "deployment.kubernetes.io/max-replicas": "7"});
    let metadata = json!({
        "name": format!("{name}-{HASH}"),
        "labels": spec["template"]["metadata"]["labels"],
        "annotations": merged(revision, sizes),
        "ownerReferences": owned_by("Deployment", &deployment),
    });
    let set =
        cluster.create(Kind::REPLICA_SET, &namespace, &json!({"metadata": metadata, "spec": spec})).await?;
    let replica = |index| {
        let metadata = json!({"name": format!("{name}-{HASH}-{index:05}"), "ownerReferences": owned_by("ReplicaSet", &set)});
        let node = node_name(number * DEPLOYMENT_REPLICAS + index);
        merged(spec["template"].clone(), json!({"metadata": metadata, "spec": {"nodeName": node}}))
    };
    create_all(cluster, Kind::POD, &namespace, (0..DEPLOYMENT_REPLICAS).map(replica)).await
}

async fn add_stateful_set(cluster: &Cluster, number: usize) -> Result<()> {
    let name = format!("database-{number}");
    let namespace = namespace(number);
    let spec = workload(&name, number, STATEFUL_REPLICAS);
    let set = cluster
        .create(StatefulSet::KIND, &namespace, &json!({"metadata": {"name": name}, "spec": spec}))
        .await?;
    for index in 0..STATEFUL_REPLICAS {
        let pod_name = format!("{name}-{index}");
        let pod_number = number * STATEFUL_REPLICAS + index;
        let claim_name = format!("data-{pod_name}");
        let labels = json!({
            "apps.kubernetes.io/pod-index": index.to_string(),
            "controller-revision-hash": format!("{name}-{HASH}"),
            "statefulset.kubernetes.io/pod-name": pod_name,
        });
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": claim_name}});
        let own = json!({
            "metadata": {"name": pod_name, "labels": labels, "ownerReferences": owned_by("StatefulSet", &set)},
            "spec": {"nodeName": node_name(pod_number), "volumes": [volume]},
        });
        let [claim, volume, attachment] = storage(&namespace, &claim_name, pod_number);
        tokio::try_join!(
            create_all(cluster, Kind::POD, &namespace, [merged(spec["template"].clone(), own)]),
            create_all(cluster, Claim::KIND, &namespace, [claim]),
            create_all(cluster, Volume::KIND, "", [volume]),
            create_all(cluster, Attachment::KIND, "", [attachment]),
        )?;
    }
    Ok(())
}

async fn fill() -> Result<Cluster> {
    let cluster = Cluster::start(scheduling::spec()).await?;
    create_all(&cluster, Kind::NODE, "", (0..NODES).map(node)).await?;
    create_all(&cluster, CsiNode::KIND, "", (0..NODES).map(csi_node)).await?;
    for number in 0..NAMESPACES {
        cluster.create_namespace(&namespace(number), json!({})).await?;
    }
    let deployments = stream::iter(0..DEPLOYMENTS).map(|number| add_deployment(&cluster, number));
    deployments.buffer_unordered(8).try_collect::<()>().await?;
    let sets = stream::iter(0..STATEFUL_SETS).map(|number| add_stateful_set(&cluster, number));
    sets.buffer_unordered(8).try_collect::<()>().await?;

    cluster.start_stage_with(Stage::Controllers, &[NO_LEASE]).await?;
    let rests = |it: &Value| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && it["status"]["updatedReplicas"] == DEPLOYMENT_REPLICAS
    };
    for namespace in (0..NAMESPACES).map(namespace) {
        eventually("the Deployments are at rest", async || {
            ensure!(cluster.list(Kind::DEPLOYMENT, &namespace).await?.iter().all(rests));
            Ok(())
        })
        .await?;
    }
    cluster.stop_stage(Stage::Controllers)?;
    Ok(cluster)
}

/// What the side has cost by a little after its first piece of work.
async fn measure(cluster: &Cluster, stage: Stage, side: Side, name: &str) -> Result<Bill> {
    let meter = Meter::new(cluster)?;
    let (daemon, wall) = set_to_work(cluster, stage, side, name).await?;
    tokio::time::sleep(IDLE / 2).await;
    let bill = meter.read(daemon)?;
    cluster.sandbox().kill(daemon)?;
    eprintln!("{name}: at work after {wall:.1?}, with {:.1} MiB at most", bill.peak_mib);
    Ok(bill)
}

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = fill().await?;
    let mut rows = Vec::new();
    for (stage, most) in [(Stage::Scheduler, 0.05), (Stage::Controllers, 0.1)] {
        let [ours, stock] =
            take_turns(stage, runs, async |side, name| measure(&cluster, stage, side, name).await).await?;
        let work = format!("{stage:?}: a start on a mixed cluster of that size");
        rows.extend(bill::rows(&work, [&ours, &stock], |bill| *bill, [None, Some(most)]));
    }
    Ok(rows)
}
