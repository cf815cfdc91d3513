use std::process::ExitCode;

use clap::Parser;
use podpath_controllers::run::{Controller, run};
use podpath_kit::api::ClientArgs;
use podpath_kit::daemon::{self, DaemonArgs};
use podpath_kit::events::Recorder;
use podpath_kit::lease::{LeaseArgs, lead};

const PROGRAM: &str = "podpath-controllers";

/// Deployment and ReplicaSet controllers
#[derive(Parser)]
#[command(name = PROGRAM, version)]
struct Args {
    /// The controllers to run
    #[arg(long, value_delimiter = ',', default_value = "deployment,replicaset")]
    controllers: Vec<Controller>,

    /// Stand by while a stock twin runs. Not built yet: pass false, once the stock controllers are off
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    stock_check: bool,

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
        anyhow::ensure!(
            !args.stock_check,
            "looking for a stock twin is not supported yet; turn the stock controllers off and pass --stock-check=false"
        );
        let client = args.client.connect(PROGRAM, &daemon.metrics).await?;
        let recorder = Recorder::new(&daemon.metrics);
        let work =
            async |client| match run(&args.controllers, &client, &recorder, &daemon.readiness).await {};
        lead(&args.lease, PROGRAM, &client, &daemon, work).await
    })
}
