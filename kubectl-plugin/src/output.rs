//! Printing what a command found.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use podpath_objects::text::printable;

use crate::cluster::Cluster;
use crate::page::Page;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Svg,
}

/// What a command found.
pub(crate) trait Report: serde::Serialize {
    fn is_well(&self) -> bool;
    fn write(&self, page: &mut Page);
}

impl Format {
    pub(crate) fn print(self, report: &impl Report, cluster: &Cluster) -> Result<bool> {
        if self == Self::Json {
            print(&format!("{}\n", printable(&serde_json::to_string_pretty(report)?)))?;
        } else {
            let mut page = Page::for_stdout().with_kubectl_flags(&cluster.kubectl_flags);
            report.write(&mut page);
            print(&page.text)?;
        }
        Ok(report.is_well())
    }
}

/// A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
