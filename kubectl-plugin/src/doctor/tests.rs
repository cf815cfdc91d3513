use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use super::Checkup;
use super::facts::{
    AgentLogs, Call, Complaint, Facts, Kubelet, Leader, Probe, Registration, SharedDevice, Tally,
};
use super::gather::runs;
use super::moves::{Moves, Webhook};
use crate::output::{Report, Verdict};

fn pod(stage: &str, node: &str) -> Pod {
    let metadata = json!({"name": format!("{stage}-on-{node}"), "labels": {"podpath.dev/stage": stage}});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": node}, "status": status}))
        .unwrap()
}

fn node(name: &str, taints: Value) -> Node {
    let labels = json!({"podpath.dev/shim": "installed", "podpath.dev/cni": "installed"});
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let node =
        json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}, "status": status});
    serde_json::from_value(node).unwrap()
}

fn probes(is_answered: bool) -> Vec<Probe> {
    ["deployment-controller", "replicaset-controller"]
        .map(|controller| Probe { controller, is_answered })
        .into()
}

fn moves(leader: Leader, webhook: Webhook, stranded: &[&str]) -> Moves {
    let stranded = stranded.iter().map(|name| ("shop".to_owned(), name.to_string())).collect();
    Moves { leader: Ok(leader), webhook: Ok(webhook), stranded: Ok(stranded) }
}

/// All five stages on two nodes.
fn well() -> Facts {
    let stages = ["webhook", "controllers", "scheduler", "shim", "cni"];
    let live = || Ok(Leader::Live("one".to_owned()));
    Facts {
        namespace: "home".to_owned(),
        kubectl_flags: vec!["--context".to_owned(), "my cluster".to_owned()],
        pods: Ok(stages.iter().flat_map(|stage| [pod(stage, "a"), pod(stage, "b")]).collect()),
        nodes: Ok(vec![node("a", json!([])), node("b", json!([]))]),
        kubelets: Ok(["a", "b"].map(|node| Kubelet { node: node.to_owned(), is_on_shim: true }).into()),
        has_cni_spans: true,
        network_policies: Ok(Vec::new()),
        other_policies: Ok(Vec::new()),
        agents: AgentLogs::default(),
        stranded_pods: None,
        rollouts: Vec::new(),
        controllers: live(),
        controller_manager: live(),
        are_stock_flags_off: true,
        probes: Ok(probes(false)),
        unobserved_deployments: Ok(Vec::new()),
        pull_ahead: Ok(Leader::Absent),
        scheduler: live(),
        moves: moves(Leader::Absent, Webhook::Absent, &[]),
        untouched_pods: Ok(Vec::new()),
        is_arbiter_unreached: Ok(false),
        devices_held_twice: Ok(Vec::new()),
        are_policies_stale: Ok(false),
        shadows: Vec::new(),
        registration: Ok(Registration::Whole),
        webhook_call: Ok(Call::Answered),
    }
}

fn remove_pods(facts: &mut Facts, prefix: &str) {
    facts.pods.as_mut().unwrap().retain(|pod| !pod.metadata.name.as_ref().unwrap().starts_with(prefix));
}

fn crowd(facts: &mut Facts) {
    remove_pods(facts, "scheduler-on-b");
    facts.pods.as_mut().unwrap().push(pod("scheduler", "a"));
}

fn enforce(facts: &mut Facts) {
    facts.network_policies = Ok(vec!["a/deny".to_owned()]);
    for pod in facts.pods.as_mut().unwrap() {
        let container = json!([{"name": "agent", "args": ["--network-policy=true"]}]);
        pod.spec.as_mut().unwrap().containers = serde_json::from_value(container).unwrap();
    }
}

fn leave_the_network(facts: &mut Facts, stranded: &[&str]) {
    remove_pods(facts, "cni");
    for node in facts.nodes.as_mut().unwrap() {
        node.metadata.labels.as_mut().unwrap().remove("podpath.dev/cni");
    }
    facts.stranded_pods = Some(Ok(stranded.iter().map(ToString::to_string).collect()));
}

fn forbidden<T>() -> Result<T, String> {
    Err("forbidden".to_owned())
}

