//! The local cluster's command line.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Parser, Subcommand};
use podpath_e2e::cluster::{Cluster, Spec, Stage};
use podpath_e2e::sandbox::state::{self, Layout};
use podpath_e2e::tools::Tools;
use podpath_e2e::{bench, demo, host, kind, registry, sandbox, soak};
use tokio::signal::unix::{SignalKind, signal};

/// A real Kubernetes cluster on this machine, with podpath's stages in it
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take nginx from kubectl to Running through all five stages
    Demo {
        /// Leave the cluster up afterwards, under the name `demo`
        #[arg(long)]
        keep: bool,
    },
    /// Measure our stages beside the stock ones
    Bench {
        /// Run only the benchmarks whose names start with this
        #[arg(default_value = "")]
        name: String,
        /// How many times each side is measured
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        runs: u8,
    },
    /// Keep 50 Deployments changing under faults, and check every write
    Soak {
        #[arg(long, default_value_t = 1)]
        seed: u64,
        #[arg(long, default_value_t = 20)]
        minutes: u16,
        /// Kill none of our processes, to see whether their memory grows
        #[arg(long)]
        no_kills: bool,
        /// Run the workload on the stock stages instead, with no fault, and the shadows beside them
        #[arg(long)]
        shadows: bool,
    },
    /// Test the image and the chart on kind, with the node image in KIND_IMAGE
    TestKind {
        /// Run only this part: whole, alone or ways; or upgrade, which `make test-upgrade` prepares
        part: Option<String>,
    },
    /// Start a cluster and leave it up
    Up {
        #[arg(default_value = "podpath", value_parser = state::check_name)]
        name: String,
        /// How many nodes; with 0 there is no controller manager or stock scheduler either
        #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=16))]
        nodes: u8,
        /// The stages to leave to the stock programs
        #[arg(long, value_delimiter = ',', value_name = "STAGES")]
        stock: Vec<Stage>,
    },
    /// Stop a cluster, and remove what any dead one left
    Down {
        #[arg(default_value = "podpath", value_parser = state::check_name)]
        name: String,
    },
    /// Run a command on one of a cluster's machines
    Exec {
        #[arg(value_parser = state::check_name)]
        name: String,
        /// control-plane, node1, node2, ...
        machine: String,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Install the pinned tools into the cache, and print the folder that holds kubectl and helm
    Tools,
    /// Run a command as root with this user's cache and state folders; cargo runs cluster tests so
    AsRoot {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, required = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    Keeper { name: String, nodes: u8 },
    #[command(hide = true)]
    Init { config: String },
    #[command(hide = true)]
    Enter {
        machine: String,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    Registry { address: SocketAddr, images: PathBuf },
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let starts_cluster = matches!(
        command,
        Command::Demo { .. } | Command::Bench { .. } | Command::Soak { .. } | Command::Up { .. }
    );
    if starts_cluster {
        host::check_root_is_at_hand()?;
        // Before becoming root, so that the cache belongs to the user.
        Tools::ensure()?;
    }
    let needs_root = starts_cluster || matches!(command, Command::Down { .. } | Command::Exec { .. });
    if needs_root && !host::is_root() {
        let program = std::env::current_exe()?.into_os_string();
        host::exec_as_root(&[program].into_iter().chain(std::env::args_os().skip(1)).collect::<Vec<_>>())?;
    }
    match command {
        Command::Demo { keep } => until_interrupted(demo::run(keep))?,
        Command::Bench { name, runs } => until_interrupted(bench::run(&name, runs.into()))?,
        Command::Soak { seed, minutes, shadows: true, .. } => {
            until_interrupted(soak::run_shadows(seed, Duration::from_mins(minutes.into())))?
        }
        Command::Soak { seed, minutes, no_kills, .. } => {
            until_interrupted(soak::run(seed, Duration::from_mins(minutes.into()), !no_kills))?
        }
        // Ctrl-C then ends only the command that runs, and the failure of that deletes the cluster.
        Command::TestKind { part } => until_interrupted(async { kind::run(part.as_deref()) })?,
        Command::Up { name, nodes, stock } => {
            let ours = Stage::ALL.into_iter().filter(|stage| !stock.contains(stage)).collect();
            until_interrupted(async {
                let spec = Spec { name: Some(name), nodes, ours, spans: true, ..Spec::default() };
                let cluster = Cluster::start_reporting(spec, |step| eprintln!("{step}")).await?;
                if nodes > 0 {
                    cluster.serve_spans().await?;
                }
                print!("{}", cluster.keep()?);
                Ok(())
            })?;
        }
        Command::Down { name } => {
            println!("{name} {}", if state::stop(&name)? { "has stopped" } else { "is not running" })
        }
        Command::Exec { name, machine, command } => {
            let layout = Layout::find(&name)?;
            let found = layout.machines().find(|candidate| candidate.name == machine);
            let machine = found.with_context(|| format!("{name} has no machine called {machine}"))?;
            let status = machine.spawn(machine.command(&command)?)?.wait()?;
            return Ok(status
                .code()
                .and_then(|code| u8::try_from(code).ok())
                .map_or(ExitCode::FAILURE, Into::into));
        }
        Command::Tools => println!("{}", Tools::ensure()?.conda().join("bin").display()),
        Command::AsRoot { command } => match host::exec_as_root(&command)? {},
        Command::Keeper { name, nodes } => sandbox::keeper::run(&name, nodes)?,
        Command::Init { config } => sandbox::init::run(&config)?,
        Command::Enter { machine, command } => match sandbox::enter(&machine, &command)? {},
        Command::Registry { address, images } => until_interrupted(registry::serve(address, images))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Ctrl-C drops `work`, and so removes its cluster before the prompt returns.
fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            biased;
            _ = interrupt.recv() => bail!("interrupted"),
            _ = terminate.recv() => bail!("terminated"),
            outcome = work => outcome,
        }
    })
}
