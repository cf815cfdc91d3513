//! The command line, and what it starts.

use std::process::ExitCode;

use clap::Parser;
use podpath_client::api::ClientArgs;
use podpath_client::lease::{LeaseArgs, lead};
use podpath_daemon::DaemonArgs;
use podpath_daemon::shadow::ShadowArgs;
use podpath_objects::names::{CONTROLLERS as PROGRAM, PULL_AHEAD_LEASE};
use podpath_pull_ahead::PullAhead;
use podpath_span_export::SpanArgs;

use crate::options::{Choice, Options};
use crate::run::Controllers;
use crate::shadow;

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
    podpath_daemon::run(&args.daemon, async |daemon| {
        args.spans.start(&daemon.metrics)?;
        let pulls_ahead = args.options.controllers.contains(&Choice::PullAhead);
        anyhow::ensure!(
            !pulls_ahead || args.options.chosen().next().is_none(),
            "pull-ahead has a Lease and rights of its own: run --controllers=pull-ahead in a second process"
        );
        let pull_ahead = pulls_ahead.then(|| PullAhead::new(&args.options.pull_ahead, &daemon));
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
            return lead(&args.lease, PULL_AHEAD_LEASE, &client, &daemon, work).await;
        }
        let controllers =
            Controllers::new(args.options, &args.lease.leader_elect_resource_namespace, &daemon);
        lead(&args.lease, PROGRAM, &client, &daemon, async |client| match controllers.run(&client).await {})
            .await
    })
}