#[test]
fn each_finding_is_named_and_only_a_whole_checkup_passes() {
    const AT_FAULT: &str = "podpath's, at fault";
    const UNCHECKED: &str = "podpath's, not fully checked";
    type Change = fn(&mut Facts);
    let cases: &[(Change, &str, &str, &str)] = &[
        (|_| {}, "shim", "podpath's, healthy", "2 of the 2 nodes"),
        (|it| it.registration = Ok(Registration::Absent), "webhook", AT_FAULT, "not registered"),
        (|it| it.registration = Ok(Registration::Half), "webhook", AT_FAULT, "not registered"),
        (|it| it.registration = forbidden(), "webhook", UNCHECKED, "its registration: forbidden"),
        (|it| it.webhook_call = forbidden(), "webhook", UNCHECKED, "can call it: forbidden"),
        (
            |it| it.webhook_call = Ok(Call::Failed("no".to_owned())),
            "webhook",
            AT_FAULT,
            "Pods are refused: no",
        ),
        (
            |it| it.probes = Ok(probes(true)),
            "controllers",
            "podpath's, standing by",
            "append ,-deployment-controller,-rep",
        ),
        (|it| it.probes = forbidden(), "controllers", UNCHECKED, "stand by: forbidden"),
        (|it| it.unobserved_deployments = forbidden(), "controllers", UNCHECKED, "acted on: forbidden"),
        (|it| it.controller_manager = Ok(Leader::Gone), "controllers", AT_FAULT, "rollouts are held"),
        (
            |it| {
                it.controllers = Ok(Leader::Absent);
                remove_pods(it, "controllers");
            },
            "controllers",
            "at fault",
            "Nobody runs",
        ),
        (
            |it| {
                it.controllers = Ok(Leader::Gone);
                it.are_stock_flags_off = false;
                remove_pods(it, "controllers");
            },
            "controllers",
            "at fault",
            "Nobody runs",
        ),
        (|it| it.scheduler = forbidden(), "scheduler", UNCHECKED, "its Lease: forbidden"),
        (|it| it.are_policies_stale = Ok(true), "webhook", AT_FAULT, "the last set that did"),
        (|it| it.are_policies_stale = forbidden(), "webhook", UNCHECKED, "policies load: forbidden"),
        (
            |it| it.moves = moves(Leader::Live("a".into()), Webhook::Registered, &[]),
            "move",
            "podpath's, healthy",
            "led by a",
        ),
        (
            |it| it.moves = moves(Leader::Live("a".into()), Webhook::Unreached, &[]),
            "move",
            AT_FAULT,
            "port 8443",
        ),
        (|it| it.moves = moves(Leader::Gone, Webhook::Empty, &[]), "move", AT_FAULT, "No replica holds"),
        (
            |it| it.moves = moves(Leader::Gone, Webhook::Absent, &["web"]),
            "move",
            AT_FAULT,
            "delete pod -n shop web",
        ),
        (|it| it.is_arbiter_unreached = Ok(true), "scheduler", AT_FAULT, "pending pods go first"),
        (|it| it.is_arbiter_unreached = forbidden(), "scheduler", UNCHECKED, "its arbiter: forbidden"),
        (|it| it.devices_held_twice = forbidden(), "scheduler", UNCHECKED, "held twice: forbidden"),
        (
            |it| {
                let claims = ["a/one", "b/two"].map(str::to_owned).into();
                it.devices_held_twice = Ok(vec![SharedDevice { device: "gpu/a/0".to_owned(), claims }]);
            },
            "scheduler",
            AT_FAULT,
            "gpu/a/0 by a/one and b/two",
        ),
        (|it| leave_the_network(it, &["a/web"]), "cni", AT_FAULT, "still on podpath's network: a/web"),
        (|it| leave_the_network(it, &[]), "cni", "not podpath's", ""),
        (crowd, "scheduler", AT_FAULT, "kubectl delete pod -n home scheduler-on-a --context 'my cluster'"),
        (
            |it| {
                crowd(it);
                it.nodes.as_mut().unwrap()[1] = node("b", json!([{"key": "gpu", "effect": "NoSchedule"}]));
            },
            "scheduler",
            "podpath's, healthy",
            "No other node would take one",
        ),
        (|it| remove_pods(it, "shim-on-b"), "shim", AT_FAULT, "left the shim on b,"),
        (
            |it| it.kubelets.as_mut().unwrap()[0].is_on_shim = false,
            "shim",
            AT_FAULT,
            "does not use the shim on a.",
        ),
        (|it| it.kubelets = forbidden(), "shim", UNCHECKED, "each kubelet uses: forbidden"),
        (|it| remove_pods(it, "cni"), "cni", AT_FAULT, "left 00-podpath.conflist on a"),
        (|it| it.network_policies = Ok(vec!["a/deny".to_owned()]), "cni", AT_FAULT, "NetworkPolicy a/deny"),
        (
            |it| it.other_policies = Ok(vec!["AdminNetworkPolicy a".to_owned()]),
            "cni",
            AT_FAULT,
            "not enforce these: Admin",
        ),
        (|it| it.other_policies = forbidden(), "cni", UNCHECKED, "other kinds: forbidden"),
        (|it| it.agents.not_taken_over = vec!["a".to_owned()], "cni", AT_FAULT, "cni.takeOver=true"),
        (
            |it| it.unobserved_deployments = Ok(vec!["a/b".to_owned()]),
            "controllers",
            AT_FAULT,
            "Wait a minute",
        ),
        (|it| it.webhook_call = Ok(Call::NotNeeded), "webhook", "podpath's, healthy", "was not called"),
        (
            |it| {
                enforce(it);
                remove_pods(it, "cni-on-b");
                it.nodes.as_mut().unwrap()[1].metadata.labels = None;
            },
            "cni",
            AT_FAULT,
            "On b, podpath does not enforce",
        ),
        (
            |it| {
                let conditions =
                    ["Ready", "NetworkUnavailable"].map(|kind| json!({"type": kind, "status": "True"}));
                it.nodes.as_mut().unwrap()[1].status =
                    serde_json::from_value(json!({"conditions": conditions})).unwrap();
            },
            "cni",
            AT_FAULT,
            "kubectl patch node b",
        ),
        (enforce, "cni", "podpath's, healthy", ""),
        (
            |it| {
                enforce(it);
                it.agents.complaints =
                    vec![Complaint { node: "b".to_owned(), reason: "no module".to_owned() }];
            },
            "cni",
            AT_FAULT,
            "not enforced in full on b: no module.",
        ),
    ];
    for (change, stage, state, words) in cases {
        let mut facts = well();
        change(&mut facts);
        let checkup = Checkup::of(&facts);
        let unless_at_fault = if *state == UNCHECKED { Verdict::NotJudged } else { Verdict::Well };
        assert_eq!(
            checkup.verdict(),
            if state.contains("at fault") { Verdict::Wrong } else { unless_at_fault },
            "{words}"
        );
        let is_optional = !["webhook", "controllers", "scheduler", "shim", "cni"].contains(stage);
        assert_eq!(checkup.stages.len(), 5 + usize::from(is_optional), "{words}");
        assert!(checkup.stages.iter().any(|health| health.stage == *stage), "{stage}");
        for health in &checkup.stages {
            let text = json!(health).to_string();
            if health.stage == *stage {
                assert!(health.state().1 == *state && text.contains(words), "{words}: {text}");
            } else {
                assert_eq!(health.state().1, "podpath's, healthy", "{words}: {text}");
            }
        }
    }
}

