//! Which pods each Service sends traffic to, as the watches show it.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use podpath_client::watch::Event;
use podpath_objects::labels::Labels;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;

use crate::model::{EndpointSlice, NameHash, Service};

#[derive(Default)]
pub(crate) struct Endpoints {
    /// False if the flag says so.
    is_watched: bool,
    /// By namespace and name.
    selectors: Filed<Labels>,
    /// By namespace.
    slices: Filed<Slice>,
    last_write: Option<Instant>,
    /// That write was not seen, since no sign of life can be asked for.
    is_write_presumed: bool,
}

pub(super) struct Slice {
    pub service: Box<str>,
    /// Sorted.
    ready_pods: Box<[Uid]>,
}

impl Slice {
    pub(super) fn lists(&self, pod: Uid) -> bool {
        self.ready_pods.binary_search(&pod).is_ok()
    }

    pub(super) fn size(&self) -> usize {
        self.ready_pods.len()
    }
}

impl Endpoints {
    pub(crate) fn new(is_watched: bool) -> Self {
        Self { is_watched, ..Self::default() }
    }

    pub(crate) fn apply_service(&mut self, event: Event<Service>) {
        self.selectors.apply(event, |service| {
            let key = service_key(&service.metadata.namespace, &service.metadata.name);
            Some((key, service.selector()?.clone()))
        });
    }

    pub(crate) fn apply_slice(&mut self, event: Event<EndpointSlice>, now: Instant) {
        // What a list shows may have been written long ago.
        if !self.slices.is_listing && matches!(&event, Event::Applied(slice) if slice.service().is_some()) {
            (self.last_write, self.is_write_presumed) = (Some(now), false);
        }
        self.slices.apply(event, |slice| {
            let service = slice.service()?.into();
            let mut ready_pods: Box<[Uid]> = slice.ready_pods().collect();
            ready_pods.sort_unstable();
            Some((NameHash::from(&*slice.metadata.namespace), Slice { service, ready_pods }))
        });
    }

    pub(super) fn presume_write(&mut self, now: Instant) {
        (self.last_write, self.is_write_presumed) = (Some(now), true);
    }

    pub(super) fn is_write_presumed(&self) -> bool {
        self.is_write_presumed
    }

    /// When the EndpointSlice controller was last seen to write, for any Service.
    pub(crate) fn last_write(&self) -> Option<Instant> {
        self.last_write
    }

    pub(super) fn awaits_first_list(&self) -> bool {
        self.is_watched && !(self.selectors.was_listed && self.slices.was_listed)
    }

    pub(super) fn slices_in(&self, namespace: &str) -> impl Iterator<Item = &Slice> {
        self.slices.under(namespace.into())
    }

    pub(super) fn selector_of(&self, namespace: &str, service: &str) -> Option<&Labels> {
        self.selectors.under(service_key(namespace, service)).next()
    }
}

fn service_key(namespace: &str, name: &str) -> NameHash {
    NameHash::from(format!("{namespace}/{name}").as_str())
}

/// What is kept of the objects of one kind, each under a key that others may share.
struct Filed<T> {
    entries: BTreeMap<(NameHash, Uid), T>,
    keys: HashMap<Uid, NameHash>,
    is_listing: bool,
    was_listed: bool,
}

impl<T> Default for Filed<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), keys: HashMap::new(), is_listing: false, was_listed: false }
    }
}

impl<T> Filed<T> {
    fn apply<O: Watched>(&mut self, event: Event<O>, keep: impl FnOnce(&O) -> Option<(NameHash, T)>) {
        match event {
            Event::Applied(object) => {
                self.remove(object.uid());
                if let Some((key, entry)) = keep(&object) {
                    self.keys.insert(object.uid(), key);
                    self.entries.insert((key, object.uid()), entry);
                }
            }
            Event::Deleted(uid) => self.remove(uid),
            Event::Listing => self.is_listing = true,
            Event::Listed => {
                self.is_listing = false;
                self.was_listed = true;
            }
            // What was last known of an unreadable object is the safer guess.
            Event::Unreadable(_) | Event::Reached(_) => {}
        }
    }

    fn remove(&mut self, uid: Uid) {
        if let Some(key) = self.keys.remove(&uid) {
            self.entries.remove(&(key, uid));
        }
    }

    fn under(&self, key: NameHash) -> impl Iterator<Item = &T> {
        let entries = self.entries.range((key, Uid::default())..);
        entries.take_while(move |((other, _), _)| *other == key).map(|(_, entry)| entry)
    }
}
