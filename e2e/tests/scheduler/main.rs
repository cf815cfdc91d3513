//! The scheduler, against real apiservers and against stock.

// clippy.toml allows it in `#[test]` functions only, not in their helpers.
#![allow(clippy::unwrap_used)]

mod config;
mod contention;
mod differential;
mod faults;
mod pending;
mod resource_claims;
mod scene;
mod volumes;
