//! The features that a pod needs of its node, and what it may ask that the scheduler does not support.

use std::fmt;

use podpath_objects::names::GANG_SIZE_ANNOTATION;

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
    /// With the label or annotation.
    ForeignGang(&'static str),
    /// With the annotation, whose value is no size.
    GangSize(&'static str),
    NoController,
    TopologyWithoutGang,
    /// A part of the pod could not be read, so there is no telling what it needs.
    Unreadable,
}

/// For the pod's owner.
impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SIZE: &str = GANG_SIZE_ANNOTATION;
        match self {
            Self::TwoGroups => f.write_str(
                "spec.schedulingGroup and the label scheduling.x-k8s.io/pod-group each name a gang; keep one",
            ),
            Self::WorkloadRef => f.write_str(
                "spec.workloadRef, and a spec.schedulingGroup without podGroupName, are not supported by rust-scheduler",
            ),
            Self::Slices => f.write_str(
                "the annotations kueue.x-k8s.io/podset-slice-required-topology and its -constraints need Kueue; rust-scheduler does not place slices",
            ),
            Self::ForeignGang(mark) => write!(
                f,
                "{mark} marks a kind of gang that rust-scheduler does not place; add {SIZE} to the pod template, or name a PodGroup with the label scheduling.x-k8s.io/pod-group"
            ),
            Self::GangSize(key) => write!(f, "{key} must be a whole number above 0"),
            Self::NoController => write!(
                f,
                "{SIZE} makes a gang of one controller's pods, and this pod has no controller; name a PodGroup with the label scheduling.x-k8s.io/pod-group"
            ),
            Self::TopologyWithoutGang => write!(
                f,
                "the pod has kueue.x-k8s.io/podset-required-topology, but is in no gang and was not admitted by Kueue; add {SIZE} to the pod template"
            ),
            Self::Unreadable => f.write_str("a part of the pod cannot be read by rust-scheduler, whose log names it"),
        }
    }
}
