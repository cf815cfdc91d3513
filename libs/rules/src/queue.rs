//! The words in a pod's `PodScheduled` message by which podpath's scheduler tells how it stands in the queue.

/// Before the resource of which the pod's team has its max.
pub const PAST_MAX: &str = "node(s) would take the namespace past its ElasticQuota's max of";
/// Ends the message of a pod that would fit once the pods that end have ended.
pub const WAITS_ITS_TURN: &str = "It waits its turn, for pods that will end.";
/// Ends it instead, once the pod has a hold.
pub const ROOM_IS_HELD: &str = "Room is held for it as it comes free.";
/// Before the command that ends the wait of a gang which would otherwise wait for ever.
pub const TO_END_THAT: &str = "To end that, run:";

/// Whether the pod with this message gets a node in time, with nobody's doing.
pub fn waits_its_turn(message: &str) -> bool {
    message.ends_with(WAITS_ITS_TURN) || message.ends_with(ROOM_IS_HELD)
}
