//! The steps of installing and removing podpath that Helm cannot take itself. The chart runs them.

mod bystanders;
mod conflist;
mod controllers;
mod crd;
mod leftovers;
mod marks;
mod moves;
mod network;
mod node_pod;
mod objects;
mod obstacle;
mod prepare;
mod release;
mod remove;
mod rollout;
mod scheduler;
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

    /// The release's name
    #[arg(long, value_name = "NAME", default_value = "podpath")]
    release: String,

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
    #[command(flatten)]
    InCluster(Step),
    /// Delete podpath's network config from this node. Exits with 3 if the node has no other
    LeaveNetwork(conflist::Args),
}

#[derive(Subcommand)]
enum Step {
    /// Run a command while no other pod runs its own. After a failure no other pod gets a turn
    InTurn(turn::Args),
    /// Before an upgrade or a rollback: refuse it if it would break the cluster
    Prepare(prepare::Args),
    /// After Helm has changed the objects: wait for the nodes, and take away what the release no longer has
    Settle(settle::Args),
    /// Before an uninstall: refuse it if it would break the cluster, and else undo what Helm cannot
    Remove(remove::Args),
    /// Create each CustomResourceDefinition, unless there is one of its name
    CreateCrd {
        #[arg(value_name = "JSON", required = true)]
        definitions: Vec<String>,
    },
    /// Do nothing until stopped
    Idle,
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    match &args.command {
        Command::LeaveNetwork(leave) => conflist::run(leave),
        Command::InCluster(step) => {
            podpath_daemon::run(&args.daemon, async |daemon| args.take(step, &daemon).await)
        }
    }
}

impl Args {
    async fn take(&self, step: &Step, daemon: &Daemon) -> Result<()> {
        let stop = &daemon.shutdown;
        let connect = async || {
            let client = self.client.connect(PROGRAM, &daemon.metrics).await?.repeating_reads();
            anyhow::Ok(Release { client, name: self.release.clone(), namespace: self.namespace.clone() })
        };
        match step {
            Step::InTurn(args) => turn::run(args, &connect().await?, stop).await,
            Step::Idle => {
                stop.cancelled().await;
                Ok(())
            }
            Step::Prepare(_) | Step::Remove(_) if self.not_a_hook => {
                tracing::info!("this Job was not started as a hook, so it does nothing");
                Ok(())
            }
            Step::Prepare(args) => unless_stopped(stop, prepare::run(args, &connect().await?)).await,
            Step::Settle(args) => unless_stopped(stop, settle::run(args, &connect().await?)).await,
            Step::Remove(args) => unless_stopped(stop, remove::run(args, &connect().await?)).await,
            Step::CreateCrd { definitions } => {
                let client = connect().await?.client;
                for definition in definitions {
                    crd::create_unless_present(definition, &client).await?;
                }
                Ok(())
            }
        }
    }
}

async fn unless_stopped(stop: &CancellationToken, step: impl Future<Output = Result<()>>) -> Result<()> {
    stop.run_until_cancelled(step).await.context("stopped")?
}
