//! LimitRanges: the requests and limits that a namespace gives a container, and the least that it asks of one.

use podpath_objects::json::{items_mut, set_default};
use podpath_objects::object::Meta;
use podpath_objects::quantity::Quantity;
use serde::Deserialize;
use serde_json::{Map, Value};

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
    fn a_request_comes_from_the_container_then_its_limit_then_the_range() {
        let limit = json!({"type": "Container", "default": {"cpu": "3", "memory": "3"}, "defaultRequest": {"memory": "4"}});
        let least = json!({"type": "Container", "min": {"cpu": "1"}});
        for (limit, resources, requests) in [
            (&limit, json!({}), json!({"cpu": "3", "memory": "4"})),
            (&limit, json!({"limits": {"memory": "2"}}), json!({"cpu": "3", "memory": "2"})),
            (
                &limit,
                json!({"limits": {"cpu": "2"}, "requests": {"cpu": "1"}}),
                json!({"cpu": "1", "memory": "4"}),
            ),
            (&least, json!({}), json!({"cpu": "1"})),
        ] {
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"resources": resources}]}});
            crate::defaults::apply(&mut pod);
            LimitRanges::deserialize(json!([{"spec": {"limits": [limit]}}])).unwrap().fill(&mut pod["spec"]);
            assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"], requests);
        }
    }
}
