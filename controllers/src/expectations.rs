//! What the watches must show before an owner is planned again.

use podpath_kit::object::{Kind, Version};
use podpath_kit::uid::Uid;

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
        let expected = self.of(kind);
        expected.version = expected.version.max(Some(version));
    }

    pub(crate) fn deleted(&mut self, kind: Kind, uid: Uid) {
        self.of(kind).deleted.push(uid);
    }

    fn of(&mut self, kind: Kind) -> &mut Expected {
        match kind {
            Kind::DEPLOYMENT => &mut self.deployments,
            Kind::REPLICA_SET => &mut self.sets,
            _ => &mut self.pods,
        }
    }
}
