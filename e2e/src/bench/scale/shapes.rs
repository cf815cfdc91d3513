//! Objects as a cloud's cluster has them.

use podpath_objects::uid::Uid;
use serde_json::{Value, json};

use super::{NODES, VARIABLES};
use crate::scheduling::{self, ZONE, merged};

pub(super) const DRIVER: &str = "ebs.csi.aws.com";
const DRIVER_ZONE: &str = "topology.ebs.csi.aws.com/zone";
const IMAGES: usize = 2000;
const IMAGES_A_NODE: usize = 50;

/// Looks like a UUID, and is the same for the same number.
fn identifier(number: usize) -> String {
    Uid::from_u128(fastrand::Rng::with_seed(number as u64).u128(..)).to_string()
}

pub(super) fn node_name(number: usize) -> String {
    let number = number % NODES;
    format!("ip-10-0-{}-{}.eu-west-1.compute.internal", number / 250, number % 250)
}

fn zone(node: usize) -> &'static str {
    ["eu-west-1a", "eu-west-1b", "eu-west-1c"][node % NODES % 3]
}

fn repository(app: usize) -> String {
    format!("registry.example.com/platform/service-{}", app % IMAGES)
}

pub(super) fn node(number: usize) -> Value {
    let labels = json!({
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/instance-type": "m6i.xlarge",
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m6i.xlarge",
        "example.com/node-group": format!("general-{}", number % 20),
        "topology.kubernetes.io/region": "eu-west-1",
        ZONE: zone(number),
        DRIVER_ZONE: zone(number),
    });
    let image = |index: usize| {
        let image = (number * 7 + index * 37) % IMAGES;
        let digest = identifier(image).replace('-', "").repeat(2);
        let names =
            [format!("{}@sha256:{digest}", repository(image)), format!("{}:v1.2.3", repository(image))];
        json!({"names": names, "sizeBytes": 50_000_000 + image * 100_000})
    };
    let images: Vec<_> = (0..IMAGES_A_NODE).map(image).collect();
    scheduling::node(
        &node_name(number),
        json!({"metadata": {"labels": labels}, "status": {"images": images}}),
    )
}

pub(super) fn csi_node(number: usize) -> Value {
    let driver = json!({"name": DRIVER, "nodeID": identifier(number), "allocatable": {"count": 25}, "topologyKeys": [DRIVER_ZONE]});
    json!({"metadata": {"name": node_name(number)}, "spec": {"drivers": [driver]}})
}

/// The spec of a controller, with the labels that a Helm chart gives.
pub(super) fn workload(name: &str, number: usize, replicas: usize) -> Value {
    let selected = json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": name});
    let labels = merged(selected.clone(), json!({"app.kubernetes.io/version": "1.2.3"}));
    let variable = |index| json!({"name": format!("SETTING_NUMBER_{index}"), "value": format!("value {index} of {name}")});
    let mut template = scheduling::pod("", "100m", json!({"metadata": {"name": null, "labels": labels}}));
    let container = &mut template["spec"]["containers"][0];
    container["image"] = format!("{}:v1.2.3", repository(number)).into();
    container["env"] = (0..VARIABLES).map(variable).collect();
    json!({"replicas": replicas, "selector": {"matchLabels": selected}, "template": template})
}

pub(super) fn owned_by(kind: &str, owner: &Value) -> Value {
    let [name, uid] = ["name", "uid"].map(|field| &owner["metadata"][field]);
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}])
}

/// A claim, its volume, and the volume's attachment to the node of the pod with this number.
pub(super) fn storage(namespace: &str, claim: &str, pod: usize) -> [Value; 3] {
    let id = identifier(pod);
    let volume = format!("pvc-{id}");
    let shared = json!({"storageClassName": "gp3", "accessModes": ["ReadWriteOnce"]});
    let size = json!({"storage": "10Gi"});
    let annotations = json!({"pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/selected-node": node_name(pod)});
    let in_zone =
        json!({"matchExpressions": [{"key": DRIVER_ZONE, "operator": "In", "values": [zone(pod)]}]});
    let volume_spec = json!({
        "capacity": size,
        "claimRef": {"namespace": namespace, "name": claim},
        "csi": {"driver": DRIVER, "volumeHandle": format!("vol-{pod:017x}"), "fsType": "ext4"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
    });
    [
        json!({
            "metadata": {"name": claim, "namespace": namespace, "annotations": annotations},
            "spec": merged(shared.clone(), json!({"volumeName": volume, "resources": {"requests": size}})),
        }),
        json!({"metadata": {"name": volume}, "spec": merged(shared, volume_spec)}),
        json!({
            "metadata": {"name": format!("csi-{}", id.replace('-', "").repeat(2))},
            "spec": {"attacher": DRIVER, "nodeName": node_name(pod), "source": {"persistentVolumeName": volume}},
        }),
    ]
}
