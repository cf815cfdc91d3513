//! What it takes to work against an apiserver: requests, watches, leader election and Events.

pub mod api;
pub mod events;
pub mod lease;
pub mod moving;
pub mod stock_probe;
pub mod watch;
