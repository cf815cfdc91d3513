//! An admission webhook that validates and mutates pods.
//!
//! `decide` gives a verdict from a request, its namespace and the rules, with no I/O. `server` and `check` are its two
//! callers. Objects stay JSON throughout, so no field is lost.

mod check;
mod cli;
mod cluster;
mod decide;
mod enforceable;
mod json;
mod last_good;
mod namespaces;
mod pod_security;
mod policy;
mod registration;
mod reload;
mod schema;
mod server;
mod trial;
mod verdict;
mod webhooks;
mod workload;

pub use self::cli::main;
