use podpath_objects::json::merged;
use podpath_scheduler_core::model::{HOSTNAME_LABEL, ZONE_LABEL};
use serde_json::{Value, json};

use super::{apart, cluster, controlled_by, deployment, replica, spread, zoned};
use crate::fixtures::{node, pod};
use crate::rebalance::free::{self, Plan};

fn plan(headroom: u8, moves_are_on: bool, objects: &[Value]) -> Plan {
    let (mut facts, mut copy) = cluster(objects);
    facts.moves_are_on = moves_are_on;
    free::plan(headroom, &facts, &mut copy)
}

/// The name of what keeps the node, or `goes`.
fn fate(node: &str, plan: &Plan) -> &'static str {
    plan.kept.iter().find(|(name, _)| name == node).map_or("goes", |(_, cause)| cause.name())
}

/// `web-1` is on `a1`, and a bare pod keeps `a2`.
fn two_nodes(of_node: Value, of_pod: Value, more: &[Value]) -> Vec<Value> {
    let pods = [replica("web-1", "1", "a1", of_pod), pod("bare", "1", "a2", json!({}))];
    [&[zoned("a1", of_node), zoned("a2", json!({}))][..], &pods, more].concat()
}

fn annotated(name: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {name: value}}})
}

fn budget(name: &str, allowed: u8, healthy: u8) -> Value {
    json!({
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": "shop", "name": name, "uid": name},
        "spec": {"selector": {"matchLabels": {"app": "web"}}},
        "status": {"disruptionsAllowed": allowed, "currentHealthy": healthy, "expectedPods": 1},
    })
}

/// A claim for `web-1`, and its volume, which the nodes with this label reach.
fn stored(mode: &str, key: &str, value: &str) -> (Value, [Value; 2]) {
    let metadata = json!({"namespace": "shop", "name": "data", "uid": "claim", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    let claim = json!({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {"accessModes": [mode], "volumeName": "disk"}});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]});
    let volume = json!({"kind": "PersistentVolume", "metadata": {"name": "disk", "uid": "disk"}, "spec": {"nodeAffinity": {"required": terms}}});
    (
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}),
        [claim, volume],
    )
}

#[test]
fn a_pod_that_must_not_move_keeps_its_node() {
    const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let scratch = |source: Value| json!({"spec": {"volumes": [merged(json!({"name": "tmp"}), source)]}});
    let on_disk = || scratch(json!({"emptyDir": {}}));
    let bare = json!({"metadata": {"ownerReferences": null}});
    let pinned = merged(
        deployment("web", json!({}))[1].clone(),
        json!({"spec": {"template": {"spec": {"nodeName": "a1"}}}}),
    );
    let (mounts, local) = stored("ReadWriteOnce", HOSTNAME_LABEL, "a1");
    let (_, zonal) = stored("ReadWriteOncePod", ZONE_LABEL, "a");
    let gpu =
        json!({"spec": {"containers": [{"name": "a", "resources": {"requests": {"example.com/gpu": "1"}}}]}});
    for (fields, more, expected) in [
        (json!({}), vec![], "goes"),
        (controlled_by("StatefulSet", "web"), vec![], "goes"),
        (controlled_by("DaemonSet", "web"), vec![], "goes"),
        (controlled_by("Job", "web"), vec![], "job"),
        (controlled_by("SparkApplication", "web"), vec![], "other-controller"),
        (bare.clone(), vec![], "bare-pod"),
        (merged(bare, annotated(SAFE, "true")), vec![], "bare-pod"),
        (annotated("karpenter.sh/do-not-disrupt", "true"), vec![], "annotation"),
        (annotated("karpenter.sh/do-not-disrupt", "false"), vec![], "goes"),
        (annotated(SAFE, "false"), vec![], "annotation"),
        (on_disk(), vec![], "local-data"),
        (scratch(json!({"hostPath": {"path": "/"}})), vec![], "local-data"),
        (scratch(json!({"emptyDir": {"medium": "Memory"}})), vec![], "goes"),
        (merged(on_disk(), annotated(SAFE, "true")), vec![], "goes"),
        (merged(on_disk(), annotated(&format!("{SAFE}-local-volumes"), "a,tmp")), vec![], "goes"),
        (json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}}), vec![], "gang"),
        (json!({"spec": {"tolerations": [{"operator": "Exists"}]}}), vec![], "comes-back"),
        (json!({}), vec![pinned], "comes-back"),
        (json!({"spec": {"schedulerName": "volcano"}}), vec![], "other-scheduler"),
        (json!({}), vec![budget("one", 1, 1)], "goes"),
        (json!({}), vec![budget("one", 0, 1)], "budget"),
        (json!({}), vec![budget("one", 1, 1), budget("two", 1, 1)], "budget"),
        (mounts.clone(), local.to_vec(), "no-node"),
        (mounts, zonal.to_vec(), "goes"),
        (gpu, vec![], "no-node"),
    ] {
        let plan = plan(10, false, &two_nodes(json!({}), fields.clone(), &more));
        assert_eq!(fate("a1", &plan), expected, "{fields} {more:?}");
    }
}

