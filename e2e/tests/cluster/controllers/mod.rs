//! The Deployment and ReplicaSet controllers, against real apiservers.
//!
//! Most clusters here have no nodes. A test then writes the pod statuses that it wants the controllers to see.

mod conformance;
mod denials;
mod differential;
mod endpoints;
mod faults;
mod lease;
mod mirror;
mod nodes;
mod releases;
mod reports;
mod rollouts;
mod scenarios;
mod space;
mod takeover;
mod webhook;
