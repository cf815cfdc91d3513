//! The features that a pod needs of its node, and what it may ask that the scheduler does not support.

/// A set of the features that a node declares, or a pod needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Features(u8);

impl Features {
    pub const NONE: Self = Self(0);
    pub(super) const RESTART_ALL_CONTAINERS: Self = Self(1);
    pub(super) const HOST_NETWORK_IN_USER_NAMESPACE: Self = Self(1 << 1);
    pub(super) const BIND_MOUNT_OPTIONS: Self = Self(1 << 2);

    pub(crate) const OPTIONAL_NODE_OPERATIONS: Self = Self(1 << 3);

    /// By their names in a node's `status.declaredFeatures`.
    const DECLARED: [(&str, Self); 4] = [
        ("DRAOptionalNodeOperations", Self::OPTIONAL_NODE_OPERATIONS),
        ("RestartAllContainersOnContainerExits", Self::RESTART_ALL_CONTAINERS),
        ("UserNamespacesHostNetworkSupport", Self::HOST_NETWORK_IN_USER_NAMESPACE),
        ("VolumeBindMountOptions", Self::BIND_MOUNT_OPTIONS),
    ];

    pub(super) fn declared(names: &[String]) -> Self {
        let mut features = Self::NONE;
        for (name, feature) in Self::DECLARED {
            features.add_if(names.iter().any(|declared| declared == name), feature);
        }
        features
    }

    pub(super) fn add_if(&mut self, condition: bool, more: Self) {
        if condition {
            self.0 |= more.0;
        }
    }

    pub(crate) fn include(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// Why no node is tried for a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unsupported {
    TwoGroups,
    WorkloadRef,
    /// Kueue's slices, on a member of a gang that Kueue has not placed.
    Slices,
    /// A part of the pod could not be read, so there is no telling what it needs.
    Unreadable,
}

impl Unsupported {
    /// For the pod's owner.
    pub fn message(self) -> &'static str {
        match self {
            Self::TwoGroups => {
                "spec.schedulingGroup and the label scheduling.x-k8s.io/pod-group each name a gang; keep one"
            }
            Self::WorkloadRef => {
                "spec.workloadRef, and a spec.schedulingGroup without podGroupName, are not supported by rust-scheduler"
            }
            Self::Slices => {
                "the annotations kueue.x-k8s.io/podset-slice-required-topology and its -constraints need Kueue; rust-scheduler does not place slices"
            }
            Self::Unreadable => "a part of the pod cannot be read by rust-scheduler, whose log names it",
        }
    }
}
