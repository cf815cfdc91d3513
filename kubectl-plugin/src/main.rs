//! `kubectl podpath`. Each command gathers from the apiserver, works out a report with no I/O, and prints it.

mod cluster;
mod completion;
mod doctor;
mod findings;
mod fit;
#[cfg(test)]
#[path = "../../scheduler-plugin/what-if/src/fixtures.rs"]
mod fixtures;
mod inquiry;
mod manifests;
mod other_policies;
mod output;
mod page;
mod placement;
mod queue;
mod reach;
mod rebalance;
mod spans;
mod target;
mod trace;
mod why;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser, Subcommand};
use podpath_diagnosis::{self as diagnosis, objects};
use podpath_objects::text::one_line;

use self::cluster::{Cluster, ClusterArgs};
use self::output::{Format, Verdict, print};

/// Where a pod's time went, why it is stuck, and whether it will fit
#[derive(Parser)]
#[command(name = "kubectl-podpath", bin_name = "kubectl podpath", version)]
#[command(
    after_help = "Exits with 0 if all is well, 1 if something is stuck, at fault, denied or does not fit, and 2 if something could not be judged or on an error."
)]
struct Args {
    #[command(subcommand)]
    command: Command,

    /// The output format; svg is for trace
    #[arg(short, long, global = true, value_enum, default_value_t)]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Say what is wrong with an object of any kind, a namespace or the whole cluster
    Why(why::Args),
    /// Draw a workload's latest rollout, or one pod's start, as a waterfall
    Trace(trace::Args),
    /// Count how many replicas would fit, or whether a node's pods would fit elsewhere
    Fit(fit::Args),
    /// Plan the moves that mend drifted spread and preferences, or that free nodes
    Rebalance(rebalance::Args),
    /// Show who waits for podpath's scheduler, what is held for whom, and each team's use
    Queue(queue::Args),
    /// Say whether NetworkPolicies let a pod reach a pod, a Service or an address, and which rule decides
    Reach(reach::Args),
    /// Say which stages are podpath's, whether they are healthy, and how to mend them
    Doctor,
    /// Print a shell's completion script for the command kubectl-podpath
    Completion { shell: clap_complete::Shell },
}

async fn run(Args { command, output, cluster }: Args) -> Result<Verdict> {
    let connect = || Cluster::connect(&cluster);
    match command {
        Command::Trace(args) => trace::run(&args, &connect().await?, output).await,
        _ if output == Format::Svg => bail!("-o svg is for trace only"),
        Command::Why(args) => {
            let cluster = connect().await?;
            output.print(&why::run(&args, &cluster).await?, &cluster)
        }
        Command::Fit(args) => {
            let cluster = connect().await?;
            output.print(&fit::run(&args, &cluster).await?, &cluster)
        }
        Command::Rebalance(args) => rebalance::run(&args, &connect().await?, output).await,
        Command::Queue(args) => {
            let cluster = connect().await?;
            output.print(&queue::run(&args, &cluster).await?, &cluster)
        }
        Command::Reach(args) => {
            let cluster = connect().await?;
            output.print(&reach::run(&args, &cluster).await?, &cluster)
        }
        Command::Doctor => {
            let cluster = connect().await?;
            output.print(&doctor::run(&cluster).await?, &cluster)
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "kubectl-podpath", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| Verdict::Well)
        }
    }
}

fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        runtime.block_on(async {
            if completion::is_asked() {
                completion::answer().await.map(Verdict::from)
            } else {
                run(Args::parse()).await
            }
        })
    });
    match outcome {
        Ok(verdict) => ExitCode::from(verdict as u8),
        Err(error) => {
            eprintln!("error: {}", format!("{error:#}").lines().map(one_line).collect::<Vec<_>>().join("\n"));
            ExitCode::from(2)
        }
    }
}
