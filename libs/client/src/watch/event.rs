//! What a stage hears from a watch.

use podpath_objects::object::{Meta, Version};
use podpath_objects::uid::Uid;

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
