//! What a pod asks about other pods: affinity, anti-affinity and spread.

use podpath_objects::labels::{Labels, Operator, Requirement, Selector};
use serde::Deserialize;

use super::node_rules::steps_to_match;
use super::{Shared, Text};

/// What selectors see of a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The pod's namespace.
    pub namespace: Text,
    /// The pod's labels.
    pub labels: Labels,
}

/// Chooses pods by namespace and labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSelector {
    /// The namespaces that are chosen by name.
    pub namespaces: Vec<Text>,
    /// Chooses namespaces beyond the listed ones.
    pub namespace_labels: Option<Selector>,
    /// Without one, no pod is chosen.
    pub labels: Option<Selector>,
}

impl PodSelector {
    /// The steps that it takes to match one pod.
    pub(crate) fn steps(&self) -> usize {
        let selectors = self.labels.iter().chain(&self.namespace_labels);
        let steps = selectors.map(|it| steps_to_match(it.match_labels.len(), &it.match_expressions));
        steps.sum::<usize>() + self.namespaces.len() / 16
    }

    /// The only namespaces that it chooses, unless it also goes by their labels.
    pub(crate) fn only_namespaces(&self) -> Option<&[Text]> {
        self.namespace_labels.is_none().then_some(&self.namespaces)
    }

    /// `namespace_labels` is called only if the labels of the pod's namespace matter.
    pub fn matches<'a>(&self, pod: &Identity, namespace_labels: impl FnOnce() -> Option<&'a Labels>) -> bool {
        let chosen = |selector: &Selector| {
            selector.is_empty() || selector.matches(namespace_labels().unwrap_or(&Labels::default()))
        };
        (self.namespaces.contains(&pod.namespace) || self.namespace_labels.as_ref().is_some_and(chosen))
            && self.labels.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

/// What a term asks of the pods that it selects.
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
    /// Whether they draw the pod or keep it away.
    pub role: Role,
    /// The other pods.
    pub pods: Shared<PodSelector>,
    /// The node label within whose value they count as near.
    pub topology_key: Text,
}

/// A `TopologySpreadConstraint` as it is written.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadSpec {
    /// By how much two domains may differ.
    pub max_skew: i32,
    /// The node label whose values are the domains.
    pub topology_key: Text,
    /// `DoNotSchedule` or `ScheduleAnyway`.
    pub when_unsatisfiable: Text,
    /// The pods that are counted.
    pub label_selector: Option<Selector>,
    /// With fewer domains than this, the emptiest counts as holding none.
    pub min_domains: Option<u32>,
    /// `Ignore` counts the nodes that the pod's node affinity rules out, too.
    pub node_affinity_policy: Option<Text>,
    /// `Honor` leaves out the nodes whose taints the pod does not tolerate.
    pub node_taints_policy: Option<Text>,
    /// Only pods that share the pod's values of these labels are counted.
    pub match_label_keys: Vec<Box<str>>,
}

impl SpreadSpec {
    /// Whether it filters nodes, and does not merely score them.
    pub(crate) fn is_hard(&self) -> bool {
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

    /// The constraint with its defaults, counting `pods`.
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
    /// The pods that are counted.
    pub pods: Shared<PodSelector>,
    /// The node label whose values are the domains.
    pub topology_key: Text,
    /// By how much two domains may differ.
    pub max_skew: i64,
    /// With fewer domains than this, the emptiest counts as holding none.
    pub min_domains: u32,
    /// It filters nodes, and does not merely score them.
    pub hard: bool,
    /// Nodes that the pod's node affinity rules out are left out.
    pub honours_affinity: bool,
    /// Nodes whose taints the pod does not tolerate are left out.
    pub honours_taints: bool,
}
