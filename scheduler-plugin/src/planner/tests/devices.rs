use std::sync::Arc;
use std::time::Duration;

use podpath_scheduler_core::model::{FINALIZER, Object, ResourceClaim};
use serde_json::{Value, json};

use super::{Bench, NOTHING};
use crate::fixtures::devices::*;
use crate::fixtures::*;
use crate::planner::{Action, ClaimWrite, Outcome};

impl Bench {
    pub(super) fn add(&mut self, objects: impl IntoIterator<Item = Object>) {
        objects.into_iter().for_each(|object| self.apply(object));
    }

    /// A pod with a claim of its own for `count` devices.
    pub(super) fn ask(&mut self, name: &str, count: usize, fields: Value) {
        self.apply(claim(name, asking([option(count, "")])));
        self.apply(pod(name, merged(using(&[name]), fields)));
    }

    /// Lets the writes to claims hold that are on their way, and plans on.
    pub(super) fn land(&mut self) -> Vec<String> {
        for action in std::mem::take(&mut self.claim_writes) {
            let Action::WriteClaim { claim: sent, write, .. } = action else { continue };
            let mut claim = ResourceClaim::clone(&sent);
            claim.metadata.resource_version.0 += 1;
            claim.finalizers = vec![FINALIZER.into()];
            match write {
                ClaimWrite::Create { .. } => claim.metadata.uid = uid(&claim.metadata.name),
                ClaimWrite::Reserve { allocation, consumers } => {
                    claim.allocation = allocation.or(claim.allocation);
                    claim.reserved_for = consumers;
                }
                ClaimWrite::Withdraw { others } => claim.reserved_for = others,
                ClaimWrite::Clear | ClaimWrite::Delete => {
                    claim.allocation = None;
                    claim.reserved_for.clear();
                }
            }
            self.planner.finish(Outcome::ClaimWritten { sent, current: Ok(Box::new(claim)) }, self.now);
        }
        self.run()
    }

    fn sent_claim(&mut self) -> Arc<ResourceClaim> {
        let Action::WriteClaim { claim, .. } = self.claim_writes.remove(0) else { panic!("no claim") };
        claim
    }

    /// As kube-controller-manager does once a claim's pods are gone.
    pub(super) fn clear(&mut self, name: &str) {
        let fields =
            json!({"metadata": {"resourceVersion": "99"}, "spec": {"devices": asking([option(1, "")])}});
        self.apply(object("ResourceClaim", &format!("{name}-claim"), fields));
    }

    /// A pod on `node` that holds these devices.
    pub(super) fn hold(&mut self, name: &str, node: &str, devices: &[usize], fields: Value) {
        self.apply(held(name, node, devices, &[name]));
        self.apply(placed(name, node, merged(using(&[name]), fields)));
    }
}

pub(super) fn with_devices(nodes: &[&str], count: usize) -> Bench {
    let mut bench = Bench::with(nodes.iter().map(|name| node(name, json!({}))));
    bench.add(nodes.iter().map(|name| slice(name, plain(count))).chain([class()]));
    bench
}

#[test]
fn a_device_is_held_from_the_decision_until_its_write_is_known_dead() {
    let mut bench = with_devices(&["a"], 1);
    bench.ask("first", 1, json!({}));
    assert_eq!(bench.run(), ["reserve first-claim a/g0 for first"]);
    bench.ask("second", 1, json!({}));
    assert_eq!(bench.run(), ["Unschedulable second"]);
    bench.delete("first");
    bench.now += Duration::from_secs(3600);
    assert!(bench.run().iter().all(|line| line == "Unschedulable second"));
    let sent = bench.sent_claim();
    bench.planner.finish(Outcome::ClaimWritten { sent, current: Err("denied".into()) }, bench.now);
    assert_eq!(bench.run(), ["reserve second-claim a/g0 for second"]);
    assert_eq!(bench.land(), ["bind second to a"]);
}

