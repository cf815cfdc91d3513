//! PodDisruptionBudgets, as an eviction and a preemption each read them.

use std::collections::BTreeMap;

use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DisruptionBudget {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: i32,
    /// The pods whose eviction the budget has counted already.
    disrupted_pods: BTreeMap<Box<str>, IgnoredAny>,
}

impl DisruptionBudget {
    pub fn disruptions_allowed(&self) -> usize {
        self.status.disruptions_allowed.try_into().unwrap_or(0)
    }

    /// A label that each pod of the budget has, if its selector names one.
    pub fn required_label(&self) -> Option<(&str, &str)> {
        self.spec.selector.as_ref()?.match_labels.iter().next()
    }

    /// Whether the budget covers a pod of its namespace. No selector covers none, and an empty one covers all.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// Whether preempting the pod draws on the budget.
    pub fn is_charged_for_preempting(&self, name: &str, labels: &Labels) -> bool {
        self.selects(labels) && !self.status.disrupted_pods.contains_key(name)
    }
}

impl Watched for DisruptionBudget {
    const KIND: Kind = Kind::POD_DISRUPTION_BUDGET;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_empty_selector_covers_all_and_a_pod_is_charged_once() {
        let web = json!({"matchLabels": {"app": "web"}});
        let labels = Labels::from_iter([("app", "web")]);
        for (selector, pod, expected) in [
            (json!(null), "a", (false, false)),
            (json!({}), "a", (true, true)),
            (web.clone(), "a", (true, true)),
            (web, "counted", (true, false)),
        ] {
            let status = json!({"disruptedPods": {"counted": "2026-01-01T00:00:00Z"}});
            let budget =
                DisruptionBudget::deserialize(json!({"spec": {"selector": selector}, "status": status}))
                    .unwrap();
            assert_eq!(
                (budget.selects(&labels), budget.is_charged_for_preempting(pod, &labels)),
                expected,
                "{selector}"
            );
        }
    }
}
