//! The two kinds of PodGroup, and their members.

mod member;
mod native_group;
mod pod_group;

pub(super) use self::member::labelled_group;
pub use self::member::{AnyMember, Member};
pub(super) use self::native_group::native_name;
pub use self::native_group::{GangRules, NativeGroup, is_native};
pub use self::pod_group::{PodGroup, PodGroupStatus};
