//! One driver's pool of devices: what its slices list, and which claims hold what.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;

use crate::model::{Amount, Criteria, Device, Key, Match, Node, Reach, ResourceSlice, Shared, Text};

/// The most criteria whose matches a pool remembers.
const MOST_REMEMBERED: usize = 64;

type Remembered = Vec<(Shared<Criteria>, Arc<[Match]>)>;

/// It outlives its slices for as long as claims name it.
#[derive(Default)]
pub(crate) struct DevicePool {
    pub driver: Text,
    pub name: Text,
    /// Of every generation.
    slices: Vec<ResourceSlice>,
    /// Of the newest generation.
    pub listing: Listing,
    /// By the device's name, since a claim may hold one that no slice lists now.
    holds: HashMap<Text, Vec<Hold>>,
    matches: Mutex<Remembered>,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub devices: Vec<Listed>,
    /// How much there is of each counter.
    pub counters: Vec<i128>,
    /// Some slice of the newest generation is missing.
    pub is_incomplete: bool,
    /// Why none of its devices can be given.
    pub fault: Option<String>,
    /// The positions of the devices that belong to one node, by its name.
    pub(super) local: BTreeMap<Text, Vec<usize>>,
    /// And of those that several nodes reach.
    pub(super) attached: Vec<(Reach, Vec<usize>)>,
}

pub struct Listed {
    pub device: Device,
    /// What it takes of which counters.
    pub counters: Vec<(usize, i128)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hold {
    pub claim: Key,
    /// None if the claim has the whole device.
    pub share: Option<BTreeMap<Text, Amount>>,
}

impl DevicePool {
    pub(super) fn new(driver: Text, name: Text) -> Self {
        Self { driver, name, ..Self::default() }
    }

    pub(super) fn replace_slice(&mut self, uid: Uid, slice: Option<ResourceSlice>) {
        self.slices.retain(|known| known.metadata.uid != uid);
        self.slices.reserve_exact(1);
        self.slices.extend(slice);
        self.slices.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        self.listing = Listing::of(&self.slices);
        self.forget_matches();
    }

    pub(super) fn is_unused(&self) -> bool {
        self.slices.is_empty() && self.holds.is_empty()
    }

    /// Some of it is held, and some may be left.
    pub(super) fn is_started(&self) -> bool {
        let devices = &self.listing.devices;
        !self.holds.is_empty()
            && (self.holds.len() < devices.len() || devices.iter().any(|it| it.device.traits.is_shareable))
    }

    pub(super) fn hold(&mut self, device: &Text, hold: Hold) {
        let holds = self.holds.entry(device.clone()).or_default();
        holds.reserve_exact(1);
        holds.push(hold);
    }

    pub(super) fn let_go(&mut self, device: &Text, hold: &Hold) {
        let Some(holds) = self.holds.get_mut(device) else { return };
        if let Some(position) = holds.iter().position(|known| known == hold) {
            holds.swap_remove(position);
        }
        if holds.is_empty() {
            self.holds.remove(device);
        }
    }

    pub(crate) fn holds(&self, device: &Device) -> &[Hold] {
        self.holds.get(&device.name).map_or(&[], Vec::as_slice)
    }

    /// The positions of the devices that `node` can use.
    pub(crate) fn reaching<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = usize> {
        let local = self.listing.local.get(&node.metadata.name);
        let attached = self.listing.attached.iter().filter(|(reach, _)| reach.includes(node));
        local.into_iter().chain(attached.map(|(_, positions)| positions)).flatten().copied()
    }

    /// Of each counter. A device that is held takes its part once, however many claims share it.
    pub(crate) fn counters_left(&self) -> Vec<i128> {
        let mut left = self.listing.counters.clone();
        if left.is_empty() {
            return left;
        }
        for listed in self.listing.devices.iter().filter(|listed| !self.holds(&listed.device).is_empty()) {
            for (counter, amount) in &listed.counters {
                left[*counter] -= amount;
            }
        }
        left
    }

    /// How each device stands to `criteria`. What `judge` finds is kept until the pool changes.
    pub(crate) fn matches(
        &self,
        criteria: &Shared<Criteria>,
        judge: impl FnMut(&Listed) -> Option<Match>,
    ) -> Option<Arc<[Match]>> {
        let mut remembered = self.matches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, matches)) = remembered.iter().find(|(known, _)| known == criteria) {
            return Some(matches.clone());
        }
        let matches: Arc<[Match]> = self.listing.devices.iter().map(judge).collect::<Option<_>>()?;
        if remembered.len() == MOST_REMEMBERED {
            remembered.remove(0);
        }
        remembered.push((criteria.clone(), matches.clone()));
        Some(matches)
    }

    pub(super) fn forget_matches(&mut self) {
        self.matches = Mutex::default();
    }
}

impl Listing {
    fn of(slices: &[ResourceSlice]) -> Self {
        let generation = slices.iter().map(|slice| slice.pool.generation).max();
        let newest: Vec<_> =
            slices.iter().filter(|slice| Some(slice.pool.generation) == generation).collect();
        let is_incomplete = newest.iter().any(|slice| slice.pool.resource_slice_count != newest.len());
        let mut listing = Self { is_incomplete, ..Self::default() };

        // Kubernetes 1.34 has a device's counters in its own slice, and later versions in any of the pool.
        let mut counter_ids = HashMap::default();
        for (index, slice) in newest.iter().enumerate() {
            for set in &slice.counter_sets {
                for (name, counter) in &set.counters {
                    counter_ids.insert((Some(index), &set.name, name), listing.counters.len());
                    counter_ids.insert((None, &set.name, name), listing.counters.len());
                    listing.counters.push(counter.value.0);
                }
            }
        }
        let mut names = HashSet::default();
        for (index, slice) in newest.iter().enumerate() {
            for device in &slice.devices {
                if !names.insert(&device.name) {
                    listing.fault = Some(format!("lists the device {} twice", device.name));
                }
                let mut counters = Vec::new();
                for set in &device.traits.consumes {
                    for (name, counter) in &set.counters {
                        let find = |slice| counter_ids.get(&(slice, &set.name, name));
                        match find(Some(index)).or_else(|| find(None)) {
                            Some(id) => counters.push((*id, counter.value.0)),
                            None => listing.fault = Some(format!("has no counter {name} in {}", set.name)),
                        }
                    }
                }
                listing.add(Listed { device: device.clone(), counters });
            }
        }
        // A device of a missing slice may be held, and have taken the counters.
        if is_incomplete && !listing.counters.is_empty() {
            listing.fault = Some("has counters, and is incomplete".into());
        }
        listing
    }

    fn add(&mut self, listed: Listed) {
        let position = self.devices.len();
        match (&listed.device.reach, self.attached.last_mut()) {
            (Reach::Node(name), _) => self.local.entry(name.clone()).or_default().push(position),
            (reach, Some((last, positions))) if reach == last => positions.push(position),
            (reach, _) => self.attached.push((reach.clone(), vec![position])),
        }
        self.devices.push(listed);
    }
}
