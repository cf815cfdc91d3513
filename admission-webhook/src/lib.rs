//! An admission webhook that enforces and mends pods.
//!
//! [`decide`] gives a verdict from a request, its namespace and the rules, with no I/O. [`server`] and
//! [`check`] are its two callers. Objects stay JSON throughout, so no field is lost.

#[doc(hidden)]
pub mod certificates;
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod cli;
mod cluster;
#[doc(hidden)]
pub mod decide;
mod deprecated;
mod json;
#[doc(hidden)]
pub mod namespaces;
#[doc(hidden)]
pub mod pod_security;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod registration;
#[doc(hidden)]
pub mod reload;
#[doc(hidden)]
pub mod review;
mod schema;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod upkeep;
mod workload;
