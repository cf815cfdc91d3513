//! `--follow`: redrawing a trace until every pod is ready, or none will be.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::events::Followed;
use super::gather::Target;
use super::live::Live;
use super::progress::Progress;
use super::report::Trace;
use crate::diagnosis::Related;
use crate::output::Format;
use crate::spans::SpanReader;

/// Unfinished steps grow, so the picture is redrawn this often. It is also enough for the last spans to reach their logs.
const REFRESH: Duration = Duration::from_millis(500);
/// Logs have no watch. They are read at each redraw after a change, and this often while nothing changes.
const QUIET_READ: Duration = Duration::from_secs(5);

pub(super) async fn follow(target: &Target<'_>, timeout: Option<Duration>, format: Format) -> Result<Trace> {
    let began = Instant::now();
    let mut live = Live::start(target).await?;
    let mut progress = Progress::new(format, &target.cluster.kubectl_flags);
    let mut reader = SpanReader::default();
    let mut complaint = None;
    let mut next_read = began;
    let mut was_complete = false;
    let mut has_ever_changed = false;
    let mut related = Related::default();
    let mut related_since = began;
    loop {
        let started = Instant::now();
        let is_late = timeout.is_some_and(|timeout| began.elapsed() >= timeout);
        let mut has_changed = false;
        // If nothing has changed since the first look, the Events that were listed for it still serve.
        let is_last = (was_complete || is_late) && has_ever_changed;
        if live.events.as_ref().is_ok_and(|events| events.is_stale(is_last)) {
            live.events = watch_during(&mut live, &mut has_changed, Followed::start(target)).await?;
        }
        let mut facts = live.facts(target)?;
        if started >= next_read || was_complete || is_late {
            complaint =
                watch_during(&mut live, &mut has_changed, target.read_spans(&facts, &mut reader)).await?;
            next_read = started + QUIET_READ;
        }
        facts.notes.extend(complaint.clone());

        if related_since.elapsed() >= QUIET_READ || is_late {
            related = Related::default();
            related_since = started;
        }
        let diagnosing = target.diagnose(&mut facts, &mut related);
        let diagnosis = watch_during(&mut live, &mut has_changed, diagnosing).await??;
        let has_failed = facts.has_failed;

        let trace = target.draw(facts, &reader, diagnosis);
        if is_late || has_failed || (trace.complete && was_complete) {
            progress.erase()?;
            return Ok(trace);
        }
        was_complete = trace.complete;
        progress.show(&trace)?;

        // A large rollout is drawn less often.
        let pause = REFRESH.max(started.elapsed() * 4);
        watch_during(&mut live, &mut has_changed, sleep(pause)).await?;
        if has_changed {
            next_read = started;
            has_ever_changed = true;
        }
    }
}

/// Keeps the watches going during `work`, so that each change is timed as it comes.
async fn watch_during<T>(
    live: &mut Live,
    has_changed: &mut bool,
    work: impl Future<Output = T>,
) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            outcome = &mut work => return Ok(outcome),
            changed = live.changed() => changed?,
        }
        *has_changed = true;
    }
}
