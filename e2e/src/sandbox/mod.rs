//! Machines made of namespaces, whose end leaves nothing behind.
//!
//! Each machine is a PID namespace with its own network and mounts. When its first process exits, the
//! kernel ends every other, and the links, rules and mounts go with them. Only cgroups and the state
//! folder remain; the [`keeper`] removes those, or failing that the next start does.

mod cgroups;
pub mod init;
pub mod keeper;
mod machine;
mod rootfs;
pub mod state;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use self::machine::{Machine, enter};
pub use self::rootfs::BINARIES_MOUNT;
pub(crate) use self::rootfs::TOOLS_MOUNT;
use self::state::Layout;
use crate::host;
use crate::wait::eventually_blocking;

/// The machines of one cluster, and the daemons started on them. Dropping it ends them all.
pub struct Sandbox {
    layout: Layout,
    keeper: Child,
    daemons: Mutex<BTreeMap<String, Child>>,
    kept: bool,
}

impl Sandbox {
    /// Makes a control-plane machine and `nodes` others, not yet connected.
    pub fn create(name: Option<&str>, nodes: u8) -> Result<Self> {
        ensure!(host::is_root(), "the local cluster needs root; `make test` asks for it. {}", host::USE_KIND);
        let name = name.map_or_else(|| format!("run-{:08x}", fastrand::u32(..)), str::to_owned);
        let mut keeper = Command::new(host::binary("podpath-e2e")?)
            .args(["keeper", &name, &nodes.to_string()])
            // Out of reach of Ctrl-C, so that it lives to clean up.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut report = String::new();
        BufReader::new(keeper.stdout.take().context("no pipe")?).read_line(&mut report)?;
        match serde_json::from_str(&report).unwrap_or_else(|_| Err("the cluster's keeper died".to_owned())) {
            Ok(layout) => Ok(Self { layout, keeper, daemons: Mutex::default(), kept: false }),
            Err(reason) => keeper.wait().map_err(Into::into).and(Err(anyhow!(reason))),
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Starts `command` on `machine` as the daemon `label`, in place of any earlier one.
    pub fn start(&self, machine: &Machine, label: &str, command: &[impl AsRef<OsStr>]) -> Result<()> {
        self.start_printing_to(None, machine, label, command)
    }

    /// As [`Sandbox::start`], with standard output in `output` instead of the log.
    pub(crate) fn start_printing_to(
        &self,
        output: Option<File>,
        machine: &Machine,
        label: &str,
        command: &[impl AsRef<OsStr>],
    ) -> Result<()> {
        self.kill(label)?;
        let log = File::options().create(true).append(true).open(self.log_path(label))?;
        let mut command = machine.command(command)?;
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output.map_or_else(|| log.try_clone(), Ok)?)
            .stderr(log);
        self.daemons().insert(label.to_owned(), machine.spawn(command)?);
        Ok(())
    }

    /// Ends the daemon as a crash would, if it runs.
    pub fn kill(&self, label: &str) -> Result<()> {
        if let Some(mut daemon) = self.daemons().remove(label) {
            daemon.kill()?;
            daemon.wait()?;
        }
        Ok(())
    }

    /// Sends SIGTERM, and waits for the daemon to exit.
    pub fn terminate(&self, label: &str) -> Result<ExitStatus> {
        self.signal(label, Signal::SIGTERM)?;
        eventually_blocking(&format!("{label} exits"), || self.exit_status(label)?.context("it still runs"))
    }

    pub fn signal(&self, label: &str, signal: Signal) -> Result<()> {
        ensure!(self.exit_status(label)?.is_none(), "{label} has exited");
        Ok(kill(Pid::from_raw(self.pid(label)?.try_into()?), signal)?)
    }

    pub fn pid(&self, label: &str) -> Result<u32> {
        self.with_daemon(label, |daemon| Ok(daemon.id()))
    }

    /// None while the daemon runs.
    pub fn exit_status(&self, label: &str) -> Result<Option<ExitStatus>> {
        self.with_daemon(label, Child::try_wait)
    }

    /// A daemon that has exited by itself, if there is one.
    pub(crate) fn first_exited(&self) -> Option<(String, ExitStatus)> {
        self.daemons().iter_mut().find_map(|(label, daemon)| Some((label.clone(), daemon.try_wait().ok()??)))
    }

    pub fn log_path(&self, label: &str) -> PathBuf {
        self.layout.logs().join(format!("{label}.log"))
    }

    /// All that the daemons of this label have written so far.
    pub fn log(&self, label: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(self.log_path(label))?).into_owned())
    }

    /// Copies the logs and `error` to a folder that outlives the cluster, in place of the same test's last copy.
    pub(crate) fn save_logs(&self, error: &str) -> Result<PathBuf> {
        let failures = host::state_dir()?.join("failures");
        // A test's thread has the test's name.
        let saved = failures.join(std::thread::current().name().unwrap_or("main"));
        if saved.exists() {
            std::fs::remove_dir_all(&saved)?;
        }
        std::fs::create_dir_all(&saved)?;
        [&failures, &saved].into_iter().try_for_each(|folder| host::hand_to_caller(folder))?;
        std::fs::write(saved.join("error.txt"), error)?;
        for log in std::fs::read_dir(self.layout.logs())?.flatten() {
            std::fs::copy(log.path(), saved.join(log.file_name()))?;
        }
        Ok(saved)
    }

    /// Lets everything run on after this process, until [`state::stop`].
    pub fn keep(&mut self) -> Result<()> {
        writeln!(self.keeper.stdin.as_mut().context("no pipe")?, "{}", keeper::KEEP)?;
        self.kept = true;
        Ok(())
    }

    fn with_daemon<T>(
        &self,
        label: &str,
        action: impl FnOnce(&mut Child) -> std::io::Result<T>,
    ) -> Result<T> {
        Ok(action(self.daemons().get_mut(label).with_context(|| format!("{label} was not started"))?)?)
    }

    fn daemons(&self) -> MutexGuard<'_, BTreeMap<String, Child>> {
        self.daemons.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.kept {
            return;
        }
        // A PID namespace cannot end while one of its processes is left unreaped.
        for (_, mut daemon) in std::mem::take(&mut *self.daemons()) {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
        if !self.keeper.wait().is_ok_and(|status| status.success()) {
            eprintln!("{} was not cleaned up; the next start will try again", self.layout.dir.display());
        }
    }
}
