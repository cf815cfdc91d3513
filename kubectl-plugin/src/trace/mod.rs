//! `trace deploy/NAME` and `trace POD`.

mod draw;
mod evidence;
mod follow;
mod gather;
mod layout;
mod report;
mod step;
mod stuck;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use podpath_kit::daemon::parse_duration;
use podpath_kit::object::Kind;

use self::gather::{Facts, Sightings};
use self::report::Trace;
use crate::cluster::{Cluster, named_object};
use crate::page::{Page, plain};
use crate::spans::SpanReader;
use crate::{Format, Report, print};

/// Also enough for the last spans to reach their logs.
const REFRESH: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// deploy/NAME, or a pod's name
    #[arg(value_name = "OBJECT", required = true, num_args = 1..=2)]
    object: Vec<String>,

    /// Keep drawing until every pod is ready
    #[arg(short, long)]
    follow: bool,

    /// Stop following after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "follow")]
    timeout: Option<Duration>,
}

struct Tracer<'a> {
    cluster: &'a Cluster,
    kind: Kind,
    name: String,
    reader: SpanReader,
}

impl Tracer<'_> {
    async fn trace(&mut self, sightings: &RefCell<Sightings>) -> Result<Trace> {
        let facts = Facts::gather(self.cluster, self.kind, &self.name, &mut self.reader).await?;
        let facts = Facts { sightings: sightings.borrow().clone(), ..facts };
        Ok(Trace::of(
            format!("{}/{}", self.kind.name.to_lowercase(), self.name),
            self.cluster.namespace.clone(),
            &facts,
        ))
    }

    async fn follow(&mut self, timeout: Option<Duration>, format: Format) -> Result<Trace> {
        let (cluster, sightings, began) = (self.cluster, RefCell::default(), Instant::now());
        let query = match self.kind {
            Kind::POD => ("fieldSelector", format!("metadata.name={}", self.name)),
            _ => ("labelSelector", gather::selector(&cluster.get(self.kind, &self.name).await?)),
        };
        let mut progress = Progress::new(format);
        let redraw = async {
            let mut was_complete = false;
            loop {
                let started = Instant::now();
                let trace = self.trace(&sightings).await?;
                if (trace.complete && was_complete)
                    || timeout.is_some_and(|timeout| began.elapsed() >= timeout)
                {
                    return progress.erase().map(|()| trace);
                }
                was_complete = trace.complete;
                progress.show(&trace)?;
                // A large rollout is asked about less often.
                tokio::time::sleep(REFRESH.max(started.elapsed() * 4)).await;
            }
        };
        tokio::select! {
            never = follow::watch(cluster, (query.0, &query.1), &sightings) => match never {},
            trace = redraw => trace,
        }
    }
}

/// Redraws in a terminal. Elsewhere it tells of each change on standard error, and leaves the output to the result.
struct Progress {
    redraws: bool,
    shown: String,
}

impl Progress {
    fn new(format: Format) -> Self {
        let redraws = format == Format::Text
            && std::io::stdout().is_terminal()
            && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        Self { redraws, shown: String::new() }
    }

    fn erase(&self) -> Result<()> {
        let lines = self.shown.lines().count();
        if self.redraws && lines > 0 { print(&format!("\x1b[{lines}F\x1b[J")) } else { Ok(()) }
    }

    fn show(&mut self, trace: &Trace) -> Result<()> {
        if !self.redraws {
            let stuck = trace.stuck.iter().map(|stuck| format!("; {}", draw::stuck_title(stuck)));
            let line = plain(&format!(
                "{}: {} of {} ready{}",
                trace.object,
                trace.ready,
                trace.wanted,
                stuck.collect::<String>()
            ));
            if line != self.shown {
                eprintln!("{line}");
            }
            self.shown = line;
            return Ok(());
        }
        let mut page = Page::for_stdout();
        trace.write(&mut page);
        self.erase()?;
        // What has scrolled away, or been wrapped by the terminal, could not be erased.
        let height = terminal_size::terminal_size().map_or(24, |(_, height)| height.0.into());
        self.shown = page.text.split_inclusive('\n').take(usize::saturating_sub(height, 1)).collect();
        print(&format!("\x1b[?7l{}\x1b[?7h", self.shown))
    }
}

pub async fn run(args: &Args, cluster: &Cluster, format: Format) -> Result<bool> {
    let (kind, name) = named_object(&args.object)?;
    let mut tracer = Tracer { cluster, kind, name, reader: SpanReader::default() };
    let trace = if args.follow {
        tracer.follow(args.timeout, format).await?
    } else {
        tracer.trace(&RefCell::default()).await?
    };
    let is_well = if format == Format::Svg {
        print(&trace.to_svg()).map(|()| trace.is_well())
    } else {
        format.print(&trace)
    };
    Ok(is_well? && (trace.complete || !args.follow))
}
