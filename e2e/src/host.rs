//! The machine that the cluster runs on: its folders, and getting root.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

const CACHE_VARIABLE: &str = "PODPATH_CACHE_DIR";
const STATE_VARIABLE: &str = "PODPATH_STATE_DIR";
pub(crate) const USE_KIND: &str =
    "Use a kind cluster (https://kind.sigs.k8s.io) instead; see docs/contributing/local-cluster.md.";

/// Where the tools are kept.
pub(crate) fn cache_dir() -> Result<PathBuf> {
    folder(CACHE_VARIABLE, "XDG_CACHE_HOME", ".cache")
}

/// Where running clusters keep their files.
pub(crate) fn state_dir() -> Result<PathBuf> {
    folder(STATE_VARIABLE, "XDG_STATE_HOME", ".local/state")
}

fn folder(own: &str, xdg: &str, under_home: &str) -> Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = variable(xdg).or_else(|| Some(variable("HOME")?.join(under_home)));
    let path = variable(own).or_else(|| Some(shared?.join("podpath")));
    let path = path.with_context(|| format!("neither {own} nor HOME is set"))?;
    fs::create_dir_all(&path).with_context(|| format!("cannot create {}; set {own}", path.display()))?;
    Ok(path.canonicalize()?)
}

/// The folder that holds the workspace's binaries, this one among them.
pub(crate) fn binaries_dir() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    // Test binaries lie one level further down.
    let folder = program.ancestors().skip(1).take(2).find(|folder| folder.join("podpath-e2e").exists());
    Ok(folder.context("cannot find podpath-e2e; run `cargo build --workspace`")?.to_owned())
}

/// One of the workspace's binaries.
pub fn binary(name: &str) -> Result<PathBuf> {
    let path = binaries_dir()?.join(name);
    ensure!(path.exists(), "{} is not built; run `cargo build --workspace`", path.display());
    Ok(path)
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn check_root_is_at_hand() -> Result<()> {
    let has_sudo = || {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|dir| dir.join("sudo").exists())
    };
    ensure!(is_root() || has_sudo(), "the local cluster needs root, and there is no sudo. {USE_KIND}");
    Ok(())
}

/// Replaces this process with `command`, run as root with the caller's cache and state folders.
pub fn exec_as_root(command: &[OsString]) -> Result<std::convert::Infallible> {
    let (program, arguments) = command.split_first().context("no command was given")?;
    if is_root() {
        let error = Command::new(program).args(arguments).exec();
        return Err(error).with_context(|| format!("cannot run {}", program.display()));
    }
    let own = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PODPATH_"));
    let folders =
        [(CACHE_VARIABLE.into(), cache_dir()?.into()), (STATE_VARIABLE.into(), state_dir()?.into())];
    let assignments = own.chain(folders).map(|(name, value)| [name, value].join("=".as_ref()));
    let error = Command::new("sudo")
        .args(["--prompt", "The local cluster needs root. Password for %p: ", "--", "env"])
        .args(assignments)
        .args(command)
        .exec();
    Err(error).with_context(|| format!("the local cluster needs root, and sudo cannot be run. {USE_KIND}"))
}

/// Gives `path` to the user who ran sudo, if one did.
pub(crate) fn hand_to_caller(path: &Path) -> Result<()> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Ok(std::os::unix::fs::chown(path, id("SUDO_UID"), id("SUDO_GID"))?)
}

/// Writes a file that only its owner can read, and the folders above it. A daemon that reads it meanwhile gets
/// the old content or the new, never a part.
pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let folder = path.parent().context("it is in no folder")?;
        fs::create_dir_all(folder)?;
        let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
        unfinished.write_all(content.as_ref())?;
        anyhow::Ok(unfinished.into_temp_path().persist(path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Takes an exclusive lock on `folder`, held until the file is dropped.
pub fn lock(folder: &Path) -> Result<File> {
    let file = File::open(folder)?;
    file.lock().with_context(|| format!("cannot lock {}", folder.display()))?;
    Ok(file)
}

/// `text` as one word of a POSIX shell.
pub(crate) fn shell_word(text: impl AsRef<Path>) -> String {
    let text = text.as_ref().to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// What a command printed, or an error with its complaint.
pub fn stdout_of(command: &str, output: Output) -> Result<String> {
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{command}` failed ({}): {}", output.status, complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_written_again_stays_whole_for_its_reader() -> Result<()> {
        use std::os::unix::fs::PermissionsExt;

        let folder = tempfile::tempdir()?;
        let path = folder.path().join("new/kubeconfig");
        write_private(&path, "first")?;
        let reader = File::open(&path)?;
        write_private(&path, "second")?;
        assert_eq!([std::io::read_to_string(reader)?, fs::read_to_string(&path)?], ["first", "second"]);
        assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o600);
        Ok(())
    }

    #[test]
    fn a_shell_reads_back_any_path() {
        for path in ["/plain/path-1.0", "/it's a $HOME/`x`"] {
            let output = Command::new("sh").args(["-c", &format!("printf %s {}", shell_word(path))]).output();
            assert_eq!(output.unwrap().stdout, path.as_bytes());
        }
    }
}
