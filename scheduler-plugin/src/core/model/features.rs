//! What a pod needs of a node, or of the scheduler, that is no amount.

/// A set of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Features(u8);

impl Features {
    pub(crate) const NONE: Self = Self(0);
    pub(super) const RESTART_ALL_CONTAINERS: Self = Self(1);
    pub(super) const HOST_NETWORK_IN_USER_NAMESPACE: Self = Self(1 << 1);
    pub(super) const BIND_MOUNT_OPTIONS: Self = Self(1 << 2);
    /// No node has this one, or the next two.
    pub(super) const TWO_GROUPS: Self = Self(1 << 5);
    pub(super) const WORKLOAD_REF: Self = Self(1 << 6);
    /// A part of the pod could not be read, so there is no telling what it needs.
    pub(super) const UNKNOWN: Self = Self(1 << 7);

    /// By their names in a node's `status.declaredFeatures`.
    const DECLARED: [(&str, Self); 3] = [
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

    /// Why no pod that needs these can be placed, if none can.
    pub(crate) fn refusal(self) -> Option<&'static str> {
        if self.include(Self::TWO_GROUPS) {
            return Some(
                "spec.schedulingGroup and the label scheduling.x-k8s.io/pod-group each name a gang; keep one",
            );
        }
        if self.include(Self::WORKLOAD_REF) {
            return Some(
                "spec.workloadRef, and a spec.schedulingGroup without podGroupName, are not supported by rust-scheduler",
            );
        }
        if self.include(Self::UNKNOWN) {
            return Some("a part of the pod cannot be read by rust-scheduler, whose log names it");
        }
        None
    }
}
