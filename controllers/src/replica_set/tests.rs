use podpath_objects::uid::Uid;

use super::*;
use crate::model::read;

const NOW: i64 = 1_000_000;

fn set(replicas: i64) -> Value {
    let constraint = json!({"topologyKey": "zone", "labelSelector": {}});
    json!({"spec": {"replicas": replicas, "template": {"spec": {"topologySpreadConstraints": [constraint]}}}})
}

/// Ready for 1,000 s on `node`, whose zone is its first letter.
fn pod(name: &str, node: &str) -> Pod {
    let running = read(&json!({"status": {"phase": "Running"}}));
    let (name, uid, controller) = (name.into(), Uid::from(name), Some(Uid::default()));
    let node = Some(node.into());
    let created = NOW - 1000;
    Pod { name, uid, controller, node, created, ready: true, ready_since: Some(created), ..running }
}

fn in_phase(phase: &str, pod: Pod) -> Pod {
    Pod { phase: read(&json!(phase)), ready: false, ready_since: None, ..pod }
}

fn plan_for(set: &Value, pods: &[Pod], keeps_spread: bool) -> Plan {
    let nodes = ["a1", "b1", "b2", "b3", "c1", "c2", "c3"]
        .map(|it| (NameHash::from(it), Labels::from_iter([("zone", &it[..1])])));
    let node_labels = |node| nodes.iter().find(|(name, _)| *name == node).map(|(_, labels)| labels);
    let inputs = ReplicaSetInputs {
        pods: pods.iter().collect(),
        orphans: Vec::new(),
        family: &|| Some(pods.iter().collect()),
        node_labels: if keeps_spread { Some(&node_labels) } else { None },
        endpoints: &Endpoints::new(false),
        keeps_terminating_count: false,
        has_sign_of_life: false,
        now: Timestamp::from_second(NOW).unwrap(),
    };
    plan(&read(set), &inputs)
}

fn victims(replicas: i64, pods: &[Pod], keeps_spread: bool) -> Vec<String> {
    let plan = plan_for(&set(replicas), pods, keeps_spread);
    let Action::DeletePods(victims) = &plan.actions[0] else { panic!("{:?}", plan.actions) };
    victims.iter().map(|victim| victim.name.to_string()).collect()
}

#[test]
fn pods_are_given_up_in_the_order_of_stock() {
    let ranked = [
        Pod { node: None, ..in_phase("Pending", pod("unbound", "")) },
        in_phase("Pending", pod("pending", "1")),
        in_phase("Unknown", pod("unknown", "2")),
        in_phase("Running", pod("unready", "3")),
        Pod { deletion_cost: -1, ..pod("cheap", "4") },
        pod("crowded", "1"),
        Pod { ready_since: Some(NOW - 5), ..pod("newly ready", "5") },
        Pod { restarts: (1, 0), ..pod("restarted", "6") },
        Pod { restarts: (0, 9), ..pod("sidecar restarted", "7") },
        pod("plain", "8"),
        Pod { created: NOW - 9000, ..pod("old", "9") },
        Pod { deletion_cost: 1, ..pod("dear", "2") },
    ];
    let mut shuffled = ranked.clone();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    assert_eq!(victims(0, &shuffled, false), ranked.map(|pod| pod.name.to_string()));
}

#[test]
fn the_spread_is_kept_unless_cost_readiness_or_the_flag_say_otherwise() {
    let nodes = ["a1", "a1", "a1", "b1", "b2", "b3", "c1", "c2", "c3"];
    type Edit = fn(&mut Pod);
    let cases: [(bool, Edit, [usize; 3]); 4] = [
        (true, |_| {}, [1, 1, 1]),
        (true, |pod| pod.deletion_cost = 1, [3, 0, 0]),
        (true, |pod| pod.ready = false, [0, 1, 2]),
        (false, |_| {}, [0, 1, 2]),
    ];
    for (keeps_spread, edit_zone_a, expected) in cases {
        let mut pods: Vec<_> =
            nodes.iter().zip(0..).map(|(node, n)| pod(&format!("{node}-{n}"), node)).collect();
        pods[..3].iter_mut().for_each(edit_zone_a);
        let victims = victims(3, &pods, keeps_spread);
        let mut left =
            ['a', 'b', 'c'].map(|zone| 3 - victims.iter().filter(|it| it.starts_with(zone)).count());
        left[1..].sort_unstable();
        let zones = if keeps_spread { 3 } else { 1 };
        assert_eq!(left[..zones], expected[..zones]);
    }
}

