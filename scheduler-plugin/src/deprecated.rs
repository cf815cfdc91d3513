//! Released names that have given way to Kubernetes' words. Each is re-exported where it was.

use crate::core::model::{DisruptionBudget, Pod, Role};
use crate::core::state::{AssumedBinding, NodeId};
use crate::core::{GangPlacement, State};

/// A PodDisruptionBudget.
#[deprecated(note = "use `DisruptionBudget`")]
pub type Budget = DisruptionBudget;

/// What must be written for a claim that waited for its pod.
#[deprecated(note = "use `AssumedBinding`")]
pub type Promise = AssumedBinding;

/// Where the members of a gang could go, all at once.
#[deprecated(note = "use `GangPlacement`")]
pub type Seating = GangPlacement;

#[expect(non_upper_case_globals, reason = "they stand in for variants")]
impl Role {
    /// Required affinity.
    #[deprecated(note = "use `Role::Affinity`")]
    pub const Attract: Self = Self::Affinity;
    /// Required anti-affinity.
    #[deprecated(note = "use `Role::AntiAffinity`")]
    pub const Repel: Self = Self::AntiAffinity;
}

impl State {
    /// What must be written for the pod's claims if it goes to `node`.
    #[deprecated(note = "use `volume_bindings`")]
    pub fn promises(&self, pod: &Pod, node: NodeId) -> Vec<AssumedBinding> {
        self.volume_bindings(pod, node)
    }
}
