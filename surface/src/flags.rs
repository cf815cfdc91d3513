//! The programs' commands and flags, as their help shows them.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

pub(crate) fn of_program(folder: &Path, program: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let mut commands = vec![Vec::<String>::new()];
    while let Some(words) = commands.pop() {
        let output = Command::new(folder.join(program)).args(&words).arg("-h").stdin(Stdio::null()).output();
        let help = String::from_utf8(output.with_context(|| format!("cannot run {program}"))?.stdout)?;
        let command = [&[program.to_owned()], &words[..]].concat().join(" ");
        lines.push(format!("command {command}"));
        lines.extend(flags(&help).map(|flag| format!("flag {command} {flag}")));
        for subcommand in subcommands(&help) {
            commands.push([&words[..], &[subcommand.to_owned()]].concat());
        }
    }
    Ok(lines)
}

pub(crate) fn flags(help: &str) -> impl Iterator<Item = &str> {
    let words =
        help.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
    words.filter_map(|word| word.split([',', '[', '=', '.']).next())
}

pub(crate) fn subcommands(help: &str) -> impl Iterator<Item = &str> {
    let section = help.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let names = section.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !matches!(*name, "" | "help"))
}
