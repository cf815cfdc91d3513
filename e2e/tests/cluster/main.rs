//! Every test that needs root or a real cluster. They are one program, so that no thread waits for a part to end.

// clippy.toml allows it in `#[test]` functions only, not in their helpers.
#![allow(clippy::unwrap_used)]

// Tests start in the order of their names, and this soak is the longest.
mod all_faults;
mod chart;
mod cni;
mod controllers;
mod dist;
mod helm;
mod libs;
mod local_cluster;
mod manual;
mod monitoring;
mod moves;
mod path;
mod plugin;
mod scheduler;
mod secrets;
mod shim;
mod webhook;
