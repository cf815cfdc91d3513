//! The steps of installing and removing podpath that Helm cannot take itself. The chart runs them.

mod remove;
mod turn;
mod wait;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use podpath_kit::api::{Client, ClientArgs, Error, Request};
use podpath_kit::daemon::{self, DaemonArgs};
use podpath_kit::json::{items, text};
use podpath_kit::object::Kind;
use serde_json::Value;

const PROGRAM: &str = "podpath-installer";
const DAEMON_SET: Kind = Kind::new("apps/v1", "DaemonSet", "daemonsets");
const POLL: Duration = Duration::from_millis(500);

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

struct Release {
    client: Client,
    namespace: String,
}

impl Release {
    /// Sends until there is an answer that the apiserver means. The apiserver may be away in a cluster that is starting.
    async fn ask(&self, request: &Request) -> Result<Value, Error> {
        loop {
            match self.client.fetch(request).await {
                Err(error) if error.is_ambiguous() => tracing::warn!(%error, "trying again"),
                outcome => return outcome,
            }
            tokio::time::sleep(POLL * 4).await;
        }
    }

    /// None if there is no such object.
    async fn find(&self, request: &Request) -> Result<Option<Value>, Error> {
        match self.ask(request).await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn ready_status(node: &Value) -> &Value {
    items(&node["status"]["conditions"])
        .find(|condition| condition["type"] == "Ready")
        .map_or(&Value::Null, |it| &it["status"])
}

fn main() -> ExitCode {
    let args = Args::parse();
    daemon::run(&args.daemon, async |daemon| {
        let connect = async || -> Result<_> {
            Ok(Release {
                client: args.client.connect(PROGRAM, &daemon.metrics).await?,
                namespace: args.namespace.clone(),
            })
        };
        let stop = &daemon.shutdown;
        match &args.command {
            Command::InTurn(args) => turn::run(args, &connect().await?, stop).await,
            Command::Wait { daemon_sets } => stop
                .run_until_cancelled(wait::run(daemon_sets, &connect().await?))
                .await
                .context("stopped")?,
            Command::Remove(args) => {
                stop.run_until_cancelled(remove::run(args, &connect().await?)).await.context("stopped")?
            }
            Command::Idle => {
                stop.cancelled().await;
                Ok(())
            }
        }
    })
}
