//! A trace as text.

use jiff::SignedDuration;
use podpath_objects::text::{count, one_line, some_of};

use super::report::{Path, Trace};
use super::step::{Clock, Source, Step, StepKind, took};
use super::stuck::Stuck;
use crate::findings;
use crate::output::Report;
use crate::page::{Page, Style, fitted};

/// The columns AT and TOOK, with their margins.
const TIMES_WIDTH: usize = 23;
pub(super) const MAX_LABEL: usize = 28;
/// Pauses between two of kubelet's calls that are shorter than this share one line.
const BRIEF: SignedDuration = SignedDuration::from_millis(10);

/// A line of the waterfall, with where its bar starts and ends, from 0 to 1.
pub(super) struct Row<'a> {
    pub step: &'a Step,
    pub label: String,
    pub at: String,
    pub bar: (f64, f64),
}

impl Row<'_> {
    pub(super) fn took(&self) -> String {
        let is_instant = self.step.duration.is_zero() && !self.step.unfinished;
        if is_instant {
            String::new()
        } else {
            took(self.step.duration, self.step.source) + if self.step.unfinished { "…" } else { "" }
        }
    }

    pub(super) fn remark(&self) -> &str {
        self.step.error.as_ref().unwrap_or(&self.step.detail)
    }

    pub(super) fn shade(&self) -> Shade {
        let (style, colour, meaning) = match self.step.kind.clock() {
            _ if self.step.error.is_some() => (Style::Red, "#d1242f", "failed"),
            _ if self.step.kind.is_wait() => (Style::Dim, "#afb8c1", "waiting"),
            Clock::Controllers => (Style::Blue, "#0969da", "controllers and admission"),
            Clock::Scheduler => (Style::Magenta, "#8250df", "scheduler"),
            Clock::Node => (Style::Cyan, "#1b7c83", "on the node"),
            Clock::Observer => (Style::Green, "#1a7f37", "ready"),
        };
        Shade { style, colour, meaning }
    }
}

/// How a bar is coloured in a terminal and in SVG, and what the legend calls that.
#[derive(Clone, Copy)]
pub(super) struct Shade {
    style: Style,
    pub colour: &'static str,
    pub meaning: &'static str,
}

/// With a sentence on the pauses that were left out, if any were.
pub(super) fn rows(path: &Path) -> (Vec<Row<'_>>, Option<String>) {
    let total = path.end().duration_since(path.start()).as_secs_f64().max(1e-6);
    let (brief, shown): (Vec<_>, Vec<_>) = path
        .steps
        .iter()
        .partition(|step| step.kind == StepKind::BetweenSteps && step.duration < BRIEF && !step.unfinished);
    let row = |(indent, step): (&str, _)| {
        let Step { start, duration, label, source, .. } = step as &Step;
        let at = start.duration_since(path.start()).as_secs_f64();
        let text = if *source == Source::Coarse { format!("~{at:.1}") } else { format!("{at:.3}") };
        Row {
            step,
            label: one_line(&format!("{indent}{label}")),
            at: text,
            bar: (at / total, (at + duration.as_secs_f64()) / total),
        }
    };
    let nested = shown
        .into_iter()
        .flat_map(|step| [("", step)].into_iter().chain(step.within.iter().map(|inner| ("  ", inner))));
    let sum = took(brief.iter().map(|step| step.duration).sum(), Source::Span);
    (
        nested.map(row).collect(),
        (!brief.is_empty()).then(|| {
            format!("Not drawn: {} between kubelet's calls, {sum} in all.", count(brief.len(), "pause"))
        }),
    )
}

impl Trace {
    pub(super) fn headline(&self) -> String {
        let revision = self.revision.map(|revision| format!(", revision {revision}")).unwrap_or_default();
        let time = self.pods.first().filter(|_| self.is_timed).map(|path| {
            format!(" {} {}", if self.complete { "in" } else { "after" }, took(self.duration, path.source()))
        });
        format!(
            "{}{revision}: {} of {} ready{}",
            self.object,
            self.ready,
            count(self.wanted, "pod"),
            time.unwrap_or_default()
        )
    }

