use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use podpath_cri_shim::{listener, proxy};
use podpath_kit::daemon::{self, DaemonArgs};

/// A CRI proxy between kubelet and containerd
#[derive(Parser)]
#[command(name = "podpath-cri-shim", version)]
struct Args {
    /// The socket that kubelet connects to
    #[arg(long, value_name = "SOCKET", value_parser = socket_path)]
    listen: PathBuf,

    /// The runtime's socket
    #[arg(long, value_name = "SOCKET", value_parser = socket_path, default_value = "/run/containerd/containerd.sock")]
    runtime: PathBuf,

    #[command(flatten)]
    daemon: DaemonArgs,
}

/// kubelet's own flag is a `unix://` URL, so people paste those.
fn socket_path(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(text.strip_prefix("unix://").unwrap_or(text))
}

fn main() -> ExitCode {
    let args = Args::parse();
    daemon::run(&args.daemon, async |daemon| {
        anyhow::ensure!(args.listen != args.runtime, "--listen and --runtime name the same socket");
        let listener = listener::bind(&args.listen)?;
        tracing::info!(listen = ?args.listen, runtime = ?args.runtime, "serving");
        proxy::serve(listener, args.runtime, &daemon).await;
        Ok(())
    })
}
