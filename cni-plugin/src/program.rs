//! Running other programs.

use std::io::{Error, ErrorKind, Result, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

/// The first file called `name` in the colon-separated `folders`.
pub(crate) fn find_in(folders: &str, name: &str) -> Option<PathBuf> {
    let folders = folders.split(':').filter(|folder| !folder.is_empty());
    folders.map(|folder| PathBuf::from(folder).join(name)).find(|path| path.is_file())
}

/// A system tool. Runtimes often run plugins with no `sbin` in their PATH.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    find_in(&format!("{}:/usr/sbin:/sbin:/usr/bin", std::env::var("PATH").unwrap_or_default()), name)
}

pub(crate) fn output(command: &mut Command, input: &str) -> Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // A program that stops reading says why in its output.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    child.wait_with_output()
}

/// Runs a system tool, and returns what it printed.
pub fn run_tool(name: &str, arguments: &[&str], input: &str) -> Result<String> {
    let path = find_tool(name)
        .ok_or_else(|| Error::new(ErrorKind::Unsupported, format!("{name} is not installed")))?;
    let output = output(Command::new(path).args(arguments), input)?;
    if !output.status.success() {
        return Err(Error::other(format!("{name}: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
