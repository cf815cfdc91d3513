//! What a stage asks of a watch, and what it hears.

use serde::de::DeserializeOwned;

use crate::object::{Kind, Meta, Version};
use crate::uid::Uid;

/// A stage's own view of one kind of object, read from the object's JSON.
pub trait Watched: DeserializeOwned + Send + 'static {
    /// The kind that is watched.
    const KIND: Kind;
    /// Objects that leave this field selector count as deleted.
    const FIELD_SELECTOR: &'static str = "";
    /// And so do those that leave this label selector.
    const LABEL_SELECTOR: &'static str = "";
    /// The most objects in a page. Peak memory holds several pages as text, but each page costs the
    /// apiserver a pass over the rest of the list.
    const PAGE_SIZE: u16 = 250;

    /// The object's `metadata.uid`.
    fn uid(&self) -> Uid;
    /// The object's `metadata.resourceVersion`.
    fn version(&self) -> Version;

    /// What can be made of an object that cannot be read whole. With none, it is [`Event::Unreadable`].
    fn salvage(_json: &str) -> Option<Self> {
        None
    }
}

/// What a watch tells.
#[derive(Debug, PartialEq)]
pub enum Event<T> {
    /// A list begins. Until `Listed`, deleted objects may linger and new ones be missing.
    Listing,
    /// The object was added or changed. A successor of the same name may arrive before the deletion.
    Applied(T),
    /// The object exists, but cannot be read as `T`. This has been logged.
    Unreadable(Box<Meta>),
    /// The object is gone, or no longer selected.
    Deleted(Uid),
    /// The list is complete, and its deletions have been reported.
    Listed,
    /// Every change up to this version has been reported.
    Reached(Version),
}
