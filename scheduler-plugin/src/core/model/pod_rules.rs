//! What a pod asks about other pods: affinity, anti-affinity and spread.

use podpath_kit::labels::{Labels, Operator, Requirement, Selector};
use serde::Deserialize;

use super::{Shared, Text};

/// What selectors see of a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub namespace: Text,
    pub labels: Labels,
}

/// Chooses pods by namespace and labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSelector {
    pub namespaces: Vec<Text>,
    /// Chooses namespaces beyond the listed ones.
    pub namespace_labels: Option<Selector>,
    /// Without one, no pod is chosen.
    pub labels: Option<Selector>,
}

impl PodSelector {
    /// `namespace_labels` is called only if the labels of the pod's namespace matter.
    pub fn matches<'a>(&self, pod: &Identity, namespace_labels: impl FnOnce() -> Option<&'a Labels>) -> bool {
        let chosen = |selector: &Selector| {
            selector.is_empty() || selector.matches(namespace_labels().unwrap_or(&Labels::default()))
        };
        (self.namespaces.contains(&pod.namespace) || self.namespace_labels.as_ref().is_some_and(chosen))
            && self.labels.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Required affinity.
    Affinity,
    /// Required anti-affinity.
    AntiAffinity,
    /// Preferred affinity or, with a weight below zero, anti-affinity.
    Prefer(i32),
}

/// One term of a pod's affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub role: Role,
    pub pods: Shared<PodSelector>,
    pub topology_key: Text,
}

/// A `TopologySpreadConstraint` as it is written.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadSpec {
    pub max_skew: i32,
    pub topology_key: Text,
    pub when_unsatisfiable: Text,
    pub label_selector: Option<Selector>,
    pub min_domains: Option<u32>,
    pub node_affinity_policy: Option<Text>,
    pub node_taints_policy: Option<Text>,
    pub match_label_keys: Vec<Box<str>>,
}

impl SpreadSpec {
    pub fn is_hard(&self) -> bool {
        &*self.when_unsatisfiable == "DoNotSchedule"
    }

    /// The constraint's own selector, narrowed by `matchLabelKeys` to the values that `owner` has.
    pub(super) fn selector(&self, owner: &Identity) -> Shared<PodSelector> {
        let mut labels = self.label_selector.clone();
        if let Some(selector) = &mut labels {
            selector.match_expressions.extend(self.match_label_keys.iter().filter_map(|key| {
                let values = vec![owner.labels.get(key)?.into()];
                Some(Requirement { key: key.clone(), operator: Operator::In, values })
            }));
        }
        Shared::new(PodSelector { namespaces: vec![owner.namespace.clone()], namespace_labels: None, labels })
    }

    pub fn over(&self, pods: Shared<PodSelector>) -> Spread {
        Spread {
            pods,
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew.into(),
            min_domains: self.min_domains.unwrap_or(1),
            hard: self.is_hard(),
            honours_affinity: self.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: self.node_taints_policy.as_deref() == Some("Honor"),
        }
    }
}

/// A spread constraint, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub pods: Shared<PodSelector>,
    pub topology_key: Text,
    pub max_skew: i64,
    pub min_domains: u32,
    pub hard: bool,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}
