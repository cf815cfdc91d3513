//! Waiting pods as jobs, in the order in which freed room is offered to them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use podpath_rules::amount;
use podpath_rules::queue::{PAST_MAX, ROOM_IS_HELD, waits_its_turn};
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::{Pod, Resource, Spelling};
use serde::Serialize;

/// A pod alone, or the members of one gang that have no node.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Job {
    /// From 1, among all jobs that could be seen.
    pub position: usize,
    pub namespace: String,
    pub name: String,
    pub pods: usize,
    pub priority: i32,
    pub waited_seconds: i64,
    /// By all of its pods together.
    pub needs: BTreeMap<String, String>,
    pub state: Standing,
    /// Where room is held, or is being made, for it.
    pub nodes: BTreeSet<String>,
    /// The scheduler's last word on it.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Standing {
    Preempting,
    Held,
    Waiting,
    AtMax,
    /// No pod that ends will make room for it, or it lacks something else.
    Blocked,
    Gated,
}

pub(super) fn in_order(pods: &[Pod], state: &State, now: Timestamp) -> Vec<Job> {
    let mut members = BTreeMap::<_, Vec<&Pod>>::new();
    for pod in pods {
        members.entry((&*pod.metadata.namespace, name_of(pod))).or_default().push(pod);
    }
    let ranked = members
        .into_iter()
        .map(|((_, name), pods)| (state.share_used(pods[0]), job(name, &pods, state, now)));
    let mut ranked = Vec::from_iter(ranked);
    ranked
        .sort_by_key(|(share, job)| (job.state, *share, Reverse(job.priority), Reverse(job.waited_seconds)));
    ranked.into_iter().zip(1..).map(|((_, job), position)| Job { position, ..job }).collect()
}

fn name_of(pod: &Pod) -> String {
    let Some(membership) = &pod.membership else { return format!("pod/{}", pod.metadata.name) };
    let name = membership.gang.split_once('/').map_or(&*membership.gang, |(_, name)| name);
    match Spelling::of(&membership.gang) {
        Spelling::Controller => name.to_owned(),
        _ => format!("podgroup/{name}"),
    }
}

fn message_of(pod: &Pod) -> &str {
    pod.unscheduled.as_ref().map_or("", |condition| &condition.message)
}

fn standing_of(pod: &Pod) -> Standing {
    match message_of(pod) {
        _ if pod.gated => Standing::Gated,
        message if message.ends_with(ROOM_IS_HELD) => Standing::Held,
        _ if pod.nominated_node.is_some() => Standing::Preempting,
        "" => Standing::Waiting,
        message if !waits_its_turn(message) => Standing::Blocked,
        message if message.contains(PAST_MAX) => Standing::AtMax,
        _ => Standing::Waiting,
    }
}

fn job(name: String, pods: &[&Pod], state: &State, now: Timestamp) -> Job {
    let lead = pods
        .iter()
        .copied()
        .min_by_key(|pod| (message_of(pod).is_empty(), standing_of(pod)))
        .unwrap_or(pods[0]);
    let charge = state.charge(pods.iter().copied());
    let needs = charge.iter().filter(|(resource, _)| *resource != Resource::Pods);
    Job {
        position: 0,
        namespace: lead.metadata.namespace.to_string(),
        name,
        pods: pods.len(),
        priority: lead.spec.priority,
        waited_seconds: pods
            .iter()
            .map(|pod| now.as_second() - pod.created_second())
            .max()
            .unwrap_or(0)
            .max(0),
        needs: needs.map(|(it, count)| (it.name().to_owned(), amount::quantity(it.name(), count))).collect(),
        state: standing_of(lead),
        nodes: pods.iter().filter_map(|pod| Some(pod.nominated_node.as_ref()?.to_string())).collect(),
        message: message_of(lead).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use podpath_rules::queue::WAITS_ITS_TURN;
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn jobs_come_by_standing_then_priority_then_age() {
        let told = |name, second, message: &str, fields: Value| {
            let condition = json!({"type": "PodScheduled", "status": "False", "message": message});
            let created = Timestamp::from_second(second).unwrap();
            let told = json!({"metadata": {"creationTimestamp": created}, "spec": {"nodeName": null}, "status": {"conditions": [condition]}});
            Pod::deserialize(pod(name, "2", "", merged(told, fields))).unwrap()
        };
        let held = |node| json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}, "status": {"nominatedNodeName": node}});
        let pods = [
            told("hopeless", 1, "4 Insufficient cpu.", json!({})),
            told("capped", 2, &format!("{PAST_MAX} cpu. {WAITS_ITS_TURN}"), json!({})),
            told("young", 4, WAITS_ITS_TURN, json!({})),
            told("old", 3, WAITS_ITS_TURN, json!({})),
            told("important", 5, WAITS_ITS_TURN, json!({"spec": {"priority": 5}})),
            told("g0", 6, ROOM_IS_HELD, held("a")),
            told("g1", 6, ROOM_IS_HELD, held("b")),
        ];
        let jobs = in_order(&pods, &State::default(), Timestamp::from_second(10).unwrap());
        let names = Vec::from_iter(jobs.iter().map(|job| job.name.as_str()));
        assert_eq!(
            names,
            ["podgroup/g", "pod/important", "pod/old", "pod/young", "pod/capped", "pod/hopeless"]
        );
        assert_eq!(
            (jobs[0].pods, jobs[0].nodes.len(), &*jobs[0].needs["cpu"], jobs[0].waited_seconds),
            (2, 2, "4", 4)
        );
    }
}
