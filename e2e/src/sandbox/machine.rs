//! Running things on a machine.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sched::{CloneFlags, setns};
use serde::{Deserialize, Serialize};

use super::{BINARIES_MOUNT, TOOLS_MOUNT, cgroups};
use crate::host;
use crate::host::stdout_of;

/// The control plane or a node.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Machine {
    pub name: String,
    /// As the host sees it.
    pub init_pid: u32,
    pub cgroups: Vec<PathBuf>,
}

impl Machine {
    /// Where the host finds the machine's file `path`.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.init_pid).into()
    }

    /// A command that enters the machine and runs `words`. Start it with [`Machine::spawn`].
    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Result<Command> {
        let mut command = Command::new(host::binary("podpath-e2e")?);
        command.arg("enter").arg(serde_json::to_string(self)?).arg("--").args(words);
        command
            .env_clear()
            .env("PATH", format!("/usr/sbin:/usr/bin:/sbin:/bin:{TOOLS_MOUNT}/bin:{BINARIES_MOUNT}"));
        Ok(command)
    }

    /// Starts `command` in the machine's PID namespace, so that it cannot outlive the machine.
    pub fn spawn(&self, mut command: Command) -> Result<Child> {
        self.in_namespace("pid", || Ok(command.spawn()?))
    }

    /// Runs `words` on the machine, and returns what it printed.
    pub fn run(&self, words: &[impl AsRef<OsStr>]) -> Result<String> {
        self.run_with_input(words, "")
    }

    pub(crate) fn run_with_input(&self, words: &[impl AsRef<OsStr>], input: &str) -> Result<String> {
        let mut command = self.command(words)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn(command)?;
        let written = child.stdin.take().context("no pipe")?.write_all(input.as_bytes());
        let words = words.iter().map(|word| word.as_ref().to_string_lossy()).collect::<Vec<_>>();
        let output = stdout_of(&words.join(" "), child.wait_with_output()?)?;
        written.map(|()| output).map_err(Into::into)
    }

    /// Runs `work` on a thread in the machine's network. Sockets that it makes stay there.
    pub fn in_network<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.in_namespace("net", work)
    }

    /// Runs `work` on a thread that sees the machine's files and network, and whose children are its processes.
    /// That thread can start no other.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            nix::sched::unshare(CloneFlags::CLONE_FS)?;
            for namespace in ["pid", "net", "mnt"].map(|kind| self.namespace(kind)) {
                setns(namespace?, CloneFlags::empty())?;
            }
            work()
        })
    }

    /// The body of a plain HTTP reply from the machine's loopback; an error unless its status is 200.
    pub fn http_get(&self, port: u16, path: &str) -> Result<String> {
        let mut stream = self.in_network(|| Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?))?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").context("not an HTTP reply")?;
        ensure!(head.split(' ').nth(1) == Some("200"), "{}: {body}", head.lines().next().unwrap_or_default());
        Ok(body.to_owned())
    }

    fn in_namespace<T: Send>(&self, kind: &str, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            setns(self.namespace(kind)?, CloneFlags::empty())?;
            work()
        })
    }

    fn namespace(&self, kind: &str) -> Result<File> {
        File::open(format!("/proc/{}/ns/{kind}", self.init_pid))
            .with_context(|| format!("{} is gone", self.name))
    }
}

/// Joins the machine, and replaces this process with `words`. It must have no other thread.
pub fn enter(machine: &str, words: &[OsString]) -> Result<std::convert::Infallible> {
    let machine: Machine = serde_json::from_str(machine)?;
    let (program, arguments) = words.split_first().context("no command was given")?;
    let namespaces = ["cgroup", "ipc", "uts", "net", "mnt"].map(|kind| machine.namespace(kind));
    machine.cgroups.iter().try_for_each(|group| cgroups::join(group))?;
    for namespace in namespaces {
        setns(namespace?, CloneFlags::empty())?;
    }
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    Err(Command::new(program).args(arguments).exec())
        .with_context(|| format!("cannot run {}", program.display()))
}

/// Namespaces belong to threads, so work that changes them gets a thread that ends with it.
pub(super) fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| scope.spawn(work).join()).map_err(|_| anyhow!("a thread panicked"))?
}
