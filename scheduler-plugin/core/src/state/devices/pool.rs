//! One driver's pool of devices: what its slices list, and which claims hold what.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::{HashMap, HashSet};
use podpath_objects::uid::Uid;

use crate::model::{
    Amount, Criteria, Device, DeviceCapacity, Key, Match, Node, Reach, ResourceSlice, Shared, Text,
};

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
    /// Of the newest generation. It is made on first use, since a pool's slices come one by one.
    listing: OnceLock<Listing>,
    /// How many devices the slices list, and how many of those can be shared.
    listed: usize,
    shareable: usize,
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

    pub(crate) fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| Listing::of(&self.slices))
    }

    pub(super) fn add_slice(&mut self, slice: ResourceSlice) {
        self.listed += slice.devices.len();
        self.shareable += shareable_in(&slice);
        if self.slices.is_empty() {
            self.slices.reserve_exact(1);
        }
        self.slices.push(slice);
        self.forget_listing();
    }

    pub(super) fn take_slice(&mut self, uid: Uid) -> Option<ResourceSlice> {
        let slice = self.slices.swap_remove(self.slices.iter().position(|known| known.metadata.uid == uid)?);
        self.listed -= slice.devices.len();
        self.shareable -= shareable_in(&slice);
        self.forget_listing();
        Some(slice)
    }

    fn forget_listing(&mut self) {
        self.listing = OnceLock::new();
        self.forget_matches();
    }

    pub(super) fn is_unused(&self) -> bool {
        self.slices.is_empty() && self.holds.is_empty()
    }

    /// Some of it is held, and some may be left.
    pub(super) fn is_started(&self) -> bool {
        !self.holds.is_empty() && (self.holds.len() < self.listed || self.shareable > 0)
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

    /// The devices that belong to `node` alone.
    pub(crate) fn local_devices(&self, node: &Node) -> impl Iterator<Item = &Device> + use<'_> {
        let positions = self.listing().local.get(&node.metadata.name).into_iter().flatten();
        positions.map(|position| &self.listing().devices[*position].device)
    }

    /// The positions of the devices that `node` can use.
    pub(crate) fn reaching<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = usize> {
        let local = self.listing().local.get(&node.metadata.name);
        let attached = self.listing().attached.iter().filter(|(reach, _)| reach.includes(node));
        local.into_iter().chain(attached.map(|(_, positions)| positions)).flatten().copied()
    }

    /// Of each counter. A device that is held takes its part once, however many claims share it.
    pub(crate) fn counters_left(&self) -> Vec<i128> {
        let mut left = self.listing().counters.clone();
        if left.is_empty() {
            return left;
        }
        for listed in self.listing().devices.iter().filter(|listed| !self.holds(&listed.device).is_empty()) {
            for (counter, amount) in &listed.counters {
                left[*counter] -= amount;
            }
        }
        left
    }

    /// Of a capacity of a device that can be shared.
    pub(crate) fn capacity_left(&self, device: &Device, capacity: &DeviceCapacity) -> i128 {
        let shares = self.holds(device).iter().filter_map(|hold| hold.share.as_ref()).flatten();
        let consumed = shares.filter(|(name, _)| capacity.name.is_written(&self.driver, name));
        capacity.value.0 - consumed.map(|(_, amount)| amount.0).sum::<i128>()
    }

    /// The holds that together take more than there is of the device `name`, or of a counter that it draws on.
    pub(super) fn overdrawing(&self, name: &Text) -> Vec<&Hold> {
        let holds = self.holds.get(name).map_or(&[][..], Vec::as_slice);
        if holds.len() > 1 && holds.iter().any(|hold| hold.share.is_none()) {
            return holds.iter().collect();
        }
        let listing = self.listing();
        if holds.len() <= 1 && listing.counters.is_empty() {
            return Vec::new();
        }
        let Some(Listed { device, counters }) = listing.devices.iter().find(|it| it.device.name == *name)
        else {
            return Vec::new();
        };
        if device.traits.capacity.iter().any(|capacity| self.capacity_left(device, capacity) < 0) {
            return holds.iter().collect();
        }
        let left = self.counters_left();
        let is_overdrawn =
            |(id, _): &(usize, i128)| left[*id] < 0 && counters.iter().any(|(own, _)| own == id);
        let drawing = listing.devices.iter().filter(|other| other.counters.iter().any(is_overdrawn));
        drawing.flat_map(|other| self.holds(&other.device)).collect()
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
        let matches: Arc<[Match]> = self.listing().devices.iter().map(judge).collect::<Option<_>>()?;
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

fn shareable_in(slice: &ResourceSlice) -> usize {
    slice.devices.iter().filter(|device| device.traits.is_shareable).count()
}

impl Listing {
    fn of(slices: &[ResourceSlice]) -> Self {
        let generation = slices.iter().map(|slice| slice.pool.generation).max();
        let mut newest: Vec<_> =
            slices.iter().filter(|slice| Some(slice.pool.generation) == generation).collect();
        newest.sort_by_key(|slice| &slice.metadata.name);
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
        // Its driver is in the middle of publishing it.
        if is_incomplete {
            listing.fault = Some("is incomplete".into());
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
