//! A PodDisruptionBudget, and the drains that it holds up.

use podpath_objects::labels::Labels;
use podpath_objects::object::Kind;
use podpath_objects::text::count;

use super::kinds::Budget;
use super::pod_state::PodState;
use super::{Cause, Finding, Health, Judgement, Need, Snapshot, moves, selector_text};

pub(crate) fn covers(budget: &Budget, labels: &Labels) -> bool {
    budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(labels))
}

fn pods<'a>(budget: &Budget, snapshot: &'a Snapshot) -> Vec<&'a PodState> {
    let selector = budget.spec.selector.as_ref();
    selector
        .map(|selector| snapshot.pods.selected_by(&budget.metadata.namespace, selector))
        .unwrap_or_default()
}

fn finding(cause: Cause, budget: &Budget, what: &str) -> Finding {
    let summary = format!("The disruption budget {} {what}", budget.metadata.full_name());
    Finding::new(cause, budget.metadata.subject(Kind::POD_DISRUPTION_BUDGET), summary)
}

fn terms(budget: &Budget) -> String {
    let rule = match (&budget.spec.min_available, &budget.spec.max_unavailable) {
        (Some(least), _) => format!("minAvailable {least}"),
        (_, Some(most)) => format!("maxUnavailable {most}"),
        (None, None) => "no bound".to_owned(),
    };
    let status = &budget.status;
    format!("It has {rule}, and {} of its {} pods are healthy.", status.current_healthy, status.expected_pods)
}

pub(crate) fn judge(budget: &Budget, snapshot: &Snapshot) -> Judgement {
    let status = &budget.status;
    if !snapshot.is_past_reaction(budget.metadata.edited()) {
        return Health::Waiting("it has just been written".to_owned()).into();
    }
    let healthy = Health::Healthy(format!(
        "it allows {}",
        count(status.disruptions_allowed.max(0) as usize, "disruption")
    ));
    if pods(budget, snapshot).is_empty() {
        let is_idle =
            snapshot.workloads_within(&budget.metadata.namespace).any(|it| covers(budget, it.pod_labels()));
        let labels =
            budget.spec.selector.as_ref().map(|it| selector_text(&it.match_labels)).unwrap_or_default();
        let finding = finding(Cause::BudgetSelectsNothing, budget, "selects no pod, so it protects none")
            .evidence(if labels.is_empty() { labels } else { format!("Its selector has {labels}.") })
            .inspect("Make the selector and the pods' labels agree:", &["get", "pods", "--show-labels"]);
        return healthy.with((!is_idle).then(|| finding.suspected()));
    }
    let drains = blocked_drains(budget, None, snapshot);
    if !drains.is_empty() {
        return Health::Broken(drains).into();
    }
    let is_whole = status.observed_generation.is_some() && status.current_healthy >= status.expected_pods;
    healthy.with((status.disruptions_allowed == 0 && is_whole).then(|| {
        finding(Cause::BudgetAllowsNone, budget, "allows no eviction, though all its pods are healthy")
            .evidence(terms(budget))
            .advice("A drain of their nodes would never end. Loosen the budget, or add a replica.")
            .suspected()
    }))
}

/// One finding for each cordoned node, or for the node `only`, that has a pod which the budget lets nobody evict.
pub(crate) fn blocked_drains(budget: &Budget, only: Option<&str>, snapshot: &Snapshot) -> Vec<Finding> {
    let status = &budget.status;
    let pods = pods(budget, snapshot);
    let others = snapshot.budgets.iter().filter(|it| it.metadata.namespace == budget.metadata.namespace);
    let mut others = others.filter(|it| it.metadata.uid != budget.metadata.uid);
    let rival = pods.first().and_then(|pod| others.find(|it| covers(it, &pod.metadata.labels)));
    if status.observed_generation.is_none() || (status.disruptions_allowed > 0 && rival.is_none()) {
        return Vec::new();
    }
    // In a drain that goes well, the budget is used up until an evicted pod's successor is ready.
    let is_recovering =
        pods.iter().any(|pod| !pod.is_ready && !snapshot.is_overdue(pod.metadata.creation_timestamp));
    if rival.is_none() && is_recovering {
        return Vec::new();
    }
    let lets_unready_go = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        || status.current_healthy >= status.desired_healthy;
    let is_held = |pod: &&&PodState| {
        let stays_anyway =
            pod.metadata.controller().is_some_and(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind));
        !stays_anyway && only.is_none_or(|node| *node == *pod.node) && (pod.is_ready || !lets_unready_go)
    };
    let is_cordoned = |pod: &&&PodState| {
        snapshot.node(&pod.node, Need::Hint).found().is_some_and(|it| it.spec.unschedulable)
    };
    let of_pod = |pod: &&PodState| {
        let summary = format!(
            "The disruption budget {} keeps the cordoned node {} from being drained",
            budget.metadata.full_name(),
            pod.node
        );
        let (evidence, advice) = match rival {
            Some(rival) => (
                format!(
                    "The budget {} covers the pod too, and a pod with two cannot be evicted.",
                    rival.metadata.name
                ),
                "Leave the pod one budget.",
            ),
            None if status.current_healthy < status.expected_pods => {
                (terms(budget), "Mend the pods that are not healthy, or loosen the budget.")
            }
            None => (terms(budget), "Loosen the budget, or add a replica on another node."),
        };
        Finding::new(Cause::DrainBlocked, pod.subject(), summary).evidence(evidence).advice(advice)
    };
    // The replacement of a pod that moves counts too, so the budget then has one to spare.
    let is_met = rival.is_none() && status.current_healthy >= status.desired_healthy;
    let stays = |pod: &&&PodState| !(is_met && moves::of(pod).is_none() && moves::would_move(pod, snapshot));
    pods.iter().filter(is_held).filter(is_cordoned).filter(stays).map(of_pod).collect()
}
