//! The command line, and what it starts.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use podpath_client::api::{ClientArgs, load_kubeconfig};
use podpath_client::lease::{LeaseArgs, lead};
use podpath_daemon::shadow::ShadowArgs;
use podpath_daemon::{CancellationToken, Daemon, DaemonArgs};
use podpath_objects::duration::parse_duration;
use podpath_objects::names::SCHEDULER;
use podpath_scheduler_core::config::Config;
use podpath_scheduler_core::model::{ElasticQuota, PodGroup};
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

    /// How long a gang or a large pod waits before room is held for it, or "never"
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_patience)]
    hold_after: Patience,

    /// Print a CustomResourceDefinition, and exit
    #[arg(long, value_name = "KIND", num_args = 0..=1, default_missing_value = "podgroups")]
    print_crd: Option<Crd>,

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Crd {
    Podgroups,
    Elasticquotas,
}

/// With a name of its own, so that clap does not take the flag for optional.
type Patience = Option<Duration>;

fn parse_patience(text: &str) -> Result<Patience, String> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = (text != "never").then(|| parse_duration(text)).transpose();
    duration.map(|duration| duration.map(|it| it.min(LONGEST))).map_err(|error| error.to_string())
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
    if let Some(crd) = args.print_crd {
        let definition = match crd {
            Crd::Podgroups => PodGroup::definition(),
            Crd::Elasticquotas => ElasticQuota::definition(),
        };
        return writeln!(std::io::stdout(), "{definition:#}")
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    podpath_daemon::run(&args.daemon.clone(), async |daemon| {
        let config = Config { hold_after: args.hold_after, ..args.configure(&given)? };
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
