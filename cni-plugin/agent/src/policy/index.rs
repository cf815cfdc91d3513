//! Who holds each pod address in the cluster, and what has changed since that was last asked.
//!
//! On this node the links say so. Elsewhere, and for a pod whose link is not known, the pods' status does.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use podpath_client::watch::Event;
use podpath_cni::netlink::Mac;
use podpath_cni::policy_gate::Owner;
use podpath_objects::labels::Labels;
use podpath_objects::object::Version;
use podpath_objects::uid::Uid;

use super::objects::{Identity, Namespace, Pod};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Holder {
    pub pod: Arc<Identity>,
    pub namespace_labels: Arc<Labels>,
}

pub(super) struct Change {
    pub address: IpAddr,
    pub before: Option<Holder>,
    pub after: Option<Holder>,
}

/// The node's end of a pod's veth.
#[derive(Clone, PartialEq)]
pub(super) struct PodLink {
    pub index: u32,
    pub bridge: Option<u32>,
    pub is_sealed: bool,
    /// The one MAC that the bridge takes from it.
    pub locked_to: Option<Mac>,
    pub owner: Owner,
}

/// An address of a pod on this node.
pub(super) struct Local<'a> {
    pub address: IpAddr,
    pub link: Option<&'a PodLink>,
    pub namespace: &'a str,
    /// None if the apiserver has no such pod, as after a deletion by force.
    pub labels: Option<&'a Labels>,
}

/// That a pod's status has had an address since some version.
struct Claim {
    pod: Uid,
    since: Version,
}

#[derive(Default)]
pub(super) struct Index {
    node: Box<str>,
    pods: HashMap<Uid, Pod>,
    pods_here: HashSet<Uid>,
    namespaces: HashMap<Box<str>, (Uid, Arc<Labels>)>,
    claims: HashMap<IpAddr, Vec<Claim>>,
    /// By the link's name.
    links: BTreeMap<String, PodLink>,
    link_of: HashMap<IpAddr, String>,
    /// As of the last [`Index::take_changes`].
    holders: HashMap<IpAddr, Holder>,
    stale: HashSet<IpAddr>,
    has_local_changes: bool,
}

impl Index {
    pub(super) fn new(node: &str) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    /// Says whether a list has ended.
    pub(super) fn take_in_pods(&mut self, batch: Vec<Event<Pod>>) -> bool {
        let mut is_listed = false;
        for event in batch {
            match event {
                Event::Applied(pod) => self.apply_pod(pod),
                Event::Deleted(uid) => self.delete_pod(uid),
                Event::Unreadable(meta) => self.delete_pod(meta.uid),
                Event::Listed => is_listed = true,
                Event::Listing | Event::Reached(_) => {}
            }
        }
        is_listed
    }

    /// Says whether a list has ended.
    pub(super) fn take_in_namespaces(&mut self, batch: Vec<Event<Namespace>>) -> bool {
        let mut is_listed = false;
        let mut changed = HashSet::new();
        for event in batch {
            match event {
                Event::Applied(Namespace { metadata }) => {
                    let entry = (metadata.uid, Arc::new(metadata.labels));
                    if self.namespaces.get(&metadata.name) != Some(&entry) {
                        changed.insert(metadata.name.clone());
                        self.namespaces.insert(metadata.name, entry);
                    }
                }
                // Its pods have gone before it.
                Event::Deleted(uid) => self.namespaces.retain(|_, (other, _)| *other != uid),
                Event::Listed => is_listed = true,
                Event::Listing | Event::Unreadable(_) | Event::Reached(_) => {}
            }
        }
        if !changed.is_empty() {
            for pod in self.pods.values().filter(|pod| changed.contains(&pod.identity.namespace)) {
                self.stale.extend(&pod.addresses);
            }
            self.stale.extend(self.link_of.keys());
        }
        is_listed
    }

    fn apply_pod(&mut self, mut pod: Pod) {
        if let Some(before) = self.pods.get_mut(&pod.uid) {
            let is_same = before.identity == pod.identity
                && before.addresses == pod.addresses
                && before.is_terminating == pod.is_terminating;
            if is_same {
                before.reported = pod.reported;
                return;
            }
            if before.addresses == pod.addresses {
                pod.version = before.version;
            }
        }
        self.delete_pod(pod.uid);
        for address in &pod.addresses {
            let claims = self.claims.entry(*address).or_insert_with(|| Vec::with_capacity(1));
            claims.push(Claim { pod: pod.uid, since: pod.version });
        }
        self.stale.extend(&pod.addresses);
        if pod.node == self.node {
            self.pods_here.insert(pod.uid);
            self.touch_for(&pod);
        }
        self.pods.insert(pod.uid, pod);
    }

    fn delete_pod(&mut self, uid: Uid) {
        let Some(pod) = self.pods.remove(&uid) else { return };
        for address in &pod.addresses {
            let claims = self.claims.entry(*address).or_default();
            claims.retain(|claim| claim.pod != uid);
            if claims.is_empty() {
                self.claims.remove(address);
            }
        }
        self.stale.extend(&pod.addresses);
        if self.pods_here.remove(&uid) {
            self.touch_for(&pod);
        }
    }

    pub(super) fn set_links(&mut self, links: BTreeMap<String, PodLink>) {
        if links == self.links {
            return;
        }
        self.touch_links();
        self.link_of.clear();
        for (name, link) in &links {
            self.link_of.extend(link.owner.addresses.iter().map(|address| (*address, name.clone())));
        }
        self.links = links;
        self.touch_links();
    }

