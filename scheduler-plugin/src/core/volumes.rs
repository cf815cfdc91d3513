//! Finding volumes for a pod's claims, and telling when they are ready.

use std::sync::Arc;

use foldhash::HashMap;

use super::framework::Failure;
use super::model::{Claim, ClaimUse, HOSTNAME_LABEL, Node, Pod, StorageClass, Volume};
use super::state::{AssumedBinding, NodeId, State, Storage};

const OUT_OF_REACH: Failure = Failure::unresolvable("node(s) didn't match PersistentVolume's node affinity");
const NO_VOLUME: Failure = Failure::unresolvable("node(s) didn't find available persistent volumes to bind");
const NO_SPACE: Failure = Failure::unresolvable("node(s) did not have enough free storage");
const VOLUME_MISSING: Failure =
    Failure::unresolvable("node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)");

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
    /// Volumes that only the named hosts reach, as local ones are.
    by_host: HashMap<Box<str>, Vec<Arc<Volume>>>,
    elsewhere: Vec<Arc<Volume>>,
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

    pub(super) fn failures(&self, node: &Node, storage: &Storage) -> impl Iterator<Item = Failure> + use<> {
        let unusable =
            self.bound.iter().find(|volume| volume.as_ref().is_none_or(|volume| !volume.reaches(node)));
        let of_bound = unusable.map(|volume| if volume.is_some() { OUT_OF_REACH } else { VOLUME_MISSING });
        of_bound.into_iter().chain(self.allot(node, storage).err())
    }

    /// For each waiting claim a volume, or none if one is to be made.
    fn allot(&self, node: &Node, storage: &Storage) -> Result<Vec<Option<&Arc<Volume>>>, Failure> {
        let pinned = self.waiting.iter().filter_map(|waiting| waiting.claim.selected_node.as_ref());
        if pinned.into_iter().any(|selected| *selected != node.metadata.name) {
            return Err(NO_VOLUME);
        }
        let mut chosen: Vec<Option<&Arc<Volume>>> = Vec::new();
        for Waiting { claim, class, by_host, elsewhere } in &self.waiting {
            let local =
                node.labels.get(HOSTNAME_LABEL).and_then(|host| by_host.get(host)).into_iter().flatten();
            let is_taken = |volume| chosen.iter().flatten().any(|other| Arc::ptr_eq(other, volume));
            let free = local.chain(elsewhere).filter(|volume| !is_taken(volume) && volume.reaches(node));
            let volume = free.min_by_key(|volume| (volume.bytes, &volume.metadata.name));
            if volume.is_none() {
                let is_metered = storage
                    .drivers
                    .named(&class.provisioner)
                    .is_some_and(|driver| driver.spec.storage_capacity);
                if !class.provisions_on(node) {
                    return Err(NO_VOLUME);
                }
                if is_metered
                    && !storage.capacities.within(&claim.class).any(|room| room.has_room(claim.bytes, node))
                {
                    return Err(NO_SPACE);
                }
            }
            chosen.push(volume);
        }
        Ok(chosen)
    }
}

impl Waiting {
    fn new(claim: &Arc<Claim>, class: &Arc<StorageClass>, storage: &Storage) -> Self {
        let mut volumes: Vec<_> = storage
            .volumes()
            .filter(|volume| claim.selected_node.is_none() && claim.accepts(volume))
            .collect();
        if volumes.iter().any(|volume| claim.holds(volume)) {
            volumes.retain(|volume| claim.holds(volume));
        }
        let mut waiting = Self {
            claim: claim.clone(),
            class: class.clone(),
            by_host: HashMap::default(),
            elsewhere: Vec::new(),
        };
        for volume in volumes {
            match volume.affinity.as_ref().and_then(|affinity| affinity.values_of(HOSTNAME_LABEL)) {
                Some(hosts) => hosts
                    .iter()
                    .for_each(|host| waiting.by_host.entry(host.clone()).or_default().push(volume.clone())),
                None => waiting.elsewhere.push(volume.clone()),
            }
        }
        waiting
    }
}

impl State {
    /// What must be written for the claims of `pod` to be served on `node`, which has passed the filters.
    pub fn volume_bindings(&self, pod: &Pod, node: NodeId) -> Vec<AssumedBinding> {
        let (Ok(needs), node) = (Needs::of(pod, &self.storage), &self.host(node).node) else {
            return Vec::new();
        };
        let chosen = needs.allot(node, &self.storage).unwrap_or_default();
        let binding = |(Waiting { claim, .. }, volume): (&Waiting, Option<&Arc<Volume>>)| match volume {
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
        let mut ready = true;
        for used in &pod.spec.volumes.claims {
            let claim = usable(pod, used, &self.storage)?;
            let is_under_way = claim.volume_name.is_some()
                || claim.selected_node.as_ref() == Some(&node.metadata.name)
                || self.storage.has_volume_set_aside(claim);
            match self.storage.volume_of(claim).filter(|_| claim.bound) {
                Some(volume) if volume.reaches(node) => {}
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
