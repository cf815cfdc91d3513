//! The command line, and what it starts.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use podpath_client::api::{ClientArgs, load_kubeconfig};
use podpath_client::lease::{LeaseArgs, lead};
use podpath_daemon::shadow::ShadowArgs;
use podpath_daemon::{CancellationToken, Daemon, DaemonArgs};
use podpath_objects::names::SCHEDULER;
use podpath_scheduler_core::config::Config;
use podpath_scheduler_core::model::PodGroup;
use podpath_span_export::SpanArgs;

use crate::arbiter::{Arbiter, ArbiterArgs};
use crate::run::Scheduler;
use crate::shadow;

/// Schedules the pods whose schedulerName is rust-scheduler
#[derive(Parser)]
#[command(name = SCHEDULER, version)]
struct Args {
    /// A KubeSchedulerConfiguration (v1). Flags that are given win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Allow the configuration to name the profile default-scheduler or the Lease kube-scheduler
    #[arg(long)]
    replace_default_scheduler: bool,

    /// Print the PodGroup CustomResourceDefinition, and exit
    #[arg(long)]
    print_crd: bool,

    #[command(flatten)]
    arbiter: ArbiterArgs,

    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    lease: LeaseArgs,
    #[command(flatten)]
    daemon: DaemonArgs,
    #[command(flatten)]
    spans: SpanArgs,
    #[command(flatten)]
    shadow: ShadowArgs,
}

impl Args {
    /// Reads the file, and takes from it what the command line left unsaid.
    fn configure(&mut self, given: &ArgMatches) -> Result<Config> {
        let Some(path) = &self.config else { return Ok(Config::default()) };
        let read = || {
            let config = Config::load(path)?;
            if !self.replace_default_scheduler && !self.shadow.shadow {
                config.check_leaves_stock_alone()?;
            }
            anyhow::Ok(config)
        };
        let config = read().with_context(|| format!("--config {}", path.display()))?;
        let election = config.election.clone();
        macro_rules! fill {
            ($($flag:ident = $value:expr;)*) => {$(
                if let Some(value) = $value && given.value_source(stringify!($flag)) != Some(ValueSource::CommandLine) {
                    self.lease.$flag = value;
                }
            )*};
        }
        fill! {
            leader_elect = election.leader_elect;
            leader_elect_resource_namespace = election.resource_namespace;
            leader_elect_lease_duration = election.lease_duration;
            leader_elect_renew_deadline = election.renew_deadline;
            leader_elect_retry_period = election.retry_period;
        }
        self.client.kubeconfig = self.client.kubeconfig.take().or(config.kubeconfig.clone());
        Ok(config)
    }
}

pub fn main() -> ExitCode {
    let given = Args::command().get_matches();
    let mut args = Args::from_arg_matches(&given).unwrap_or_else(|error| error.exit());
    if args.print_crd {
        return writeln!(std::io::stdout(), "{:#}", PodGroup::definition())
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    podpath_daemon::run(&args.daemon.clone(), async |daemon| {
        let config = args.configure(&given)?;
        args.spans.start(&daemon.metrics)?;
        let client = args.client.connect(SCHEDULER, &daemon.metrics).await?;
        if args.shadow.shadow {
            let comparing = shadow::run(config, args.shadow.shadow_patience, &client, &daemon);
            daemon.shutdown.run_until_cancelled(comparing).await;
            return Ok(());
        }
        // The term outlasts the signal, until the writes that are under way have ended.
        let leading = Daemon { shutdown: CancellationToken::new(), ..daemon.clone() };
        let apiserver = load_kubeconfig(args.client.kubeconfig.as_deref(), None).await?.cluster_url;
        let arbiter =
            Arbiter::start(&args.arbiter, config.lease_name(), &apiserver, &client, &leading).await?;
        let scheduler = Scheduler::new(config.clone(), &daemon);
        let work = async |client| match scheduler.run(&client, &arbiter).await {};
        let outcome = tokio::select! {
            outcome = lead(&args.lease, config.lease_name(), &client, &leading, work) => outcome,
            never = scheduler.wind_down(&leading.shutdown) => match never {},
        };
        arbiter.webhook.withdraw(&client).await;
        outcome
    })
}
