//! The local cluster leaves the host as it found it, however it ends.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use podpath_e2e::host::stdout_of;
use podpath_e2e::sandbox::state::Layout;
use podpath_e2e::wait::eventually_blocking;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_podpath-e2e");

/// A state folder of the test's own, so that no other test's start cleans up for it.
struct State(TempDir);

impl State {
    fn new() -> Result<Self> {
        Ok(Self(tempfile::Builder::new().prefix("podpath state ").tempdir()?))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments).env("PODPATH_STATE_DIR", self.0.path());
        command
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        stdout_of(&arguments.join(" "), self.command(arguments).output()?)
    }

    fn clusters(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.0.path().join("clusters"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect()
    }

    fn footprint(&self) -> Result<Footprint> {
        let dir = self.clusters().pop().context("no cluster")?;
        let layout: Layout = serde_json::from_slice(&std::fs::read(dir.join("layout.json"))?)?;
        let namespaces = layout
            .machines()
            .map(|machine| std::fs::File::open(format!("/proc/{}/ns/net", machine.init_pid)));
        Ok(Footprint { namespaces: namespaces.collect::<Result<_, _>>()?, layout })
    }
}

impl Drop for State {
    fn drop(&mut self) {
        for cluster in self.clusters() {
            let _ = self.command(&["down"]).args(cluster.file_name()).output();
        }
    }
}

/// What a running cluster has on the host.
struct Footprint {
    layout: Layout,
    /// Held open, so that their numbers do not pass to another test's namespaces.
    namespaces: Vec<std::fs::File>,
}

impl Footprint {
    fn processes(&self) -> Result<usize> {
        use std::os::unix::fs::MetadataExt;
        let ours =
            self.namespaces.iter().map(|file| Ok(file.metadata()?.ino())).collect::<Result<Vec<_>>>()?;
        let all = std::fs::read_dir("/proc")?
            .flatten()
            .flat_map(|entry| std::fs::metadata(entry.path().join("ns/net")));
        Ok(all.filter(|namespace| ours.contains(&namespace.ino())).count())
    }

    fn cgroups(&self) -> usize {
        self.layout.nodes.iter().flat_map(|node| &node.cgroups).filter(|group| group.exists()).count()
    }

    fn assert_gone(&self) -> Result<()> {
        assert_eq!((self.processes()?, self.cgroups(), self.layout.dir.exists()), (0, 0, false));
        Ok(())
    }
}

/// What a cluster must never change.
fn host_settings() -> Result<Vec<String>> {
    let files = [
        "sys/kernel/panic",
        "sys/kernel/panic_on_oops",
        "sys/vm/overcommit_memory",
        "sys/kernel/hostname",
        "sys/net/ipv4/ip_forward",
        "self/mountinfo",
        "net/route",
    ];
    let mut settings = files
        .map(|file| std::fs::read_to_string(format!("/proc/{file}")))
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    for path in [
        "/var/lib/kubelet",
        "/var/lib/cni",
        "/var/log/pods",
        "/run/containerd",
        "/run/podpath",
        "/etc/cni",
        "/opt/cni",
    ] {
        settings.push(format!("{path}: {}", std::fs::exists(path)?));
    }
    Ok(settings)
}

#[test]
fn ctrl_c_removes_a_cluster_with_running_pods() -> Result<()> {
    let state = State::new()?;
    let before = host_settings()?;
    let mut demo =
        state.command(&["demo"]).process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut lines = BufReader::new(demo.stdout.take().context("no pipe")?).lines().map_while(Result::ok);
    lines.find(|line| line.contains("passed RunPodSandbox")).context("the demo ran no pod")?;
    let footprint = state.footprint()?;
    assert!(footprint.processes()? > 10 && footprint.cgroups() > 0);
    assert_eq!(host_settings()?, before);

    killpg(Pid::from_raw(demo.id().try_into()?), Signal::SIGINT)?;
    assert!(!demo.wait()?.success());
    footprint.assert_gone()
}

#[test]
fn after_kill_9_nothing_runs_on_and_the_next_start_removes_the_rest() -> Result<()> {
    let state = State::new()?;
    state.run(&["up", "victim", "--nodes=1"])?;
    let footprint = state.footprint()?;
    kill(Pid::from_raw(footprint.layout.keeper_pid), Signal::SIGKILL)?;
    eventually_blocking("its processes have ended", || {
        ensure!(footprint.processes()? == 0);
        Ok(())
    })?;
    assert!(footprint.cgroups() > 0 && footprint.layout.dir.exists());

    state.run(&["up", "next", "--nodes=0"])?;
    footprint.assert_gone()
}

#[test]
fn kept_clusters_run_side_by_side_and_work_as_their_instructions_say() -> Result<()> {
    let state = State::new()?;
    let instructions = [state.run(&["up", "one", "--nodes=1"])?, state.run(&["up", "two", "--nodes=0"])?];
    let in_shell = |instructions: &str, script: &str| {
        let export = instructions.lines().find(|line| line.contains("export ")).context("no export line")?;
        let mut shell = Command::new("sh");
        stdout_of(
            script,
            shell.args(["-c", &format!("{export}; {script}")]).env("HOME", state.0.path()).output()?,
        )
    };
    assert_eq!(in_shell(&instructions[0], "helm list -q && kubectl get nodes -oname")?, "node/node1\n");
    assert_eq!(in_shell(&instructions[1], "kubectl get nodes -oname")?, "");
    assert_eq!(state.run(&["exec", "one", "node1", "--", "hostname"])?, "node1\n");
    assert!(state.run(&["up", "one"]).is_err_and(|error| error.to_string().contains("podpath-e2e down one")));

    assert_eq!(state.run(&["down", "one"])?, "one has stopped\n");
    assert_eq!(state.clusters().len(), 1);
    in_shell(&instructions[1], "kubectl get --raw /readyz").map(drop)
}

#[test]
fn without_root_or_sudo_it_says_so_and_points_to_kind() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    const NOBODY: u32 = 65534;
    let state = State::new()?;
    std::fs::set_permissions(state.0.path(), std::fs::Permissions::from_mode(0o777))?;
    // The build may lie where other users cannot reach it. A process of its own makes the copy, since a
    // file that this one had open for writing could still be open in another test's child.
    stdout_of("cp", Command::new("cp").arg(PROGRAM).arg(state.0.path()).output()?)?;
    let mut command = Command::new(state.0.path().join("podpath-e2e"));
    let output = command
        .arg("demo")
        .env_clear()
        .env("HOME", state.0.path())
        .env("PATH", "/nonexistent")
        .uid(NOBODY)
        .gid(NOBODY)
        .output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success()
            && said.starts_with("error: the local cluster needs root")
            && said.contains("kind"),
        "{said}"
    );
    Ok(())
}