#[test]
fn only_active_pods_count_and_a_burst_is_bounded() {
    let pods = [pod("a", "1"), Pod { deleting: true, ..pod("b", "1") }, in_phase("Failed", pod("c", "1"))];
    for (replicas, missing) in [(3, 2), (9000, 500)] {
        let plan = plan_for(&set(replicas), &pods, false);
        assert!(matches!(plan.actions[0], Action::CreatePods { count, .. } if count == missing));
    }
}

#[test]
fn a_pod_that_cannot_be_read_counts_but_is_not_relied_on() {
    let unreadable = Pod { controller: Some(Uid::default()), ..Pod::unreadable(Default::default()) };
    let plan = plan_for(&set(1), &[unreadable], false);
    let [Action::WriteStatus(patch)] = &plan.actions[..] else { panic!("{:?}", plan.actions) };
    assert_eq!((&patch["status"]["replicas"], &patch["status"]["readyReplicas"]), (&json!(1), &json!(0)));
}

#[test]
fn failed_pods_delay_the_next_until_one_succeeds() {
    let failed = |age| in_phase("Failed", Pod { created: NOW - age, ..pod("failed", "1") });
    for (rule, pods, wait) in [
        ("pods made together are one attempt", vec![failed(0), failed(0)], Some(1)),
        ("each attempt doubles the wait", vec![failed(9), failed(5), failed(1)], Some(3)),
        ("up to a minute", (0..12).map(failed).collect(), Some(60)),
        ("a pod that ran for a while is replaced at once", vec![failed(30)], None),
        ("old failures are forgotten", vec![failed(1000), failed(2000), failed(1)], None),
        (
            "as are those before a success",
            vec![failed(3), failed(2), failed(1), Pod { created: NOW, ..pod("a", "1") }],
            None,
        ),
    ] {
        let plan = plan_for(&set(2), &pods, false);
        assert_eq!(plan.again_at.map(|time| time.as_second() - NOW), wait, "{rule}");
        assert_eq!(
            plan.actions.iter().any(|it| matches!(it, Action::CreatePods { .. })),
            wait.is_none(),
            "{rule}"
        );
    }
}

#[test]
fn an_alarm_is_set_for_the_first_pod_to_become_available() {
    let mut set = set(3);
    set["spec"]["minReadySeconds"] = 10.into();
    let plan =
        plan_for(&set, &[10, 7, 2].map(|age| Pod { ready_since: Some(NOW - age), ..pod("a", "1") }), false);
    assert!(
        matches!(&plan.actions[..], [Action::WriteStatus(patch)] if patch["status"]["availableReplicas"] == 1)
    );
    assert_eq!(plan.again_at.map(Timestamp::as_second), Some(NOW + 3));
}

#[test]
fn the_first_failure_is_the_one_that_is_told() {
    let mut set = set(1);
    let fail = |set: &Value, error: &str| plan_for(set, &[], false).fallback?(Some(error.into()));
    set["status"] = fail(&set, "first").unwrap()["status"].take();
    assert_eq!(set["status"]["conditions"][0]["message"], "first");
    assert_eq!(fail(&set, "second"), None);
}

#[test]
fn terminating_pods_are_reported_only_to_an_apiserver_that_keeps_the_count() {
    let mut set = set(0);
    let pods = [Pod { deleting: true, ..pod("a", "1") }];
    assert!(plan_for(&set, &pods, false).actions.is_empty());
    set["status"]["terminatingReplicas"] = 0.into();
    assert_eq!(plan_for(&set, &pods, false).actions.len(), 1);
}

#[test]
fn a_set_at_rest_gets_the_terminating_count_once_the_apiserver_is_known_to_keep_it() {
    let writes = |set: &Value, keeps_terminating_count| {
        let inputs = ReplicaSetInputs {
            pods: Vec::new(),
            orphans: Vec::new(),
            family: &|| None,
            node_labels: None,
            endpoints: &Endpoints::new(false),
            has_sign_of_life: false,
            keeps_terminating_count,
            now: Timestamp::UNIX_EPOCH,
        };
        plan(&serde_json::from_str(&set.to_string()).unwrap(), &inputs).actions.len()
    };
    let mut set = set(0);
    assert_eq!([writes(&set, false), writes(&set, true)], [0, 1]);
    set["status"]["terminatingReplicas"] = 0.into();
    assert_eq!(writes(&set, true), 0);
}

#[test]
fn a_set_that_is_being_deleted_replaces_no_pod() {
    let mut set = set(3);
    set["metadata"] = json!({"deletionTimestamp": "2000-01-01T00:00:00Z"});
    let actions = plan_for(&set, &[pod("a", "1")], false).actions;
    assert!(!actions.iter().any(|action| matches!(action, Action::CreatePods { .. })), "{actions:?}");
}
