//! The cluster's NetworkPolicies.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use podpath_client::watch::Event;
use podpath_objects::uid::Uid;

use super::objects::Policy;

#[derive(Default)]
pub(super) struct Policies {
    policies: HashMap<Uid, Policy>,
    unreadable: BTreeMap<Uid, String>,
    pub is_listed: bool,
    has_changed: bool,
}

impl Policies {
    pub(super) fn take_in(&mut self, batch: Vec<Event<Policy>>) {
        for event in batch {
            match event {
                Event::Listing => self.is_listed = false,
                Event::Listed => self.is_listed = true,
                Event::Applied(policy) => {
                    self.unreadable.remove(&policy.metadata.uid);
                    self.policies.insert(policy.metadata.uid, policy);
                    self.has_changed = true;
                }
                // An earlier form of it stays in force.
                Event::Unreadable(meta) => {
                    self.unreadable.insert(meta.uid, format!("{}/{}", meta.namespace, meta.name));
                }
                Event::Deleted(uid) => {
                    self.unreadable.remove(&uid);
                    self.policies.remove(&uid);
                    self.has_changed = true;
                }
                Event::Reached(_) => {}
            }
        }
    }

    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = &Policy> {
        self.policies.values()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.unreadable.is_empty()
    }

    /// Whether it is known that the cluster has none.
    pub(super) fn are_gone(&self) -> bool {
        self.is_listed && self.is_empty()
    }

    /// Whether it is known that none can select a pod of `namespace`.
    pub(super) fn spare(&self, namespace: &str) -> bool {
        self.is_listed
            && self.unreadable.is_empty()
            && self.all().all(|policy| *policy.metadata.namespace != *namespace)
    }

    pub(super) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub(super) fn check_readable(&self) -> Result<()> {
        match self.unreadable.values().next() {
            Some(name) => bail!("the NetworkPolicy {name} cannot be read"),
            None => Ok(()),
        }
    }
}
