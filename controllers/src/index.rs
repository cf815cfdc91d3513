//! The watched objects of one kind, by UID, by controller and by namespace.

use std::collections::{BTreeSet, HashMap};

use podpath_kit::object::Version;
use podpath_kit::uid::Uid;
use podpath_kit::watch::Event;

use crate::model::Object;

/// Pairs of a group and a member. A namespace is a group under the hash of its name.
#[derive(Default)]
struct Groups(BTreeSet<(Uid, Uid)>);

impl Groups {
    fn members(&self, group: Uid) -> impl Iterator<Item = Uid> {
        self.0.range((group, Uid::default())..).take_while(move |pair| pair.0 == group).map(|pair| pair.1)
    }
}

#[derive(Default)]
pub struct Index<T> {
    /// Boxed, since a table that doubles holds its old and its new slots at once.
    objects: HashMap<Uid, Box<T>>,
    /// Orphans are grouped under their namespace.
    by_controller: Groups,
    by_namespace: Groups,
    /// None while a list is under way.
    reached: Option<Version>,
}

/// One object before and after an event.
pub struct Change<T> {
    pub uid: Uid,
    pub before: Option<Box<T>>,
}

fn namespace_group(namespace: &str) -> Uid {
    // The slash keeps a namespace that is named like a UUID apart from the object with that UID.
    Uid::from(&*format!("/{namespace}"))
}

fn keys(object: &impl Object) -> [(Uid, Uid); 2] {
    let namespace = namespace_group(object.namespace());
    [(object.controller().unwrap_or(namespace), object.uid()), (namespace, object.uid())]
}

impl<T: Object> Index<T> {
    pub fn apply(&mut self, event: Event<T>) -> Option<Change<T>> {
        let (uid, after) = match event {
            Event::Applied(object) => (object.uid(), Some(object)),
            Event::Unreadable(metadata) => (metadata.uid, Some(T::unreadable(*metadata))),
            Event::Deleted(uid) => (uid, None),
            Event::Listing | Event::Listed | Event::Reached(_) => {
                self.reached = if let Event::Reached(version) = event { Some(version) } else { None };
                return None;
            }
        };
        let before = self.objects.remove(&uid);
        if let Some([controller, namespace]) = before.as_deref().map(keys) {
            self.by_controller.0.remove(&controller);
            self.by_namespace.0.remove(&namespace);
        }
        if let Some(after) = after {
            let [controller, namespace] = keys(&after);
            self.by_controller.0.insert(controller);
            self.by_namespace.0.insert(namespace);
            self.objects.insert(uid, Box::new(after));
        }
        Some(Change { uid, before })
    }

    pub fn get(&self, uid: Uid) -> Option<&T> {
        self.objects.get(&uid).map(|object| &**object)
    }

    pub fn uids(&self) -> impl Iterator<Item = Uid> {
        self.objects.keys().copied()
    }

    /// An owner reference reaches only within a namespace.
    pub fn controlled_by(&self, owner: Uid, namespace: &str) -> impl Iterator<Item = &T> {
        let children = self.by_controller.members(owner).filter_map(|uid| self.get(uid));
        children.filter(move |child| child.namespace() == namespace)
    }

    pub fn orphans(&self, namespace: &str) -> impl Iterator<Item = &T> {
        self.controlled_by(namespace_group(namespace), namespace)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &T> {
        self.by_namespace.members(namespace_group(namespace)).filter_map(|uid| self.get(uid))
    }

    /// Whether the index is complete, and shows every write up to `version`.
    pub fn shows(&self, version: Version) -> bool {
        self.reached.is_some_and(|reached| reached >= version)
    }

    pub fn shows_deleted(&self, uid: Uid) -> bool {
        self.get(uid).is_none_or(T::is_deleting)
    }
}
