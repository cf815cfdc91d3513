//! What the watches must show before an owner is planned again.

use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;

#[derive(Debug, Default)]
pub(crate) struct Expectations {
    pub(crate) deployments: Expected,
    pub(crate) sets: Expected,
    pub(crate) pods: Expected,
}

/// What is expected of the watch of one kind.
#[derive(Debug, Default)]
pub(crate) struct Expected {
    /// That of the newest write.
    pub(crate) version: Option<Version>,
    pub(crate) deleted: Vec<Uid>,
}

impl Expectations {
    pub(crate) fn wrote(&mut self, kind: Kind, version: Version) {
        let Some(expected) = self.of(kind) else { return };
        expected.version = expected.version.max(Some(version));
    }

    pub(crate) fn deleted(&mut self, kind: Kind, uid: Uid) {
        if let Some(expected) = self.of(kind) {
            expected.deleted.push(uid);
        }
    }

    fn of(&mut self, kind: Kind) -> Option<&mut Expected> {
        match kind {
            Kind::DEPLOYMENT => Some(&mut self.deployments),
            Kind::REPLICA_SET => Some(&mut self.sets),
            Kind::POD => Some(&mut self.pods),
            // No watch of ours would show a write to another kind, so nothing can wait for it.
            _ => None,
        }
    }
}
