//! The command line, and what it starts.

use std::process::ExitCode;

use clap::Parser;
use podpath_client::api::ClientArgs;
use podpath_client::lease::{LeaseArgs, lead};
use podpath_daemon::DaemonArgs;
use podpath_daemon::shadow::ShadowArgs;
use podpath_objects::names::CONTROLLERS as PROGRAM;
use podpath_span_export::SpanArgs;

use crate::options::Options;
use crate::run::Controllers;
use crate::{beside, shadow};

/// Deployment and ReplicaSet controllers, and some that work beside stock's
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
        let beside_stock = args.options.beside_stock();
        if let Some(name) = &beside_stock {
            anyhow::ensure!(
                args.options.chosen().next().is_none(),
                "{name} has a Lease and rights of its own: run --controllers={name} in a second process"
            );
            anyhow::ensure!(!args.shadow.shadow, "{name} has no shadow, since stock has nothing like it");
        }
        let client = args.client.connect(PROGRAM, &daemon.metrics).await?;
        if beside_stock.is_some() {
            return beside::run(&args.options, &args.lease, &args.client, &client, &daemon).await;
        }
        if args.shadow.shadow {
            let comparing = shadow::run(&args.options, args.shadow.shadow_patience, &client, &daemon);
            daemon.shutdown.run_until_cancelled(comparing).await;
            return Ok(());
        }
        let controllers =
            Controllers::new(args.options, &args.lease.leader_elect_resource_namespace, &daemon);
        lead(&args.lease, PROGRAM, &client, &daemon, async |client| match controllers.run(&client).await {})
            .await
    })
}
