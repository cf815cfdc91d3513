//! The conditions in a status, other writers' among them.

use podpath_objects::condition::Condition;
use serde::{Deserialize, Serialize};

pub(crate) const REPLICA_FAILURE: &str = "ReplicaFailure";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Conditions(Vec<Condition>);

impl Conditions {
    pub(crate) fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub(crate) fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }

    /// A condition with the same status and reason is left alone, its message too.
    pub(crate) fn set(&mut self, new: Condition) {
        if self.get(&new.r#type).is_none_or(|old| (&old.status, &old.reason) != (&new.status, &new.reason)) {
            self.renew(new);
        }
    }

    /// Replaces the condition. Its transition time moves only with its status.
    pub(crate) fn renew(&mut self, mut new: Condition) {
        if let Some(old) = self.get(&new.r#type).filter(|old| old.status == new.status) {
            new.last_transition_time = old.last_transition_time.clone();
        }
        self.remove(&new.r#type);
        self.0.push(new);
    }
}
