//! A real Kubernetes cluster on one Linux machine, and what tests and the demo need to drive it.
//!
//! [`tools`] fetches the programs, [`sandbox`] makes the namespaces that they run in, and [`cluster`]
//! starts them there.

#[doc(hidden)]
pub mod admission;
#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod cni_lab;
#[doc(hidden)]
pub mod cri_lab;
#[doc(hidden)]
pub mod demo;
pub mod devices;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod kind;
#[doc(hidden)]
pub mod network_lab;
#[doc(hidden)]
pub mod proxy;
#[doc(hidden)]
pub mod registry;
#[doc(hidden)]
pub mod sandbox;
#[doc(hidden)]
pub mod scheduling;
#[doc(hidden)]
pub mod soak;
#[doc(hidden)]
pub mod tools;
#[doc(hidden)]
pub mod wait;
