//! The watched objects of one kind, by UID and by controller.

use std::collections::{BTreeSet, HashMap};

use podpath_kit::object::Version;
use podpath_kit::uid::Uid;
use podpath_kit::watch::Event;

use crate::model::Object;

pub struct Index<T> {
    objects: HashMap<Uid, T>,
    by_controller: BTreeSet<(Uid, Uid)>,
    /// None while a list is under way.
    reached: Option<Version>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { objects: HashMap::new(), by_controller: BTreeSet::new(), reached: None }
    }
}

impl<T: Object> Index<T> {
    /// Takes in `event`, and calls `wake` with the object and with its controllers, old and new.
    pub fn apply(&mut self, event: Event<T>, mut wake: impl FnMut(Uid)) {
        let (uid, object) = match event {
            Event::Listing => return self.reached = None,
            Event::Reached(version) => return self.reached = Some(version),
            Event::Listed | Event::Unreadable(_) => return,
            Event::Applied(object) => (object.uid(), Some(object)),
            Event::Deleted(uid) => (uid, None),
        };
        wake(uid);
        if let Some(owner) = self.objects.remove(&uid).as_ref().and_then(|old| old.meta().controller()) {
            self.by_controller.remove(&(owner.uid, uid));
            wake(owner.uid);
        }
        if let Some(owner) = object.as_ref().and_then(|new| new.meta().controller()) {
            self.by_controller.insert((owner.uid, uid));
            wake(owner.uid);
        }
        self.objects.extend(object.map(|object| (uid, object)));
    }

    pub fn get(&self, uid: Uid) -> Option<&T> {
        self.objects.get(&uid)
    }

    pub fn controlled_by(&self, owner: Uid) -> Vec<&T> {
        let children =
            self.by_controller.range((owner, Uid::default())..).take_while(|(key, _)| *key == owner);
        children.filter_map(|(_, uid)| self.get(*uid)).collect()
    }

    /// Whether the index is complete, and shows every write up to `version`.
    pub fn shows(&self, version: Version) -> bool {
        self.reached.is_some_and(|reached| reached >= version)
    }
}
