//! The sets of addresses that rules refer to: one for each distinct selector or port name, and address family.

use std::net::IpAddr;

use podpath_cni::netlink::{Edit, Element, Key, SetType};
use podpath_objects::labels::Selector;

use super::index::{Change, Holder};
use super::objects::Protocol;
use crate::family::IpFamily;

#[derive(Clone, Debug)]
pub(super) enum Members {
    InNamespace {
        namespace: Box<str>,
        pods: Selector,
    },
    InNamespaces {
        namespaces: Selector,
        pods: Selector,
    },
    /// Each address with the number that its pod has for this port.
    Port {
        name: Box<str>,
        protocol: Protocol,
    },
}

#[derive(Debug)]
pub(super) struct Group {
    pub family: IpFamily,
    pub members: Members,
}

impl Group {
    pub(super) fn set_type(&self) -> SetType {
        match self.members {
            Members::Port { .. } => SetType::Pairs(self.family.key(), Key::Port),
            Members::InNamespace { .. } | Members::InNamespaces { .. } => SetType::Keys(self.family.key()),
        }
    }

    fn elements(&self, address: IpAddr, Holder { pod, namespace_labels }: &Holder) -> Vec<Element> {
        if IpFamily::of(address) != self.family {
            return Vec::new();
        }
        let element = |rest: &[u8]| Element::from([&Element::from(address).key, rest].concat());
        let is_member = match &self.members {
            Members::InNamespace { namespace, pods } => {
                pod.namespace == *namespace && pods.matches(&pod.labels)
            }
            Members::InNamespaces { namespaces, pods } => {
                namespaces.matches(namespace_labels) && pods.matches(&pod.labels)
            }
            Members::Port { name, protocol } => {
                let named = pod.ports.iter().filter(|port| port.name == *name && port.protocol == *protocol);
                let mut elements: Vec<_> = named
                    .map(|port| element(&(u32::from(port.container_port) << 16).to_be_bytes()))
                    .collect();
                // Two containers may name the same port, and an element can be removed only once.
                elements.sort();
                elements.dedup();
                return elements;
            }
        };
        if is_member { vec![element(&[])] } else { Vec::new() }
    }

    /// Makes its set hold just the members among `holders`.
    pub(super) fn fill<'a>(&self, holders: impl Iterator<Item = (IpAddr, &'a Holder)>) -> Edit {
        let added = holders.flat_map(|(address, holder)| self.elements(address, holder)).collect();
        Edit { empties: true, removed: Vec::new(), added }
    }

    /// Brings its set up to date with `changes`.
    pub(super) fn update(&self, changes: &[Change]) -> Edit {
        let mut edit = Edit::default();
        for Change { address, before, after } in changes {
            let elements = |holder: &Option<Holder>| {
                holder.as_ref().map(|holder| self.elements(*address, holder)).unwrap_or_default()
            };
            let before = elements(before);
            let after = elements(after);
            if before != after {
                edit.removed.extend(before);
                edit.added.extend(after);
            }
        }
        edit
    }
}
