//! The cluster's devices, their classes, and the claims that hold them.

mod admitted;
mod charges;
mod claims;
mod expressions;
mod pool;
mod pools;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;

pub use self::admitted::Contender;
pub use self::claims::{ClaimRecord, Writing};
use self::expressions::Expressions;
pub(crate) use self::expressions::one_line;
pub(crate) use self::pool::DevicePool;
pub use self::pool::Listed;
use self::pools::{Pools, only_node};
use super::Availability;
use crate::model::{
    Allocation, Consumer, DeviceClass, DeviceObject, DeviceTaintRule, Key, Pod, Resource, Text,
};

/// Every class also stands in for the extended resource of this and its name.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Default)]
pub struct Devices {
    pub pools: Pools,
    pub(crate) expressions: Expressions,
    pub taint_rules: HashMap<Uid, DeviceTaintRule>,
    pub is_ignored: bool,
    classes: HashMap<Text, Arc<DeviceClass>>,
    class_names: HashMap<Uid, Text>,
    classes_by_resource: HashMap<Text, Arc<DeviceClass>>,
    claims: HashMap<Key, ClaimRecord>,
    claim_keys: HashMap<Uid, Key>,
    /// What other schedulers are writing, each with the version of the claim that it replaces.
    admitted: HashMap<Key, (Version, Arc<Allocation>)>,
    /// By the pod whose extended resources they serve.
    extended: HashMap<Uid, Key>,
    /// The pods without a node that a claim may be reserved for. Any other such pod is gone.
    pending: HashSet<Uid>,
    /// The kinds that cannot be listed, without which no device is given.
    missing: BTreeSet<&'static str>,
}

/// What a change to devices may mean for pending pods.
#[derive(Debug, Default)]
pub struct DeviceChange {
    /// A request that could not be met before may be now.
    pub has_more: bool,
    /// The one node for which that is so, if it is known.
    pub node: Option<Text>,
    pub claim: Option<Key>,
    /// The pod that the claim was made for.
    pub owner: Option<Uid>,
    /// The pods that were waiting for that claim.
    pub waiters: Vec<Consumer>,
}

impl DeviceChange {
    fn of_supply() -> Self {
        Self { has_more: true, ..Self::default() }
    }
}

impl Devices {
    pub fn apply(&mut self, object: DeviceObject) -> DeviceChange {
        match object {
            DeviceObject::Claim(claim) => return self.set_claim(claim),
            DeviceObject::Slice(slice) => {
                // One of several slices may complete a pool that other nodes reach.
                let node = only_node(slice.devices.iter()).filter(|_| slice.pool.resource_slice_count == 1);
                self.pools.set_slice(slice);
                return DeviceChange { node, ..DeviceChange::of_supply() };
            }
            DeviceObject::Class(class) => {
                let name = class.metadata.name.clone();
                self.class_names.insert(class.metadata.uid, name.clone());
                self.classes.insert(name, Arc::new(class));
                self.index_classes();
            }
            DeviceObject::TaintRule(rule) => {
                self.taint_rules.insert(rule.metadata.uid, rule);
                self.pools.forget_matches();
            }
        }
        DeviceChange::of_supply()
    }

    pub(super) fn is_class(&self, uid: Uid) -> bool {
        self.class_names.contains_key(&uid)
    }

    /// None if `uid` is of none of these kinds.
    pub fn remove(&mut self, uid: Uid) -> Option<DeviceChange> {
        self.pending.remove(&uid);
        if let Some(name) = self.class_names.remove(&uid) {
            if self.classes.get(&name).is_some_and(|class| class.metadata.uid == uid) {
                self.classes.remove(&name);
                self.index_classes();
            }
        } else if self.taint_rules.remove(&uid).is_some() {
            self.pools.forget_matches();
        } else if !self.pools.remove_slice(uid) {
            return self.remove_claim(uid);
        }
        Some(DeviceChange::of_supply())
    }

    /// Of two classes that name one resource the newer serves it, and then the first by name.
    fn index_classes(&mut self) {
        let mut classes = Vec::from_iter(self.classes.values());
        classes.sort_by_key(|class| (class.created, std::cmp::Reverse(&class.metadata.name)));
        self.classes_by_resource.clear();
        for class in classes {
            let implicit = Text::from(format!("{IMPLICIT_PREFIX}{}", class.metadata.name).as_str());
            for resource in class.extended_resource_name.iter().chain([&implicit]) {
                self.classes_by_resource.insert(resource.clone(), class.clone());
            }
        }
    }

    pub(crate) fn class(&self, name: &Text) -> Option<&Arc<DeviceClass>> {
        self.classes.get(name)
    }

    /// The class whose devices stand in for an extended resource, on the nodes that do not list it.
    pub(crate) fn class_for(&self, resource: &Text) -> Option<&Arc<DeviceClass>> {
        self.classes_by_resource.get(resource).filter(|_| !self.is_ignored)
    }

    pub(crate) fn provide(&self, resource: &Resource) -> bool {
        matches!(resource, Resource::Other(name) if self.class_for(name).is_some())
    }

    pub fn note_pod(&mut self, pod: &Pod) {
        if !pod.may_use_devices() {
            return;
        }
        if pod.node_name.is_none() && !pod.terminating {
            self.pending.insert(pod.metadata.uid);
        } else {
            self.pending.remove(&pod.metadata.uid);
        }
    }

    pub(crate) fn is_pending(&self, pod: Uid) -> bool {
        self.pending.contains(&pod)
    }

    pub(super) fn set_availability(&mut self, kind: Kind, availability: Availability) -> DeviceChange {
        let is_missing = match availability {
            Availability::Listed => false,
            // Where no rule can exist, none taints a device.
            Availability::NotServed => kind != DeviceTaintRule::KIND,
            Availability::Unreadable => true,
        };
        if is_missing {
            self.missing.insert(kind.plural);
        } else if self.missing.remove(kind.plural) {
            return DeviceChange::of_supply();
        }
        DeviceChange::default()
    }

    pub(crate) fn missing(&self) -> &BTreeSet<&'static str> {
        &self.missing
    }

    pub(super) fn sweep(&mut self) {
        self.expressions = Expressions::default();
    }
}

/// Claims, as they are to be.
pub type Edits = Vec<(Key, ClaimRecord)>;
