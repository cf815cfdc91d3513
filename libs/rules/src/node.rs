//! Whether a node takes a pod: by its labels, its name, its taints and its cordon.

use k8s_openapi::api::core::v1 as core;
use podpath_objects::labels::{Labels, Operator, Requirement};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error;

use crate::taint::{CORDON, Taint};

const NAME_FIELD: &str = "metadata.name";

/// What a node selector sees of a node.
pub trait Selectable {
    fn name(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
}

/// A `NodeSelectorTerm`. All of its requirements must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    /// On the node's labels.
    pub match_expressions: Vec<Requirement>,
    /// On the node's name.
    pub match_fields: Vec<Requirement>,
}

impl NodeTerm {
    /// An empty term matches nothing.
    pub fn matches(&self, node: &impl Selectable) -> bool {
        let field = |key: &str| if key == NAME_FIELD { node.name() } else { "" };
        self.match_expressions.len() + self.match_fields.len() > 0
            && self.match_expressions.iter().all(|rule| rule.accepts(node.label(&rule.key)))
            && self.match_fields.iter().all(|rule| rule.accepts(Some(field(&rule.key))))
    }

    /// The only names that can match, if the term lists any.
    fn names(&self) -> Option<impl Iterator<Item = &str>> {
        let lists =
            self.match_fields.iter().filter(|rule| &*rule.key == NAME_FIELD && rule.operator == Operator::In);
        let names = lists.clone().next()?.values.iter().map(|name| &**name);
        Some(names.filter(move |name| lists.clone().all(|list| list.accepts(Some(name)))))
    }
}

/// Chooses nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    /// Any one of them must match.
    pub node_selector_terms: Vec<NodeTerm>,
}

impl NodeSelector {
    /// Whether it chooses `node`.
    pub fn matches(&self, node: &impl Selectable) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(node))
    }

    /// The only values of the label `key` that can match, if its one term lists some.
    pub fn values_of(&self, key: &str) -> Option<&[Box<str>]> {
        let [term] = self.node_selector_terms.as_slice() else { return None };
        Some(
            &term
                .match_expressions
                .iter()
                .find(|rule| &*rule.key == key && rule.operator == Operator::In)?
                .values,
        )
    }

    /// The only names that can match, if every term lists some, as a DaemonSet's do.
    pub fn names(&self) -> Option<Vec<&str>> {
        let lists: Option<Vec<_>> = self.node_selector_terms.iter().map(NodeTerm::names).collect();
        Some(lists.filter(|lists| !lists.is_empty())?.into_iter().flatten().collect())
    }
}

/// A `nodeSelector` and a required node affinity, which must both hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    /// `spec.nodeSelector`.
    pub labels: Labels,
    /// The required node affinity.
    pub affinity: Option<NodeSelector>,
}

impl NodeRules {
    /// Whether `node` meets both.
    pub fn matches(&self, node: &impl Selectable) -> bool {
        self.labels.iter().all(|(key, value)| node.label(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|terms| terms.matches(node))
    }
}

/// Whether `node` would take the pod, if it had the capacity and no other pod were in the way.
pub fn takes(node: &core::Node, pod: &core::PodSpec) -> bool {
    let spec = node.spec.as_ref();
    let cordon = spec.is_some_and(|spec| spec.unschedulable == Some(true)).then_some(CORDON);
    let mut taints =
        spec.into_iter().flat_map(|spec| spec.taints.iter().flatten()).map(Taint::from).chain(cordon);
    !taints.any(|taint| taint.bars(pod.tolerations.iter().flatten())) && NodeRules::from(pod).matches(node)
}

/// The pod's required node affinity.
pub fn required_nodes(pod: &core::PodSpec) -> Option<&core::NodeSelector> {
    let affinity = pod.affinity.as_ref()?.node_affinity.as_ref()?;
    affinity.required_during_scheduling_ignored_during_execution.as_ref()
}

impl Selectable for core::Node {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        Some(self.metadata.labels.as_ref()?.get(key)?)
    }
}

impl From<&core::PodSpec> for NodeRules {
    fn from(pod: &core::PodSpec) -> Self {
        let labels =
            pod.node_selector.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let selector = |required: &core::NodeSelector| NodeSelector {
            node_selector_terms: required.node_selector_terms.iter().filter_map(read_term).collect(),
        };
        Self { labels, affinity: required_nodes(pod).map(selector) }
    }
}

/// None if it has an operator that is not known, and so matches no node.
fn read_term(term: &core::NodeSelectorTerm) -> Option<NodeTerm> {
    let read = |one: &core::NodeSelectorRequirement| {
        let operator: Result<_, Error> = Operator::deserialize(one.operator.as_str().into_deserializer());
        let values = one.values.iter().flatten().map(|value| value.as_str().into()).collect();
        Some(Requirement { key: one.key.as_str().into(), operator: operator.ok()?, values })
    };
    Some(NodeTerm {
        match_expressions: term.match_expressions.iter().flatten().map(read).collect::<Option<_>>()?,
        match_fields: term.match_fields.iter().flatten().map(read).collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_node_takes_a_pod_by_its_labels_name_taints_and_cordon() {
        let requiring = |list: &str, key: &str, operator: &str, value: &str| {
            let terms = json!({"nodeSelectorTerms": [{list: [{"key": key, "operator": operator, "values": [value]}]}]});
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
        };
        let tolerating = |toleration: Value| json!({"tolerations": [toleration]});
        let tiered = json!({"taints": [{"key": "tier", "value": "5", "effect": "NoSchedule"}]});
        let cordoned = json!({"unschedulable": true});
        let open = json!({});
        for (node, pod, expected) in [
            (&open, json!({"nodeSelector": {"disk": "ssd"}}), true),
            (&open, json!({"nodeSelector": {"disk": "hdd"}}), false),
            (&open, requiring("matchExpressions", "disk", "NotIn", "ssd"), false),
            (&open, requiring("matchExpressions", "disk", "Later", "ssd"), false),
            (&open, requiring("matchFields", NAME_FIELD, "In", "a"), true),
            (&open, requiring("matchFields", NAME_FIELD, "In", "b"), false),
            (&tiered, json!({}), false),
            (&tiered, tolerating(json!({"key": "tier", "operator": "Gt", "value": "4"})), true),
            (&cordoned, json!({}), false),
            (&cordoned, tolerating(json!({"operator": "Exists"})), true),
        ] {
            let metadata = json!({"name": "a", "labels": {"disk": "ssd"}});
            let typed = core::Node::deserialize(json!({"metadata": metadata, "spec": node})).unwrap();
            assert_eq!(takes(&typed, &core::PodSpec::deserialize(&pod).unwrap()), expected, "{node} {pod}");
        }
    }
}
