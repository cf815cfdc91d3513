//! Teams that share by ElasticQuota.

use podpath_scheduler_core::model::Object;
use serde_json::{Value, json};

use super::gangs::{cluster, count, member};
use super::holds::ending;
use super::{Bench, NOTHING};
use crate::fixtures::*;

fn of(team: &str, fields: Value) -> Value {
    merged(fields, json!({"metadata": {"namespace": team}}))
}

fn quota(team: &str, min: u32, max: u32) -> Object {
    object("ElasticQuota", team, of(team, json!({"spec": {"min": {"cpu": min}, "max": {"cpu": max}}})))
}

/// Pods that each fill a node, named `a0` and so on. The first `running` are on the nodes from `first_node` on.
fn jobs(team: &str, total: usize, running: usize, first_node: usize) -> Vec<Object> {
    let job = |index| match (format!("{team}{index}"), of(team, ending(cpus(4)))) {
        (name, fields) if index < running => placed(&name, &format!("n{}", first_node + index), fields),
        (name, fields) => pod(&name, fields).into(),
    };
    (0..total).map(job).collect()
}

fn with(nodes: usize, objects: impl IntoIterator<Item = Vec<Object>>) -> Bench {
    cluster(nodes, objects.into_iter().flatten())
}

#[test]
fn a_team_borrows_what_is_idle_up_to_its_max() {
    let mut bench = with(4, [vec![quota("a", 4, 12), quota("b", 12, 16)], jobs("a", 6, 0, 0)]);
    let log = bench.run();
    assert_eq!(count(&log, "bind"), 3);
    let first = log[0].split(' ').nth(1).unwrap();
    bench.delete(first);
    assert_eq!(count(&bench.run(), "bind"), 1);
    bench.apply(quota("a", 4, 16));
    assert_eq!(count(&bench.run(), "bind"), 1);
    bench.planner.take_survey(bench.now);
    assert_eq!(count(&bench.run(), r#"a uses {"cpu":"16"}"#), 1);
}

#[test]
fn a_team_takes_back_its_min_and_no_more_whatever_the_priorities() {
    let important = |index| placed(&format!("a{index}"), &format!("n{index}"), of("a", ranked(9, 4)));
    let mut bench = with(
        4,
        [vec![quota("a", 8, 16), quota("b", 8, 16)], (0..4).map(important).collect(), jobs("b", 4, 0, 0)],
    );
    let log = bench.run();
    let victims = Vec::from_iter(log.iter().filter_map(|line| Some(line.split_once(" evicting ")?.1)));
    assert_eq!(victims.len(), 2, "{log:?}");
    // Their replacements do not get the room back.
    (4..6).for_each(|index| bench.apply(pod(&format!("a{index}"), of("a", ranked(9, 4)))));
    victims.iter().for_each(|victim| bench.delete(victim));
    let log = [bench.run(), bench.after(60)].concat();
    assert_eq!(["bind b", "bind a", "evicting"].map(|text| count(&log, text)), [2, 0, 0], "{log:?}");
}

#[test]
fn no_priority_takes_a_team_below_its_min() {
    let mut bench = with(2, [vec![quota("a", 8, 8)], jobs("a", 2, 2, 0)]);
    bench.apply(pod("outsider", ranked(9, 4)));
    assert_eq!(bench.run(), ["Unschedulable outsider"]);
}

#[test]
fn freed_room_goes_to_the_team_that_is_furthest_below_its_share() {
    let mut bench = with(6, [vec![quota("a", 4, 99), quota("b", 4, 99)], jobs("a", 8, 4, 0)]);
    (4..6).for_each(|index| {
        bench.apply(placed(&format!("x{index}"), &format!("n{index}"), of("b", ending(cpus(4)))))
    });
    bench.run();
    bench.apply(pod("b-late", of("b", cpus(4))));
    bench.run();
    bench.delete("a0");
    assert_eq!(bench.run(), ["bind b-late to n0"]);
}

#[test]
fn a_gang_is_counted_and_reclaimed_whole() {
    let gang = |team: &str, size: usize, is_running: bool| {
        let fields = of(team, member("g", 0));
        let one = |index| match is_running {
            true => placed(&format!("{team}{index}"), &format!("n{index}"), fields.clone()),
            false => pod(&format!("{team}{index}"), fields.clone()).into(),
        };
        let group = json!({"metadata": {"uid": format!("of-{team}")}, "spec": {"minMember": size}});
        Vec::from_iter((0..size).map(one).chain([object("PodGroup", "g", of(team, group))]))
    };
    let mut bench = with(4, [vec![quota("a", 4, 8)], gang("a", 3, false)]);
    assert_eq!(count(&bench.run(), "bind"), 0);

    let mut bench =
        with(3, [vec![quota("a", 4, 12), quota("b", 8, 12)], gang("a", 3, true), gang("b", 2, false)]);
    let log = bench.run().join(" ");
    assert_eq!(log.matches("evicting a").count(), 3, "{log}");

    // A gang that would borrow takes nothing back.
    let mut bench =
        with(3, [vec![quota("a", 4, 12), quota("b", 4, 12)], jobs("a", 3, 3, 0), gang("b", 2, false)]);
    assert_eq!(count(&bench.run(), "evicting"), 0);
}

#[test]
fn a_large_job_is_not_starved_of_its_teams_max() {
    let small = |name: &str| placed(name, "n0", of("a", ending(cpus(2))));
    let mut bench =
        with(2, [vec![quota("a", 4, 4), small("x"), small("y"), pod("large", of("a", cpus(4))).into()]]);
    bench.run();
    assert_eq!(bench.after(31), NOTHING);
    bench.apply(pod("next", of("a", ending(cpus(2)))));
    bench.delete("x");
    assert_eq!(bench.run(), ["Unschedulable next"]);
    bench.delete("y");
    assert_eq!(count(&bench.run(), "bind large"), 1);
}
