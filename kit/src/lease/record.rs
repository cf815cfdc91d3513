//! The Lease object, and the rules for claiming it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::object::{Meta, format_micro_time};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Lease {
    pub metadata: Meta,
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub holder_identity: String,
    lease_duration_seconds: u32,
    lease_transitions: i32,
    renew_time: Option<String>,
}

/// A Lease as this process last saw it.
pub(super) struct Sighting {
    pub lease: Lease,
    unchanged_since: Instant,
}

impl Sighting {
    pub fn new(previous: Option<&Sighting>, lease: Lease, now: Instant) -> Self {
        let same = previous.filter(|previous| previous.lease.spec == lease.spec);
        Self { unchanged_since: same.map_or(now, |previous| previous.unchanged_since), lease }
    }

    pub fn may_claim(&self, identity: &str, now: Instant) -> bool {
        let spec = &self.lease.spec;
        spec.holder_identity.is_empty()
            || spec.holder_identity == identity
            || now >= self.unchanged_since + Duration::from_secs(spec.lease_duration_seconds.into())
    }
}

/// The fields that make `identity` the holder in place of `current`.
pub(super) fn claim(current: Option<&Spec>, identity: &str, duration: Duration, now: Timestamp) -> Value {
    let now = format_micro_time(now);
    let mut spec = json!({
        "holderIdentity": identity,
        "leaseDurationSeconds": duration.as_secs() + u64::from(duration.subsec_nanos() > 0),
        "renewTime": now,
    });
    if current.is_none_or(|current| current.holder_identity != identity) {
        spec["acquireTime"] = now.into();
        spec["leaseTransitions"] =
            current.map_or(0, |current| current.lease_transitions.saturating_add(1)).into();
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(holder: &str, renewed: &str) -> Lease {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        Lease::deserialize(json!({"spec": spec})).unwrap()
    }

    #[test]
    fn a_held_lease_lapses_by_our_clock_whatever_its_timestamps_say() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let first = Sighting::new(None, lease("other", "1999"), at(0));
        assert!(!first.may_claim("us", at(14)));
        let unchanged = Sighting::new(Some(&first), lease("other", "1999"), at(10));
        assert!(unchanged.may_claim("us", at(15)));
        let renewed = Sighting::new(Some(&first), lease("other", "1998"), at(10));
        assert!(!renewed.may_claim("us", at(24)));
        assert!(renewed.may_claim("us", at(25)));
    }

    #[test]
    fn a_released_lease_and_our_own_are_claimed_at_once() {
        let now = Instant::now();
        for holder in ["", "us"] {
            assert!(Sighting::new(None, lease(holder, "2999"), now).may_claim("us", now));
        }
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition() {
        let claim = |current: Option<Lease>| {
            claim(
                current.map(|lease| lease.spec).as_ref(),
                "us",
                Duration::from_millis(1500),
                Timestamp::UNIX_EPOCH,
            )
        };
        assert_eq!(claim(None)["leaseTransitions"], 0);
        assert_eq!(claim(None)["leaseDurationSeconds"], 2);
        assert_eq!(claim(Some(lease("other", "")))["leaseTransitions"], 1);
        assert_eq!(claim(Some(lease("us", ""))).get("leaseTransitions"), None);
    }
}
