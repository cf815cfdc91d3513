//! What a namespace's rules mean for pullers, which must cost the workload nothing. There is no I/O here.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{LimitRange, Pod, ResourceQuota};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

type Amounts = BTreeMap<String, Quantity>;

/// Enough for a sandbox, where a LimitRange forbids asking for nothing.
const SMALL: [(&str, &str); 2] = [("cpu", "10m"), ("memory", "32Mi")];

pub(super) struct Rules {
    pub quotas: Vec<ResourceQuota>,
    pub limit_ranges: Vec<LimitRange>,
    pub budgets: Vec<PodDisruptionBudget>,
}

impl Rules {
    /// A puller's requests and limits. They are written out, so that no default takes their place.
    pub(super) fn amounts(&self) -> Amounts {
        let limits = || self.limit_ranges.iter().flat_map(|range| &range.spec).flat_map(|spec| &spec.limits);
        let least = |(resource, small): (&str, &str)| {
            let minimums = limits().filter_map(|limit| limit.min.as_ref()?.get(resource));
            let has_ratio =
                limits().any(|it| it.max_limit_request_ratio.iter().any(|it| it.contains_key(resource)));
            let small = Quantity(small.into());
            let amount = match minimums.max_by_key(|amount| nanos(amount)) {
                Some(minimum) if nanos(minimum) > nanos(&small) => minimum.clone(),
                Some(_) => small,
                None if has_ratio => small,
                None => Quantity("0".into()),
            };
            (resource.to_owned(), amount)
        };
        SMALL.into_iter().map(least).collect()
    }

    /// How many more such pods there may be, leaving `reserved` pods' worth of every quota. Else why none.
    pub(super) fn allowance(&self, puller: &Pod, reserved: usize) -> Result<usize, String> {
        if let Some(budget) = self.budgets.iter().find(|budget| selects(budget, puller)) {
            return Err(format!(
                "the PodDisruptionBudget {} would count the pods that pull",
                budget.name_any()
            ));
        }
        let mut allowance = usize::MAX;
        for quota in &self.quotas {
            for (resource, hard) in quota.spec.iter().flat_map(|spec| spec.hard.iter().flatten()) {
                let used = quota.status.as_ref().and_then(|status| status.used.as_ref()?.get(resource));
                if matches!(resource.as_str(), "pods" | "count/pods") {
                    let free = (nanos(hard) - used.map_or(0, nanos)) / 1_000_000_000;
                    allowance = allowance.min(usize::try_from(free).unwrap_or(0).saturating_sub(reserved));
                } else if self.takes(puller, resource) {
                    allowance = 0;
                }
                if allowance == 0 {
                    return Err(format!(
                        "the rollout may need what the ResourceQuota {} has left of {resource}",
                        quota.name_any()
                    ));
                }
            }
        }
        Ok(allowance)
    }

    /// Whether it may count against `requests.cpu`, `limits.memory` or the like.
    fn takes(&self, puller: &Pod, key: &str) -> bool {
        let resource = key.trim_start_matches("requests.").trim_start_matches("limits.");
        let has_overhead = puller.spec.iter().any(|spec| spec.runtime_class_name.is_some());
        if let Some(amount) = self.amounts().get(resource) {
            return has_overhead || nanos(amount) > 0;
        }
        let limits = self.limit_ranges.iter().flat_map(|range| &range.spec).flat_map(|spec| &spec.limits);
        limits.flat_map(|limit| &limit.default_request).any(|defaults| defaults.contains_key(resource))
    }
}

fn selects(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()?).ok());
    selector.is_some_and(|selector| selector.matches(pod.labels()))
}

fn nanos(amount: &Quantity) -> i128 {
    amount.0.parse().map_or(0, podpath_kit::quantity::Quantity::nanos)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::read;

    fn rules(hard: &Value, limit: &Value, selector: &Value) -> Rules {
        let metadata = json!({"name": "n"});
        let used = json!({"pods": "4", "count/pods": "4", "requests.cpu": "1"});
        Rules {
            quotas: read(&json!([{"metadata": metadata, "spec": {"hard": hard}, "status": {"used": used}}])),
            limit_ranges: read(&json!([{"metadata": metadata, "spec": {"limits": [limit]}}])),
            budgets: read(&json!([{"metadata": metadata, "spec": {"selector": selector}}])),
        }
    }

    #[test]
    fn pullers_get_only_what_the_rollout_cannot_need() {
        let none = json!({});
        let web = json!({"matchLabels": {"app": "web"}});
        let not_batch =
            json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["batch"]}]});
        let disk = json!({"defaultRequest": {"ephemeral-storage": "1Gi"}});
        #[rustfmt::skip]
        let cases = [
            ("no rule", none.clone(), &none, &Value::Null, Some(usize::MAX)),
            ("pods to spare", json!({"pods": "11", "count/pods": "10"}), &none, &web, Some(2)),
            ("just enough for the rollout", json!({"pods": "8"}), &none, &web, None),
            ("over its quota", json!({"pods": "1"}), &none, &web, None),
            ("no CPU is asked for", json!({"requests.cpu": "1"}), &none, &web, Some(usize::MAX)),
            ("some must be", json!({"limits.cpu": "9"}), &json!({"min": {"cpu": "1m"}}), &web, None),
            ("a default would be", json!({"requests.ephemeral-storage": "9Gi"}), &disk, &web, None),
            ("a budget for all pods", none.clone(), &none, &none, None),
            ("a budget for all but some", none.clone(), &none, &not_batch, None),
        ];
        for (rule, hard, limit, selector, expected) in cases {
            assert_eq!(rules(&hard, limit, selector).allowance(&Pod::default(), 4).ok(), expected, "{rule}");
        }
    }

    #[test]
    fn a_puller_asks_for_the_least_that_is_allowed() {
        for (limit, cpu, memory) in [
            (json!({"default": {"cpu": "2"}}), "0", "0"),
            (json!({"min": {"cpu": "100m", "memory": "1Mi"}}), "100m", "32Mi"),
            (json!({"maxLimitRequestRatio": {"cpu": "2"}}), "10m", "0"),
        ] {
            let amounts = rules(&json!({}), &limit, &Value::Null).amounts();
            assert_eq!(json!(amounts), json!({"cpu": cpu, "memory": memory}), "{limit}");
        }
    }
}
