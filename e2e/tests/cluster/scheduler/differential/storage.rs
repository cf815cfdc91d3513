//! Random volumes and claims. No PersistentVolume controller runs, so they stay as they are made.

use anyhow::Result;
use podpath_client::api::Request;
use podpath_e2e::cluster::Cluster;
use podpath_e2e::scheduling::{HOSTNAME, ZONE, create_all, merged};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::random::{Random, ZONES};
use super::world::{clear, kind};

pub(super) const NAMESPACE: &str = "red";
const DRIVER: &str = "csi.example.com";
const METERED: &str = "metered.example.com";
const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
/// In-tree plugins, each with the zone label of the CSI driver that takes over.
const MIGRATIONS: [(&str, &str); 3] = [
    ("kubernetes.io/aws-ebs", "topology.ebs.csi.aws.com/zone"),
    ("kubernetes.io/gce-pd", "topology.gke.io/zone"),
    ("kubernetes.io/cinder", "topology.cinder.csi.openstack.org/zone"),
];
/// So many volumes are bound from the start, each to the claim of its number, and so many more are free.
const BOUND: usize = 30;
const FREE: usize = 60;

pub(super) async fn furnish(cluster: &Cluster) -> Result<()> {
    let zoned = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ZONES[..2]}]}]);
    let class = |(name, provisioner, mode, topologies)| json!({"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": topologies});
    let classes = [
        ("static", "kubernetes.io/no-provisioner", "WaitForFirstConsumer", Value::Null),
        ("zoned", DRIVER, "WaitForFirstConsumer", zoned),
        ("metered", METERED, "WaitForFirstConsumer", Value::Null),
        ("immediate", DRIVER, "Immediate", Value::Null),
    ];
    create_all(cluster, kind("StorageClass"), "", classes.map(class)).await?;
    let driver = json!({"metadata": {"name": METERED}, "spec": {"storageCapacity": true}});
    cluster.create(kind("CSIDriver"), "", &driver).await.map(drop)
}

/// Gives the pod some of the claims that are bound, or a disk.
pub(super) fn with_bound_volumes(random: &mut Random, pod: Value) -> Value {
    let volume = |random: &mut Random, index| match random.rng.u8(..4) {
        0 => {
            json!({"name": format!("v{index}"), "gcePersistentDisk": {"pdName": "disk", "readOnly": random.rng.bool()}})
        }
        _ => using(index, format!("bound-{}", random.rng.usize(..=BOUND))),
    };
    merged(pod, json!({"metadata": {"namespace": NAMESPACE}, "spec": {"volumes": random.some(2, volume)}}))
}

fn using(index: usize, claim: String) -> Value {
    json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": claim}})
}

fn claim(random: &mut Random, name: &str, index: usize) -> Value {
    let class = random.pick(&[
        "static",
        "static",
        "static",
        "static",
        "zoned",
        "zoned",
        "metered",
        "metered",
        "immediate",
    ]);
    let spec = json!({
        "storageClassName": class,
        "accessModes": [random.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"])],
        "volumeMode": random.maybe(12, |_| json!("Block")),
        "selector": random.maybe(8, |_| json!({"matchLabels": {"speed": "fast"}})),
        // No two of a pod's claims, and no two volumes, are of one size, since stock would order them at random.
        "resources": {"requests": {"storage": format!("{}Mi", random.rng.usize(1..9) * 1000 + index)}},
    });
    let pinned = random.maybe(12, |random| json!({"volume.kubernetes.io/selected-node": random.node_name()}));
    json!({"metadata": {"name": name, "annotations": pinned}, "spec": spec})
}

fn volume(random: &mut Random, index: usize) -> Value {
    let among = |key, value| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}});
    let affinity = match random.rng.u8(..4) {
        0 => among(HOSTNAME, random.node_name()),
        1 => among(ZONE, random.pick(&ZONES).to_owned()),
        _ => Value::Null,
    };
    let labels = match random.rng.u8(..if index < BOUND { 3 } else { 6 }) {
        0 => json!({ZONE: format!("{}__{}", ZONES[0], ZONES[2])}),
        1 => json!({OLD_ZONE: ZONES[1]}),
        _ => json!({"speed": random.pick(&["fast", "slow"])}),
    };
    let spec = json!({
        "storageClassName": random.pick(&["static", "static", "static", "zoned"]),
        "accessModes": random.pick(&[&["ReadWriteOnce"][..], &["ReadWriteOnce", "ReadWriteMany"]]),
        "volumeMode": random.maybe(12, |_| json!("Block")),
        "capacity": {"storage": format!("{}Mi", random.rng.usize(1..12) * 1000 + index)},
        "csi": {"driver": DRIVER, "volumeHandle": format!("h{index}")},
        "nodeAffinity": affinity,
        "claimRef": (index < BOUND).then(|| json!({"namespace": NAMESPACE, "name": format!("bound-{index}")})),
    });
    let volume = json!({"metadata": {"name": format!("pv-{index}"), "labels": labels}, "spec": spec});
    if index >= BOUND || index % 3 != 2 {
        return volume;
    }
    let (source, id) = random.pick(&[
        ("awsElasticBlockStore", "volumeID"),
        ("gcePersistentDisk", "pdName"),
        ("cinder", "volumeID"),
    ]);
    let affinity = random.maybe(2, |random| among(OLD_ZONE, random.pick(&ZONES).to_owned()));
    let mut in_tree = merged(volume, json!({"spec": {"csi": null, source: {id: format!("vol-{index}")}}}));
    if !affinity.is_null() {
        in_tree["spec"]["nodeAffinity"] = affinity;
    }
    in_tree
}

