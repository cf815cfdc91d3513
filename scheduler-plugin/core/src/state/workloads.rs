//! Which pods belong together, by their Services and their controller.

use podpath_objects::labels::{Labels, Selector};
use podpath_objects::uid::Uid;
use slab::Slab;

use super::label_index::{Anchor, Anchors, LabelIndex};
use super::table::Table;
use crate::model::{Owner, OwnerKind, Pod, PodSelector, Service, Shared, Text};

/// The Services and controllers whose pods are spread by default.
#[derive(Default)]
pub struct Workloads {
    owners: [Table<Shared<Selector>>; 3],
    service_ids: Table<usize>,
    services: Slab<(Text, Selector, Anchor)>,
    service_index: LabelIndex<usize>,
}

impl Workloads {
    /// Selects the pods that share all of the Services of `pod` and its controller, if it has any.
    pub(crate) fn peers_of(&self, pod: &Pod) -> Option<Shared<PodSelector>> {
        let namespace = &pod.identity.namespace;
        let labels = &pod.identity.labels;
        let services = self.service_index.selectors_for(namespace, labels).map(|id| &self.services[id]);
        let services = services.filter(|(home, selector, _)| home == namespace && selector.matches(labels));
        let mut required: Vec<&Labels> = services.map(|(_, selector, _)| &selector.match_labels).collect();
        let mut match_expressions = Vec::new();
        match pod.spec.owner.as_ref().map(|(kind, name)| self.owners[*kind as usize].get(namespace, name)) {
            Some(Some(selector)) => {
                required.push(&selector.match_labels);
                match_expressions.clone_from(&selector.match_expressions);
            }
            // A pod may be seen before its controller is. Its siblings have the labels that it has.
            Some(None) => required.push(labels),
            None => {}
        }
        let selector = Selector {
            match_labels: required.into_iter().flat_map(Labels::iter).collect(),
            match_expressions,
        };
        let peers =
            |labels| PodSelector { namespaces: vec![namespace.clone()], namespace_labels: None, labels };
        (!selector.is_empty()).then(|| Shared::new(peers(Some(selector))))
    }

    pub(super) fn set_owner(&mut self, kind: OwnerKind, Owner { metadata, selector }: Owner) -> bool {
        let selector = Shared::new(selector);
        self.owners[kind as usize].insert(&metadata, selector.clone()) != Some(selector)
    }

    pub(super) fn set_service(&mut self, Service { metadata, spec }: Service) -> bool {
        let selector = Selector { match_labels: spec.selector, ..Selector::default() };
        let id = self.services.vacant_key();
        let home = std::slice::from_ref(&metadata.namespace);
        let anchors = Anchors::default().and_selector(&selector).and_namespaces(home);
        let anchor = self.service_index.add_selector(id, anchors);
        self.services.insert((metadata.namespace.clone(), selector, anchor));
        let old = self.service_ids.insert(&metadata, id).map(|old| self.drop_service(old));
        old.as_ref() != Some(&self.services[id].1)
    }

    pub(super) fn remove(&mut self, uid: Uid) -> bool {
        self.service_ids.remove(uid).map(|id| self.drop_service(id)).is_some()
            || self.owners.iter_mut().any(|owners| owners.remove(uid).is_some())
    }

    fn drop_service(&mut self, id: usize) -> Selector {
        let (_, selector, anchor) = self.services.remove(id);
        self.service_index.remove_selector(id, &anchor);
        selector
    }
}
