//! Handing one node back to the other network that it has a config for. This runs on that node.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub(crate) const FILE: &str = "00-podpath.conflist";
/// The exit code on a node that would have no network without ours.
pub(crate) const NO_OTHER_NETWORK: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the container runtime looks for network configs
    folder: PathBuf,

    /// Delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    match leave(&args.folder, args.dry_run) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(NO_OTHER_NETWORK),
        Err(error) => {
            eprintln!("cannot remove {FILE}: {error}");
            ExitCode::FAILURE
        }
    }
}

/// False if ours is the only network. The plugin's binary stays, since running pods need it to end.
fn leave(folder: &Path, is_dry_run: bool) -> io::Result<bool> {
    let mut has_another = false;
    for entry in folder.read_dir()? {
        has_another |= is_another_network(&entry?.file_name().to_string_lossy());
    }
    let ours = folder.join(FILE);
    if !has_another || is_dry_run {
        return Ok(has_another || !ours.exists());
    }
    match std::fs::remove_file(ours) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(true),
    }
}

/// Multus only passes calls on to the next config.
fn is_another_network(file: &str) -> bool {
    let is_config = [".conf", ".conflist", ".json"].iter().any(|ending| file.ends_with(ending));
    is_config && file != FILE && !file.contains("multus")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_config_goes_only_where_another_network_takes_its_place() -> io::Result<()> {
        for (files, is_dry_run, can_leave, ours_stays) in [
            (&[FILE, "10-flannel.conflist"][..], false, true, false),
            (&[FILE, "10-flannel.conflist"], true, true, true),
            (&[FILE], false, false, true),
            (&[FILE], true, false, true),
            (&[FILE, "00-multus.conf", "10-old.conflist.bak"], false, false, true),
            (&["10-bridge.conf"], false, true, false),
            (&[], false, true, false),
        ] {
            let folder = tempfile::tempdir()?;
            for file in files {
                std::fs::write(folder.path().join(file), "{}")?;
            }
            assert_eq!(leave(folder.path(), is_dry_run)?, can_leave, "{files:?}");
            assert_eq!(folder.path().join(FILE).exists(), ours_stays, "{files:?}");
        }
        Ok(())
    }
}
