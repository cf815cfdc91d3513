use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Parser, Subcommand};
use podpath_cri_shim::config::Live;
use podpath_cri_shim::install::{self, InstallArgs, NodeArgs, RUNTIME_SOCKET, socket_path};
use podpath_cri_shim::listener;
use podpath_cri_shim::proxy::{self, Socket};
use podpath_daemon::DaemonArgs;

/// A CRI proxy between kubelet and containerd
#[derive(Parser)]
#[command(name = "podpath-cri-shim", version, args_conflicts_with_subcommands = true)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// The socket that kubelet connects to; not needed under systemd socket activation
    #[arg(long, value_name = "SOCKET", value_parser = socket_path)]
    listen: Option<PathBuf>,

    /// The runtime's socket
    #[arg(long, value_name = "SOCKET", value_parser = socket_path, default_value = RUNTIME_SOCKET)]
    runtime: PathBuf,

    /// Settings for spans, the audit log, image rewrite and the prompt relist; reloaded on change
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    daemon: DaemonArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Put this binary under this node's kubelet, or upgrade it there; goes back if kubelet is then unhealthy
    Install(InstallArgs),
    /// Put this node's kubelet back on its runtime, and remove the shim
    Uninstall(NodeArgs),
}

fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = match &args.command {
        None => return serve(&args),
        Some(Command::Install(args)) => install::install(args),
        Some(Command::Uninstall(args)) => install::uninstall(args),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn serve(args: &Args) -> ExitCode {
    podpath_daemon::run_with_lossy_log(&args.daemon, async |daemon| {
        let activated = listener::activated()?;
        let config = args.config.clone().map(|path| Live::follow(path, &daemon.metrics)).transpose()?;
        let handed_over = activated
            .as_ref()
            .and_then(|listener| Some(listener.local_addr().ok()?.as_pathname()?.to_owned()));
        let listen =
            handed_over.or(args.listen.clone()).context("--listen is needed, or a socket from systemd")?;
        ensure!(listen != args.runtime, "--listen and --runtime name the same socket");
        let socket = if activated.is_some() { Socket::Systemds } else { Socket::Own };
        let listener = activated.map_or_else(|| listener::bind(&listen), Ok)?;
        tracing::info!(?listen, runtime = ?args.runtime, "serving");
        proxy::serve(listener, socket, args.runtime.clone(), config.unwrap_or_default(), &daemon).await;
        Ok(())
    })
}
