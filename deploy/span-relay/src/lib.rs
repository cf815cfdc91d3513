//! The shim and the CNI plugin run outside any pod, and leave their spans in files. This copies those into a
//! pod's log, which the apiserver serves to whoever has the right, and on to a collector.

mod steps;
mod tail;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use podpath_daemon::DaemonArgs;
use podpath_objects::span;
use podpath_objects::span::Span;
use podpath_span_export::SpanArgs;

use self::steps::Steps;
use self::tail::Tails;

const POLL: Duration = Duration::from_millis(200);

/// Copies the spans on this node to standard output, and to the collector that OTEL_EXPORTER_OTLP_ENDPOINT names
#[derive(Parser)]
#[command(name = "podpath-spans", version)]
struct Args {
    /// The folder of span files
    #[arg(long, value_name = "FOLDER", default_value = span::DIRECTORY)]
    directory: PathBuf,

    #[command(flatten)]
    daemon: DaemonArgs,
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    podpath_daemon::run(&args.daemon, async |daemon| {
        SpanArgs { spans: true }.start(&daemon.metrics)?;
        let steps = Steps::new(&daemon.metrics, jiff::Timestamp::now());
        let mut tails = Tails::default();
        loop {
            let pass_on = |line: &[u8]| {
                if let Some(span) = Span::from_line(line) {
                    steps.count(&span);
                    podpath_span_export::emit(|| span);
                }
            };
            tails
                .read(&args.directory, pass_on)
                .with_context(|| format!("--directory {}", args.directory.display()))?;
            if daemon.shutdown.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                return Ok(());
            }
        }
    })
}
