//! Finding volumes for a pod's claims, and telling when they are ready.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;

use super::model::{Claim, ClaimUse, Node, NodeSelector, Pod, StorageClass, Volume};
use super::state::{AssumedBinding, NodeId, Pool, State, Storage};
use crate::model::MatchCost;
use crate::reason::{Failure, Rule};

const OUT_OF_REACH: Failure = Failure::unresolvable(Rule::VolumeAffinity);
const NO_VOLUME: Failure = Failure::unresolvable(Rule::NoVolume);
const NO_SPACE: Failure = Failure::unresolvable(Rule::NoStorageCapacity);
const VOLUME_MISSING: Failure = Failure::unresolvable(Rule::VolumeMissing);

/// A pod's claims, with the volumes that could serve them.
pub(super) struct Needs {
    bound: Vec<Option<Arc<Volume>>>,
    /// The smallest first.
    waiting: Vec<Waiting>,
}

/// A claim that waits for its first consumer.
struct Waiting {
    claim: Arc<Claim>,
    class: Arc<StorageClass>,
    /// The volumes that are set aside for it. With any, it takes no other.
    set_aside: Vec<Arc<Volume>>,
    /// The smallest that would do in each pool that has been looked at.
    smallest: RefCell<HashMap<usize, Option<Arc<Volume>>>>,
}

pub(super) fn claim_not_found(name: &str) -> String {
    format!("persistentvolumeclaim \"{name}\" not found")
}

fn usable<'a>(
    pod: &Pod,
    ClaimUse { name, ephemeral }: &ClaimUse,
    storage: &'a Storage,
) -> Result<&'a Arc<Claim>, String> {
    let namespace = &pod.metadata.namespace;
    Err(match storage.claim(namespace, name) {
        None if *ephemeral => {
            format!("waiting for ephemeral volume controller to create the persistentvolumeclaim \"{name}\"")
        }
        None => claim_not_found(name),
        Some(claim) if claim.lost => {
            let volume = claim.volume_name.as_deref().unwrap_or_default();
            format!("persistentvolumeclaim \"{name}\" bound to non-existent persistentvolume \"{volume}\"")
        }
        Some(claim) if claim.terminating => format!("persistentvolumeclaim \"{name}\" is being deleted"),
        Some(claim) if *ephemeral && claim.controller != Some(pod.metadata.uid) => {
            format!("PVC {namespace}/{name} was not created for pod {} (pod is not owner)", pod.reference())
        }
        Some(claim) => return Ok(claim),
    })
}

impl Needs {
    /// An error if the pod can go nowhere for now.
    pub(super) fn of(pod: &Pod, storage: &Storage) -> Result<Self, String> {
        let claims: Vec<_> = pod
            .spec
            .volumes
            .claims
            .iter()
            .map(|used| usable(pod, used, storage))
            .collect::<Result<_, _>>()?;
        let mut needs = Self { bound: Vec::new(), waiting: Vec::new() };
        for claim in claims {
            match storage.classes.named(&claim.class) {
                _ if claim.bound => needs.bound.push(storage.volume_of(claim).cloned()),
                Some(class) if class.waits_for_consumer() && claim.volume_name.is_none() => {
                    needs.waiting.push(Waiting::new(claim, class, storage));
                }
                _ => return Err("pod has unbound immediate PersistentVolumeClaims".into()),
            }
        }
        needs.waiting.sort_by_key(|waiting| (waiting.claim.selected_node.is_none(), waiting.claim.bytes));
        Ok(needs)
    }

    pub(super) fn failures(&self, node: &Node, state: &State) -> impl Iterator<Item = Failure> + use<> {
        let drivers =
            if self.bound.is_empty() { None } else { state.storage.csi_nodes.named(&node.metadata.name) };
        let is_usable = |volume: &Arc<Volume>| {
            state.spend(steps_to_reach(volume.affinity.as_deref())) && volume.can_be_mounted_on(node, drivers)
        };
        let unusable = self.bound.iter().find(|volume| !volume.as_ref().is_some_and(is_usable));
        let of_bound = unusable.map(|volume| if volume.is_some() { OUT_OF_REACH } else { VOLUME_MISSING });
        of_bound.into_iter().chain(self.allot(node, state).err())
    }

    /// For each waiting claim a volume, or none if one is to be made.
    fn allot(&self, node: &Node, state: &State) -> Result<Vec<Option<Arc<Volume>>>, Failure> {
        let mut pinned = self.waiting.iter().filter_map(|waiting| waiting.claim.selected_node.as_ref());
        if !state.spend(self.waiting.len()) || pinned.any(|selected| *selected != node.metadata.name) {
            return Err(NO_VOLUME);
        }
        let mut chosen = Vec::new();
        let mut taken = HashSet::default();
        for waiting in &self.waiting {
            let volume = waiting.smallest_on(node, &taken, state);
            match &volume {
                Some(volume) => drop(taken.insert(volume.metadata.uid)),
                None => waiting.can_be_made_on(node, state)?,
            }
            chosen.push(volume);
        }
        Ok(chosen)
    }
}

fn steps_to_reach(affinity: Option<&NodeSelector>) -> usize {
    2 + affinity.map_or(0, NodeSelector::steps)
}

