//! Volumes, with the real PersistentVolume, ephemeral volume and StatefulSet controllers, and real nodes.

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::scheduling::{self, HOSTNAME, create_all};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{Claim, StatefulSet, StorageClass, Volume};
use serde_json::{Value, json};

use crate::scheduler::scene::Scene;

fn claim_spec(class: &str) -> Value {
    json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// Makes a folder on the node, and a volume of it.
fn local_volume(cluster: &Cluster, class: &str, node: &str) -> Result<Value> {
    let path = format!("/var/lib/{class}");
    cluster
        .nodes()
        .iter()
        .find(|machine| machine.name == node)
        .context("no such node")?
        .run(&["mkdir", "-p", &path])?;
    let here = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    let spec = json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
    });
    Ok(json!({"metadata": {"name": format!("{class}-{node}")}, "spec": spec}))
}

#[test]
fn pods_run_on_their_volumes() {
    cluster::test(Spec { nodes: 2, ours: [Stage::Scheduler].into(), ..Spec::default() }, async |cluster| {
        let class = |(name, provisioner)| json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        let classes = [("local", "kubernetes.io/no-provisioner"), ("dynamic", "example.com/by-hand")];
        create_all(cluster, StorageClass::KIND, "", classes.map(class)).await?;
        let scene = Scene::new(cluster, "volumes", 0).await?;

        // This pod waits for its volume throughout, and holds up no other.
        let scratch =
            json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("dynamic")}}});
        cluster
            .create(
                Kind::POD,
                scene.name,
                &scheduling::pod("patient", "1m", json!({"spec": {"volumes": [scratch]}})),
            )
            .await?;
        let (claim, selected) = eventually("a node is selected for the claim", async || {
            let claim = cluster.get(&Claim::KIND.path(scene.name, "patient-data")).await?["metadata"].take();
            let node = claim["annotations"]["volume.kubernetes.io/selected-node"]
                .as_str()
                .context("none is")?
                .to_owned();
            Ok((claim, node))
        })
        .await?;
        three_replicas_want_two_volumes(&scene).await?;
        assert_eq!(scene.pod("patient").await?["spec"]["nodeName"], Value::Null);

        let mut volume = local_volume(cluster, "dynamic", &selected)?;
        volume["spec"]["claimRef"] =
            json!({"namespace": scene.name, "name": claim["name"], "uid": claim["uid"]});
        cluster.create(Volume::KIND, "", &volume).await?;
        assert_eq!(scene.bound("patient").await?, selected);
        Ok(())
    });
}

async fn three_replicas_want_two_volumes(scene: &Scene<'_>) -> Result<()> {
    let cluster = scene.cluster;
    for node in cluster.nodes() {
        cluster.create(Volume::KIND, "", &local_volume(cluster, "local", &node.name)?).await?;
    }
    let command = ["sh", "-c", "hostname > /data/owner && exec sleep 3600"];
    let container = json!({"name": "db", "image": "busybox", "command": command, "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let pod = json!({"schedulerName": Stage::Scheduler.program(), "containers": [container]});
    let spec = json!({
        "replicas": 3,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec("local")}],
    });
    cluster.create(StatefulSet::KIND, scene.name, &json!({"metadata": {"name": "db"}, "spec": spec})).await?;
    let mut idle = vec!["db-0", "db-1", "db-2"];
    for node in cluster.nodes() {
        let owner = eventually("a replica has written to the volume", async || {
            let owner = node.run(&["cat", "/var/lib/local/owner"])?;
            ensure!(owner.ends_with('\n'));
            Ok(owner)
        });
        let owner = owner.await?;
        assert_eq!(scene.bound(owner.trim()).await?, node.name);
        idle.retain(|replica| *replica != owner.trim());
    }
    assert_eq!(idle.len(), 1);
    scene.told(idle[0], "2 node(s) didn't find available persistent volumes to bind").await.map(drop)
}
