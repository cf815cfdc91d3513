//! The agent's own flags.

use std::path::PathBuf;

use crate::paths::Overlay;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Options {
    /// This node's name [default: the host's name]
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    pub node_name: Option<String>,

    /// Where the runtime looks for plugins
    #[arg(long, value_name = "DIR", default_value = "/opt/cni/bin")]
    pub cni_bin_dir: PathBuf,

    /// Where the runtime looks for network configs
    #[arg(long, value_name = "DIR", default_value = "/etc/cni/net.d")]
    pub cni_conf_dir: PathBuf,

    /// The plugin to install [default: podpath-cni beside this program]
    #[arg(long, value_name = "FILE")]
    pub plugin: Option<PathBuf>,

    /// Where the node's own root is mounted, for its nft and its /proc/sys [default: this is the node]
    #[arg(long, value_name = "DIR")]
    pub host_root: Option<PathBuf>,

    /// Become the node's network even though another's config is there
    #[arg(long)]
    pub take_over: bool,

    /// Which nodes' pods are reached through VXLAN
    #[arg(long, value_name = "WHEN", value_enum, default_value = "auto")]
    pub overlay: Overlay,

    /// Enforce NetworkPolicies. With false, the rules of an earlier run are removed
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    #[arg(default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    pub network_policy: bool,

    /// Where the plugin asks for a new pod's policies. It must be the same path on the node, and outlast a reboot
    #[arg(long, value_name = "FILE", default_value = "/var/lib/podpath/network/policy.sock")]
    pub policy_socket: PathBuf,
}
