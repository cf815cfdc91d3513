//! The conditions in a status, other writers' among them.

use jiff::Timestamp;
use podpath_kit::object::format_time;
use serde::{Deserialize, Serialize};

pub const REPLICA_FAILURE: &str = "ReplicaFailure";

#[derive(Clone, Copy)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// All text, so that whatever another writer put here goes back as it came.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    /// A ReplicaSet's conditions have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<String>,
    pub last_transition_time: Option<String>,
}

impl Condition {
    pub fn new(r#type: &str, truth: Truth, reason: &str, message: String, now: Timestamp) -> Self {
        let status = match truth {
            Truth::True => "True",
            Truth::False => "False",
            Truth::Unknown => "Unknown",
        };
        let time = Some(format_time(now));
        let (r#type, status, reason) = (r#type.into(), status.into(), reason.into());
        Self { r#type, status, reason, message, last_update_time: time.clone(), last_transition_time: time }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }

    /// A condition with the same status and reason is left alone, its message too.
    pub fn set(&mut self, new: Condition) {
        if self.get(&new.r#type).is_none_or(|old| (&old.status, &old.reason) != (&new.status, &new.reason)) {
            self.renew(new);
        }
    }

    /// Replaces the condition. Its transition time moves only with its status.
    pub fn renew(&mut self, mut new: Condition) {
        if let Some(old) = self.get(&new.r#type).filter(|old| old.status == new.status) {
            new.last_transition_time = old.last_transition_time.clone();
        }
        self.remove(&new.r#type);
        self.0.push(new);
    }
}