impl Waiting {
    fn new(claim: &Arc<Claim>, class: &Arc<StorageClass>, storage: &Storage) -> Self {
        let set_aside =
            storage.set_aside_for(claim).filter(|volume| claim.accepts(volume)).cloned().collect();
        Self { claim: claim.clone(), class: class.clone(), set_aside, smallest: RefCell::default() }
    }

    fn smallest_on(&self, node: &Node, taken: &HashSet<Uid>, state: &State) -> Option<Arc<Volume>> {
        if self.claim.selected_node.is_some() {
            return None;
        }
        let reaches = |affinity: Option<&NodeSelector>| {
            state.spend(steps_to_reach(affinity)) && affinity.is_none_or(|affinity| affinity.matches(node))
        };
        let by_size = |a: &&Arc<Volume>, b: &&Arc<Volume>| {
            (a.bytes, &a.metadata.name).cmp(&(b.bytes, &b.metadata.name))
        };
        if !self.set_aside.is_empty() {
            let within_reach = self.set_aside.iter().filter(|volume| reaches(volume.affinity.as_deref()));
            return within_reach.min_by(by_size).cloned();
        }
        state.spend(8 + 2 * node.labels.len());
        let pools =
            state.storage.supply.pools(&self.claim.class, node).filter(|pool| reaches(pool.affinity()));
        pools.filter_map(|pool| self.smallest_in(pool, taken, state)).min_by(by_size).cloned()
    }

    fn smallest_in<'a>(
        &self,
        pool: &'a Pool,
        taken: &HashSet<Uid>,
        state: &State,
    ) -> Option<&'a Arc<Volume>> {
        let steps = 8 + self.claim.steps_to_accept();
        let affordable = |_: &&Arc<Volume>| state.spend(steps);
        let mut known = self.smallest.borrow_mut();
        // Many nodes may share one pool, and a selector may pass over most of it.
        let smallest = known.entry(pool.id).or_insert_with(|| {
            let large_enough = pool.starting_at(self.claim.bytes, &Default::default());
            large_enough.take_while(affordable).find(|volume| self.claim.accepts(volume)).cloned()
        });
        let smallest = smallest.as_ref()?;
        let mut volumes = pool.starting_at(smallest.bytes, &smallest.metadata.name).take_while(affordable);
        volumes.find(|volume| !taken.contains(&volume.metadata.uid) && self.claim.accepts(volume))
    }

    fn can_be_made_on(&self, node: &Node, state: &State) -> Result<(), Failure> {
        let Self { claim, class, .. } = self;
        if !state.spend(class.steps()) || !class.provisions_on(node) {
            return Err(NO_VOLUME);
        }
        let storage = &state.storage;
        if !storage.drivers.named(&class.provisioner).is_some_and(|driver| driver.spec.storage_capacity) {
            return Ok(());
        }
        let mut capacities = storage.supply.capacities(&claim.class, node).take_while(|_| state.spend(8));
        if capacities.any(|capacity| capacity.has_room(claim.bytes, node)) { Ok(()) } else { Err(NO_SPACE) }
    }
}

impl State {
    /// What must be written for the claims of `pod` to be served on `node`, which has passed the filters.
    pub fn volume_bindings(&self, pod: &Pod, node: NodeId) -> Vec<AssumedBinding> {
        let (Ok(needs), node) = (Needs::of(pod, &self.storage), &self.host(node).node) else {
            return Vec::new();
        };
        // The node has passed, so the answer must not depend on what is left of the attempt's budget.
        let chosen = self.with_fresh_budget(|| needs.allot(node, self)).unwrap_or_default();
        let binding = |(Waiting { claim, .. }, volume): (&Waiting, Option<Arc<Volume>>)| match volume {
            Some(volume) => volume.claim.is_none().then(|| AssumedBinding::Bind {
                volume: volume.metadata.clone(),
                claim: claim.metadata.clone(),
            }),
            None => claim.selected_node.is_none().then(|| AssumedBinding::Provision {
                claim: claim.metadata.clone(),
                node: node.metadata.name.clone(),
            }),
        };
        needs.waiting.iter().zip(chosen).filter_map(binding).collect()
    }

    /// Whether all claims of `pod` are bound to volumes that `node` reaches. An error if they never will be.
    pub fn volumes_are_ready(&self, pod: &Pod, node: &Node) -> Result<bool, String> {
        let drivers = self.storage.csi_nodes.named(&node.metadata.name);
        let mut ready = true;
        for used in &pod.spec.volumes.claims {
            let claim = usable(pod, used, &self.storage)?;
            let is_under_way = claim.volume_name.is_some()
                || claim.selected_node.as_ref() == Some(&node.metadata.name)
                || self.storage.has_volume_set_aside(claim);
            match self.storage.volume_of(claim).filter(|_| claim.bound) {
                Some(volume) if volume.can_be_mounted_on(node, drivers) => {}
                Some(volume) => {
                    return Err(format!(
                        "pv \"{}\" node affinity doesn't match node \"{}\"",
                        volume.metadata.name, node.metadata.name
                    ));
                }
                None if is_under_way => ready = false,
                None => return Err(format!("provisioning failed for PVC \"{}\"", used.name)),
            }
        }
        Ok(ready)
    }
}
