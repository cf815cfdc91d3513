//! Lists what users can depend on, one line for each thing, and compares that with what was released.

mod chart;
mod flags;
mod items;
mod json_keys;
mod metrics;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use self::source::{Workspace, read};

/// Fails if a public item, flag, chart value, metric or JSON key of a release is gone or changed
#[derive(Parser)]
struct Args {
    /// The checkout to read
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,

    /// Where its programs have been built
    #[arg(long, value_name = "DIR")]
    programs: PathBuf,

    /// The list of what is released
    #[arg(long, value_name = "FILE", default_value = "surface/released.txt")]
    released: PathBuf,

    /// Add what is new to the list. This is a step of making a release
    #[arg(long)]
    record: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let workspace = Workspace::read(&args.root)?;
    let mut current = of_source(&workspace)?;
    current.extend(chart::values(&read(&args.root.join("charts/podpath/values.yaml"))?)?);
    for program in &workspace.programs {
        current.extend(flags::of_program(&args.programs, program)?);
    }

    let released: BTreeSet<_> = read(&args.released)?.lines().map(str::to_owned).collect();
    let lost: Vec<_> = released.difference(&current).map(String::as_str).collect();
    ensure!(
        lost.is_empty(),
        "these are released, and are gone or changed. Keep each, as a deprecated alias if need be:\n{}",
        lost.join("\n")
    );
    if args.record {
        let lines: String = current.iter().map(|line| format!("{line}\n")).collect();
        fs::write(&args.released, lines).with_context(|| args.released.display().to_string())?;
    }
    Ok(())
}

fn of_source(workspace: &Workspace) -> Result<BTreeSet<String>> {
    let mut lines = items::public(workspace);
    lines.extend(metrics::names(workspace)?);
    lines.extend(json_keys::keys(workspace));
    Ok(lines)
}
