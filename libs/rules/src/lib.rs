//! Kubernetes' rules that more than one of podpath's programs must know. Each is written here once, with no I/O.

pub mod amount;
pub mod budget;
pub mod cidr;
pub mod classes;
pub mod containers;
pub mod gang;
pub mod limit_range;
pub mod moves;
pub mod node;
pub mod queue;
pub mod quota;
pub mod taint;
pub mod workload;
