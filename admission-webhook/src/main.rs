use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use podpath_kit::api::ClientArgs;
use podpath_kit::daemon::{self, DaemonArgs};
use podpath_webhook::namespaces::Namespaces;
use podpath_webhook::server::serve;
use podpath_webhook::tls::TlsArgs;
use tokio::net::TcpListener;

const PROGRAM: &str = "podpath-webhook";

/// A validating and mutating admission webhook for pods
#[derive(Parser)]
#[command(name = PROGRAM, version)]
struct Args {
    /// Where /validate and /mutate are served, over TLS
    #[arg(long, value_name = "IP:PORT", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,

    /// Has no effect: every replica answers, and none writes
    #[arg(long, value_name = "BOOL", default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    leader_elect: Option<bool>,

    #[command(flatten)]
    tls: TlsArgs,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
}

fn main() -> ExitCode {
    let args = Args::parse();
    daemon::run_on(tokio::runtime::Builder::new_multi_thread(), &args.daemon, async |daemon| {
        let starting = daemon.readiness.hold("starting");
        let tls = args.tls.acceptor()?;
        let namespaces =
            Namespaces::watch(args.client.connect(PROGRAM, &daemon.metrics).await?, &daemon.readiness);
        let listener =
            TcpListener::bind(args.listen).await.with_context(|| format!("--listen {}", args.listen))?;
        tracing::info!(address = %listener.local_addr()?, "serving /validate and /mutate");
        drop(starting);
        serve(listener, tls, namespaces, &daemon).await;
        Ok(())
    })
}
