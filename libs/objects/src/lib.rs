//! The plain values that podpath's programs share: kinds, metadata, labels, quantities, spans and podpath's own names.
//! It needs neither kube nor tokio, so the CNI plugin can use it.
//!
//! ```
//! use podpath_objects::labels::Selector;
//! use podpath_objects::object::{Kind, MetaOnly};
//!
//! let pod = r#"{"metadata": {"namespace": "shop", "name": "web-1", "labels": {"app": "web"}}}"#;
//! let pod: MetaOnly = serde_json::from_str(pod)?;
//! let selector: Selector = serde_json::from_str(r#"{"matchLabels": {"app": "web"}}"#)?;
//!
//! assert!(selector.matches(&pod.metadata.labels));
//! assert_eq!(pod.metadata.reference(Kind::POD).path(), "/api/v1/namespaces/shop/pods/web-1");
//! # Ok::<(), serde_json::Error>(())
//! ```

pub mod backoff;
pub mod condition;
pub mod digest;
pub mod duration;
pub mod file;
pub mod json;
mod kinds;
pub mod labels;
pub mod moving;
pub mod names;
pub mod object;
pub mod outbox;
pub mod protobuf;
pub mod quantity;
pub mod span;
pub mod text;
pub mod uid;
pub mod watched;
