//! LimitRanges: the requests and limits that a namespace gives a container, and the bounds that it sets.

use podpath_objects::json::{items, items_mut, set_default, text};
use podpath_objects::object::Meta;
use podpath_objects::quantity::Quantity;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::amount;
use crate::containers::{Quantities, amounts, total};

/// By resource. Each amount stays as it was written.
type Amounts = Map<String, Value>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    pub metadata: Meta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    min: Amounts,
    max: Amounts,
    default: Amounts,
    default_request: Amounts,
    max_limit_request_ratio: Amounts,
}

impl Limit {
    /// Of two for one resource, the first counts. The apiserver completes a stored LimitRange in this order.
    fn default_limits(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.default.iter().chain(&self.max)
    }

    fn default_requests(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.default_request.iter().chain(self.default_limits()).chain(&self.min)
    }

    /// The first bound that these amounts break.
    fn unmet(&self, requests: &Quantities, limits: &Quantities) -> Option<String> {
        let both = |resource: &str| (requests.get(resource).copied(), limits.get(resource).copied());
        for (resource, least) in read(&self.min) {
            let (request, limit) = both(resource);
            if request.is_none_or(|request| request < least) || limit.is_some_and(|limit| limit < least) {
                return Some(format!("a {resource} request of at least {}", written(resource, least)));
            }
        }
        for (resource, most) in read(&self.max) {
            let (request, limit) = both(resource);
            if limit.is_none_or(|limit| limit > most) || request.is_some_and(|request| request > most) {
                return Some(format!("a {resource} limit of at most {}", written(resource, most)));
            }
        }
        read(&self.max_limit_request_ratio).find_map(|(resource, ratio)| {
            let (request, limit) = both(resource);
            let [request, limit] = [request, limit].map(|it| i128::from(it.unwrap_or_default().millis()));
            let is_met = request > 0 && limit > 0 && limit * 1000 <= request * i128::from(ratio.millis());
            let times = ratio.millis() as f64 / 1000.0;
            (!is_met).then(|| format!("a {resource} limit of at most {times} times its request"))
        })
    }
}

fn read(amounts: &Amounts) -> impl Iterator<Item = (&str, Quantity)> {
    amounts
        .iter()
        .filter_map(|(resource, amount)| Some((resource.as_str(), Quantity::deserialize(amount).ok()?)))
}

fn written(resource: &str, quantity: Quantity) -> String {
    amount::quantity(resource, amount::of(resource, quantity))
}

/// The LimitRanges of one namespace. Where two give a default, the later wins.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct LimitRanges(pub Vec<LimitRange>);

impl LimitRanges {
    fn limits(&self) -> impl Iterator<Item = &Limit> {
        self.0.iter().flat_map(|range| &range.spec.limits).rev()
    }

    /// Gives each container of a pod's `spec` the requests and limits that it lacks. The pod must have the
    /// apiserver's own defaults already.
    pub fn fill(&self, spec: &mut Value) {
        for limit in self.limits().filter(|limit| limit.r#type == "Container") {
            for list in ["initContainers", "containers"] {
                for container in items_mut(spec.get_mut(list)) {
                    for (resource, amount) in limit.default_limits() {
                        set_default(container, &["resources", "limits", resource], amount.clone());
                    }
                    for (resource, amount) in limit.default_requests() {
                        set_default(container, &["resources", "requests", resource], amount.clone());
                    }
                }
            }
        }
    }

    /// Says why the apiserver would refuse a pod with this `spec`, once it is filled.
    pub fn check_pod(&self, spec: &Value) -> Result<(), String> {
        for container in items(&spec["initContainers"]).chain(items(&spec["containers"])) {
            let subject = format!("the container {}", text(&container["name"]));
            let [requests, limits] = ["requests", "limits"].map(|side| amounts(container, side));
            for (resource, request) in &requests {
                if let Some(limit) = limits.get(resource).filter(|limit| request > limit) {
                    let [request, limit] = [request, limit].map(|it| written(resource, *it));
                    return Err(format!(
                        "{subject} would request {request} {resource}, more than its limit of {limit}"
                    ));
                }
            }
            self.check("Container", &subject, &requests, &limits)?;
        }
        let [requests, limits] = ["requests", "limits"].map(|side| {
            let mut all = total(spec, side);
            all.extend(amounts(spec, side));
            all
        });
        self.check("Pod", "the pod", &requests, &limits)
    }

