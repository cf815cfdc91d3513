//! Log lines on standard error.

use std::io::Write;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::outbox::Outbox;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

/// Standard error, either directly or behind a queue that drops lines when their reader falls behind.
#[derive(Clone)]
pub(super) enum Log {
    Direct,
    Queued(Outbox<Vec<u8>>),
}

impl Log {
    pub(super) fn queued() -> Self {
        Outbox::start(1024, |line: Vec<u8>| drop(std::io::stderr().write_all(&line)))
            .map_or(Self::Direct, Self::Queued)
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        match self {
            Self::Direct => std::io::stderr().write_all(line)?,
            Self::Queued(outbox) => _ = outbox.post(line.to_vec()),
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        if let Self::Queued(outbox) = self {
            outbox.flush();
        }
        Ok(())
    }
}

pub(super) fn init(format: LogFormat, level: Level, log: Log) {
    // Libraries log each request and frame at their lower levels.
    let filter = Targets::new()
        .with_default(level.min(Level::WARN))
        .with_targets([("podpath", level), ("rust_scheduler", level)]);
    let lines = tracing_subscriber::fmt::layer().with_writer(move || log.clone()).with_target(false);
    // Reporting a failed write would go to standard error too, and panic there.
    let lines = lines.log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    match format {
        LogFormat::Text => registry.with(lines).init(),
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}