#[test]
fn a_write_that_loses_a_race_is_made_again_or_its_pod_decided_anew() {
    for (is_allocated_elsewhere, expected) in
        [(false, "reserve p-claim a/g0 for p"), (true, "reserve p-claim for other p")]
    {
        let mut bench = with_devices(&["a"], 1);
        bench.ask("p", 1, json!({}));
        bench.run();
        bench.apply(node("b", json!({})));
        let sent = bench.sent_claim();
        let mut current = ResourceClaim::clone(&sent);
        if is_allocated_elsewhere {
            let mut theirs = state([]);
            theirs.apply(held("p", "b", &[0], &["other"]));
            current = ResourceClaim::clone(&theirs.devices.claim(&sent.metadata.key()).unwrap().seen);
        }
        current.metadata.resource_version.0 = 7;
        bench.planner.finish(Outcome::ClaimWritten { sent, current: Ok(Box::new(current)) }, bench.now);
        assert_eq!(bench.run(), [expected]);
        assert_eq!(bench.land(), [if is_allocated_elsewhere { "bind p to b" } else { "bind p to a" }]);
    }
}

#[test]
fn pods_that_share_a_claim_share_its_writes() {
    let mut bench = with_devices(&["a", "b"], 1);
    bench.apply(claim("shared", asking([option(1, "")])));
    (0..64).for_each(|index| bench.apply(pod(&format!("p{index}"), using(&["shared"]))));
    assert_eq!(bench.run().len(), 1);
    assert_eq!(bench.land().len(), 2, "one Binding, and one write for the rest");
    let rest = bench.land();
    assert!(rest.len() == 63 && rest.iter().all(|line| line.starts_with("bind")), "{rest:?}");
}

#[test]
fn a_new_pod_waits_for_its_claim_without_a_word_at_first() {
    let mut bench = with_devices(&["a"], 1);
    bench.apply(pod("p", using(&["p"])));
    assert_eq!(bench.run(), NOTHING);
    bench.now += Duration::from_secs(3);
    assert_eq!(bench.run(), ["Unschedulable p"]);
    bench.apply(claim("p", asking([option(1, "")])));
    assert_eq!(bench.run(), ["reserve p-claim a/g0 for p"]);
}

#[test]
fn after_a_crash_an_allocation_is_used_or_else_cleared_unless_another_has_it() {
    let cases = [
        (1, vec!["p"], vec!["bind p to a"]),
        (5, vec![], vec!["clear p-claim", "Unschedulable p"]),
        (5, vec!["p"], vec!["clear p-claim", "Unschedulable p"]),
        (5, vec!["p", "other"], vec!["withdraw from p-claim", "Unschedulable p"]),
    ];
    for (cpu, consumers, expected) in cases {
        let mut bench = with_devices(&["a"], 1);
        bench.add([node("b", json!({"status": {"allocatable": {"cpu": "8"}}})), slice("b", plain(1))]);
        bench.add([held("p", "a", &[0], &consumers), pod("p", merged(using(&["p"]), cpus(cpu))).into()]);
        assert_eq!(bench.run(), expected);
        if expected[0] == "clear p-claim" {
            assert_eq!(bench.land(), ["reserve p-claim b/g0 for p"]);
        }
    }
}

#[test]
fn a_pod_preempts_for_a_device_and_the_device_is_kept_for_it() {
    let mut bench = with_devices(&["a"], 3);
    bench.hold("low", "a", &[0], ranked(1, 0));
    bench.hold("middle", "a", &[1], ranked(2, 0));
    bench.ask("high", 2, ranked(9, 0));
    assert_eq!(bench.run(), ["Unschedulable high for a evicting low"]);
    bench.ask("small", 1, ranked(1, 0));
    assert_eq!(bench.run(), ["Unschedulable small"], "the device that is free is kept too");
    bench.delete("low");
    bench.now += Duration::from_secs(600);
    let log = bench.run();
    assert!(
        log.iter().all(|line| line == "Unschedulable high for a" || line == "Unschedulable small"),
        "{log:?}"
    );
    bench.clear("low");
    assert_eq!(bench.run()[0], "reserve high-claim a/g0 a/g2 for high");
}

#[test]
fn nobody_is_evicted_for_a_device_that_stays_held_or_is_about_to_be_free() {
    let mut bench = with_devices(&["a"], 1);
    bench.apply(held("shared", "a", &[0], &["low", "vital"]));
    bench.apply(placed("low", "a", merged(using(&["shared"]), ranked(1, 0))));
    bench.apply(placed("vital", "a", merged(using(&["shared"]), ranked(9, 0))));
    bench.ask("p", 1, ranked(5, 0));
    assert_eq!(bench.run(), ["Unschedulable p"]);

    let mut bench = with_devices(&["a"], 2);
    bench.hold("low", "a", &[0], ranked(1, 0));
    bench.apply(held("gone", "a", &[1], &["gone"]));
    bench.ask("p", 1, ranked(5, 0));
    assert_eq!(bench.run(), ["Unschedulable p for a"]);
}

