use std::time::{Duration, Instant};

use podpath_client::events::Recorder;
use podpath_client::watch::Event;
use podpath_daemon::Metrics;
use podpath_objects::uid::Uid;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::{Value, json};

use super::*;
use crate::model::{Pod, WorkloadMeta, read};

/// Ready, with its name's letters as its version.
fn pod(name: &str) -> Pod {
    let labels = json!({"app": "web", "version": name.trim_end_matches(char::is_numeric)});
    let metadata = json!({"name": name, "uid": name, "namespace": "shop", "labels": labels});
    Pod { ready: true, ..read(&json!({"metadata": metadata})) }
}

fn service(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name, "uid": name, "namespace": "shop"}, "spec": spec})
}

/// A pod whose name begins with `!` is listed as not ready.
fn slice(service: &str, pods: &str) -> Value {
    let endpoint = |pod: &str| {
        let target = json!({"kind": "Pod", "uid": pod.trim_start_matches('!')});
        json!({"conditions": {"ready": !pod.starts_with('!')}, "targetRef": target})
    };
    let labels = json!({
        "kubernetes.io/service-name": service,
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    });
    let metadata = json!({"uid": format!("{service} {pods}"), "namespace": "shop", "labels": labels});
    json!({"metadata": metadata, "endpoints": Vec::from_iter(pods.split(' ').map(endpoint))})
}

fn listed(slices: &[Value]) -> Endpoints {
    let mut endpoints = Endpoints::new(true);
    for service in [
        service("web", json!({"selector": {"app": "web"}})),
        service("admin", json!({"selector": {"app": "web"}})),
        service("only-old", json!({"selector": {"version": "old"}})),
        service("no-selector", json!({})),
        service("external", json!({"type": "ExternalName", "selector": {"app": "web"}})),
    ] {
        endpoints.apply_service(Event::Applied(read(&service)));
    }
    endpoints.apply_service(Event::Listed);
    let slices = slices.iter().map(|slice| Event::Applied(read(slice)));
    for event in [Event::Listing].into_iter().chain(slices).chain([Event::Listed]) {
        endpoints.apply_slice(event, Instant::now());
    }
    endpoints
}

/// Which of two old pods may go for two new ones.
fn decide(endpoints: &Endpoints, is_at_work: bool) -> (String, Option<Hold>) {
    let starting = Pod { ready: false, ..pod("new3") };
    let terminating = Pod { deleting: true, ..pod("old3") };
    let family = [pod("old1"), pod("old2"), pod("new1"), pod("new2"), starting, terminating];
    let mut victims = vec![&family[0], &family[1]];
    let hold = keep_serving(&mut victims, &Vec::from_iter(&family), endpoints, is_at_work);
    (Vec::from_iter(victims.iter().map(|pod| &*pod.name)).join(" "), hold)
}