#[test]
fn a_node_may_have_reasons_of_its_own_to_stay() {
    for (fields, expected) in [
        (annotated("karpenter.sh/do-not-disrupt", "true"), "annotation"),
        (annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"), "annotation"),
        (json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}), "control-plane"),
        (
            json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}),
            "not-ready",
        ),
        (json!({"spec": {"unschedulable": true}}), "goes"),
    ] {
        assert_eq!(
            fate("a1", &plan(10, false, &two_nodes(fields.clone(), json!({}), &[]))),
            expected,
            "{fields}"
        );
    }
    let empty =
        [node("a", json!({})), node("b", json!({})), node("c", json!({"spec": {"unschedulable": true}}))];
    let plan = plan(10, false, &empty);
    assert_eq!(["a", "b", "c"].map(|node| fate(node, &plan)), ["goes", "headroom", "already-free"]);
}

#[test]
fn headroom_is_kept_on_the_nodes_that_the_pods_can_use() {
    let idle = merged(
        zoned("a3", json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})),
        annotated("karpenter.sh/do-not-disrupt", "true"),
    );
    for (headroom, expected) in [(50, "goes"), (51, "headroom")] {
        let plan = plan(headroom, false, &two_nodes(json!({}), json!({}), std::slice::from_ref(&idle)));
        assert_eq!(fate("a1", &plan), expected, "{headroom}");
    }
}

#[test]
fn a_cordoned_node_still_counts_for_spread() {
    let spec =
        json!({"spec": {"topologySpreadConstraints": [spread("web", HOSTNAME_LABEL, "DoNotSchedule")]}});
    let objects = two_nodes(json!({}), spec.clone(), &[replica("web-2", "1", "a2", spec)]);
    assert_eq!(fate("a1", &plan(0, false, &objects)), "no-node");
}

#[test]
fn a_move_has_a_gap_unless_another_pod_serves_or_the_new_one_starts_first() {
    let web = |fields| deployment("web", fields).to_vec();
    let with = |more: &[Value]| [&web(json!({}))[..], more].concat();
    let (mounts, exclusive) = stored("ReadWriteOnce", ZONE_LABEL, "a");
    let (_, shared) = stored("ReadWriteMany", ZONE_LABEL, "a");
    for (moves_are_on, fields, more, expected) in [
        (true, json!({}), with(&[]), ""),
        (false, json!({}), with(&[]), "podpath's moves are not turned on"),
        (false, json!({}), with(&[replica("web-2", "1", "a2", json!({}))]), ""),
        (
            true,
            json!({}),
            web(json!({"spec": {"strategy": {"type": "Recreate"}}})),
            "its Deployment's strategy is Recreate",
        ),
        (
            true,
            json!({}),
            web(annotated("podpath.dev/move", "false")),
            "its Deployment has podpath.dev/move: \"false\"",
        ),
        (true, mounts.clone(), with(&exclusive), "it has a volume that only one node can have"),
        (true, mounts, with(&shared), ""),
        (true, controlled_by("StatefulSet", "db"), vec![], "only a Deployment's new pod can start first"),
        (
            true,
            json!({"spec": apart("web", ZONE_LABEL)}),
            with(&[]),
            "the new pod does not fit while the old one runs",
        ),
    ] {
        let plan = plan(10, moves_are_on, &two_nodes(json!({}), fields.clone(), &more));
        assert_eq!(plan.moves[0].gap.as_deref().unwrap_or_default(), expected, "{fields} {more:?}");
    }
}

#[test]
fn a_budget_that_allows_nothing_is_passed_only_by_a_new_pod_that_starts_first() {
    for (moves_are_on, spec, healthy, expected) in [
        (true, json!({}), 1, "goes"),
        (false, json!({}), 1, "budget"),
        (true, json!({}), 0, "budget"),
        (true, apart("web", ZONE_LABEL), 1, "no-node"),
    ] {
        let more = [&deployment("web", json!({}))[..], &[budget("one", 0, healthy)]].concat();
        let plan = plan(10, moves_are_on, &two_nodes(json!({}), json!({"spec": spec}), &more));
        assert_eq!(fate("a1", &plan), expected, "{moves_are_on} {spec} {healthy}");
    }
}

#[test]
fn a_plan_does_not_count_on_the_schedulers_luck() {
    // `small` goes first, to `a2` or `a3` by lot, and `large` fits only on an empty `a2`.
    let choosy = json!({"spec": {"nodeSelector": {ZONE_LABEL: "a"}}});
    let tainted = json!({"spec": {"taints": [{"key": "small", "effect": "NoSchedule"}]}});
    let tolerant = json!({"spec": {"tolerations": [{"key": "small", "operator": "Exists"}]}});
    let kept = || annotated("karpenter.sh/do-not-disrupt", "true");
    let objects = [
        zoned("a1", json!({"status": {"allocatable": {"cpu": "8"}}})),
        zoned("a2", kept()),
        zoned("a3", merged(kept(), tainted)),
        node("tiny", merged(kept(), json!({"status": {"allocatable": {"cpu": "3"}}}))),
        replica("small-1", "1", "a1", merged(choosy, tolerant)),
        replica("large-1", "4", "a1", json!({})),
    ];
    assert_eq!(fate("a1", &plan(0, false, &objects)), "no-node");
}
