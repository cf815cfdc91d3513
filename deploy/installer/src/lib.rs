//! The steps of installing and removing podpath that Helm cannot take itself. The chart runs them.

mod bystanders;
mod controllers;
mod crd;
mod marks;
mod network;
mod objects;
mod release;
mod remove;
mod rollout;
mod settle;
mod shim;
mod turn;
mod wait;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use podpath_client::api::ClientArgs;
use podpath_daemon::{CancellationToken, Daemon, DaemonArgs};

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

    /// Have `prepare` and `remove` do nothing, since their Job was applied like any other object
    #[arg(long, env = "PODPATH_NOT_A_HOOK")]
    not_a_hook: bool,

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
    /// Before an upgrade or a rollback: label the nodes with what they have
    Prepare {
        /// Refuse if our controllers are installed and stock's do not answer a probe in this namespace
        #[arg(long, value_name = "NAME")]
        need_stock: Option<String>,

        /// Refuse if the node agents enforce NetworkPolicies
        #[arg(long)]
        removes_agents: bool,
    },
    /// Wait as `wait` does, and then take the shim off the nodes that should no longer have it
    Settle(settle::Args),
    /// Create a CustomResourceDefinition, unless there is one of its name
    CreateCrd {
        #[arg(value_name = "JSON")]
        definition: String,
    },
    /// Unregister the webhook, and then take the shim off each node
    Remove(remove::Args),
    /// Do nothing until stopped
    Idle,
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    podpath_daemon::run(&args.daemon, async |daemon| {
        let stop = &daemon.shutdown;
        match &args.command {
            Command::InTurn(turn) => turn::run(turn, &args.connect(&daemon).await?, stop).await,
            Command::Idle => {
                stop.cancelled().await;
                Ok(())
            }
            Command::Prepare { .. } | Command::Remove(_) if args.not_a_hook => {
                tracing::info!("this Job was not started as a hook, so it does nothing");
                Ok(())
            }
            Command::Prepare { need_stock, removes_agents } => {
                let release = args.connect(&daemon).await?;
                unless_stopped(stop, prepare(need_stock.as_deref(), *removes_agents, &release)).await
            }
            Command::Wait { daemon_sets } => {
                unless_stopped(stop, wait::run(daemon_sets, &args.connect(&daemon).await?)).await
            }
            Command::Settle(settle) => {
                unless_stopped(stop, settle::run(settle, &args.connect(&daemon).await?)).await
            }
            Command::Remove(remove) => {
                unless_stopped(stop, remove::run(remove, &args.connect(&daemon).await?)).await
            }
            Command::CreateCrd { definition } => {
                crd::create_unless_present(definition, &args.connect(&daemon).await?.client).await
            }
        }
    })
}

impl Args {
    async fn connect(&self, daemon: &Daemon) -> Result<Release> {
        let client = self.client.connect(PROGRAM, &daemon.metrics).await?;
        Ok(Release { client, namespace: self.namespace.clone() })
    }
}

async fn unless_stopped(stop: &CancellationToken, step: impl Future<Output = Result<()>>) -> Result<()> {
    stop.run_until_cancelled(step).await.context("stopped")?
}

async fn prepare(need_stock: Option<&str>, removes_agents: bool, release: &Release) -> Result<()> {
    if removes_agents {
        network::ensure_none_enforces(release).await?;
    }
    if let Some(namespace) = need_stock {
        controllers::ensure_stock_runs(release, namespace).await?;
    }
    marks::record(release).await
}
