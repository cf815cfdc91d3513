//! The kinds of PodGroup, and their members.

mod member;
mod membership;
mod native_group;
mod pod_group;
mod rules;
mod runs;
mod topology;
mod volcano_group;

pub use self::member::{AnyMember, Member};
pub use self::membership::{Membership, Spelling, gang_title};
pub use self::native_group::NativeGroup;
pub use self::pod_group::{PodGroup, PodGroupStatus};
pub use self::rules::{DisruptionMode, ForeignGroup, GangRules};
pub use self::runs::{Counts, Runs};
pub(super) use self::topology::read_topology;
pub use self::volcano_group::VolcanoGroup;
