//! Where a pod goes, with no client and no clock.
//!
//! Feed a [`State`] with [`model::Object`]s, and ask a [`Profile`] about a pod: [`Profile::decide`] for a
//! node, [`Profile::preempt`] for whom to evict if there is none, [`Profile::failures`] for all that is
//! wrong with each node. [`State::trial`] asks the same of a cluster that is a little different.
//!
//! ```
//! use podpath_scheduler_core::model::{Object, Pod};
//! use podpath_scheduler_core::{Profile, State};
//! use serde_json::json;
//!
//! let mut state = State::default();
//! for (name, cpu) in [("small", "1"), ("large", "8")] {
//!     let status = json!({"allocatable": {"cpu": cpu, "pods": "110"}});
//!     let node = json!({"kind": "Node", "metadata": {"name": name, "uid": name}, "status": status});
//!     state.apply(Object::from_manifest(&node)?);
//! }
//! let container = json!({"resources": {"requests": {"cpu": "2"}}});
//! let pod: Pod = serde_json::from_value(json!({"spec": {"containers": [container]}}))?;
//!
//! let profile = Profile::default();
//! let placement = profile.decide(&pod, &mut state).map_err(|why| why.to_string())?;
//! assert_eq!(&*state.host(placement.node).node.metadata.name, "large");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(test)]
extern crate self as podpath_scheduler_core;

pub mod config;
mod conflict;
mod decide;
pub mod devices;
mod diagnosis;
#[cfg(test)]
pub(crate) mod fixtures;
mod foresee;
mod framework;
mod gang;
mod inventory;
pub mod model;
pub mod plugins;
mod preempt;
mod profile;
pub mod reason;
mod room;
pub mod state;
#[cfg(test)]
mod tests;
mod volumes;

pub use self::conflict::Conflict;
pub use self::decide::{Placement, Ranking};
pub use self::devices::Shortfall;
pub use self::diagnosis::{Blockers, Diagnosis};
pub use self::foresee::Prospect;
pub use self::gang::{Eviction, GangPlacement, Likeness};
pub use self::inventory::Inventory;
pub use self::plugins::SpreadCounts;
pub use self::preempt::{NoPreemption, Preemption};
pub use self::profile::{Profile, Settings};
pub use self::room::{Room, Shape};
pub use self::state::State;
