//! Works out which objects were deleted while no watch was running.

use std::collections::HashMap;

use super::decode::Item;
use super::{Event, Watched};
use crate::uid::Uid;

/// Every object that the consumer has been told of, with the number of the last list that it was seen in.
#[derive(Default)]
pub(super) struct Tracker {
    last_seen: HashMap<Uid, u32>,
    list: u32,
}

impl Tracker {
    pub fn begin_list<T>(&mut self, events: &mut Vec<Event<T>>) {
        self.list = self.list.wrapping_add(1);
        events.push(Event::Listing);
    }

    pub fn applied<T: Watched>(&mut self, item: Item<T>, events: &mut Vec<Event<T>>) {
        self.last_seen.insert(item.as_ref().map_or_else(|metadata| metadata.uid, T::uid), self.list);
        events.push(item.map_or_else(Event::Unreadable, Event::Applied));
    }

    pub fn deleted<T>(&mut self, uid: Uid, events: &mut Vec<Event<T>>) {
        self.last_seen.remove(&uid);
        events.push(Event::Deleted(uid));
    }

    pub fn end_list<T>(&mut self, events: &mut Vec<Event<T>>) {
        let gone = self.last_seen.extract_if(|_, list| *list != self.list);
        events.extend(gone.map(|(uid, _)| Event::Deleted(uid)));
        events.push(Event::Listed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde::Deserialize;

    use super::super::decode::tests::{Thing, thing};
    use super::*;

    #[test]
    fn an_interrupted_list_loses_no_deletion() {
        let (mut tracker, mut events) = (Tracker::default(), Vec::new());
        for (names, complete) in [(["kept", "old"], true), (["old", "brief"], false), (["kept", "new"], true)]
        {
            tracker.begin_list(&mut events);
            for name in names {
                tracker.applied(Ok(Thing::deserialize(thing(name, 0)).unwrap()), &mut events);
            }
            if complete {
                tracker.end_list(&mut events);
            }
        }
        let deleted = events.iter().filter_map(|event| match event {
            Event::Deleted(uid) => Some(*uid),
            _ => None,
        });
        assert_eq!(deleted.collect::<BTreeSet<_>>(), BTreeSet::from(["old".into(), "brief".into()]));
        assert_eq!(events.last(), Some(&Event::Listed));
    }
}
