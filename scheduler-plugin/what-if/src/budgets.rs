//! The disruption budgets that would hold up a drain.

use std::collections::HashMap;
use std::sync::Arc;

use podpath_objects::object::Kind;
use podpath_objects::text::{count, some_of};
use podpath_rules::budget::DisruptionBudget;
use podpath_scheduler_core::model::Pod;
use serde::Serialize;

pub struct Budget {
    rules: DisruptionBudget,
    /// All of its pods are healthy, so it will never allow more than it does now.
    is_at_its_best: bool,
}

impl Budget {
    pub(crate) fn read(json: &str) -> serde_json::Result<Self> {
        let status = serde_json::from_str::<serde_json::Value>(json)?["status"].take();
        let [healthy, expected] = ["currentHealthy", "expectedPods"].map(|field| status[field].as_u64());
        Ok(Self {
            rules: serde_json::from_str(json)?,
            is_at_its_best: expected > Some(0) && healthy >= expected,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.rules.metadata.name
    }

    pub(crate) fn allows_a_disruption(&self) -> bool {
        self.rules.disruptions_allowed() > 0
    }

    pub(crate) fn is_at_its_best(&self) -> bool {
        self.is_at_its_best
    }

    /// A pod that does not run yet is evicted whatever the budgets say.
    fn guards(&self, pod: &Pod) -> bool {
        pod.running
            && *pod.metadata.namespace == *self.rules.metadata.namespace
            && self.rules.selects(&pod.identity.labels)
    }
}

/// A namespace, and a label or none.
type Filing<'a> = (&'a str, Option<(&'a str, &'a str)>);

/// Finds a pod's budgets without trying all of them.
pub(crate) struct BudgetIndex<'a>(HashMap<Filing<'a>, Vec<&'a Budget>>);

impl<'a> BudgetIndex<'a> {
    pub(crate) fn of(budgets: &'a [Budget]) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for budget in budgets {
            index
                .entry((&*budget.rules.metadata.namespace, budget.rules.required_label()))
                .or_default()
                .push(budget);
        }
        Self(index)
    }

    pub(crate) fn guarding<'b>(&'b self, pod: &'b Pod) -> Vec<&'b Budget> {
        let labels = pod.identity.labels.iter().map(Some).chain([None]);
        let filed = labels.filter_map(|label| self.0.get(&(&*pod.metadata.namespace, label)));
        filed.flatten().copied().filter(|budget| budget.guards(pod)).collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holdup {
    pub budget: String,
    pub disruptions_allowed: usize,
    /// Those of its pods that must leave.
    pub pods: Vec<String>,
    /// One of them has another budget too, and the apiserver evicts no such pod.
    pub overlaps: bool,
    /// Waiting would not help, so the drain would never end.
    pub for_good: bool,
}

impl Holdup {
    pub fn text(&self, limit: usize) -> String {
        let what = match self.disruptions_allowed {
            _ if self.overlaps => {
                "shares a pod with another budget, and such a pod cannot be evicted".to_owned()
            }
            _ if self.for_good => "allows no disruption, though all of its pods are healthy".to_owned(),
            0 => "allows no disruption now".to_owned(),
            allowed => {
                format!("lets {} go at a time, and then waits for ready replacements", count(allowed, "pod"))
            }
        };
        format!("{} {what}: {}", self.budget, some_of(&self.pods, limit))
    }
}

/// The budgets that do not let all of `leaving` go at once.
pub fn holdups(budgets: &[Budget], leaving: &[Arc<Pod>]) -> Vec<Holdup> {
    let mut holdups = Vec::new();
    for budget in budgets {
        let pods: Vec<_> = leaving.iter().filter(|pod| budget.guards(pod)).collect();
        let overlaps = pods.iter().any(|pod| budgets.iter().filter(|any| any.guards(pod)).count() > 1);
        if overlaps || pods.len() > budget.rules.disruptions_allowed() {
            holdups.push(Holdup {
                budget: budget.rules.metadata.reference(Kind::POD_DISRUPTION_BUDGET).to_string(),
                disruptions_allowed: budget.rules.disruptions_allowed(),
                pods: pods.iter().map(|pod| pod.reference().to_string()).collect(),
                overlaps,
                for_good: overlaps || budget.is_at_its_best && budget.rules.disruptions_allowed() == 0,
            });
        }
    }
    holdups
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::pod;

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
            let read = budgets.as_array().unwrap().iter().map(|it| Budget::read(&it.to_string()).unwrap());
            let found = holdups(&Vec::from_iter(read), &leaving);
            let text = found.first().map_or("none".to_owned(), |holdup| holdup.text(6));
            assert!(text.starts_with(expected), "{budgets}: {text}");
        }
    }
}
