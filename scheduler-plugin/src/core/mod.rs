//! Where a pod goes, with no I/O and no clock.
//!
//! Feed a [`State`] with [`model::Object`]s, and ask a [`Profile`] about a pod: [`Profile::decide`] for a
//! node, [`Profile::preempt`] for whom to evict if there is none, [`Profile::failures`] for all that is
//! wrong with each node. [`State::trial`] asks the same of a cluster that is a little different.

mod decide;
mod diagnosis;
#[cfg(test)]
pub(crate) mod fixtures;
pub mod framework;
mod gang;
pub mod model;
pub mod plugins;
mod preempt;
mod profile;
pub mod state;
#[cfg(test)]
mod tests;
mod volumes;

pub use self::decide::{Placement, Ranking};
pub use self::diagnosis::{Blockers, Diagnosis};
pub use self::gang::GangPlacement;
pub use self::preempt::{NoPreemption, Preemption};
pub use self::profile::{Profile, Settings};
pub use self::state::State;
#[expect(deprecated)]
pub use crate::deprecated::Seating;
