//! The conditions in an object's status.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::format_time;

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It does not.
    False,
    /// Its writer cannot tell.
    Unknown,
}

/// A condition of any kind of object. It is all text, so that what another writer put here goes back as it came.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// What it is about, such as `Ready`.
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// One word, for programs.
    pub reason: String,
    /// A sentence, for people.
    pub message: String,
    /// The generation that it was written for. Only a pod's conditions have one.
    #[serde(skip_serializing_if = "is_zero")]
    pub observed_generation: i64,
    /// Only a Deployment's conditions have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<String>,
    /// When the status last changed.
    pub last_transition_time: Option<String>,
}

impl Condition {
    /// A condition that has changed at `now`.
    pub fn new(r#type: &str, status: ConditionStatus, reason: &str, message: String, now: Timestamp) -> Self {
        Self {
            r#type: r#type.to_owned(),
            status: format!("{status:?}"),
            reason: reason.to_owned(),
            message,
            observed_generation: 0,
            last_update_time: Some(format_time(now)),
            last_transition_time: Some(format_time(now)),
        }
    }

    /// Whether its status is `True`.
    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}
