//! Showing a trace while it is followed.

use std::io::IsTerminal;

use anyhow::Result;
use podpath_objects::text::one_line;

use super::draw;
use super::report::Trace;
use crate::output::{Format, Report, print};
use crate::page::Page;

/// Redraws in a terminal. Elsewhere it tells of each change on standard error, and leaves the output to the result.
pub(super) struct Progress {
    redraws: bool,
    shown: String,
    kubectl_flags: Vec<String>,
}

impl Progress {
    pub(super) fn new(format: Format, kubectl_flags: &[String]) -> Self {
        let redraws = format == Format::Text
            && std::io::stdout().is_terminal()
            && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        Self { redraws, shown: String::new(), kubectl_flags: kubectl_flags.to_vec() }
    }

    pub(super) fn erase(&self) -> Result<()> {
        let lines = self.shown.lines().count();
        if self.redraws && lines > 0 { print(&format!("\x1b[{lines}F\x1b[J")) } else { Ok(()) }
    }

    pub(super) fn show(&mut self, trace: &Trace) -> Result<()> {
        if !self.redraws {
            let stuck = trace.stuck.iter().map(|stuck| format!("; {}", draw::stuck_title(stuck)));
            let line = one_line(&format!(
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
        let mut page = Page::for_stdout().with_kubectl_flags(&self.kubectl_flags);
        trace.write(&mut page);
        self.erase()?;
        // What has scrolled away, or been wrapped by the terminal, could not be erased.
        let height = terminal_size::terminal_size().map_or(24, |(_, height)| height.0.into());
        self.shown = page.text.split_inclusive('\n').take(usize::saturating_sub(height, 1)).collect();
        print(&format!("\x1b[?7l{}\x1b[?7h", self.shown))
    }
}