#[test]
fn the_controllers_flag_is_read_as_stock_reads_it() {
    for (chosen, expected) in [
        (&[][..], true),
        (&["*", "bootstrapsigner"], true),
        (&["*", "-deployment-controller"], false),
        (&["-deployment", "*"], false),
        (&["deployment", "-deployment"], true),
        (&["job"], false),
    ] {
        assert_eq!(runs(chosen, "deployment"), expected, "{chosen:?}");
    }
}

#[test]
fn a_shadow_says_how_much_it_has_seen() {
    for (stage, same, different, rollouts, words) in [
        ("shadow-scheduler", 99, 0, 0, "Too few to tell"),
        ("shadow-scheduler", 100, 0, 0, "agrees with each"),
        ("shadow-scheduler", 900, 1, 0, "acted otherwise"),
        ("shadow-controllers", 100, 0, 0, "Too few to tell: 0 Deployments"),
        ("shadow-controllers", 100, 0, 10, "10 Deployments with pods rolled out since it started, and each"),
    ] {
        let mut facts = well();
        let mut shadow = pod(stage, "a");
        let running = json!([{"state": {"running": {"startedAt": "2026-01-02T00:00:00Z"}}}]);
        shadow.status.as_mut().unwrap().container_statuses = serde_json::from_value(running).unwrap();
        facts.pods.as_mut().unwrap().push(shadow);
        facts.rollouts = vec!["2026-01-01T00:00:00Z".parse().unwrap(); 50];
        facts.rollouts.resize(50 + rollouts, "2026-01-03T00:00:00Z".parse().unwrap());
        facts.shadows.push((stage, Ok(Tally { same, different, races: 500, deliberate: 0 })));
        let checkup = Checkup::of(&facts);
        assert_eq!(checkup.is_well(), different == 0);
        assert!(json!(checkup.stages[5]).to_string().contains(words), "{words}");
    }
}