    /// In place of any that had one of its addresses, and has gone unnoticed.
    pub(super) fn add_link(&mut self, name: String, link: PodLink) {
        let mut links = self.links.clone();
        links.retain(|_, other| {
            !other.owner.addresses.iter().any(|address| link.owner.addresses.contains(address))
        });
        links.insert(name, link);
        self.set_links(links);
    }

    /// A new pod has neither a link nor an address, and changes no rule yet.
    fn touch_for(&mut self, pod: &Pod) {
        let is_its = |link: &PodLink| link.owner.pod == pod.uid || Some(link.owner.pod) == pod.mirror_of;
        if !pod.addresses.is_empty() || self.links.values().any(is_its) {
            self.touch_links();
        }
    }

    fn touch_links(&mut self) {
        self.stale.extend(self.link_of.keys());
        self.has_local_changes = true;
    }

    fn here(&self) -> impl Iterator<Item = &Pod> {
        self.pods_here.iter().filter_map(|uid| self.pods.get(uid))
    }

    fn pod_of(&self, owner: &Owner) -> Option<&Pod> {
        // Anyone may write a mirror's annotation, so it counts only in the static pod's own namespace.
        let is_mirror =
            |pod: &&Pod| pod.mirror_of == Some(owner.pod) && *pod.identity.namespace == owner.namespace;
        self.pods.get(&owner.pod).or_else(|| self.here().find(is_mirror))
    }

    /// A status can be out of date, so of several pods the one that came by the address last has it.
    fn pod_at(&self, address: IpAddr) -> Option<&Pod> {
        if let Some(link) = self.link_of.get(&address) {
            return self.pod_of(&self.links.get(link)?.owner);
        }
        let claims = self.claims.get(&address)?.iter();
        let claimants = claims.filter_map(|claim| Some((self.pods.get(&claim.pod)?, claim.since)));
        claimants.max_by_key(|(pod, since)| (!pod.is_terminating, *since)).map(|(pod, _)| pod)
    }

    fn holder(&self, pod: &Pod) -> Option<Holder> {
        let (_, labels) = self.namespaces.get(&pod.identity.namespace)?;
        Some(Holder { pod: pod.identity.clone(), namespace_labels: labels.clone() })
    }

    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        for address in std::mem::take(&mut self.stale) {
            let after = self.pod_at(address).and_then(|pod| self.holder(pod));
            let before = match &after {
                Some(holder) => self.holders.insert(address, holder.clone()),
                None => self.holders.remove(&address),
            };
            if before != after {
                changes.push(Change { address, before, after });
            }
        }
        changes
    }

    /// Whether [`Index::locals`] may have changed since this was last asked.
    pub(super) fn take_local_changes(&mut self) -> bool {
        std::mem::take(&mut self.has_local_changes)
    }

    pub(super) fn has_local_changes(&self) -> bool {
        self.has_local_changes
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = (IpAddr, &Holder)> {
        self.holders.iter().map(|(address, holder)| (*address, holder))
    }

    pub(super) fn knows_pod_on(&self, link: &str) -> bool {
        let pod = self.links.get(link).and_then(|link| self.pod_of(&link.owner));
        pod.and_then(|pod| self.holder(pod)).is_some()
    }

    pub(super) fn link(&self, name: &str) -> Option<&PodLink> {
        self.links.get(name)
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &PodLink> {
        self.links.values()
    }

    /// The pods here that other nodes do not know by the addresses of their links, each with those.
    pub(super) fn unpublished(&self) -> impl Iterator<Item = (&Pod, &[IpAddr])> {
        // While a sandbox is made again the pod has two links, and the newer one counts.
        let is_newest = |link: &PodLink| {
            self.links().all(|other| other.owner.pod != link.owner.pod || other.index <= link.index)
        };
        self.links().filter_map(move |link| {
            let pod = self.pod_of(&link.owner)?;
            let addresses = link.owner.addresses.as_slice();
            (!addresses.iter().any(|address| pod.addresses.contains(address)) && is_newest(link))
                .then_some((pod, addresses))
        })
    }

    pub(super) fn addresses_on(&self, link: &str) -> &[IpAddr] {
        self.links.get(link).map_or(&[], |link| &link.owner.addresses)
    }

    pub(super) fn locals(&self) -> Vec<Local<'_>> {
        let mut locals = Vec::new();
        for (address, name) in &self.link_of {
            let Some(link @ PodLink { owner, .. }) = self.links.get(name) else { continue };
            let labels = self.pod_of(owner).map(|pod| &pod.identity.labels);
            locals.push(Local { address: *address, link: Some(link), namespace: &owner.namespace, labels });
        }
        for (address, pod) in self.unlinked() {
            let Identity { namespace, labels, .. } = &*pod.identity;
            locals.push(Local { address, link: None, namespace, labels: Some(labels) });
        }
        locals
    }

    /// The addresses that pods here have by their status alone.
    pub(super) fn unlinked(&self) -> impl Iterator<Item = (IpAddr, &Pod)> {
        let claimed = self.here().flat_map(|pod| pod.addresses.iter().map(move |address| (*address, pod)));
        claimed.filter(|(address, pod)| {
            !self.link_of.contains_key(address)
                && self.pod_at(*address).is_some_and(|holder| holder.uid == pod.uid)
        })
    }
}
