//! Where a pod goes, with no I/O and no clock.
//!
//! Feed a [`State`] with [`model::Object`]s, and ask a [`Profile`] about a pod: [`Profile::decide`] for a
//! node, [`Profile::preempt`] for whom to evict if there is none, [`Profile::failures`] for all that is
//! wrong with each node. [`State::trial`] asks the same of a cluster that is a little different.
//!
//! ```
//! use rust_scheduler::config::Config;
//! use rust_scheduler::core::model::{Object, Pod};
//! use rust_scheduler::core::{Profile, State};
//! use serde_json::json;
//!
//! let mut state = State::default();
//! for (name, cpu) in [("small", "1"), ("large", "8")] {
//!     let status = json!({"allocatable": {"cpu": cpu, "pods": "110"}});
//!     let node = json!({"metadata": {"name": name, "uid": name}, "status": status});
//!     state.apply(Object::read("Node", node)?);
//! }
//! let container = json!({"resources": {"requests": {"cpu": "2"}}});
//! let pod: Pod = serde_json::from_value(json!({"spec": {"containers": [container]}}))?;
//!
//! let profile = Profile::from(Config::default().profiles.remove(0));
//! let placement = profile.decide(&pod, &mut state).map_err(|why| why.to_string())?;
//! assert_eq!(&*state.host(placement.node).node.metadata.name, "large");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod decide;
pub(crate) mod devices;
mod diagnosis;
#[cfg(test)]
pub(crate) mod fixtures;
pub mod framework;
mod gang;
mod gang_domains;
mod gang_victims;
pub mod model;
pub mod plugins;
mod preempt;
mod profile;
pub mod state;
#[cfg(test)]
mod tests;
mod volumes;

pub use self::decide::{Placement, Ranking};
pub use self::devices::Shortfall;
pub use self::diagnosis::{Blockers, Diagnosis};
pub use self::gang::GangPlacement;
pub use self::preempt::{NoPreemption, Preemption};
pub use self::profile::{Profile, Settings};
pub use self::state::State;
#[expect(deprecated)]
pub use crate::deprecated::Seating;
