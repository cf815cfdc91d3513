//! The Pod Security Standards, with the built-in admission's messages.

mod baseline;
mod wording;

use std::fmt;

use serde_json::Value;

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub reason: &'static str,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.reason, self.detail)
    }
}

/// What keeps `pod` from the baseline level of Kubernetes 1.34.
pub fn baseline(pod: &Value) -> Vec<Violation> {
    baseline::CHECKS.iter().filter_map(|check| check(pod)).collect()
}

/// Init, ordinary and ephemeral containers, in that order.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers", "ephemeralContainers"]
        .into_iter()
        .flat_map(|list| items(&pod["spec"][list]))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