    /// As [`LimitRanges::check_pod`], for a PersistentVolumeClaim.
    pub fn check_claim(&self, spec: &Value) -> Result<(), String> {
        let requests = amounts(spec, "requests");
        self.check("PersistentVolumeClaim", "the claim", &requests, &requests)
    }

    fn check(
        &self,
        kind: &str,
        subject: &str,
        requests: &Quantities,
        limits: &Quantities,
    ) -> Result<(), String> {
        for LimitRange { metadata, spec } in &self.0 {
            let mut bounds = spec.limits.iter().filter(|limit| limit.r#type == kind);
            if let Some(need) = bounds.find_map(|limit| limit.unmet(requests, limits)) {
                return Err(format!(
                    "the LimitRange {}/{} needs {subject} to have {need}",
                    metadata.namespace, metadata.name
                ));
            }
        }
        Ok(())
    }

    /// The largest minimum for `resource`, with how it is written.
    pub fn minimum(&self, resource: &str) -> Option<(Quantity, &Value)> {
        let written = self.limits().filter_map(|limit| limit.min.get(resource));
        let read = written.filter_map(|written| Some((Quantity::deserialize(written).ok()?, written)));
        read.max_by_key(|(quantity, _)| *quantity)
    }

    /// If so, a container must request some of `resource`.
    pub fn bounds_the_ratio_of(&self, resource: &str) -> bool {
        self.limits().any(|limit| limit.max_limit_request_ratio.contains_key(resource))
    }

    pub fn gives_a_request_for(&self, resource: &str) -> bool {
        self.limits().flat_map(Limit::default_requests).any(|(name, _)| name == resource)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_comes_from_the_container_and_then_the_range() {
        let limit = json!({"type": "Container", "default": {"cpu": "3", "memory": "3"}, "defaultRequest": {"memory": "4"}});
        let least = json!({"type": "Container", "min": {"cpu": "1"}});
        for (limit, resources, requests) in [
            (&limit, json!({}), json!({"cpu": "3", "memory": "4"})),
            (
                &limit,
                json!({"limits": {"cpu": "2"}, "requests": {"cpu": "1"}}),
                json!({"cpu": "1", "memory": "4"}),
            ),
            (&least, json!({}), json!({"cpu": "1"})),
        ] {
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"resources": resources}]}});
            LimitRanges::deserialize(json!([{"spec": {"limits": [limit]}}])).unwrap().fill(&mut pod["spec"]);
            assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"], requests);
        }
    }

    #[test]
    fn a_pod_is_held_to_the_bounds_once_it_is_filled() {
        let requesting = |cpu: &str| json!({"requests": {"cpu": cpu}});
        for (limit, resources, expected) in [
            (
                json!({"type": "Container", "default": {"cpu": "500m"}}),
                requesting("700m"),
                "more than its limit of 0.5",
            ),
            (json!({"type": "Container", "default": {"cpu": "500m"}}), requesting("500m"), "admitted"),
            (json!({"type": "Container", "min": {"cpu": "1"}}), requesting("700m"), "request of at least 1"),
            (
                json!({"type": "Container", "max": {"cpu": "1"}}),
                json!({"limits": {"cpu": "2"}}),
                "limit of at most 1",
            ),
            (json!({"type": "Pod", "max": {"cpu": "3"}}), json!({"limits": {"cpu": "2"}}), "the pod to have"),
            (json!({"type": "Pod", "max": {"cpu": "3"}}), requesting("1"), "limit of at most 3"),
            (
                json!({"type": "Container", "default": {"cpu": "3"}, "maxLimitRequestRatio": {"cpu": "2"}}),
                requesting("1"),
                "2 times its request",
            ),
        ] {
            let mut spec = json!({"containers": [{"resources": resources}, {"resources": resources}]});
            let ranges = LimitRanges::deserialize(json!([{"spec": {"limits": [limit]}}])).unwrap();
            ranges.fill(&mut spec);
            let verdict = ranges.check_pod(&spec).err().unwrap_or("admitted".to_owned());
            assert!(verdict.contains(expected), "{limit}: {verdict}");
        }
    }
}
