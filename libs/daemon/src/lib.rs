//! What every long-running stage needs: logs, the admin port, and an orderly stop.

mod admin;
mod logging;
pub mod pace;
pub mod pod_start;
mod readiness;
pub mod shadow;

use std::io::Write;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use prometheus_client::registry::{Metric, Registry};
use tokio::signal::unix::{SignalKind, signal};
pub use tokio_util::sync::CancellationToken;

use self::logging::Log;
pub(crate) use self::logging::LogFormat;
pub use self::readiness::{NotReady, Readiness};

/// The flags of every daemon.
#[derive(Clone, Debug, clap::Args)]
pub struct DaemonArgs {
    /// Serve /healthz, /readyz and /metrics here, such as 127.0.0.1:8080 [default: no admin port]
    #[arg(long, value_name = "IP:PORT")]
    pub admin_address: Option<SocketAddr>,

    /// How log lines are written to standard error
    #[arg(long, value_enum, default_value_t)]
    pub log_format: LogFormat,

    /// The least severe level that is logged: error, warn, info or debug. RUST_LOG is laid over it
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

/// The process's metrics. Every name gets the prefix `podpath_`.
#[derive(Clone)]
pub struct Metrics(Arc<Mutex<Registry>>);

impl Default for Metrics {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Registry::with_prefix("podpath"))))
    }
}

impl Metrics {
    /// Exports `metric`, and hands it back to be updated.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).register(name, help, metric.clone());
        metric
    }

    /// The OpenMetrics text that `/metrics` serves.
    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        let registry = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

/// What a stage is handed to run with.
#[derive(Clone, Default)]
pub struct Daemon {
    /// What `/metrics` serves.
    pub metrics: Metrics,
    /// What `/readyz` answers.
    pub readiness: Readiness,
    /// Cancelled by SIGTERM or SIGINT.
    pub shutdown: CancellationToken,
}

/// Sets the process up and runs `stage` on the calling thread. A second signal ends the process at once.
pub fn run(args: &DaemonArgs, stage: impl AsyncFnOnce(Daemon) -> anyhow::Result<()>) -> ExitCode {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.on_thread_park(pace::nap);
    run_on(runtime, args, stage)
}

/// As [`run`], for a stage that needs another kind of runtime.
pub fn run_on(
    runtime: tokio::runtime::Builder,
    args: &DaemonArgs,
    stage: impl AsyncFnOnce(Daemon) -> anyhow::Result<()>,
) -> ExitCode {
    run_with(runtime, Log::Direct, args, stage)
}

/// As [`run`], for a stage that would sooner lose log lines than wait for their reader.
pub fn run_with_lossy_log(
    args: &DaemonArgs,
    stage: impl AsyncFnOnce(Daemon) -> anyhow::Result<()>,
) -> ExitCode {
    run_with(tokio::runtime::Builder::new_current_thread(), Log::queued(), args, stage)
}

fn run_with(
    mut runtime: tokio::runtime::Builder,
    mut log: Log,
    args: &DaemonArgs,
    stage: impl AsyncFnOnce(Daemon) -> anyhow::Result<()>,
) -> ExitCode {
    logging::init(args.log_format, args.log_level, log.clone());
    let outcome = runtime.enable_all().build().context("cannot start the runtime").and_then(|runtime| {
        let outcome = runtime.block_on(supervise(args, stage));
        runtime.shutdown_background();
        outcome
    });
    if let Err(error) = &outcome {
        tracing::error!(error = format!("{error:#}"), "exiting");
    }
    let _ = log.flush();
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn supervise(
    args: &DaemonArgs,
    stage: impl AsyncFnOnce(Daemon) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let daemon = Daemon::default();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // The admin port may answer on another thread before the stage has been polled, and has taken its own holds.
    let mut starting = Some(daemon.readiness.hold("starting"));
    if let Some(address) = args.admin_address {
        admin::start(address, daemon.clone()).await?;
    }
    let mut stage = std::pin::pin!(stage(daemon.clone()));
    loop {
        tokio::select! {
            biased;
            outcome = &mut stage => return outcome,
            () = std::future::ready(()), if starting.is_some() => {
                starting = None;
                continue;
            }
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        anyhow::ensure!(!daemon.shutdown.is_cancelled(), "signalled again while shutting down");
        tracing::info!("shutting down");
        daemon.shutdown.cancel();
    }
}

/// The next connection from `accept`. Errors such as a full descriptor table pass, so it waits them out.
pub async fn next_connection<T, F>(accept: impl Fn() -> F) -> T
where
    F: Future<Output = std::io::Result<T>>,
{
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
