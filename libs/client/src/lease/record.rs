//! The rules for claiming a Lease.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

/// A Lease as this process last saw it.
pub(super) struct ObservedLease {
    pub(super) version: Option<String>,
    pub(super) spec: LeaseSpec,
    unchanged_since: Instant,
}

impl ObservedLease {
    pub(super) fn new(previous: Option<&Self>, lease: Lease, now: Instant) -> Self {
        let spec = lease.spec.unwrap_or_default();
        let unchanged_since = match previous {
            Some(previous) if previous.spec == spec => previous.unchanged_since,
            _ => now,
        };
        Self { version: lease.metadata.resource_version, spec, unchanged_since }
    }

    /// Empty if nobody holds it.
    pub(super) fn holder(&self) -> &str {
        self.spec.holder_identity.as_deref().unwrap_or_default()
    }

    pub(super) fn may_claim(&self, identity: &str, now: Instant) -> bool {
        let seconds = self.spec.lease_duration_seconds.unwrap_or(0).unsigned_abs();
        let has_lapsed = now >= self.unchanged_since + Duration::from_secs(seconds.into());
        self.holder().is_empty() || self.holder() == identity || has_lapsed
    }
}

/// The fields that make `identity` the holder in place of `current`.
pub(super) fn claim(
    current: Option<&LeaseSpec>,
    identity: &str,
    duration: Duration,
    now: Timestamp,
) -> LeaseSpec {
    let mut spec = LeaseSpec {
        holder_identity: Some(identity.to_owned()),
        lease_duration_seconds: Some(duration.as_secs_f64().ceil() as i32),
        renew_time: Some(MicroTime(now)),
        ..LeaseSpec::default()
    };
    let transitions = match current {
        Some(current) if current.holder_identity == spec.holder_identity => return spec,
        Some(current) => current.lease_transitions.unwrap_or(0).saturating_add(1),
        None => 0,
    };
    spec.acquire_time = Some(MicroTime(now));
    spec.lease_transitions = Some(transitions);
    spec
}

/// The fields that free the Lease for whoever comes next.
pub(super) fn release() -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(String::new()),
        lease_duration_seconds: Some(1),
        ..LeaseSpec::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, year: u16) -> Lease {
        let renewed = format!("{year}-01-01T00:00:00.000000Z");
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        serde_json::from_value(json!({"spec": spec})).unwrap()
    }

    #[test]
    fn a_held_lease_lapses_by_our_clock_whatever_its_timestamps_say() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let first = ObservedLease::new(None, lease("other", 1999), at(0));
        assert!(!first.may_claim("us", at(14)));
        let unchanged = ObservedLease::new(Some(&first), lease("other", 1999), at(10));
        assert!(unchanged.may_claim("us", at(15)));
        let renewed = ObservedLease::new(Some(&first), lease("other", 1998), at(10));
        assert!(!renewed.may_claim("us", at(24)));
        assert!(renewed.may_claim("us", at(25)));
    }

    #[test]
    fn a_released_lease_and_our_own_are_claimed_at_once() {
        let now = Instant::now();
        for holder in ["", "us"] {
            assert!(ObservedLease::new(None, lease(holder, 2999), now).may_claim("us", now));
        }
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition() {
        let claim = |current: Option<Lease>| {
            let current = current.and_then(|lease| lease.spec);
            claim(current.as_ref(), "us", Duration::from_millis(1500), Timestamp::UNIX_EPOCH)
        };
        assert_eq!(claim(None).lease_transitions, Some(0));
        assert_eq!(claim(None).lease_duration_seconds, Some(2));
        assert_eq!(claim(Some(lease("other", 2000))).lease_transitions, Some(1));
        assert_eq!(claim(Some(lease("us", 2000))).lease_transitions, None);
    }
}