/// Replaces all storage, and makes `pods` pending pods that use it.
pub(super) async fn populate(cluster: &Cluster, random: &mut Random, pods: u64) -> Result<()> {
    let claims = kind("PersistentVolumeClaim");
    let volumes = kind("PersistentVolume");
    let rooms = kind("CSIStorageCapacity");
    let limits = kind("CSINode");
    let links = kind("VolumeAttachment");
    for (kind, namespace) in
        [(claims, NAMESPACE), (rooms, NAMESPACE), (volumes, ""), (limits, ""), (links, "")]
    {
        clear(cluster, kind, &[namespace]).await?;
    }
    // The first claim's volume is missing.
    create_all(cluster, volumes, "", (1..BOUND + FREE).map(|index| volume(random, index))).await?;
    for index in (BOUND..BOUND + FREE).filter(|index| index % 10 > 0) {
        let path = volumes.path("", &format!("pv-{index}")) + "/status";
        cluster
            .client()
            .send(&Request::merge_patch(path, &json!({"status": {"phase": "Available"}})))
            .await?;
    }
    let bound = |index| {
        let spec = json!({"volumeName": format!("pv-{index}"), "accessModes": [if index % 5 == 1 { "ReadWriteOncePod" } else { "ReadWriteMany" }]});
        let metadata = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        merged(claim(random, &format!("bound-{index}"), 0), json!({"metadata": metadata, "spec": spec}))
    };
    create_all(cluster, claims, NAMESPACE, (0..BOUND).map(bound)).await?;
    let room = |zone: &str| {
        let capacity = random.pick(&["3Gi", "20Gi"]);
        let most = random.maybe(3, |_| json!("5Gi"));
        let nodes = json!({"matchLabels": {ZONE: zone}});
        json!({"metadata": {"name": zone}, "storageClassName": "metered", "nodeTopology": nodes, "capacity": capacity, "maximumVolumeSize": most})
    };
    create_all(cluster, rooms, NAMESPACE, ZONES.map(room)).await?;
    let limit = |index| {
        let driver = json!({"name": DRIVER, "nodeID": "n", "allocatable": {"count": random.rng.u8(1..9)}});
        let migrated: Vec<_> =
            MIGRATIONS.iter().filter(|_| !random.one_in(4)).map(|(plugin, _)| *plugin).collect();
        let annotations = json!({"storage.alpha.kubernetes.io/migrated-plugins": migrated.join(",")});
        json!({"metadata": {"name": format!("node-{index}"), "annotations": annotations}, "spec": {"drivers": [driver]}})
    };
    let nodes = 1..cluster.list(Kind::NODE, "").await?.len();
    create_all(cluster, limits, "", nodes.clone().map(limit)).await?;
    for index in nodes {
        let labels: Value = MIGRATIONS.iter().map(|(_, label)| (*label, random.pick(&ZONES))).collect();
        let path = Kind::NODE.path("", &format!("node-{index}"));
        cluster.client().send(&Request::merge_patch(path, &json!({"metadata": {"labels": labels}}))).await?;
    }
    let link = |index| {
        let spec = json!({"attacher": DRIVER, "nodeName": random.node_name(), "source": {"persistentVolumeName": format!("pv-{index}")}});
        json!({"metadata": {"name": format!("link-{index}")}, "spec": spec})
    };
    create_all(cluster, links, "", (0..10).map(link)).await?;

    for name in (0..pods).map(|index| format!("new-{index}")) {
        let mut pod = with_bound_volumes(random, podpath_e2e::scheduling::pod(&name, "10m", json!({})));
        let mut own: Vec<_> = (0..random.rng.usize(..3))
            .map(|index| claim(random, &format!("{name}-v{index}"), index))
            .collect();
        let is_ephemeral = random.one_in(4);
        let volume = |(index, claim): (usize, &Value)| match is_ephemeral {
            true => {
                json!({"name": format!("v{index}"), "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}})
            }
            false => using(index, format!("{name}-v{index}")),
        };
        if !own.is_empty() {
            pod["spec"]["volumes"] = own.iter().enumerate().map(volume).collect();
        }
        let uid = cluster.create(Kind::POD, NAMESPACE, &pod).await?["metadata"]["uid"].take();
        if is_ephemeral && random.one_in(6) {
            own.pop();
        }
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": !random.one_in(6)});
        let owned =
            own.into_iter().map(|claim| merged(claim, json!({"metadata": {"ownerReferences": [owner]}})));
        create_all(cluster, claims, NAMESPACE, owned).await?;
    }
    Ok(())
}
