use std::time::Duration;

use podpath_scheduler_core::model::Object;
use serde_json::{Value, json};

use super::{Bench, NOTHING, newer};
use crate::fixtures::*;

pub(super) fn claim(name: &str, fields: Value) -> Object {
    object("PersistentVolumeClaim", name, merged(json!({"spec": {"storageClassName": "late"}}), fields))
}

fn using(name: &str) -> Object {
    pod(
        name,
        merged(
            cpus(1),
            json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": format!("{name}-data")}}]}}),
        ),
    )
    .into()
}

fn cluster(provisioner: &str) -> Bench {
    let class = object(
        "StorageClass",
        "late",
        json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    Bench::with([
        node("a", json!({})),
        class,
        claim("x-data", json!({})),
        claim("y-data", json!({})),
        using("x"),
    ])
}

#[test]
fn one_volume_goes_to_one_pod_and_its_wait_holds_up_nobody() {
    let volume = || {
        object(
            "PersistentVolume",
            "disk",
            json!({"spec": {"storageClassName": "late"}, "status": {"phase": "Available"}}),
        )
    };
    let mut bench = cluster("kubernetes.io/no-provisioner");
    assert_eq!(bench.run(), ["Unschedulable x"]);
    bench.apply(volume());
    assert_eq!(bench.run(), ["give disk to x-data", "nominate x to a"]);
    // A relist that does not show the write yet.
    bench.apply(volume());
    bench.apply(using("y"));
    assert_eq!(bench.run(), ["Unschedulable y"]);
    bench.apply(pod("plain", json!({})));
    assert_eq!(bench.run(), ["bind plain to a"]);
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "disk"}});
    bench.apply(claim("x-data", newer(bound)));
    assert_eq!(bench.run(), ["bind x to a"]);
}

#[test]
fn a_pod_gives_its_room_back_when_provisioning_fails_or_takes_too_long() {
    let mut bench = cluster("example.com/csi");
    assert_eq!(bench.run(), ["make x-data on a", "nominate x to a"]);
    // The provisioner takes the annotation off again.
    bench.apply(claim("x-data", newer(json!({}))));
    assert_eq!(bench.run(), ["SchedulerError x"]);
    bench.now += Duration::from_secs(1);
    assert_eq!(bench.run(), ["make x-data on a", "nominate x to a"]);
    bench.apply(pod("large", cpus(4)));
    assert_eq!(bench.run(), ["Unschedulable large"]);
    bench.now += Duration::from_secs(599);
    assert_eq!(bench.run(), NOTHING);
    bench.now += Duration::from_secs(1);
    assert_eq!(bench.run(), ["SchedulerError x", "bind large to a"]);
    // The watch never showed the write, so it is made again.
    bench.delete("large");
    bench.now += Duration::from_secs(10);
    assert_eq!(bench.run(), ["make x-data on a", "nominate x to a"]);
}
