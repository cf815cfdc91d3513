//! ResourceQuotas: how many more pods and claims the apiserver would take.

mod usage;

use podpath_objects::object::Meta;
use serde::Deserialize;

use self::usage::Amounts;
pub use self::usage::Usage;
use crate::amount;
use crate::containers::Quantities;

/// A ResourceQuota.
#[derive(Clone, Deserialize)]
#[serde(from = "Wire")]
pub struct Quota {
    pub metadata: Meta,
    scopes: Vec<Scope>,
    hard: Amounts,
    used: Amounts,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    scope_name: ScopeName,
    operator: String,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum ScopeName {
    BestEffort,
    NotBestEffort,
    Terminating,
    NotTerminating,
    PriorityClass,
    #[serde(other)]
    Unknown,
}

impl Scope {
    /// A scope that is not known holds, which is the safe side.
    fn holds_for(&self, usage: &Usage) -> bool {
        match (self.scope_name, self.operator.as_str()) {
            (ScopeName::BestEffort, _) => usage.is_best_effort,
            (ScopeName::NotBestEffort, _) => !usage.is_best_effort,
            (ScopeName::Terminating, _) => usage.has_deadline,
            (ScopeName::NotTerminating, _) => !usage.has_deadline,
            (ScopeName::PriorityClass, "In") => self.values.contains(&usage.priority_class),
            (ScopeName::PriorityClass, "NotIn") => !self.values.contains(&usage.priority_class),
            (ScopeName::PriorityClass, "Exists") => !usage.priority_class.is_empty(),
            (ScopeName::PriorityClass, _) => usage.priority_class.is_empty(),
            (ScopeName::Unknown, _) => true,
        }
    }
}

impl Quota {
    pub(crate) fn has_unknown_scope(&self) -> bool {
        self.scopes.iter().any(|scope| scope.scope_name == ScopeName::Unknown)
    }

    fn covers(&self, namespace: &str, usage: &Usage) -> bool {
        *self.metadata.namespace == *namespace && self.scopes.iter().all(|scope| scope.holds_for(usage))
    }

    /// Whether it may cover a pod of its namespace that admission has not seen, and may yet give a priority class.
    pub fn may_cover(&self, usage: &Usage) -> bool {
        let is_open =
            |scope: &Scope| scope.scope_name == ScopeName::PriorityClass && usage.priority_class.is_empty();
        self.scopes.iter().all(|scope| is_open(scope) || scope.holds_for(usage))
    }

    /// Each entry, such as `requests.cpu`, with how much of it is left.
    pub fn left(&self) -> impl Iterator<Item = (&str, i64)> {
        let used = |key: &str| self.used.get(key).copied().unwrap_or(0);
        self.hard.iter().map(move |(key, hard)| (key.as_str(), hard.saturating_sub(used(key)).max(0)))
    }
}

/// How many more of one usage the quotas take.
pub struct Headroom {
    pub count: usize,
    /// Why the next would be refused.
    pub refusal: String,
}

/// Quotas whose use is counted here, and not taken from their status.
#[derive(Clone, Default)]
pub struct Quotas(Vec<Quota>);

impl Quotas {
    /// Adds a quota of which nothing is used, in place of one of its name. False if its scope is not known.
    pub fn add(&mut self, quota: Quota) -> bool {
        let Meta { namespace, name, .. } = &quota.metadata;
        self.0.retain(|known| (&known.metadata.namespace, &known.metadata.name) != (namespace, name));
        let is_known = !quota.has_unknown_scope();
        self.0.extend(is_known.then(|| Quota { used: Amounts::new(), ..quota }));
        is_known
    }

    pub fn has_any_in(&self, namespace: &str) -> bool {
        self.0.iter().any(|quota| *quota.metadata.namespace == *namespace)
    }

    pub fn charge(&mut self, namespace: &str, usage: &Usage) {
        for quota in self.0.iter_mut().filter(|quota| quota.covers(namespace, usage)) {
            for (key, amount) in &usage.amounts {
                let used = quota.used.entry(key.clone()).or_default();
                *used = used.saturating_add(*amount);
            }
        }
    }

