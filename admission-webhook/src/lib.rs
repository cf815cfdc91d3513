//! An admission webhook that enforces and mends pods.
//!
//! [`decide`] gives a verdict from a request, its namespace and the rules, with no I/O. [`server`] and
//! [`check`] are its two callers. Objects stay JSON throughout, so no field is lost.

mod cel;
pub mod certificates;
pub mod check;
pub mod decide;
mod json;
pub mod namespaces;
pub mod pod_security;
pub mod policy;
pub mod registration;
pub mod reload;
pub mod review;
pub mod server;
pub mod upkeep;
mod workload;
