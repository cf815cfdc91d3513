//! A name in 16 bytes.

use podpath_objects::uid::Uid;
use serde::Deserialize;

/// Stands for a node's or a namespace's name where it is only compared, and many copies are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(crate) struct NameHash(Uid);

impl From<&str> for NameHash {
    fn from(name: &str) -> Self {
        Self(Uid::from(name))
    }
}
