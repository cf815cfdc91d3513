//! From a watcher's events to a stage's: a relist becomes ordinary changes and deletions.

use std::collections::HashMap;

use kube::runtime::watcher;
use podpath_objects::object::Version;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;

use super::event::Event;
use super::raw::RawObject;
use super::transport::ListVersion;

#[derive(Default)]
pub(super) struct Tracker {
    /// Every object that the stage has been told of, with the number of the last list that it was seen in.
    last_seen: HashMap<Uid, u32>,
    list: u32,
    pub(super) list_version: ListVersion,
}

impl Tracker {
    pub(super) fn translate<T: Watched>(&mut self, batch: Vec<watcher::Event<RawObject>>) -> Vec<Event<T>> {
        let mut events = Vec::with_capacity(batch.len() + 1);
        let mut reached = None;
        for event in batch {
            reached = self.reached_by(&event);
            if let Err(error) = self.take_in(event, &mut events) {
                tracing::warn!(
                    kind = T::KIND.name,
                    error = error.to_string(),
                    "cannot read an object's metadata"
                );
            }
        }
        events.extend(reached.map(Event::Reached));
        events
    }

    /// None while a list is under way.
    fn reached_by(&self, event: &watcher::Event<RawObject>) -> Option<Version> {
        match event {
            watcher::Event::Init | watcher::Event::InitApply(_) => None,
            watcher::Event::InitDone => Some(self.list_version.get()),
            watcher::Event::Apply(object) | watcher::Event::Delete(object) => object.version(),
        }
    }

    fn take_in<T: Watched>(
        &mut self,
        event: watcher::Event<RawObject>,
        events: &mut Vec<Event<T>>,
    ) -> serde_json::Result<()> {
        match event {
            watcher::Event::Init => {
                self.list = self.list.wrapping_add(1);
                events.push(Event::Listing);
            }
            watcher::Event::InitApply(object) | watcher::Event::Apply(object) => {
                let (uid, event) = match object.decode::<T>()? {
                    Ok(object) => (object.uid(), Event::Applied(object)),
                    Err(metadata) => (metadata.uid, Event::Unreadable(metadata)),
                };
                self.last_seen.insert(uid, self.list);
                events.push(event);
            }
            watcher::Event::Delete(object) => {
                let uid = object.metadata()?.uid;
                self.last_seen.remove(&uid);
                events.push(Event::Deleted(uid));
            }
            watcher::Event::InitDone => {
                let gone = self.last_seen.extract_if(|_, list| *list != self.list);
                events.extend(gone.map(|(uid, _)| Event::Deleted(uid)));
                events.push(Event::Listed);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use kube::core::ObjectList;
    use kube::runtime::watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
    use podpath_objects::object::{Kind, Meta};
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Thing {
        metadata: Meta,
        size: u8,
    }

    impl Watched for Thing {
        const KIND: Kind = Kind::POD;

        fn uid(&self) -> Uid {
            self.metadata.uid
        }

        fn version(&self) -> Version {
            self.metadata.resource_version
        }
    }

    fn thing(name: &str, size: i32) -> Value {
        json!({"metadata": {"name": name, "uid": name, "resourceVersion": "7"}, "size": size})
    }

    fn raw(name: &str, size: i32) -> RawObject {
        serde_json::from_str(&thing(name, size).to_string()).unwrap()
    }

    fn translate(batch: impl IntoIterator<Item = watcher::Event<RawObject>>) -> Vec<Event<Thing>> {
        Tracker::default().translate(batch.into_iter().collect())
    }

    #[test]
    fn an_unreadable_object_hides_no_other_in_a_list() {
        let list =
            json!({"metadata": {"resourceVersion": "9"}, "items": [thing("bad", -1), thing("good", 1)]});
        let page: ObjectList<RawObject> = serde_json::from_str(&list.to_string()).unwrap();
        let events = translate(page.items.into_iter().map(InitApply));
        let [Event::Unreadable(bad), Event::Applied(good)] = &events[..] else { panic!("{events:?}") };
        assert_eq!((&*bad.name, good.size), ("bad", 1));
    }

    #[test]
    fn a_watch_moves_past_an_unreadable_object() {
        let modified = translate([Apply(raw("bad", -1))]);
        assert!(matches!(modified[..], [Event::Unreadable(_), Event::Reached(Version(7))]));
        assert_eq!(
            translate([Delete(raw("bad", -1))]),
            [Event::Deleted("bad".into()), Event::Reached(Version(7))]
        );
    }

    #[test]
    fn no_version_is_reached_while_a_list_is_under_way() {
        let events = translate([Apply(raw("a", 1)), Init, InitApply(raw("a", 1))]);
        assert!(matches!(events[..], [Event::Applied(_), Event::Listing, Event::Applied(_)]));
    }

    #[test]
    fn an_interrupted_list_loses_no_deletion() {
        let mut batch = Vec::new();
        for (names, complete) in [(["kept", "old"], true), (["old", "brief"], false), (["kept", "new"], true)]
        {
            batch.push(Init);
            batch.extend(names.map(|name| InitApply(raw(name, 0))));
            if complete {
                batch.push(InitDone);
            }
        }
        let events = translate(batch);
        let deleted = events.iter().filter_map(|event| match event {
            Event::Deleted(uid) => Some(*uid),
            _ => None,
        });
        assert_eq!(deleted.collect::<BTreeSet<_>>(), BTreeSet::from(["old".into(), "brief".into()]));
        assert!(matches!(events[..], [.., Event::Listed, Event::Reached(_)]));
    }
}
