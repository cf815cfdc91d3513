//! The scheduler, against real apiservers and against stock.

mod beside;
mod config;
mod contention;
mod differential;
mod faults;
mod pending;
mod queue;
mod resource_claims;
mod scene;
mod volumes;
mod whole_gangs;
