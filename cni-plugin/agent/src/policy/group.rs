//! The sets of addresses that rules refer to: one for each distinct selector or port name, and address family.

use std::net::IpAddr;

use podpath_cni::netlink::{Edit, Element};
use podpath_objects::labels::Selector;

use super::family::{IpFamily, address_key};
use super::index::{Change, Holder};
use super::objects::Protocol;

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
    pub(super) fn key_type(&self) -> String {
        let port = if matches!(self.members, Members::Port { .. }) { " . inet_service" } else { "" };
        format!("{}{port}", self.family.address_type())
    }

    fn elements(&self, address: IpAddr, Holder { pod, namespace_labels }: &Holder) -> Vec<Element> {
        if IpFamily::of(address) != self.family {
            return Vec::new();
        }
        let element = |rest: &[u8]| Element { key: [&address_key(address), rest].concat(), jump: None };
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

    /// Makes `set` hold just the members among `holders`.
    pub(super) fn fill<'a, 'b>(
        &self,
        set: &'a str,
        holders: impl Iterator<Item = (IpAddr, &'b Holder)>,
    ) -> Edit<'a> {
        let added = holders.flat_map(|(address, holder)| self.elements(address, holder)).collect();
        Edit { set, empties: true, removed: Vec::new(), added }
    }

    /// Brings `set` up to date with `changes`.
    pub(super) fn update<'a>(&self, set: &'a str, changes: &[Change]) -> Edit<'a> {
        let mut edit = Edit { set, ..Edit::default() };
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
