//! The command line, and what it starts.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use podpath_admission::server::serve;
use podpath_admission::{ServingArgs, reconciler};
use podpath_client::api::ClientArgs;
use podpath_daemon::{Daemon, DaemonArgs};
use podpath_objects::duration::parse_duration;
use podpath_span_export::SpanArgs;
use tokio::net::TcpListener;

use crate::check::CheckArgs;
use crate::decide::DefaultRequests;
use crate::namespaces::Namespaces;
use crate::registration::PolicyWebhooks;
use crate::reload::LivePolicies;
use crate::server::Handler;

const PROGRAM: &str = "podpath-webhook";
/// Each thread has a heap of its own, so a large node must not give one for each core.
const MAX_THREADS: usize = 4;
/// Room for the deepest expression and the deepest object, in a debug build too.
const STACK_BYTES: usize = 16 << 20;

/// An admission webhook that enforces and mends pods
#[derive(Parser)]
#[command(name = PROGRAM, version, args_conflicts_with_subcommands = true)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// Where /validate and /mutate are served, over TLS
    #[arg(long, value_name = "IP:PORT", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,

    /// A folder of admission policies, their bindings and params, and exemptions; reloaded on change
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,

    /// The requests that containers get in namespaces labelled podpath.dev/default-requests=true
    #[arg(long, value_name = "AMOUNTS", default_value = DefaultRequests::USUAL)]
    default_requests: DefaultRequests,

    /// Serve for this long after SIGTERM, while the Service stops sending requests here
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    shutdown_delay: Option<Duration>,

    /// Has no effect: every replica answers, and each write is a compare-and-swap
    #[arg(long, value_name = "BOOL", default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    leader_elect: Option<bool>,

    #[command(flatten)]
    serving: ServingArgs,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
    #[command(flatten)]
    spans: SpanArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Judge manifests, or what a cluster holds. Exits 0 if all are allowed, 1 if one is denied, 2 for bad input
    Check(CheckArgs),
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(Command::Check(check)) = &args.command {
        return check.run();
    }
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    runtime.worker_threads(cores.min(MAX_THREADS)).thread_stack_size(STACK_BYTES);
    podpath_daemon::run_on(runtime, &args.daemon, async |daemon| run(&args, &daemon).await)
}

async fn run(args: &Args, daemon: &Daemon) -> anyhow::Result<()> {
    let starting = daemon.readiness.hold("starting");
    args.spans.start(&daemon.metrics)?;
    let policies = LivePolicies::start(args.policies.clone(), &daemon.metrics)?;
    let client = args.client.connect(PROGRAM, &daemon.metrics).await?;
    let webhooks = PolicyWebhooks::new(&args.serving, policies.clone());
    let tls = reconciler::start(&args.serving, webhooks, &client, daemon)?;
    let namespaces = Namespaces::watch(client, &daemon.readiness);
    let handler = Handler::new(namespaces, policies, args.default_requests.clone(), &daemon.metrics);
    let listener =
        TcpListener::bind(args.listen).await.with_context(|| format!("--listen {}", args.listen))?;
    tracing::info!(address = %listener.local_addr()?, "serving /validate and /mutate");
    drop(starting);
    serve(listener, tls, handler, &daemon.shutdown, args.shutdown_delay.unwrap_or_default()).await;
    Ok(())
}
