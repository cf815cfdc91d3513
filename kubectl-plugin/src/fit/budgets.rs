//! The disruption budgets that would hold up a drain.

use std::sync::Arc;

use podpath_kit::labels::Selector;
use podpath_kit::object::{Kind, Meta};
use rust_scheduler::core::model::Pod;
use serde::{Deserialize, Serialize};

use crate::page::{count, some_of};

pub(super) const KIND: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    /// None selects no pod, and an empty one all.
    selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: usize,
}

impl Budget {
    /// A pod that does not run yet is evicted whatever the budgets say.
    fn guards(&self, pod: &Pod) -> bool {
        let selects =
            self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.identity.labels));
        pod.running && *pod.metadata.namespace == *self.metadata.namespace && selects
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Holdup {
    pub budget: String,
    pub disruptions_allowed: usize,
    /// Those of its pods that must leave.
    pub pods: Vec<String>,
    /// One of them has another budget too, and the apiserver evicts no such pod.
    pub overlaps: bool,
}

impl Holdup {
    pub(super) fn text(&self, limit: usize) -> String {
        let what = match self.disruptions_allowed {
            _ if self.overlaps => {
                "shares a pod with another budget, and such a pod cannot be evicted".to_owned()
            }
            0 => "allows no disruption now".to_owned(),
            allowed => {
                format!("lets {} go at a time, and then waits for ready replacements", count(allowed, "pod"))
            }
        };
        format!("{} {what}: {}", self.budget, some_of(&self.pods, limit))
    }
}

/// The budgets that do not let all of `leaving` go at once.
pub(super) fn holdups(budgets: &[Budget], leaving: &[Arc<Pod>]) -> Vec<Holdup> {
    let mut holdups = Vec::new();
    for budget in budgets {
        let pods: Vec<_> = leaving.iter().filter(|pod| budget.guards(pod)).collect();
        let overlaps = pods.iter().any(|pod| budgets.iter().filter(|any| any.guards(pod)).count() > 1);
        if overlaps || pods.len() > budget.status.disruptions_allowed {
            holdups.push(Holdup {
                budget: budget.metadata.reference(KIND).to_string(),
                disruptions_allowed: budget.status.disruptions_allowed,
                pods: pods.iter().map(|pod| pod.reference().to_string()).collect(),
                overlaps,
            });
        }
    }
    holdups
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::placement::fixtures::pod;

    #[test]
    fn a_budget_holds_up_what_it_does_not_let_go_at_once() {
        let leaving = [("a", "Running"), ("b", "Running"), ("c", "Pending")].map(|(name, phase)| {
            Arc::new(Pod::deserialize(pod(name, "1", "node", json!({"status": {"phase": phase}}))).unwrap())
        });
        let budget = |selector: Value, allowed: usize| {
            let metadata = json!({"namespace": "shop", "name": "web"});
            json!({"metadata": metadata, "spec": {"selector": selector}, "status": {"disruptionsAllowed": allowed}})
        };
        let all = json!({});
        for (budgets, expected) in [
            (json!([budget(all.clone(), 0)]), "shop/web allows no disruption now: shop/a, shop/b"),
            (json!([budget(all.clone(), 1)]), "shop/web lets 1 pod go at a time"),
            (json!([budget(all.clone(), 2)]), "none"),
            (json!([budget(Value::Null, 0), budget(json!({"matchLabels": {"a": "b"}}), 0)]), "none"),
            (json!([budget(all.clone(), 2), budget(all.clone(), 2)]), "shop/web shares a pod"),
        ] {
            let found = holdups(&Vec::deserialize(&budgets).unwrap(), &leaving);
            let text = found.first().map_or("none".to_owned(), |holdup| holdup.text(6));
            assert!(text.starts_with(expected), "{budgets}: {text}");
        }
    }
}
