//! podpath's own names, as the cluster holds them. Users and stored objects depend on each one.

/// The scheduler's `schedulerName`, program and Lease.
pub const SCHEDULER: &str = "rust-scheduler";
/// The controllers' program and Lease.
pub const CONTROLLERS: &str = "podpath-controllers";
pub const PROMPT_READINESS_LEASE: &str = "podpath-prompt-readiness";
pub const PULL_AHEAD_LEASE: &str = "podpath-pull-ahead";
/// The API group of podpath's own documents, and the end of each webhook's name.
pub const GROUP: &str = "podpath.dev";

// Labels that users put on a namespace.
pub const ENFORCE_LABEL: &str = "podpath.dev/enforce";
pub const WARN_LABEL: &str = "podpath.dev/warn";
pub const AUDIT_LABEL: &str = "podpath.dev/audit";
pub const FILL_LABEL: &str = "podpath.dev/fill";
pub const REQUESTS_LABEL: &str = "podpath.dev/default-requests";
pub const SCHEDULER_LABEL: &str = "podpath.dev/scheduler";

/// `false` on a pod that is not to be prompted. A label of this name does as well.
pub const PROMPT_READINESS_ANNOTATION: &str = "podpath.dev/prompt-readiness";
/// On a pod template, as an annotation or a label: so many of one controller's pods are a gang.
pub const GANG_SIZE_ANNOTATION: &str = "podpath.dev/gang-size";
/// On a workload whose images are to be pulled ahead.
pub const PULL_AHEAD_ANNOTATION: &str = "podpath.dev/pull-ahead";
/// On a Deployment: `fail` or `go-back`, for a release that cannot work.
pub const ON_FAILURE_ANNOTATION: &str = "podpath.dev/on-failure";
/// On such a Deployment's ReplicaSets: how the rollout to each has ended.
pub const OUTCOME_ANNOTATION: &str = "podpath.dev/outcome";
/// On any object: the causes, with commas between them, that `kubectl podpath why` is not to report of it.
pub const EXPECTED_ANNOTATION: &str = "podpath.dev/expected";
/// A label or an annotation of a Deployment. With `"false"`, its pods are evicted with no new pod first.
pub const MOVE: &str = "podpath.dev/move";
/// On the controllers' DaemonSet, to let Helm remove it while no other Deployment controller runs.
pub const ALLOW_REMOVAL_ANNOTATION: &str = "podpath.dev/allow-removal";

/// On each of the chart's pods. The value is its stage.
pub const STAGE_LABEL: &str = "podpath.dev/stage";
/// On a pod whose log holds spans.
pub const SPANS_LABEL: &str = "podpath.dev/spans";
/// On a node where a release has installed the shim.
pub const SHIM_LABEL: &str = "podpath.dev/shim";
/// On a node where a release has installed the CNI plugin.
pub const CNI_LABEL: &str = "podpath.dev/cni";

/// The only label of a pod that pulls images ahead, so that no Service selects it. It holds the workload's UID.
pub const PULL_AHEAD_FOR_LABEL: &str = "podpath.dev/pull-ahead-for";
pub const PULL_AHEAD_ROUND_ANNOTATION: &str = "podpath.dev/pull-ahead-round";
pub const PULL_AHEAD_NODE_ANNOTATION: &str = "podpath.dev/pull-ahead-node";
/// Begins the name of each container of such a pod. `kubectl podpath trace` knows kubelet's Events by it.
pub const PULL_AHEAD_CONTAINER_PREFIX: &str = "pull-ahead-";

/// On a pod while it starts. Each change makes kubelet probe it. The value counts the writes so far.
pub const READINESS_PROMPTS_ANNOTATION: &str = "podpath.dev/readiness-prompts";

/// On the objects that test whether kube-controller-manager runs a controller. The value is that controller.
pub const STOCK_PROBE_LABEL: &str = "podpath.dev/stock-probe";
/// The holder of stock's Lease that ignored this probe. A process cannot change its flags, so our next
/// leader need not wait for the same silence.
pub const IGNORED_BY_ANNOTATION: &str = "podpath.dev/ignored-by";
/// On a set whose template admission has edited: the template that it was made from.
pub const STANDS_FOR_ANNOTATION: &str = "podpath.dev/stands-for-template";
pub const ASKED_LABEL: &str = "podpath.dev/asked";
/// Is set to make a write harmless that may still be on its way.
pub const FENCE_ANNOTATION: &str = "podpath.dev/fenced-version";
/// On a webhook configuration. It tells what a replica wrote from what someone has edited since.
pub const WEBHOOKS_DIGEST_ANNOTATION: &str = "podpath.dev/webhooks-digest";

/// On the scheduler's webhook configuration: [`ARBITER_UNREACHED`] while the apiserver cannot call the scheduler.
pub const ARBITER_ANNOTATION: &str = "podpath.dev/arbiter";
pub const ARBITER_UNREACHED: &str = "unreached";

/// The Lease of the controller that moves pods, and its webhook configuration.
pub const MOVE_LEASE: &str = "podpath-move";
/// On a pod, to ask for its move with no eviction.
pub const MOVE_NOW_ANNOTATION: &str = "podpath.dev/move-now";
/// On a pod that has left its ReplicaSet for a move. It holds a [`crate::moving::Moving`].
pub const MOVING_ANNOTATION: &str = "podpath.dev/moving";
/// On the webhook configuration for moves, as [`ARBITER_ANNOTATION`] is on the scheduler's.
pub const MOVE_WEBHOOK_ANNOTATION: &str = "podpath.dev/move-webhook";

/// What the apiserver, and podpath's controllers, draw the end of a generated name from.
pub const GENERATED_NAME_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";

/// The values of the field `enforcement` in the node agent's log, which `kubectl podpath doctor` reads.
pub mod enforcement {
    pub const WHOLE: &str = "whole";
    /// The agent is not ready until the fault has passed.
    pub const AT_FAULT: &str = "at-fault";
    /// The agent may not watch what it needs, and stays ready.
    pub const FORBIDDEN: &str = "forbidden";
}
