//! Putting the shim under kubelet on a kubeadm or kind node, and taking it out again.
//!
//! Each step first looks at how things stand, so either command may be repeated, or cut off and run again.

mod changes;
mod environment;
mod kubelet;
mod systemd;

use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sched::{CloneFlags, setns};
use podpath_objects::duration::parse_duration;

use self::changes::{Changes, delete, text_or_empty};
use self::systemd::{BINARY, CONFIG, SERVICE_UNIT, SOCKET, SOCKET_UNIT, systemctl, unit_path};
use crate::config::{self, Config};
use crate::runtime::Runtime;
use crate::upstream::Upstream;

pub const RUNTIME_SOCKET: &str = "/run/containerd/containerd.sock";
const FLAG: &str = "--container-runtime-endpoint=unix:///run/podpath/cri.sock";
const LOCK: &str = "/run/podpath-cri-shim.lock";

#[derive(clap::Args)]
pub struct NodeArgs {
    /// Act on the node from a privileged pod with hostPID
    #[arg(long)]
    enter_host: bool,

    /// How long the shim, and then kubelet, may take to become healthy
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "60s")]
    timeout: Duration,
}

#[derive(clap::Args)]
pub struct InstallArgs {
    /// The runtime's socket, which kubelet must be using now
    #[arg(long, value_name = "SOCKET", value_parser = socket_path, default_value = RUNTIME_SOCKET)]
    runtime: PathBuf,

    /// Copy this to /etc/podpath/cri-shim.yaml [default: keep what is there]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Where the shim serves /healthz, /readyz and /metrics [default: no admin port]
    #[arg(long, value_name = "IP:PORT")]
    admin_address: Option<SocketAddr>,

    #[command(flatten)]
    node: NodeArgs,
}

/// kubelet's own flag is a `unix://` URL, so people paste those.
pub fn socket_path(text: &str) -> io::Result<PathBuf> {
    std::path::absolute(text.strip_prefix("unix://").unwrap_or(text))
}

pub fn install(args: &InstallArgs) -> Result<()> {
    // These two are the caller's files, so they are read before entering the host.
    let binary = fs::read("/proc/self/exe").context("cannot read this program")?;
    let config = args.config.as_deref().map(read_valid_config).transpose()?;
    let service = systemd::service_unit(&args.runtime, args.admin_address)?;
    let _lock = enter(&args.node)?;
    let timeout = args.node.timeout;

    let flag_file = kubelet::flag_file()?;
    let flags = text_or_empty(&flag_file)?;
    let was_switched = flags.contains(FLAG);
    ensure!(!is_same(&args.runtime, SOCKET.as_ref()), "--runtime names the shim's own socket");
    let runtime =
        runtime_at(&args.runtime).with_context(|| format!("--runtime {}", args.runtime.display()))?;
    // kubelet chooses its source of statistics by the name of CRI-O's socket, which the shim would hide.
    ensure!(
        runtime.starts_with("containerd "),
        "--runtime answers as {runtime}, and the shim needs containerd"
    );
    if !was_switched {
        let kubelet = kubelet::until_healthy(timeout)
            .context("kubelet is unhealthy as it is, so nothing was changed")?;
        let uses = kubelet.runtime.display();
        ensure!(is_same(&kubelet.runtime, &args.runtime), "kubelet uses {uses}; give that as --runtime");
        ensure!(
            kubelet.image_service.is_none(),
            "kubelet has an image service endpoint, which would bypass the shim"
        );
    }
    let switched =
        match environment::with_flag(&flags, FLAG).with_context(|| flag_file.display().to_string())? {
            Some(switched) => switched,
            None => {
                let hidden = !was_switched && kubelet::has_other_extra_arguments()?;
                ensure!(!hidden, "KUBELET_EXTRA_ARGS is set outside {}; move it there", flag_file.display());
                environment::with_variable(&environment::without_flag(&flags, FLAG), FLAG)
            }
        };

    let mut changes = Changes::default();
    let mut has_edited_a_unit = false;
    let mut switch = || {
        let config = config.clone().map_or_else(|| text_or_empty(CONFIG.as_ref()).map(Into::into), Ok)?;
        changes.write(CONFIG, &config, 0o644)?;
        let mut restart = changes.write(BINARY, &binary, 0o755)?;
        for (unit, text) in [(SERVICE_UNIT, &service), (SOCKET_UNIT, &systemd::socket_unit())] {
            let present = text_or_empty(unit_path(unit).as_ref())?;
            if !present.is_empty() && present != *text {
                has_edited_a_unit = true;
                systemd::note_edit()?;
            }
            restart |= changes.write(unit_path(unit), text.as_bytes(), 0o644)?;
        }
        start_shim(restart, timeout)?;
        println!("the shim serves {runtime} at {SOCKET}");
        changes.write(&flag_file, switched.as_bytes(), 0o644)?;
        if kubelet::Running::find().is_ok_and(is_on_shim) {
            return kubelet::until_healthy(timeout).map(drop);
        }
        ensure!(is_on_shim(kubelet::restart(timeout)?), "a later flag overrides KUBELET_EXTRA_ARGS");
        Ok(())
    };
    let Err(error) = switch() else {
        println!("kubelet is healthy on the shim");
        return Ok(());
    };
    eprintln!("going back, since: {error:#}");
    let back_on_old_shim = || start_shim(true, timeout).and_then(|()| kubelet::until_healthy(timeout));
    let noted = if has_edited_a_unit { systemd::note_edit() } else { Ok(()) };
    let undone = noted.and(changes.undo());
    if undone.is_ok() && was_switched && back_on_old_shim().is_ok() {
        return Err(error.context("the earlier shim is back, since this one did not come up"));
    }
    match remove(&flag_file, timeout) {
        Ok(()) => Err(error.context("kubelet is back on its runtime, since the switch failed")),
        Err(worse) => Err(anyhow!("the switch failed ({error:#}), and so did going back: {worse:#}")),
    }
}