    /// Charges the usage, or says why it is refused.
    pub fn admit(&mut self, namespace: &str, usage: &Usage) -> Result<(), String> {
        if let Some(headroom) = self.headroom(namespace, usage).filter(|headroom| headroom.count == 0) {
            return Err(headroom.refusal);
        }
        self.charge(namespace, usage);
        Ok(())
    }

    /// None if no quota limits the usage.
    pub fn headroom(&self, namespace: &str, usage: &Usage) -> Option<Headroom> {
        let mut headrooms = Vec::new();
        for quota in self.0.iter().filter(|quota| quota.covers(namespace, usage)) {
            let title = format!("the quota {namespace}/{}", quota.metadata.name);
            for (key, free) in quota.left() {
                if usage.unnamed.iter().any(|unnamed| unnamed == key) {
                    return Some(Headroom {
                        count: 0,
                        refusal: format!("{title} needs every container to have {key}"),
                    });
                }
                let Some(&each) = usage.amounts.get(key).filter(|each| **each > 0) else { continue };
                let [hard, left, needed] =
                    [quota.hard[key], free % each, each].map(|it| amount::quantity(resource_of(key), it));
                headrooms.push(Headroom {
                    count: usize::try_from(free / each).unwrap_or(usize::MAX),
                    refusal: format!(
                        "{title} limits {key} to {hard}: {left} would be left, and it needs {needed}"
                    ),
                });
            }
        }
        headrooms.into_iter().min_by_key(|headroom| headroom.count)
    }
}

/// The resource that a quota's entry counts: `cpu` for `limits.cpu`.
pub fn resource_of(key: &str) -> &str {
    key.split_once("requests.").map(|(_, resource)| resource).or(key.strip_prefix("limits.")).unwrap_or(key)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    hard: Quantities,
    scopes: Vec<ScopeName>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<Scope>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    used: Quantities,
}

impl From<Wire> for Quota {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let mut scopes = spec.scope_selector.match_expressions;
        scopes.extend(spec.scopes.into_iter().map(|scope_name| Scope {
            scope_name,
            operator: "Exists".to_owned(),
            values: Vec::new(),
        }));
        Self { metadata, scopes, hard: amounts(spec.hard), used: amounts(status.used) }
    }
}

/// A bare `cpu` means `requests.cpu`. Of the two spellings, the lesser amount counts.
fn amounts(quantities: Quantities) -> Amounts {
    let mut amounts = Amounts::new();
    for (key, quantity) in quantities {
        let is_request =
            ["cpu", "memory", "ephemeral-storage"].contains(&key.as_str()) || key.starts_with("hugepages-");
        let key = if is_request { format!("requests.{key}") } else { key };
        let amount = amount::of(resource_of(&key), quantity);
        let least = amounts.entry(key).or_insert(amount);
        *least = amount.min(*least);
    }
    amounts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quota_takes_as_many_as_its_scarcest_entry() {
        let resources = json!({"requests": {"cpu": "300m", "memory": "1Gi"}, "limits": {"cpu": 1}});
        let spec = json!({"priorityClassName": "high", "containers": [{"resources": resources}]});
        let mut usage = Usage::of_pod(&spec).unwrap();
        usage.add_claim(&json!({"storageClassName": "ssd", "resources": {"requests": {"storage": "4Gi"}}}));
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
                quotas.add(
                    Quota::deserialize(
                        json!({"metadata": {"namespace": "shop", "name": "q"}, "spec": quota})
                    )
                    .unwrap()
                )
            );
            quotas.charge("shop", &usage);
            let room = quotas.headroom("shop", &usage);
            assert_eq!(room.as_ref().map(|room| room.count), expected.map(|(count, _)| count), "{quota}");
            let refusal = room.map(|room| room.refusal).unwrap_or_default();
            assert!(refusal.contains(expected.map_or("", |(_, words)| words)), "{refusal}");
            assert!(quotas.headroom("other", &usage).is_none());
        }
    }
}
