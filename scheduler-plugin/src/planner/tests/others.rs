//! Beside another scheduler.

use std::sync::Arc;
use std::time::Duration;

use podpath_objects::object::Version;
use podpath_scheduler_core::model::{DeviceObject, Object};
use serde_json::{Value, json};

use super::devices::with_devices;
use super::gangs::{cluster, count};
use super::{Bench, NOTHING, newer};
use crate::fixtures::devices::*;
use crate::fixtures::*;
use crate::planner::{Answer, Review, Write};

fn foreign(fields: Value) -> Value {
    merged(fields, json!({"spec": {"schedulerName": "other"}}))
}

fn refused(fields: Value) -> Value {
    merged(fields, json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}))
}

fn seconds_ago(seconds: u64) -> String {
    (jiff::Timestamp::now() - Duration::from_secs(seconds)).to_string()
}

fn made_now(fields: Value) -> Value {
    merged(fields, json!({"metadata": {"creationTimestamp": seconds_ago(0)}}))
}

pub(super) fn bound_ago(seconds: u64, fields: Value) -> Value {
    let condition =
        json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": seconds_ago(seconds)});
    merged(newer(fields), json!({"status": {"conditions": [condition]}}))
}

impl Bench {
    fn allows(&mut self, write: Write) -> bool {
        let answer = self.planner.review(Review { write, is_dry_run: false }, self.now);
        assert_ne!(answer, Answer::UnknownPod);
        answer == Answer::Allowed
    }

    fn allows_binding(&mut self, name: &str, node: &str) -> bool {
        self.allows(Write::Binding {
            pod: ("ns".into(), name.into()),
            uid: None,
            node: node.into(),
            fetched: None,
        })
    }

    fn allows_allocation(&mut self, name: &str, device: usize) -> bool {
        let Object::Device(object) = held(name, "a", &[device], &[name]) else { panic!("no device's") };
        let DeviceObject::Claim(claim) = *object else { panic!("no claim") };
        self.allows(Write::Allocation(Box::new(claim), Version(1)))
    }
}

fn conflicting_pairs() -> [(Value, Value); 6] {
    let port = json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}});
    let disk = json!({"spec": {"volumes": [{"awsElasticBlockStore": {"volumeID": "v"}}]}});
    let web = labelled(json!({"app": "web"}));
    let shy = requiring("podAntiAffinity", "web");
    [
        (cpus(3), cpus(2)),
        (port.clone(), port),
        (disk.clone(), disk),
        (claiming("solo"), claiming("solo")),
        (web.clone(), shy.clone()),
        (shy, web),
    ]
}

fn one_node() -> Bench {
    let solo = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"accessModes": ["ReadWriteOncePod"], "volumeName": "v"}});
    cluster(1, [object("PersistentVolumeClaim", "solo", solo), object("PersistentVolume", "v", json!({}))])
}

#[test]
fn of_two_pods_that_conflict_the_first_to_be_decided_stands() {
    for (ours, theirs) in conflicting_pairs() {
        let mut bench = one_node();
        bench.add([pod("theirs", foreign(theirs.clone())).into(), pod("ours", ours.clone()).into()]);
        assert_eq!(bench.run(), ["bind ours to n0"]);
        assert!(!bench.allows_binding("theirs", "n0"), "{theirs}");

        let mut bench = one_node();
        bench.add([pod("theirs", foreign(theirs.clone())).into(), pod("ours", ours).into()]);
        assert!(bench.allows_binding("theirs", "n0"));
        assert_eq!(bench.run(), ["Unschedulable ours"], "{theirs}");
        // That Binding never held.
        assert_eq!(bench.run_after(35), ["bind ours to n0"]);
    }
}

#[test]
fn a_binding_is_denied_only_for_what_its_scheduler_may_not_have_seen() {
    for (resident, at_first) in [
        (bound_ago(1, cpus(4)), false),
        (bound_ago(60, cpus(4)), true),
        (foreign(bound_ago(1, cpus(4))), true),
    ] {
        let mut bench = cluster(
            1,
            [placed("resident", "n0", resident), pod("theirs", made_now(foreign(cpus(1)))).into()],
        );
        assert_eq!(bench.allows_binding("theirs", "n0"), at_first);
        bench.now += Duration::from_secs(120);
        assert!(bench.allows_binding("theirs", "n0"));
    }
}

#[test]
fn a_host_port_that_is_taken_is_denied_whoever_has_it_and_since_whenever() {
    let port = || json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}});
    for resident in [bound_ago(60, port()), foreign(bound_ago(1, port()))] {
        let theirs = pod("theirs", made_now(foreign(port())));
        let mut bench = cluster(1, [placed("resident", "n0", resident), theirs.into()]);
        assert!(!bench.allows_binding("theirs", "n0"));
        assert_eq!(bench.run(), ["remind of resident"]);
        bench.delete("resident");
        assert!(bench.allows_binding("theirs", "n0"));
    }
}

