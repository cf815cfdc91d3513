//! What two or more podpath stages need.
//!
//! Without features this crate holds plain values and needs neither kube nor tokio. `daemon` adds what
//! any long-running process needs, and `cluster` what it takes to work against an apiserver.

pub mod backoff;
pub mod condition;
pub mod file;
pub mod json;
pub mod labels;
pub mod object;
pub mod outbox;
pub mod quantity;
pub mod span;
mod text;
pub mod uid;

#[cfg(feature = "daemon")]
pub mod daemon;
#[cfg(feature = "daemon")]
pub mod documents;

#[cfg(feature = "cluster")]
pub mod api;
#[cfg(feature = "cluster")]
mod deprecated;
#[cfg(feature = "cluster")]
pub mod events;
#[cfg(feature = "cluster")]
pub mod lease;
#[cfg(feature = "cluster")]
pub mod watch;
