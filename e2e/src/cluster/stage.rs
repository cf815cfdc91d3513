//! The five stages, and where each is on a machine.

pub const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";

pub const SHIM_SOCKET: &str = "/run/podpath/cri.sock";

pub const CNI_BINARIES: &str = "/opt/cni/bin";

/// The controller's service account, and its daemon on the control plane.
pub const PULL_AHEAD: &str = "podpath-pull-ahead";
pub const MOVE: &str = "podpath-move";
pub const PROMPT_READINESS: &str = "podpath-prompt-readiness";

/// The chart's section and the service account of each controller that works beside stock's, in the chart's order.
pub(crate) const BESIDE_STOCK: &[(&str, &str)] =
    &[("pullAhead", PULL_AHEAD), ("move", MOVE), ("promptReadiness", PROMPT_READINESS)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Stage {
    Webhook,
    Controllers,
    Scheduler,
    Shim,
    Cni,
}

impl Stage {
    pub const ALL: [Self; 5] = [Self::Webhook, Self::Controllers, Self::Scheduler, Self::Shim, Self::Cni];

    /// The stage's daemon. Its service account, and its daemon on the control plane, have the same name.
    pub fn program(self) -> &'static str {
        match self {
            Self::Webhook => "podpath-webhook",
            Self::Controllers => "podpath-controllers",
            Self::Scheduler => "rust-scheduler",
            Self::Shim => "podpath-cri-shim",
            Self::Cni => "podpath-node",
        }
    }

    /// Where the stage's daemon serves its admin routes, on each of its machine's addresses.
    pub fn admin_port(self) -> u16 {
        9100 + self as u16
    }
}
