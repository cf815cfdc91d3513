//! What a namespace's rules mean for pullers, which must cost the workload nothing. There is no I/O here.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use podpath_objects::json::text;
use podpath_objects::labels::Labels;
use podpath_rules::budget::DisruptionBudget;
use podpath_rules::limit_range::LimitRanges;
use podpath_rules::quota::{Quota, Usage, resource_of};
use serde_json::json;

type Amounts = BTreeMap<String, Quantity>;

/// Enough for a sandbox, where a LimitRange forbids asking for nothing.
const SMALL: [(&str, &str); 2] = [("cpu", "10m"), ("memory", "32Mi")];

pub(super) struct Rules {
    pub quotas: Vec<Quota>,
    pub limit_ranges: LimitRanges,
    pub budgets: Vec<DisruptionBudget>,
}

impl Rules {
    /// A puller's requests and limits. They are written out, so that no default takes their place.
    pub(super) fn amounts(&self) -> Amounts {
        let least = |(resource, small): (&str, &str)| {
            let amount = match self.limit_ranges.minimum(resource) {
                Some((minimum, written)) if minimum > small.parse().unwrap_or_default() => text(written),
                Some(_) => small,
                None if self.limit_ranges.bounds_the_ratio_of(resource) => small,
                None => "0",
            };
            (resource.to_owned(), Quantity(amount.to_owned()))
        };
        SMALL.into_iter().map(least).collect()
    }

    /// How many more such pods there may be, leaving `reserved` pods' worth of every quota. Else why none.
    pub(super) fn allowance(&self, puller: &Pod, reserved: usize) -> Result<usize, String> {
        let labels = Labels::from_iter(puller.labels().clone());
        if let Some(budget) = self.budgets.iter().find(|budget| budget.selects(&labels)) {
            return Err(format!(
                "the PodDisruptionBudget {} would count the pods that pull",
                budget.metadata.name
            ));
        }
        let usage = Usage::of_pod(&json!(puller.spec.clone().unwrap_or_default()))
            .map_err(|error| error.to_string())?;
        let mut allowance = usize::MAX;
        for quota in self.quotas.iter().filter(|quota| quota.may_cover(&usage)) {
            for (key, left) in quota.left() {
                if matches!(key, "pods" | "count/pods") {
                    allowance = allowance.min(usize::try_from(left).unwrap_or(0).saturating_sub(reserved));
                } else if self.may_take(puller, resource_of(key)) {
                    allowance = 0;
                }
                if allowance == 0 {
                    let name = &quota.metadata.name;
                    return Err(format!(
                        "the rollout may need what the ResourceQuota {name} has left of {key}"
                    ));
                }
            }
        }
        Ok(allowance)
    }

    fn may_take(&self, puller: &Pod, resource: &str) -> bool {
        let has_overhead = puller.spec.iter().any(|spec| spec.runtime_class_name.is_some());
        match self.amounts().get(resource) {
            Some(amount) => has_overhead || amount.0 != "0",
            None => self.limit_ranges.gives_a_request_for(resource),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::read;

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
    fn only_a_quota_whose_scope_may_cover_a_puller_holds_it_back() {
        let puller: Pod =
            read(&json!({"spec": {"containers": [{"name": "a"}], "activeDeadlineSeconds": 60}}));
        for (scope, is_held) in [
            ("Terminating", true),
            ("NotTerminating", false),
            ("NotBestEffort", false),
            ("PriorityClass", true),
        ] {
            let quotas = read(&json!([{"spec": {"hard": {"pods": "1"}, "scopes": [scope]}}]));
            let rules = Rules { quotas, limit_ranges: LimitRanges::default(), budgets: Vec::new() };
            assert_eq!(rules.allowance(&puller, 4).is_err(), is_held, "{scope}");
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
