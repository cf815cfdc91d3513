//! Where a daemon's spans go: to standard output, and to an OpenTelemetry collector. Like its log, this is set up
//! once for the process, and nothing waits for it.

mod otlp;

use std::io::Write;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use podpath_daemon::Metrics;
use podpath_objects::outbox::Outbox;
use podpath_objects::span::Span;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use self::otlp::Collector;

/// How many spans may wait for each output. Further ones are dropped.
const QUEUE: usize = 8192;

static OUTPUTS: OnceLock<Outputs> = OnceLock::new();

struct Outputs {
    printer: Option<(Outbox<Vec<u8>>, Counter)>,
    collector: Option<Collector>,
}

/// The flags that say where spans go.
#[derive(Clone, Debug, clap::Args)]
pub struct SpanArgs {
    /// Write spans to standard output as JSON lines, for `kubectl podpath trace`
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = false)]
    #[arg(default_missing_value = "true", action = clap::ArgAction::Set)]
    pub spans: bool,
}

impl SpanArgs {
    /// Starts the outputs that the flag and the `OTEL_EXPORTER_OTLP_*` variables ask for.
    pub fn start(&self, metrics: &Metrics) -> Result<()> {
        let help = "Spans that were dropped, by output: stdout or otlp";
        let lost = metrics.register("spans_lost", help, Family::<[(&str, &str); 1], Counter>::default());
        let lost = |output| lost.get_or_create(&[("output", output)]).clone();
        let print = |line: Vec<u8>| drop(std::io::stdout().write_all(&line));
        let printer = self.spans.then(|| Outbox::start(QUEUE, print)).transpose()?;
        let collector =
            Collector::from_environment(QUEUE, || lost("otlp")).context("OTEL_EXPORTER_OTLP_*")?;
        if printer.is_some() || collector.is_some() {
            OUTPUTS.get_or_init(|| Outputs {
                printer: printer.map(|printer| (printer, lost("stdout"))),
                collector,
            });
        }
        Ok(())
    }
}

/// Tells of a span. `make` is not called if nobody listens.
pub fn emit(make: impl FnOnce() -> Span) {
    let Some(Outputs { printer, collector }) = OUTPUTS.get() else { return };
    let span = make();
    if let Some((printer, lost)) = printer
        && !printer.post(span.to_line())
    {
        lost.inc();
    }
    if let Some(collector) = collector {
        collector.post(span);
    }
}
