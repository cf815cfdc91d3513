//! A node.

use podpath_objects::object::Kind;

use super::kinds::Node;
use super::words::roughly;
use super::{Cause, Finding, Health, Judgement, Snapshot, budget};
use crate::objects::{text, time};
use crate::target::Subject;

/// Conditions that tell of a fault when they hold. The last ones are node-problem-detector's.
const PROBLEMS: [&str; 4] =
    ["NetworkUnavailable", "KernelDeadlock", "ReadonlyFilesystem", "CorruptDockerOverlay2"];

/// The finding for `object` if its node is not ready.
pub(crate) fn lost(node: &Node, object: Subject, snapshot: &Snapshot) -> Option<Finding> {
    let name = &node.metadata.name;
    let ready = node.status.conditions.iter().find(|it| it.type_ == "Ready" && it.status != "True")?;
    let state = if ready.status == "False" { "is not ready" } else { "has stopped reporting" };
    let finding = Finding::new(Cause::NodeLost, object, format!("The node {name} {state}"))
        .evidence(format!("{}: {}", text(&ready.reason), text(&ready.message)))
        .evidence(format!(
            "It has been so for {}.",
            roughly(snapshot.since(time(&ready.last_transition_time)))
        ))
        .inspect_cluster(
            "Check the machine, its kubelet and its runtime. If it is gone for good, delete the node.",
            &["describe", "node", name],
        );
    Some(finding)
}

/// Whether it is not ready, or reports any other fault.
pub(crate) fn is_troubled(node: &Node) -> bool {
    node.status.conditions.iter().any(|condition| match &*condition.type_ {
        "Ready" => condition.status != "True",
        sort => condition.status == "True" && (sort.ends_with("Pressure") || PROBLEMS.contains(&sort)),
    })
}

pub(crate) fn judge(node: &Node, snapshot: &Snapshot) -> Judgement {
    let name = &node.metadata.name;
    let subject = node.metadata.subject(Kind::NODE);
    let mut findings = Vec::from_iter(lost(node, subject.clone(), snapshot));
    for condition in node.status.conditions.iter().filter(|it| it.status == "True") {
        let sort = &condition.type_;
        let (cause, advice) = match sort.as_str() {
            _ if sort.ends_with("Pressure") => {
                (Cause::NodePressure, "It takes no new pods and may evict some. Find what uses it up:")
            }
            sort if PROBLEMS.contains(&sort) => (Cause::ConditionFailing, "Check the machine:"),
            _ => continue,
        };
        let finding = Finding::new(cause, subject.clone(), format!("The node {name} has {sort}"))
            .evidence(format!("{}: {}", text(&condition.reason), text(&condition.message)))
            .inspect(advice, &["describe", "node", name]);
        findings.push(finding);
    }
    if !findings.is_empty() && !snapshot.is_overdue(node.metadata.creation_timestamp) {
        return Health::Waiting("it has just joined".to_owned()).into();
    }
    if node.spec.unschedulable {
        findings
            .extend(snapshot.budgets.iter().flat_map(|it| budget::blocked_drains(it, Some(name), snapshot)));
    }
    if !findings.is_empty() {
        return Health::Broken(findings).into();
    }
    let cordoned = node.spec.unschedulable.then(|| {
        Finding::new(Cause::Cordoned, subject, "The node is cordoned, and takes no new pods")
            .remedy("Once its upkeep is over:", &["uncordon", name])
            .suspected()
    });
    Health::healthy("it reports no fault").with(cordoned)
}