#[test]
fn each_ready_pod_that_a_service_lacks_keeps_one_victim() {
    let lacks =
        |service: &str, pod: &str| Some(Hold::MissingEndpoint { service: service.into(), pod: pod.into() });
    let mut foreign = slice("web", "old1 old2");
    foreign["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] = "mesh".into();
    let mut elsewhere = slice("web", "new1 new2");
    elsewhere["metadata"]["namespace"] = "other".into();
    for (case, slices, going, hold) in [
        ("no Service", vec![], "old1 old2", None),
        ("all are listed", vec![slice("web", "old1 old2 new1 new2")], "old1 old2", None),
        ("in two slices", vec![slice("web", "old1 old2"), slice("web", "new1 new2")], "old1 old2", None),
        ("the slices stand still", vec![slice("web", "old1 old2")], "", lacks("web", "new1")),
        (
            "one is listed as not ready",
            vec![slice("web", "old1 old2 new1 !new2")],
            "old1",
            lacks("web", "new2"),
        ),
        ("a victim gets no traffic", vec![slice("web", "old1 !old2")], "old2", lacks("web", "new1")),
        (
            "one of two Services lags",
            vec![slice("web", "old1 old2 new1 new2"), slice("admin", "old1 old2")],
            "",
            lacks("admin", "new1"),
        ),
        ("another namespace's slice", vec![slice("web", "old1 old2"), elsewhere], "", lacks("web", "new1")),
        ("the Service will never list the new pods", vec![slice("only-old", "old1 old2")], "old1 old2", None),
        ("its selector was taken away", vec![slice("no-selector", "old1 old2")], "old1 old2", None),
        ("it has become an ExternalName", vec![slice("external", "old1 old2")], "old1 old2", None),
        ("it was deleted", vec![slice("gone", "old1 old2")], "old1 old2", None),
        ("another controller's slice", vec![foreign], "old1 old2", None),
    ] {
        assert_eq!(decide(&listed(&slices), true), (going.to_owned(), hold), "{case}");
    }
}

#[test]
fn only_a_pod_that_gets_traffic_needs_a_sign_of_life() {
    let hold = Some(Hold::NoSignOfLife { service: "web".into() });
    assert_eq!(decide(&listed(&[slice("web", "old1 new1 new2")]), false), ("old2".to_owned(), hold));
    assert_eq!(decide(&listed(&[]), false), ("old1 old2".to_owned(), None));
}

#[test]
fn ready_pods_wait_for_the_first_lists_unless_there_will_be_none() {
    assert_eq!(decide(&Endpoints::new(true), true), (String::new(), Some(Hold::NotListedYet)));
    assert_eq!(decide(&Endpoints::new(false), false), ("old1 old2".to_owned(), None));
}

#[test]
fn a_list_is_no_sign_of_life() {
    let mut endpoints = listed(&[slice("web", "old1")]);
    assert_eq!(endpoints.last_write(), None);
    let now = Instant::now();
    endpoints.apply_slice(Event::Applied(read(&slice("admin", "old1"))), now);
    assert_eq!(endpoints.last_write(), Some(now));
}

#[test]
fn a_sign_of_life_counts_from_the_question_and_a_long_hold_is_counted() {
    let gauge = Gauge::default();
    let holds = Holds::new(&Recorder::new(&Metrics::default()), &gauge);
    let set = WorkloadMeta { uid: Uid::from_u128(1), ..WorkloadMeta::default() };
    let start = Instant::now();
    let at = |second| start + Duration::from_secs(second);
    assert!(!holds.is_sign_of_life(set.uid, Some(at(0)), at(1)));

    let wait = holds.hold(&set, &Hold::NoSignOfLife { service: "web".into() }, at(1));
    assert_eq!((wait.as_secs(), gauge.get()), (3, 0));
    assert!(!holds.is_sign_of_life(set.uid, Some(at(0)), at(3)));
    assert!(holds.is_sign_of_life(set.uid, Some(at(2)), at(3)));

    holds.hold(&set, &Hold::MissingEndpoint { service: "web".into(), pod: "new1".into() }, at(4));
    assert!(!holds.is_sign_of_life(set.uid, Some(at(2)), at(5)));
    assert_eq!(gauge.get(), 1);
    holds.release(set.uid);
    assert_eq!(gauge.get(), 0);
}

#[test]
fn a_large_service_may_lack_one_pod_in_twenty_while_its_slices_are_seen_to_be_written() {
    let of_size = |size: usize| {
        let others: String = (2..size).map(|number| format!(" other{number}")).collect();
        listed(&[slice("web", &format!("old1 old2{others}"))])
    };
    for (size, going) in [(19, ""), (20, "old1"), (40, "old1 old2")] {
        assert_eq!(decide(&of_size(size), true).0, going, "{size}");
        assert_eq!(decide(&of_size(size), false).0, "", "{size}");
    }
    let mut unproven = of_size(40);
    unproven.presume_write(Instant::now());
    assert_eq!(decide(&unproven, true).0, "");
}
