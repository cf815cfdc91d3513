//! What the judge keeps of a pod until it can tell how we would have acted.

use std::time::Instant;

use podpath_scheduler_core::model::{Pod, Text};

/// A plugin's name, with why it refuses.
pub(super) type Objection = (&'static str, String);

/// A Binding that we would not have made, as things stood when we saw it.
pub(super) struct Doubt {
    pub time: Instant,
    /// Its scheduler decided no earlier than this.
    pub first_seen: Instant,
    pub pod: Pod,
    pub node: Text,
    pub objections: Vec<Objection>,
    /// A scheduler forgets a nomination sooner than the pod's status does.
    pub had_nominees: bool,
}

pub(super) struct Pending {
    pub pod: Pod,
    pub first_seen: Instant,
    /// None while it is not refused, and once a difference has been told.
    pub next_look: Option<Instant>,
    /// Stock's last refusal has not been counted yet.
    pub is_fresh: bool,
    /// The node that would take it, and since when.
    pub dispute: Option<(Text, Instant)>,
}
