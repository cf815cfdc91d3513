//! The process that makes a sandbox's machines, and removes them when its owner is gone.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

use super::Machine;
use super::cgroups::Plan;
use super::init::{Config, READY};
use super::machine::on_own_thread;
use super::state::{self, Layout};
use crate::host;
use crate::sandbox::state::APISERVER_PORT;
use crate::tools::Tools;

/// The line on standard input after which the sandbox outlives its owner.
pub(super) const KEEP: &str = "keep";

/// Reports the sandbox, or why there is none, as one JSON line. Then waits for the end of standard input,
/// which comes however the owner dies, or for a signal.
pub fn run(name: &str, nodes: u8) -> Result<()> {
    let stop = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    stop.thread_block()?;
    let report = |outcome: Result<Layout>| {
        let outcome = outcome.map_err(|error| format!("{error:#}"));
        serde_json::to_string(&outcome).is_ok_and(|line| writeln!(std::io::stdout(), "{line}").is_ok())
            && outcome.is_ok()
    };
    let (dir, _lock) = match state::claim(name) {
        Ok(claimed) => claimed,
        Err(error) => {
            report(Err(error));
            return Ok(());
        }
    };
    let mut inits = Vec::new();
    if report(build(name, &dir, nodes, &mut inits)) {
        thread::spawn(|| {
            if !std::io::stdin().lines().map_while(Result::ok).any(|line| line == KEEP) {
                let _ = kill(Pid::this(), Signal::SIGTERM);
            }
        });
        stop.wait()?;
    }
    for init in &mut inits {
        init.kill()?;
    }
    // An init lingers until the machine's daemons are reaped, and in some containers nobody reaps orphans.
    let deadline = Instant::now() + Duration::from_secs(10);
    while inits.iter_mut().any(|init| matches!(init.try_wait(), Ok(None))) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
    state::remove(&dir)
}

fn build(name: &str, dir: &Path, nodes: u8, inits: &mut Vec<Child>) -> Result<Layout> {
    let unique = format!("podpath-{name}-{:08x}", fastrand::u32(..));
    let plans =
        (1..=nodes).map(|number| Plan::new(&format!("{unique}-node{number}"))).collect::<Result<Vec<_>>>()?;
    state::note_cgroups(dir, &plans.iter().flat_map(Plan::groups).collect::<Vec<_>>())?;

    let control =
        boot("control-plane".to_owned(), &Config::ControlPlane { memory: dir.join("etcd") }, inits)?;
    let tools = Tools::ensure()?;
    let mut machines = Vec::new();
    for (number, cgroups) in (1..).zip(plans) {
        let name = format!("node{number}");
        let root = dir.join(&name);
        let binaries = host::binaries_dir()?;
        let usr = tools.debian().join("usr");
        let tools = tools.conda();
        machines.push(boot(
            name.clone(),
            &Config::Node { name, root, usr, tools, binaries, cgroups },
            inits,
        )?);
    }
    let layout = Layout {
        name: name.to_owned(),
        dir: dir.to_owned(),
        keeper_pid: Pid::this().as_raw(),
        apiserver_port: forward_to_apiserver(control.clone())?,
        control,
        nodes: machines,
    };
    layout.save()?;
    Ok(layout)
}

fn boot(name: String, config: &Config, inits: &mut Vec<Child>) -> Result<Machine> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("init").arg(serde_json::to_string(config)?).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut init = on_own_thread(|| {
        unshare(CloneFlags::CLONE_NEWPID)
            .with_context(|| format!("cannot make namespaces here. {}", host::USE_KIND))?;
        Ok(command.spawn()?)
    })?;
    let init_pid = init.id();
    let output = init.stdout.take();
    inits.push(init);
    let mut report = String::new();
    BufReader::new(output.context("no pipe")?).read_line(&mut report)?;
    ensure!(report.trim() == READY, "cannot set up {name}: {}. {}", report.trim(), host::USE_KIND);
    let cgroups = match config {
        Config::ControlPlane { .. } => Vec::new(),
        Config::Node { cgroups, .. } => cgroups.homes(),
    };
    Ok(Machine { name, init_pid, cgroups })
}

/// Lets kubectl in the user's own shell reach the apiserver, through a free port on the host's loopback.
fn forward_to_apiserver(control: Machine) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        control.in_network(|| {
            for outer in listener.incoming().flatten() {
                thread::spawn(move || {
                    splice(&outer, &TcpStream::connect((Ipv4Addr::LOCALHOST, APISERVER_PORT))?)
                });
            }
            Ok(())
        })
    });
    Ok(port)
}

fn splice(one: &TcpStream, other: &TcpStream) -> std::io::Result<()> {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true).and_then(|()| std::io::copy(&mut from, &mut to));
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(one, other));
        copy(other, one)
    })
}
