//! The watched objects of one kind, by UID, by controller and by namespace.

use std::collections::{BTreeSet, HashMap, HashSet};

use podpath_client::watch::Event;
use podpath_objects::labels::Selector;
use podpath_objects::object::Version;
use podpath_objects::uid::Uid;

use crate::expectations::Expected;
use crate::model::{NameHash, Object};

/// Pairs of a group and a member.
#[derive(Default)]
struct Groups<Group>(BTreeSet<(Group, Uid)>);

impl<Group: Copy + Ord> Groups<Group> {
    fn members(&self, group: Group) -> impl Iterator<Item = Uid> {
        let pairs = self.0.range((group, Uid::default())..);
        pairs.take_while(move |(other, _)| *other == group).map(|(_, member)| *member)
    }

    fn set(&mut self, group: Group, member: Uid, belongs: bool) {
        if belongs {
            self.0.insert((group, member));
        } else {
            self.0.remove(&(group, member));
        }
    }
}

#[derive(Default)]
pub(crate) struct Index<T> {
    /// Boxed, since a table that doubles holds its old and its new slots at once.
    objects: HashMap<Uid, Box<T>>,
    by_controller: Groups<Uid>,
    by_namespace: Groups<NameHash>,
    orphans_by_namespace: Groups<NameHash>,
    /// Controllers that were deleted, and that some objects still name.
    gone_controllers: Groups<NameHash>,
    /// None while a list is under way.
    reached: Option<Version>,
    lists_begun: u32,
}

/// Which object an event was about, and what it was before.
pub(crate) struct Change<T> {
    pub(crate) uid: Uid,
    pub(crate) before: Option<Box<T>>,
}

impl<T: Object> Index<T> {
    pub(crate) fn apply(&mut self, event: Event<T>) -> Option<Change<T>> {
        match event {
            Event::Applied(object) => return Some(self.replace(object.uid(), Some(object))),
            Event::Unreadable(metadata) => {
                return Some(self.replace(metadata.uid, Some(T::unreadable(*metadata))));
            }
            Event::Deleted(uid) => return Some(self.replace(uid, None)),
            Event::Listing => {
                self.reached = None;
                self.lists_begun = self.lists_begun.wrapping_add(1);
            }
            Event::Listed => {}
            Event::Reached(version) => self.reached = Some(version),
        }
        None
    }

    fn replace(&mut self, uid: Uid, after: Option<T>) -> Change<T> {
        let before = self.objects.remove(&uid);
        if let Some(before) = &before {
            self.file(before, false);
        }
        if let Some(after) = after {
            self.file(&after, true);
            self.objects.insert(uid, Box::new(after));
        }
        if let Some(before) = &before
            && let Some(controller) = before.controller()
            && self.by_controller.members(controller).next().is_none()
        {
            self.gone_controllers.set(before.namespace().into(), controller, false);
        }
        Change { uid, before }
    }

    fn file(&mut self, object: &T, belongs: bool) {
        let namespace = NameHash::from(object.namespace());
        self.by_namespace.set(namespace, object.uid(), belongs);
        match object.controller() {
            Some(controller) => self.by_controller.set(controller, object.uid(), belongs),
            None => self.orphans_by_namespace.set(namespace, object.uid(), belongs),
        }
    }

    pub(crate) fn get(&self, uid: Uid) -> Option<&T> {
        self.objects.get(&uid).map(|object| &**object)
    }

    /// An owner reference reaches only within a namespace.
    pub(crate) fn controlled_by(&self, owner: Uid, namespace: &str) -> impl Iterator<Item = &T> {
        let children = self.by_controller.members(owner).filter_map(|uid| self.get(uid));
        children.filter(move |child| child.namespace() == namespace)
    }

    pub(crate) fn orphans(&self, namespace: &str) -> impl Iterator<Item = &T> {
        self.orphans_by_namespace.members(namespace.into()).filter_map(|uid| self.get(uid))
    }

    pub(crate) fn note_controller_gone(&mut self, controller: Uid, namespace: &str) {
        if self.controlled_by(controller, namespace).next().is_some() {
            self.gone_controllers.set(namespace.into(), controller, true);
        }
    }

    /// One live object of each controller that is gone. Either all of them are about to be collected, or they
    /// were orphaned and the watch has yet to show it.
    pub(crate) fn left_behind(&self, namespace: &str, selector: &Selector) -> Vec<&T> {
        let is_wanted = |child: &&T| !child.is_deleting() && selector.matches(child.labels());
        let controllers = self.gone_controllers.members(namespace.into());
        controllers.filter_map(|gone| self.controlled_by(gone, namespace).find(is_wanted)).collect()
    }

    pub(crate) fn uids(&self) -> HashSet<Uid> {
        self.objects.keys().copied().collect()
    }

    pub(crate) fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &T> {
        self.by_namespace.members(namespace.into()).filter_map(|uid| self.get(uid))
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.reached.is_some()
    }

    pub(crate) fn lists_begun(&self) -> u32 {
        self.lists_begun
    }

    /// Whether the next complete view shows the writes, which were done when `lists_begun` had this value.
    pub(crate) fn meets(&self, expected: &Expected, lists_begun: u32) -> bool {
        // A later list shows them, even if etcd was restored and its versions went back.
        if self.lists_begun != lists_begun {
            return true;
        }
        let is_going = |uid: &Uid| self.get(*uid).is_none_or(T::is_deleting);
        self.reached >= expected.version && expected.deleted.iter().all(is_going)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pod;

    #[test]
    fn an_owner_waits_until_the_watch_or_a_new_list_shows_its_writes() {
        let uid = Uid::from_u128(1);
        let expected = Expected { version: Some(Version(9)), deleted: vec![uid] };
        for (case, events, is_met) in [
            ("nothing", vec![], false),
            ("the version alone", vec![Event::Reached(Version(9))], false),
            ("the deletion alone", vec![Event::Deleted(uid), Event::Reached(Version(8))], false),
            ("both", vec![Event::Deleted(uid), Event::Reached(Version(9))], true),
            (
                "a list of a restored etcd",
                vec![Event::Listing, Event::Listed, Event::Reached(Version(1))],
                true,
            ),
        ] {
            let mut index = Index::default();
            index.apply(Event::Applied(Pod { uid, ..Pod::default() }));
            let lists_begun = index.lists_begun();
            for event in events {
                index.apply(event);
            }
            assert_eq!(index.meets(&expected, lists_begun), is_met, "{case}");
        }
    }
}
