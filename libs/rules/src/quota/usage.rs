//! What a pod or a claim takes of a quota.

use std::collections::BTreeMap;

use podpath_objects::json::text;
use podpath_objects::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use crate::amount;
use crate::containers::{Quantities, add, is_sidecar, peak};

/// Where a quota limits one of these, every container must name it.
const MUST_BE_NAMED: [&str; 2] = ["cpu", "memory"];

/// By a quota's names for them, such as `requests.cpu`. CPU is in thousandths.
pub(super) type Amounts = BTreeMap<String, i64>;

#[derive(Clone, Default)]
pub struct Usage {
    pub(super) amounts: Amounts,
    /// Such as `limits.cpu`, if some container lacks that.
    pub(super) unnamed: Vec<String>,
    pub(super) is_best_effort: bool,
    pub(super) has_deadline: bool,
    pub(super) priority_class: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: Option<Requirements>,
    overhead: Quantities,
    active_deadline_seconds: Option<i64>,
    priority_class_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Quantities,
    limits: Quantities,
}

type Side = fn(&Requirements) -> &Quantities;
const SIDES: [(&str, Side); 2] = [("requests", |it| &it.requests), ("limits", |it| &it.limits)];

impl PodSpec {
    /// Without the overhead.
    fn total(&self, side: Side) -> Quantities {
        let init = self
            .init_containers
            .iter()
            .map(|it| (is_sidecar(&it.restart_policy), side(&it.resources).clone()));
        let mut total = peak(init, self.containers.iter().map(|it| side(&it.resources).clone()));
        total.extend(
            self.resources.iter().flat_map(side).map(|(resource, amount)| (resource.clone(), *amount)),
        );
        total
    }

    fn leaves_unnamed(&self, side: Side, resource: &str) -> bool {
        let mut containers = self.init_containers.iter().chain(&self.containers);
        self.resources.is_none()
            && containers.any(|container| !side(&container.resources).contains_key(resource))
    }
}

impl Usage {
    /// Of a pod with this `spec`.
    pub fn of_pod(spec: &Value) -> serde_json::Result<Self> {
        let spec = PodSpec::deserialize(spec)?;
        let mut usage = Self {
            amounts: [("pods".to_owned(), 1), ("count/pods".to_owned(), 1)].into(),
            unnamed: Vec::new(),
            is_best_effort: true,
            has_deadline: spec.active_deadline_seconds.is_some(),
            priority_class: spec.priority_class_name.clone(),
        };
        for (name, side) in SIDES {
            let mut total = spec.total(side);
            total.retain(|_, quantity| quantity.nanos() > 0);
            usage.is_best_effort &= !MUST_BE_NAMED.iter().any(|resource| total.contains_key(*resource));
            // The overhead is always requested, and raises only the limits that the pod has.
            let mut overhead = spec.overhead.clone();
            overhead.retain(|resource, _| name == "requests" || total.contains_key(resource));
            add(&mut total, &overhead);
            for (resource, quantity) in total {
                usage.amounts.insert(format!("{name}.{resource}"), amount::of(&resource, quantity));
            }
            let unnamed = MUST_BE_NAMED.iter().filter(|resource| spec.leaves_unnamed(side, resource));
            usage.unnamed.extend(unnamed.map(|resource| format!("{name}.{resource}")));
        }
        Ok(usage)
    }

    /// Adds a PersistentVolumeClaim with this `spec`.
    pub fn add_claim(&mut self, spec: &Value) {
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
