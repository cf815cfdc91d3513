//! Log lines on standard error.

use std::io::Write;

use podpath_objects::outbox::Outbox;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, ParseError, Targets};
use tracing_subscriber::prelude::*;

/// How log lines are written.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    /// For people.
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
    let directives = std::env::var("RUST_LOG").unwrap_or_default();
    let (filter, error) = match with_directives(targets(level), &directives) {
        Ok(filter) => (filter, None),
        Err(error) => (targets(level), Some(error)),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(move || log.clone()).with_target(false);
    // Reporting a failed write would go to standard error too, and panic there.
    let lines = lines.log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    match format {
        LogFormat::Text => registry.with(lines).init(),
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
    if let Some(error) = error {
        tracing::warn!(%error, "ignoring RUST_LOG");
    }
}

/// What `--log-level` asks for.
fn targets(level: Level) -> Targets {
    // Libraries log each request and frame at their lower levels.
    let libraries = Targets::new().with_default(level.min(Level::WARN));
    // What these two warn of reaches us as an error, and is logged once, in our words.
    let libraries = libraries
        .with_targets([("kube_client::client", Level::ERROR), ("kube_runtime::watcher", Level::ERROR)]);
    libraries.with_targets([("podpath", level), ("rust_scheduler", level)])
}

/// Lays `RUST_LOG` over the flag. A directive replaces all that the flag says of the targets that it covers.
fn with_directives(flag: Targets, directives: &str) -> Result<Targets, ParseError> {
    let directives: Vec<_> = directives.split(',').map(str::trim).filter(|one| !one.is_empty()).collect();
    if directives.is_empty() {
        return Ok(flag);
    }
    let asked: Targets = directives.join(",").parse()?;
    if asked.default_level().is_some() {
        return Ok(asked);
    }
    let is_covered = |target: &str| asked.iter().any(|(prefix, _)| target.starts_with(prefix));
    let kept = flag.iter().filter(|(target, _)| !is_covered(target));
    let default = flag.default_level().unwrap_or(LevelFilter::OFF);
    Ok(asked.clone().with_targets(kept).with_default(default))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_log_is_laid_over_the_flag() {
        for (directives, target, level, is_logged) in [
            ("", "podpath_client::watch", Level::INFO, true),
            ("", "podpath_client::watch", Level::DEBUG, false),
            ("", "hyper", Level::INFO, false),
            ("debug", "hyper", Level::DEBUG, true),
            ("error", "podpath_client::watch", Level::WARN, false),
            ("kube=debug", "kube_runtime::watcher", Level::DEBUG, true),
            ("kube=debug,", "podpath_client::watch", Level::INFO, true),
            ("kube=debug, podpath_client=off", "podpath_client::watch", Level::ERROR, false),
            ("podpath_controllers=debug", "podpath_controllers::reconcile", Level::DEBUG, true),
            ("podpath_controllers=debug", "podpath_client::watch", Level::DEBUG, false),
        ] {
            let filter = with_directives(targets(Level::INFO), directives).unwrap();
            assert_eq!(filter.would_enable(target, &level), is_logged, "{directives:?}: {target} at {level}");
        }
        assert!(with_directives(targets(Level::INFO), "kube=loud").is_err());
    }
}
