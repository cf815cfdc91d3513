//! What the kinds of PodGroup have in common.

use super::{PodGroup, Spelling};
use crate::model::Text;

/// What a PodGroup of any kind says of its members.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GangRules {
    pub minimum: usize,
    pub disruption: DisruptionMode,
    /// What each member's priority must be.
    pub priority: Option<i32>,
    pub never_preempts: bool,
    /// The label in one of whose domains all members must be.
    pub topology: Option<Text>,
    /// Each of its tasks has a minimum too, which is met by starting all the members that exist together.
    pub takes_all: bool,
    /// A field that cannot be honoured.
    pub unsupported: Option<&'static str>,
}

/// Which members of a gang can be preempted without the others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DisruptionMode {
    #[default]
    AboveMinimum,
    Any,
    None,
}

impl From<&PodGroup> for GangRules {
    fn from(group: &PodGroup) -> Self {
        let unsupported = group.is_unreadable.then_some("a field that cannot be read");
        Self { minimum: group.minimum(), unsupported, ..Self::default() }
    }
}

/// A PodGroup of another kind than scheduler-plugins'. Its status is not ours to write.
#[derive(Debug)]
pub struct ForeignGroup {
    pub group: PodGroup,
    pub rules: GangRules,
}

impl ForeignGroup {
    pub(super) fn new(spelling: Spelling, mut group: PodGroup) -> Self {
        group.metadata.name = spelling.gang(&group.metadata.name);
        Self { rules: GangRules::from(&group), group }
    }
}
