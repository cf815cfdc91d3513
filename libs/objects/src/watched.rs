//! What a program says of a type of its own, so that objects can be watched as that type.

use serde::de::DeserializeOwned;

use crate::object::{Kind, Version};
use crate::protobuf::Fields;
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
    /// Every field that the type reads, if the kind is to come as protobuf. That costs the apiserver less to write,
    /// and what is not read is skipped in one step. The type gets these fields alone, as JSON.
    const PROTOBUF: Option<Fields> = None;

    /// The object's `metadata.uid`.
    fn uid(&self) -> Uid;
    /// The object's `metadata.resourceVersion`.
    fn version(&self) -> Version;

    /// A crate whose types several others read overrides this, so that the reader is compiled only once.
    fn read(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// What can be made of an object that cannot be read whole. With none, the watch reports it as unreadable.
    fn salvage(_json: &str) -> Option<Self> {
        None
    }

    /// The object or, if it cannot be read whole, what can be made of it.
    fn read_or_salvage(json: &str) -> serde_json::Result<Self> {
        Self::read(json).or_else(|error| Self::salvage(json).ok_or(error))
    }
}