#[test]
fn a_device_that_is_never_ready_is_given_up() {
    let mut bench = with_devices(&["a"], 0);
    bench.apply(slice("a", [json!({"bindingConditions": ["attached"]})]));
    bench.ask("p", 1, json!({}));
    bench.run();
    assert_eq!(bench.land(), ["note p", "nominate p to a"]);
    bench.now += Duration::from_secs(600);
    assert_eq!(bench.run(), ["SchedulerError p", "clear p-claim"]);
}

#[test]
fn pods_that_share_a_claim_of_no_use_do_not_keep_one_another_from_clearing_it() {
    let mut bench = with_devices(&["a"], 1);
    bench.apply(held("shared", "gone", &[0], &["p", "q"]));
    bench.add(["p", "q"].map(|name| pod(name, using(&["shared"])).into()));
    let log = [bench.run(), bench.land(), bench.land(), bench.land(), bench.land()].concat();
    assert!(log.contains(&"bind p to a".into()) && log.contains(&"bind q to a".into()), "{log:?}");
}

#[test]
fn a_gang_that_lacks_a_device_writes_no_claim() {
    let member = || labelled(json!({"scheduling.x-k8s.io/pod-group": "g"}));
    let mut bench = with_devices(&["a", "b"], 2);
    bench.apply(object("PodGroup", "g", json!({"spec": {"minMember": 3}})));
    ["x", "y", "z"].into_iter().for_each(|name| bench.ask(name, 2, member()));
    assert!(bench.run().iter().all(|line| !line.contains("reserve")));
    bench.add([node("c", json!({})), slice("c", plain(2))]);
    assert_eq!(bench.run().iter().filter(|line| line.contains("reserve")).count(), 3);
    assert_eq!(bench.land().iter().filter(|line| line.contains("bind")).count(), 3);
}

#[test]
fn a_member_that_takes_any_device_leaves_the_one_that_another_needs() {
    let member = |name| merged(using(&[name]), labelled(json!({"scheduling.x-k8s.io/pod-group": "g"})));
    let mut bench = with_devices(&["a"], 0);
    bench.add([
        slice("a", [1, 0].map(|big| with_int("big", big))),
        object("PodGroup", "g", json!({"spec": {"minMember": 2}})),
    ]);
    bench.add([
        claim("any", asking([option(1, "")])),
        claim("big", asking([option(1, "device.attributes['d'].big == 1")])),
    ]);
    bench.add(["any", "big"].map(|name| pod(name, member(name)).into()));
    let log = bench.run();
    assert!(
        log.contains(&"reserve big-claim a/g0 for big".into())
            && log.contains(&"reserve any-claim a/g1 for any".into()),
        "{log:?}"
    );
}

#[test]
fn a_gang_preempts_for_devices_once() {
    let member = || merged(ranked(5, 0), labelled(json!({"scheduling.x-k8s.io/pod-group": "g"})));
    let count = |log: Vec<String>, word| log.iter().map(|line| line.matches(word).count()).sum::<usize>();
    let mut bench = with_devices(&["a"], 3);
    for (index, name) in ["v0", "v1", "v2"].into_iter().enumerate() {
        bench.hold(name, "a", &[index], ranked(index as i32, 0));
    }
    bench.apply(object("PodGroup", "g", json!({"spec": {"minMember": 2}})));
    ["x", "y"].into_iter().for_each(|name| bench.ask(name, 1, member()));
    assert_eq!(count(bench.run(), "evicting"), 2);
    ["v0", "v1"].into_iter().for_each(|name| bench.delete(name));
    assert_eq!(count(bench.run(), "evicting"), 0);
    bench.clear("v0");
    let log = bench.run();
    assert_eq!(count(log.clone(), "evicting") + count(log, "reserve"), 0);
    bench.clear("v1");
    assert_eq!(count(bench.run(), "reserve"), 2);
}
