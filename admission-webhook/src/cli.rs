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
use podpath_objects::object::is_name;
use podpath_span_export::SpanArgs;
use tokio::net::TcpListener;

use crate::check::CheckArgs;
use crate::decide::DefaultRequests;
use crate::last_good::LastGood;
use crate::namespaces::Namespaces;
use crate::registration::PolicyWebhooks;
use crate::reload::{LivePolicies, Source};
use crate::server::Handler;
use crate::trial::LoadArgs;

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

    /// A ConfigMap that keeps the last good policies for a replica whose own do not load
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_object, requires_all = ["policies", "register"])]
    last_good: Option<(String, String)>,

    /// Register the webhook that routes pods to rust-scheduler
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    routing: bool,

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
    /// Load a folder of policies as the server would. Exits 2 if they do not load
    Load(LoadArgs),
}

fn parse_object(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
    parts.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).ok_or("expected NAMESPACE/NAME")
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    match &args.command {
        Some(Command::Check(check)) => return check.run(),
        Some(Command::Load(load)) => return load.run(),
        None => {}
    }
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    runtime.worker_threads(cores.min(MAX_THREADS)).thread_stack_size(STACK_BYTES);
    podpath_daemon::run_on(runtime, &args.daemon, async |daemon| run(&args, &daemon).await)
}

async fn run(args: &Args, daemon: &Daemon) -> anyhow::Result<()> {
    let starting = daemon.readiness.hold("starting");
    args.spans.start(&daemon.metrics)?;
    let client = args.client.connect(PROGRAM, &daemon.metrics).await?;
    let last_good = args.last_good.as_ref().map(|(namespace, name)| LastGood::new(&client, namespace, name));
    let source = args.policies.clone().map(|folder| Source {
        folder,
        last_good: last_good.clone(),
        excluded_namespaces: args.serving.excluded_namespaces(),
        client: client.clone(),
    });
    let loading = daemon.shutdown.run_until_cancelled(LivePolicies::start(source, &daemon.metrics));
    let Some(policies) = loading.await.transpose()? else { return Ok(()) };
    let webhooks = PolicyWebhooks::new(&args.serving, args.routing, policies.clone(), last_good);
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
