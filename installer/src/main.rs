//! The steps of installing and removing podpath that Helm cannot take itself. The chart runs them.

mod release;
mod remove;
mod turn;
mod wait;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use podpath_kit::api::ClientArgs;
use podpath_kit::daemon::{self, DaemonArgs};

use self::release::Release;

const PROGRAM: &str = "podpath-installer";

/// The steps of installing and removing podpath that Helm cannot take itself
#[derive(Parser)]
#[command(name = PROGRAM, version)]
struct Args {
    #[command(subcommand)]
    command: Command,

    /// The release's namespace
    #[arg(long, value_name = "NAME", default_value = "podpath-system")]
    namespace: String,

    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command while no other pod runs its own. After a failure no other pod gets a turn
    InTurn(turn::Args),
    /// Wait until DaemonSets are rolled out and their nodes ready, and fail as soon as an init container does
    Wait {
        #[arg(required = true)]
        daemon_sets: Vec<String>,
    },
    /// Unregister the webhook, and then take the shim off each node
    Remove(remove::Args),
    /// Do nothing until stopped
    Idle,
}

fn main() -> ExitCode {
    let args = Args::parse();
    daemon::run(&args.daemon, async |daemon| {
        let connect = async || -> Result<_> {
            let client = args.client.connect(PROGRAM, &daemon.metrics).await?;
            Ok(Release { client, namespace: args.namespace.clone() })
        };
        let stop = &daemon.shutdown;
        match &args.command {
            Command::InTurn(args) => turn::run(args, &connect().await?, stop).await,
            Command::Wait { daemon_sets } => {
                let release = connect().await?;
                stop.run_until_cancelled(wait::run(daemon_sets, &release)).await.context("stopped")?
            }
            Command::Remove(args) => {
                let release = connect().await?;
                stop.run_until_cancelled(remove::run(args, &release)).await.context("stopped")?
            }
            Command::Idle => {
                stop.cancelled().await;
                Ok(())
            }
        }
    })
}
