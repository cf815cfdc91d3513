//! In-tree volumes on nodes where a CSI driver has taken over their plugin.

use podpath_objects::labels::{Labels, Operator, Requirement};

use super::{NodeSelector, NodeTerm, ZONE_LABEL};

const OLD_ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";
const OLD_REGION_LABEL: &str = "failure-domain.beta.kubernetes.io/region";
const REGION_LABEL: &str = "topology.kubernetes.io/region";

/// A volume as such a node sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Migrated {
    pub plugin: &'static str,
    pub affinity: Option<NodeSelector>,
}

impl Migrated {
    /// The volume's zones, from its affinity or else from its labels, go under the driver's own label.
    pub(super) fn new(
        (plugin, driver_label): (&'static str, &str),
        affinity: Option<&NodeSelector>,
        labels: &Labels,
    ) -> Self {
        let mut terms = affinity.map(|affinity| affinity.node_selector_terms.clone()).unwrap_or_default();
        let zone_labels = [ZONE_LABEL, OLD_ZONE_LABEL];
        let in_affinity = zone_labels.into_iter().find(|key| lists_values(&terms, key));
        let in_labels = zone_labels.into_iter().find(|key| labels.get(key).is_some());
        if let Some(key) = in_affinity {
            rename(&mut terms, key, driver_label);
        } else if let Some(zones) = in_labels.and_then(|key| labels.get(key)) {
            require(&mut terms, driver_label, zones);
        }
        if in_affinity.or(in_labels) == Some(OLD_ZONE_LABEL) && lists_values(&terms, OLD_REGION_LABEL) {
            rename(&mut terms, OLD_REGION_LABEL, REGION_LABEL);
        }
        let affinity = (!terms.is_empty()).then_some(NodeSelector { node_selector_terms: terms });
        Self { plugin, affinity }
    }
}

fn lists_values(terms: &[NodeTerm], key: &str) -> bool {
    let mut requirements = terms.iter().flat_map(|term| &term.match_expressions);
    requirements.any(|requirement| &*requirement.key == key && !requirement.values.is_empty())
}

fn rename(terms: &mut [NodeTerm], old: &str, new: &str) {
    for requirement in terms.iter_mut().flat_map(|term| &mut term.match_expressions) {
        if &*requirement.key == old {
            requirement.key = new.into();
        }
    }
}

/// Has every term require one of `zones`, which are joined by two underscores.
fn require(terms: &mut Vec<NodeTerm>, key: &str, zones: &str) {
    let values: Vec<_> = zones.split("__").filter(|zone| !zone.is_empty()).map(Box::from).collect();
    if values.is_empty() {
        return;
    }
    if terms.is_empty() {
        terms.push(NodeTerm::default());
    }
    let requirement = Requirement { key: key.into(), operator: Operator::In, values };
    for term in terms {
        term.match_expressions.push(requirement.clone());
    }
}
