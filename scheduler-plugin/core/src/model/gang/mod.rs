//! The two kinds of PodGroup, and their members.

mod member;
mod native_group;
mod pod_group;
mod runs;
mod topology;

pub(super) use self::member::labelled_group;
pub use self::member::{AnyMember, Member};
pub(super) use self::native_group::native_name;
pub use self::native_group::{DisruptionMode, GangRules, NativeGroup, is_native};
pub use self::pod_group::{PodGroup, PodGroupStatus};
pub use self::runs::{Counts, Runs};
pub(super) use self::topology::read_topology;
