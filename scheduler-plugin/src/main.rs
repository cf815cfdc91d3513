use std::process::ExitCode;

use clap::Parser;
use podpath_kit::api::ClientArgs;
use podpath_kit::daemon::{self, DaemonArgs};
use podpath_kit::events::Recorder;
use podpath_kit::lease::{LeaseArgs, lead};
use rust_scheduler::NAME;
use rust_scheduler::run::run;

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
        let recorder = Recorder::new(&daemon.metrics);
        let work = async |client| match run(&client, &recorder, &daemon.readiness).await {};
        lead(&args.lease, NAME, &client, &daemon, work).await
    })
}
