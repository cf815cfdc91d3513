//! A real Kubernetes cluster on one Linux machine, and what tests and the demo need to drive it.
//!
//! [`tools`] fetches the programs, [`sandbox`] makes the namespaces that they run in, and [`cluster`]
//! starts them there.

pub mod admission;
pub mod bench;
pub mod cluster;
pub mod cni_lab;
pub mod cri_lab;
pub mod demo;
pub mod devices;
pub mod drain;
pub mod host;
pub mod kind;
pub mod network_lab;
pub mod plans;
pub mod proxy;
pub mod registry;
pub mod sandbox;
pub mod scheduling;
pub mod soak;
pub mod tools;
pub mod traffic;
pub mod wait;
