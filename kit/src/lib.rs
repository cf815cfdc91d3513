//! What two or more podpath stages need.
//!
//! Without features this crate holds plain values and needs neither kube nor tokio. `daemon` adds what
//! any long-running process needs, and `cluster` what it takes to work against an apiserver.
//!
//! ```
//! use podpath_kit::labels::Selector;
//! use podpath_kit::object::{Kind, MetaOnly};
//!
//! let pod = r#"{"metadata": {"namespace": "shop", "name": "web-1", "labels": {"app": "web"}}}"#;
//! let pod: MetaOnly = serde_json::from_str(pod)?;
//! let selector: Selector = serde_json::from_str(r#"{"matchLabels": {"app": "web"}}"#)?;
//!
//! assert!(selector.matches(&pod.metadata.labels));
//! assert_eq!(pod.metadata.reference(Kind::POD).path(), "/api/v1/namespaces/shop/pods/web-1");
//! # Ok::<(), serde_json::Error>(())
//! ```

#![warn(missing_docs)]

pub mod backoff;
pub mod condition;
pub mod file;
pub mod json;
pub mod labels;
pub mod object;
pub mod outbox;
pub mod quantity;
pub mod span;
pub mod text;
pub mod uid;

#[cfg(feature = "daemon")]
pub mod daemon;
#[cfg(feature = "daemon")]
pub mod documents;
#[cfg(feature = "daemon")]
pub mod pod_start;
#[cfg(feature = "daemon")]
pub mod shadow;
#[cfg(feature = "daemon")]
mod yaml;

#[cfg(feature = "cluster")]
pub mod api;
#[cfg(feature = "cluster")]
pub mod cidr;
#[cfg(feature = "cluster")]
mod deprecated;
#[cfg(feature = "cluster")]
pub mod events;
#[cfg(feature = "cluster")]
pub mod lease;
#[cfg(feature = "cluster")]
pub mod stock_probe;
#[cfg(feature = "cluster")]
pub mod watch;