    pub(super) fn slowest_step(&self) -> Option<String> {
        let path = self.pods.first()?;
        let step = path.slowest()?;
        let share = 100.0 * step.duration.div_duration_f64(path.end().duration_since(path.start()));
        Some(format!("Slowest step: {}, {} ({share:.0}%)", step.label, took(step.duration, step.source)))
    }

    pub(super) fn path_title(&self, path: &Path) -> String {
        let node = if path.node.is_empty() { String::new() } else { format!(" on {}", path.node) };
        format!("{}{}{node}", if self.pods.len() > 1 { "The slowest pod, " } else { "" }, path.name)
    }
}

pub(super) fn stuck_title(stuck: &Stuck) -> String {
    format!("Stuck at {}: {}", some_of(&stuck.objects, 1), stuck.finding.summary)
}

fn waterfall(path: &Path, page: &mut Page) {
    let (rows, brief) = rows(path);
    let longest = rows.iter().map(|row| row.label.chars().count()).max().unwrap_or(0);
    let labels = longest.min(MAX_LABEL).min(page.width().saturating_sub(TIMES_WIDTH + 2));
    let room = page.width().saturating_sub(labels + TIMES_WIDTH + 4);
    let cells = if room < 8 { 0 } else { (room * 2 / 5).clamp(8, 40).max(room.min(24)) };
    let columns =
        |label: &str, at: &str, took: &str| format!("  {} {at:>9} {took:>12}", fitted(label, labels));
    page.row(&[(Style::Dim, &columns("STEP", "AT, s", "TOOK"))]);
    for row in rows {
        let first = ((row.bar.0 * cells as f64) as usize).min(cells.saturating_sub(1));
        let length = (((row.bar.1 - row.bar.0) * cells as f64).round() as usize).min(cells - first);
        let mark = match length {
            0 => "▏".repeat(cells.min(1)),
            _ => if row.step.kind.is_wait() { "░" } else { "█" }.repeat(length),
        };
        let bar = format!("  {:<cells$}", " ".repeat(first) + &mark);
        let remark = one_line(row.remark());
        let style = if row.step.error.is_some() { Style::Red } else { Style::Dim };
        let is_beside = remark.chars().count() + cells + 2 <= room;
        let weight = if Some(row.step) == path.slowest() { Style::Bold } else { Style::Plain };
        let beside = if is_beside { format!("  {remark}") } else { String::new() };
        page.row(&[
            (weight, &columns(&row.label, &row.at, &row.took())),
            (row.shade().style, &bar),
            (style, &beside),
        ]);
        if !is_beside && !remark.is_empty() {
            page.say(6, style, &remark);
        }
    }
    brief.iter().for_each(|brief| page.say(2, Style::Dim, brief));
}

impl Report for Trace {
    fn is_well(&self) -> bool {
        self.stuck.is_empty()
    }

    fn write(&self, page: &mut Page) {
        page.say(0, if self.complete { Style::Green } else { Style::Yellow }, &self.headline());
        self.slowest_step().iter().for_each(|step| page.say(0, Style::Plain, step));
        for stuck in &self.stuck {
            page.row(&[]);
            page.say(0, Style::Red, &stuck_title(stuck));
            findings::write_body(&stuck.finding, page);
        }
        if let Some(waiting) = &self.waits_for {
            page.say(0, Style::Plain, &format!("Under way: {waiting}"));
        }
        if self.pods.len() > 1 {
            page.heading(&format!("All {}", count(self.pods.len(), "pod")));
            let header = ["STEP", "MEDIAN", "WORST", "PODS"].map(String::from).into();
            let steps = self.steps.iter().filter(|step| step.worst.is_positive());
            let rows = steps.map(|it| {
                vec![
                    one_line(&it.label),
                    took(it.median, it.source),
                    took(it.worst, it.source),
                    it.pods.to_string(),
                ]
            });
            page.table(&[header].into_iter().chain(rows).collect::<Vec<_>>());
        }
        if let Some(path) = self.pods.first() {
            page.heading(&self.path_title(path));
            waterfall(path, page);
        }
        page.notes(&self.notes);
    }
}
