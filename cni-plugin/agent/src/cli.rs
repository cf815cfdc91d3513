//! The command line, and what it starts.

use std::process::ExitCode;

use clap::Parser;
use podpath_client::api::ClientArgs;
use podpath_daemon::DaemonArgs;

use crate::network;
use crate::options::Options;

const PROGRAM: &str = "podpath-node";

/// Installs the CNI plugin on this node, keeps the routes to the other nodes' pods, and enforces NetworkPolicy
#[derive(Parser)]
#[command(name = PROGRAM, version)]
struct Args {
    #[command(flatten)]
    options: Options,

    /// Has no effect: each node has one agent
    #[arg(long, value_name = "BOOL", default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    leader_elect: Option<bool>,

    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    podpath_daemon::run(&args.daemon, async |daemon| {
        let starting = daemon.readiness.hold("starting");
        let client = args.client.connect(PROGRAM, &daemon.metrics).await?;
        drop(starting);
        daemon
            .shutdown
            .run_until_cancelled(network::run(&args.options, &client, &daemon))
            .await
            .unwrap_or(Ok(()))
    })
}
