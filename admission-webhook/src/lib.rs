//! An admission webhook for pods.
//!
//! [`decide`] gives a verdict from a request and its namespace's labels, with no I/O. [`server`] does the
//! rest. Objects stay JSON throughout, so no field is lost.

pub mod decide;
pub mod namespaces;
pub mod pod_security;
pub mod review;
pub mod server;
pub mod tls;
