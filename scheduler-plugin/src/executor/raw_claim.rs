//! Edits to a ResourceClaim in protobuf.
//!
//! A driver's parameters are stored as the bytes that they were sent as, and must not change. Any patch makes the
//! apiserver write them anew, without spaces and with sorted keys, and then refuse the change. In protobuf they are kept.

use podpath_objects::object::Version;
use podpath_protobuf::reply::MAGIC;
use podpath_protobuf::{edit, field};
use podpath_scheduler_core::model::Consumer;

// The numbers of fields, from the envelope down.
const METADATA: &[u32] = &[2, 1];
const RESOURCE_VERSION: &[u32] = &[2, 1, 6];
const ANNOTATION: u32 = 12;
const FINALIZER: u32 = 14;
const STATUS: &[u32] = &[2, 3];
const RESERVED_FOR: &[u32] = &[2, 3, 2];

#[derive(Clone, Copy)]
pub(super) enum ClaimEdit<'a> {
    AddFinalizer(&'a str),
    Annotate(&'a str, &'a str),
    ReserveFor(&'a [Consumer]),
}

impl ClaimEdit<'_> {
    /// The body of an update that holds only for `version`. None if `stored` is no protobuf.
    pub(super) fn applied_to(self, stored: &[u8], version: Version) -> Option<Vec<u8>> {
        let mut claim =
            edit(stored.strip_prefix(MAGIC)?, RESOURCE_VERSION, &mut |_| vec![version.to_string().into()])?;
        let (path, added) = match self {
            Self::AddFinalizer(name) => (METADATA, field(FINALIZER, name.as_bytes())),
            // Of two entries with one key, the later counts.
            Self::Annotate(key, value) => (METADATA, field(ANNOTATION, &texts([(1, key), (2, value)]))),
            Self::ReserveFor(consumers) => {
                claim = edit(&claim, RESERVED_FOR, &mut |_| Vec::new())?;
                (
                    STATUS,
                    consumers
                        .iter()
                        .flat_map(|consumer| field(RESERVED_FOR[2], &encoded(consumer)))
                        .collect(),
                )
            }
        };
        Some([MAGIC, &edit(&claim, path, &mut |fields| vec![[fields, &added].concat()])?].concat())
    }
}

fn encoded(consumer: &Consumer) -> Vec<u8> {
    let group = consumer.api_group.as_deref().unwrap_or_default();
    texts([(1, group), (3, &consumer.resource), (4, &consumer.name), (5, &consumer.uid.to_string())])
}

fn texts<const N: usize>(fields: [(u32, &str); N]) -> Vec<u8> {
    fields.into_iter().flat_map(|(number, text)| field(number, text.as_bytes())).collect()
}
