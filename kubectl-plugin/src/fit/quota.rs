//! ResourceQuotas: how many more pods and claims the apiserver would take.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ResourceQuota, ScopedResourceSelectorRequirement as Scope};
use podpath_kit::json::{items, items_mut, text};
use podpath_kit::quantity::Quantity;
use rust_scheduler::core::model::{Pod, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::objects::Object;
use crate::placement::amount;

const SCOPES: [&str; 5] = ["BestEffort", "NotBestEffort", "Terminating", "NotTerminating", "PriorityClass"];
/// Where a quota limits one of these, every container must name it.
const MUST_BE_NAMED: [(&str, &str); 4] =
    [("requests", "cpu"), ("requests", "memory"), ("limits", "cpu"), ("limits", "memory")];

/// By a quota's names for them, such as `requests.cpu`. CPU is in thousandths.
type Amounts = BTreeMap<String, i64>;

/// What a pod or a claim takes of a quota.
#[derive(Clone, Default)]
pub(super) struct Demand {
    amounts: Amounts,
    /// Those of [`MUST_BE_NAMED`] that some container lacks.
    unnamed: Vec<String>,
    is_best_effort: bool,
    has_deadline: bool,
    priority_class: String,
}

impl Demand {
    pub(super) fn of_pod(spec: &Value) -> Result<Self> {
        let mut demand = Self {
            amounts: [("pods".to_owned(), 1), ("count/pods".to_owned(), 1)].into(),
            is_best_effort: true,
            has_deadline: !spec["activeDeadlineSeconds"].is_null(),
            priority_class: text(&spec["priorityClassName"]).to_owned(),
            ..Self::default()
        };
        for (side, spec) in [("requests", spec), ("limits", &with_limits_as_requests(spec))] {
            let pod = Pod::deserialize(json!({"spec": spec}))?;
            for (resource, amount) in pod.spec.requests.actual.iter().filter(|(it, _)| *it != Resource::Pods)
            {
                demand.is_best_effort &= !matches!(resource, Resource::Cpu | Resource::Memory);
                demand.amounts.insert(format!("{side}.{resource}"), amount);
            }
        }
        let containers = || items(&spec["initContainers"]).chain(items(&spec["containers"]));
        for (side, resource) in MUST_BE_NAMED {
            if spec["resources"].is_null() && containers().any(|it| it["resources"][side][resource].is_null())
            {
                demand.unnamed.push(format!("{side}.{resource}"));
            }
        }
        Ok(demand)
    }

    pub(super) fn add_claim(&mut self, spec: &Value) {
        let bytes =
            Quantity::deserialize(&spec["resources"]["requests"]["storage"]).unwrap_or_default().units();
        let of_class = format!("{}.storageclass.storage.k8s.io/", text(&spec["storageClassName"]));
        for (name, amount) in [
            ("requests.storage".to_owned(), bytes),
            ("persistentvolumeclaims".to_owned(), 1),
            ("count/persistentvolumeclaims".to_owned(), 1),
            (format!("{of_class}requests.storage"), bytes),
            (format!("{of_class}persistentvolumeclaims"), 1),
        ] {
            let total = self.amounts.entry(name).or_default();
            *total = total.saturating_add(amount);
        }
    }
}

/// Limits add up by the same rules as requests.
fn with_limits_as_requests(spec: &Value) -> Value {
    let mut spec = spec.clone();
    let swap = |holder: &mut Value| {
        if let Some(resources) = holder.get_mut("resources") {
            *resources = json!({"requests": resources.get("limits").cloned().unwrap_or_else(|| json!({}))});
        }
    };
    swap(&mut spec);
    for list in ["initContainers", "containers"] {
        items_mut(spec.get_mut(list)).for_each(swap);
    }
    spec
}

struct Quota {
    namespace: String,
    name: String,
    scopes: Vec<Scope>,
    hard: Amounts,
    used: Amounts,
}

impl Quota {
    fn covers(&self, namespace: &str, demand: &Demand) -> bool {
        let holds = |scope: &Scope| match scope.scope_name.as_str() {
            "BestEffort" => demand.is_best_effort,
            "NotBestEffort" => !demand.is_best_effort,
            "Terminating" => demand.has_deadline,
            "NotTerminating" => !demand.has_deadline,
            _ => {
                let is_listed = scope.values.iter().flatten().any(|class| *class == demand.priority_class);
                match scope.operator.as_str() {
                    "In" => is_listed,
                    "NotIn" => !is_listed,
                    "Exists" => !demand.priority_class.is_empty(),
                    _ => demand.priority_class.is_empty(),
                }
            }
        };
        self.namespace == namespace && self.scopes.iter().all(holds)
    }
}

/// How many of a demand the quotas take.
pub(super) struct Room {
    pub count: usize,
    /// Why the next would be refused.
    pub refusal: String,
}

#[derive(Default)]
pub(super) struct Quotas(Vec<Quota>);

impl Quotas {
    /// Adds a quota of which nothing is used, in place of one of its name. False if its scope is not understood.
    pub(super) fn add(&mut self, manifest: &Value) -> Result<bool> {
        let mut rest = manifest.clone();
        json_patch::merge(&mut rest, &json!({"spec": {"hard": null}, "status": null}));
        let quota = ResourceQuota::deserialize(rest)?;
        let namespace = quota.metadata.namespace.clone().unwrap_or_default();
        let name = quota.name().to_owned();
        self.0.retain(|known| (&known.namespace, &known.name) != (&namespace, &name));

        let spec = quota.spec.unwrap_or_default();
        let mut scopes =
            spec.scope_selector.and_then(|selector| selector.match_expressions).unwrap_or_default();
        for scope_name in spec.scopes.into_iter().flatten() {
            scopes.push(Scope { scope_name, operator: "Exists".to_owned(), values: None });
        }
        if !scopes.iter().all(|scope| SCOPES.contains(&scope.scope_name.as_str())) {
            return Ok(false);
        }
        let mut hard = Amounts::new();
        for (key, value) in manifest["spec"]["hard"].as_object().into_iter().flatten() {
            let quantity = Quantity::deserialize(value).with_context(|| key.clone())?;
            let is_request = ["cpu", "memory", "ephemeral-storage"].contains(&key.as_str())
                || key.starts_with("hugepages-");
            let key = if is_request { format!("requests.{key}") } else { key.clone() };
            let amount =
                if resource_of(&key) == Resource::Cpu { quantity.millis() } else { quantity.units() };
            let least = hard.entry(key).or_insert(amount);
            *least = amount.min(*least);
        }
        self.0.push(Quota { namespace, name, scopes, hard, used: Amounts::new() });
        Ok(true)
    }

    pub(super) fn has_any_in(&self, namespace: &str) -> bool {
        self.0.iter().any(|quota| quota.namespace == namespace)
    }

    pub(super) fn charge(&mut self, namespace: &str, demand: &Demand) {
        for quota in self.0.iter_mut().filter(|quota| quota.covers(namespace, demand)) {
            for (key, amount) in &demand.amounts {
                let used = quota.used.entry(key.clone()).or_default();
                *used = used.saturating_add(*amount);
            }
        }
    }

    /// Charges the demand, or says why it is refused.
    pub(super) fn admit(&mut self, namespace: &str, demand: &Demand) -> Result<(), String> {
        if let Some(room) = self.room(namespace, demand).filter(|room| room.count == 0) {
            return Err(room.refusal);
        }
        self.charge(namespace, demand);
        Ok(())
    }

    /// None if no quota limits it.
    pub(super) fn room(&self, namespace: &str, demand: &Demand) -> Option<Room> {
        let mut rooms = Vec::new();
        for quota in self.0.iter().filter(|quota| quota.covers(namespace, demand)) {
            let title = format!("the quota {namespace}/{}", quota.name);
            for (key, hard) in &quota.hard {
                if demand.unnamed.contains(key) {
                    return Some(Room {
                        count: 0,
                        refusal: format!("{title} needs every container to have {key}"),
                    });
                }
                let Some(&each) = demand.amounts.get(key).filter(|each| **each > 0) else { continue };
                let free = hard.saturating_sub(quota.used.get(key).copied().unwrap_or(0)).max(0);
                let [hard, left, needed] =
                    [*hard, free % each, each].map(|it| amount::quantity(&resource_of(key), it));
                rooms.push(Room {
                    count: usize::try_from(free / each).unwrap_or(usize::MAX),
                    refusal: format!(
                        "{title} limits {key} to {hard}: {left} would be left, and it needs {needed}"
                    ),
                });
            }
        }
        rooms.into_iter().min_by_key(|room| room.count)
    }
}

/// The resource in whose units a quota's entry is counted.
fn resource_of(key: &str) -> Resource {
    if key.ends_with("requests.storage") {
        return Resource::EphemeralStorage;
    }
    key.strip_prefix("requests.").or(key.strip_prefix("limits.")).unwrap_or(key).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_takes_as_many_as_its_scarcest_entry() {
        let resources = json!({"requests": {"cpu": "300m", "memory": "1Gi"}, "limits": {"cpu": 1}});
        let spec = json!({"priorityClassName": "high", "containers": [{"resources": resources}]});
        let mut demand = Demand::of_pod(&spec).unwrap();
        demand.add_claim(&json!({"storageClassName": "ssd", "resources": {"requests": {"storage": "4Gi"}}}));
        let of_class = |operator| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]});
        for (quota, expected) in [
            (json!({"hard": {"pods": 30}}), Some((29, "limits pods to 30: 0 would be left, and it needs 1"))),
            (json!({"hard": {"pods": 30, "cpu": 1}}), Some((2, "requests.cpu to 1: 0.1 would be left"))),
            (json!({"hard": {"limits.cpu": "4500m"}}), Some((3, "limits.cpu to 4.5"))),
            (json!({"hard": {"limits.memory": "9Gi"}}), Some((0, "every container to have limits.memory"))),
            (
                json!({"hard": {"ssd.storageclass.storage.k8s.io/requests.storage": "10Gi"}}),
                Some((1, "2Gi would")),
            ),
            (json!({"hard": {"requests.example.com/gpu": 0, "services": 0}}), None),
            (json!({"hard": {"pods": 1}, "scopes": ["BestEffort"]}), None),
            (json!({"hard": {"pods": 1}, "scopes": ["NotTerminating"]}), Some((0, "pods"))),
            (json!({"hard": {"pods": 3}, "scopeSelector": of_class("In")}), Some((2, "pods"))),
            (json!({"hard": {"pods": 3}, "scopeSelector": of_class("NotIn")}), None),
        ] {
            let mut quotas = Quotas::default();
            assert!(
                quotas.add(&json!({"metadata": {"namespace": "shop", "name": "q"}, "spec": quota})).unwrap()
            );
            quotas.charge("shop", &demand);
            let room = quotas.room("shop", &demand);
            assert_eq!(room.as_ref().map(|room| room.count), expected.map(|(count, _)| count), "{quota}");
            let refusal = room.map(|room| room.refusal).unwrap_or_default();
            assert!(refusal.contains(expected.map_or("", |(_, words)| words)), "{refusal}");
            assert!(quotas.room("other", &demand).is_none());
        }
    }
}