#[test]
fn a_pod_that_the_watch_has_not_shown_is_asked_for_and_a_dry_run_takes_nothing() {
    for (is_dry_run, expected) in [(false, "Unschedulable ours"), (true, "bind ours to n0")] {
        let mut bench = cluster(1, [pod("ours", cpus(4)).into()]);
        for (fetched, answer) in
            [(None, Answer::UnknownPod), (Some(Arc::new(pod("new", foreign(cpus(1))))), Answer::Allowed)]
        {
            let write =
                Write::Binding { pod: ("ns".into(), "new".into()), uid: None, node: "n0".into(), fetched };
            assert_eq!(bench.planner.review(Review { write, is_dry_run }, bench.now), answer);
        }
        assert_eq!(bench.run(), [expected]);
    }
}

#[test]
fn a_device_goes_to_the_first_claim_that_is_decided() {
    let mut bench = with_devices(&["a"], 2);
    bench.ask("p", 1, json!({}));
    assert_eq!(bench.run(), ["reserve p-claim a/g0 for p"]);
    assert!(!bench.allows_allocation("theirs", 0) && bench.allows_allocation("theirs", 1));
    bench.ask("q", 1, json!({}));
    assert_eq!(bench.run(), ["Unschedulable q"]);
    // The claim has moved on without that allocation.
    bench.clear("theirs");
    assert_eq!(bench.run(), ["reserve q-claim a/g1 for q"]);
}

#[test]
fn the_two_sides_take_turns_at_freed_room() {
    let mut bench = cluster(1, [placed("last", "n0", cpus(4))]);
    for index in 0..3 {
        bench.add([
            pod(&format!("o{index}"), cpus(4)).into(),
            pod(&format!("t{index}"), refused(foreign(cpus(4)))).into(),
        ]);
    }
    bench.run();
    let mut last = "last".to_owned();
    for index in 0..3 {
        bench.delete(&last);
        assert_eq!(bench.run(), NOTHING);
        assert!(bench.allows_binding(&format!("t{index}"), "n0"));
        bench.run();
        bench.delete(&format!("t{index}"));
        let log = bench.run();
        assert_eq!(count(&log, "bind o"), 1, "{log:?}");
        last = log.iter().find_map(|line| line.strip_prefix("bind ")).unwrap()[..2].to_owned();
    }
}

#[test]
fn a_pod_stands_back_only_for_one_that_is_ahead_and_wants_its_room_and_not_for_long() {
    #[rustfmt::skip]
    let cases = [
        ("a waiting pod of a higher priority", true, refused(ranked(6, 4)), true),
        ("one of a lower priority", true, refused(ranked(4, 4)), false),
        ("one that fits beside it", true, refused(ranked(6, 2)), false),
        ("one that does not fit", true, refused(ranked(6, 5)), false),
        ("a new one", true, ranked(6, 4), false),
        ("any, while its writes are not reviewed", false, ranked(4, 4), true),
    ];
    for (rule, is_reviewed, theirs, stands_back) in cases {
        let mut bench = cluster(1, [pod("theirs", foreign(theirs)).into(), pod("ours", ranked(5, 2)).into()]);
        bench.planner.set_reviewed(is_reviewed, bench.now);
        let at_once = count(&bench.run(), "bind");
        assert_eq!(
            [at_once, count(&bench.run_after(2), "bind")],
            if stands_back { [0, 1] } else { [1, 0] },
            "{rule}"
        );
    }
}

#[test]
fn our_pod_gives_way_to_a_binding_that_got_by_while_we_led_or_before() {
    for (ours, theirs) in conflicting_pairs() {
        for (led, age, expected) in
            [(true, 1, &["evict ours"][..]), (false, 1, &["evict ours"]), (true, 60, &[]), (false, 60, &[])]
        {
            let theirs = made_now(foreign(theirs.clone()));
            let mut bench = one_node();
            bench.add([
                placed("ours", "n0", bound_ago(age, ours.clone())),
                placed("beside", "n0", bound_ago(0, json!({}))),
            ]);
            if led {
                bench.apply(pod("theirs", theirs.clone()));
                bench.run();
            }
            bench.apply(placed("theirs", "n0", bound_ago(0, theirs.clone())));
            assert_eq!(bench.run(), NOTHING);
            assert_eq!(bench.run_after(2), expected, "{theirs}");
        }
    }
}

#[test]
fn nobody_gives_way_once_kubelet_has_refused_the_other_pod() {
    let mut bench = cluster(
        1,
        [placed("ours", "n0", bound_ago(1, cpus(4))), placed("theirs", "n0", bound_ago(0, foreign(cpus(4))))],
    );
    bench.run();
    bench.delete("theirs");
    assert_eq!(bench.run_after(2), NOTHING);
}

#[test]
fn a_device_that_is_given_twice_is_taken_from_our_pod() {
    let mut bench = with_devices(&["a"], 1);
    bench.hold("ours", "a", &[0], bound_ago(1, json!({})));
    bench.run();
    bench.hold("theirs", "a", &[0], foreign(json!({})));
    assert_eq!(bench.run_after(2), ["evict ours"]);

    let mut bench = with_devices(&["a"], 1);
    bench.ask("p", 1, json!({}));
    bench.run();
    bench.hold("theirs", "a", &[0], foreign(json!({})));
    assert_eq!(bench.land(), ["SchedulerError p", "clear p-claim"]);
}
