//! Printing what a command found.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use podpath_objects::text::printable;

use crate::cluster::Cluster;
use crate::page::{Page, Style};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Svg,
}

/// A command's exit code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// All that was asked about was judged, and is well.
    Well = 0,
    Wrong = 1,
    NotJudged = 2,
}

impl From<bool> for Verdict {
    fn from(is_well: bool) -> Self {
        if is_well { Self::Well } else { Self::Wrong }
    }
}

/// What a command found.
pub(crate) trait Report: serde::Serialize {
    /// Whether nothing is wrong with what was judged.
    fn is_well(&self) -> bool;

    /// What was asked about, and could not be judged. It is printed first, so `write` leaves it out.
    fn not_judged(&self) -> Vec<String> {
        Vec::new()
    }

    fn verdict(&self) -> Verdict {
        match Verdict::from(self.is_well()) {
            Verdict::Well if !self.not_judged().is_empty() => Verdict::NotJudged,
            verdict => verdict,
        }
    }

    fn write(&self, page: &mut Page);
}

impl Format {
    pub(crate) fn print(self, report: &impl Report, cluster: &Cluster) -> Result<Verdict> {
        if self == Self::Json {
            print(&format!("{}\n", printable(&serde_json::to_string_pretty(report)?)))?;
        } else {
            let mut page = Page::for_stdout().with_kubectl_flags(&cluster.kubectl_flags);
            for what in report.not_judged() {
                page.say(0, Style::Yellow, &format!("Not judged: {what}"));
            }
            report.write(&mut page);
            print(&page.text)?;
        }
        Ok(report.verdict())
    }
}

/// A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
