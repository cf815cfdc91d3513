//! How other schedulers' users mark the members of a gang.

/// Each is a label or an annotation that podpath's scheduler does not honour, so it would place the gang in part.
pub const FOREIGN_MARKS: [&str; 10] = [
    "armadaproject.io/gangId",
    "gang.scheduling.koordinator.sh/name",
    "godel.bytedance.com/pod-group-name",
    "grove.io/podgang",
    "pod-group-name",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.volcano.sh/group-min-member",
    "yunikorn.apache.org/task-group-name",
    "yunikorn.apache.org/task-groups",
];
