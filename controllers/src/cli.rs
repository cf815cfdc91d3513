//! The command line, and what it starts.

use std::process::ExitCode;

use clap::Parser;
use podpath_kit::api::ClientArgs;
use podpath_kit::daemon::{self, DaemonArgs};
use podpath_kit::lease::{LeaseArgs, lead};
use podpath_kit::shadow::ShadowArgs;
use podpath_kit::span::SpanArgs;

use crate::{Controllers, Options, PullAhead, shadow};

const PROGRAM: &str = "podpath-controllers";

/// Deployment and ReplicaSet controllers, and one that pulls images ahead of a rollout
#[derive(Parser)]
#[command(name = PROGRAM, version)]
struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    lease: LeaseArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
    #[command(flatten)]
    spans: SpanArgs,
    #[command(flatten)]
    shadow: ShadowArgs,
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    daemon::run(&args.daemon, async |daemon| {
        args.spans.start(&daemon.metrics)?;
        let pull_ahead = PullAhead::if_chosen(&args.options, &daemon)?;
        let client = args.client.connect(PROGRAM, &daemon.metrics).await?;
        if args.shadow.shadow {
            anyhow::ensure!(
                pull_ahead.is_none(),
                "pull-ahead has no shadow, since stock has nothing like it"
            );
            let comparing = shadow::run(&args.options, args.shadow.shadow_patience, &client, &daemon);
            daemon.shutdown.run_until_cancelled(comparing).await;
            return Ok(());
        }
        if let Some(controller) = pull_ahead {
            let work = async |client| controller.run(&client).await;
            return lead(&args.lease, PullAhead::LEASE, &client, &daemon, work).await;
        }
        let controllers =
            Controllers::new(args.options, &args.lease.leader_elect_resource_namespace, &daemon);
        lead(&args.lease, PROGRAM, &client, &daemon, async |client| match controllers.run(&client).await {})
            .await
    })
}
