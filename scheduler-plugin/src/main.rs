use std::process::ExitCode;

use clap::Parser;
use podpath_kit::api::ClientArgs;
use podpath_kit::daemon::{self, DaemonArgs};
use podpath_kit::lease::{LeaseArgs, lead};
use rust_scheduler::core::Settings;
use rust_scheduler::{NAME, Scheduler};

/// Schedules the pods whose schedulerName is rust-scheduler
#[derive(Parser)]
#[command(name = NAME, version)]
struct Args {
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    lease: LeaseArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
}

fn main() -> ExitCode {
    let args = Args::parse();
    daemon::run(&args.daemon, async |daemon| {
        let client = args.client.connect(NAME, &daemon.metrics).await?;
        let scheduler = Scheduler::new(vec![Settings::default()], &daemon);
        lead(&args.lease, NAME, &client, &daemon, async |client| match scheduler.run(&client).await {}).await
    })
}
