//! Log lines on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

pub(super) fn init(format: LogFormat, level: Level) {
    // Libraries log each request and frame at their lower levels.
    let filter = Targets::new()
        .with_default(level.min(Level::WARN))
        .with_targets([("podpath", level), ("rust_scheduler", level)]);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // Reporting a failed write would go to standard error too, and panic there.
    let lines = lines.log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    match format {
        LogFormat::Text => registry.with(lines).init(),
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}