pub fn uninstall(args: &NodeArgs) -> Result<()> {
    let _lock = enter(args)?;
    // A node that could never take the shim has nothing to undo.
    if !Path::new(&unit_path(SOCKET_UNIT)).exists() && kubelet::flag_file().is_err() {
        println!("the shim is not installed");
        return Ok(());
    }
    let flag_file = kubelet::flag_file()?;
    let flags = text_or_empty(&flag_file)?;
    let Err(error) = remove(&flag_file, args.timeout) else {
        println!("kubelet is on its runtime, and the shim is gone");
        return Ok(());
    };
    if flags.contains(FLAG) && runtime_at(SOCKET.as_ref()).is_ok() {
        Changes::default().write(&flag_file, flags.as_bytes(), 0o644)?;
        kubelet::restart(args.timeout).with_context(|| format!("{error:#}; and back on the shim"))?;
        return Err(error.context("kubelet is back on the shim, since it was unhealthy without"));
    }
    Err(error)
}

/// kubelet first, and the shim only once nothing uses it. The config and the audit log stay.
fn remove(flag_file: &Path, timeout: Duration) -> Result<()> {
    let flags = text_or_empty(flag_file)?;
    let had_flag = flags.contains(FLAG);
    if had_flag {
        Changes::default().write(flag_file, environment::without_flag(&flags, FLAG).as_bytes(), 0o644)?;
    }
    if had_flag || kubelet::Running::find().map_or(true, is_on_shim) {
        ensure!(!is_on_shim(kubelet::restart(timeout)?), "kubelet's own configuration names {SOCKET}");
    }
    let had_units = [SOCKET_UNIT, SERVICE_UNIT].iter().any(|unit| Path::new(&unit_path(unit)).exists());
    // These fail for a unit whose file is gone, or that was never started.
    let _ = systemctl(&["disable", "--no-reload", SOCKET_UNIT]);
    let _ = systemctl(&["stop", SOCKET_UNIT, SERVICE_UNIT]);
    for path in systemd::wants_links().into_iter().chain([
        unit_path(SOCKET_UNIT),
        unit_path(SERVICE_UNIT),
        BINARY.to_owned(),
    ]) {
        delete(path.as_ref())?;
    }
    if had_units { systemd::reload() } else { Ok(()) }
}

fn start_shim(restart: bool, timeout: Duration) -> Result<()> {
    systemd::load_units()?;
    systemctl(&["start", SOCKET_UNIT])?;
    systemctl(&[if restart { "restart" } else { "start" }, SERVICE_UNIT])?;
    let answer = retry(timeout, || runtime_at(SOCKET.as_ref()));
    answer.map(drop).with_context(|| format!("the shim does not answer; see `journalctl -u {SERVICE_UNIT}`"))
}

/// The name and version of the runtime that answers at `socket`.
fn runtime_at(socket: &Path) -> Result<String> {
    let runtime = Runtime(Arc::new(Upstream::new(socket.to_owned())));
    let ask = async { tokio::time::timeout(Duration::from_secs(5), runtime.version()).await };
    let answer = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(ask);
    let version =
        answer.context("no answer within 5 s")?.map_err(|status| anyhow!("{}", status.message()))?;
    Ok(format!("{} {}", version.runtime_name, version.runtime_version))
}

/// Enters the host if asked to, and waits for any other install there to end.
fn enter(args: &NodeArgs) -> Result<File> {
    ensure!(nix::unistd::geteuid().is_root(), "this needs root");
    if args.enter_host {
        let open = |kind| File::open(format!("/proc/1/ns/{kind}"));
        let join = |namespace: io::Result<File>| anyhow::Ok(setns(namespace?, CloneFlags::empty())?);
        [open("net"), open("mnt")]
            .into_iter()
            .try_for_each(join)
            .context("--enter-host needs a privileged pod with hostPID")?;
    }
    let lock = File::create(LOCK).and_then(|lock| lock.lock().map(|()| lock));
    lock.with_context(|| format!("cannot lock {LOCK}"))
}

fn read_valid_config(path: &Path) -> Result<Vec<u8>> {
    let content = config::read(path).and_then(|content| {
        ensure!(!content.is_empty(), "the file is empty; write {{}} for the defaults");
        Config::parse(&content).map(|_| content)
    });
    content.with_context(|| format!("--config {}", path.display()))
}

fn is_on_shim(kubelet: kubelet::Running) -> bool {
    is_same(&kubelet.runtime, SOCKET.as_ref())
}

/// `/var/run` is a link to `/run`.
fn is_same(one: &Path, other: &Path) -> bool {
    one == other
        || fs::canonicalize(one).is_ok_and(|one| fs::canonicalize(other).is_ok_and(|other| one == other))
}

fn retry<T>(timeout: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < timeout => std::thread::sleep(Duration::from_millis(200)),
            outcome => return outcome,
        }
    }
}
