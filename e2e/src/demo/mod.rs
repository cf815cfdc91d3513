//! `make demo`: nginx from kubectl to Running, told from what the cluster shows.

mod checks;
mod rollout;

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, Spec};

/// Prints steps, each with the time since the clock was started and the stage that took it.
struct Narrator {
    start: Instant,
}

impl Narrator {
    fn start(heading: &str) -> Self {
        let _ = writeln!(std::io::stdout(), "\n{heading}");
        Self { start: Instant::now() }
    }

    fn say(&self, stage: &str, step: &str) {
        let _ =
            writeln!(std::io::stdout(), "{:>8.3}s  {stage:<11}  {step}", self.start.elapsed().as_secs_f64());
    }
}

pub async fn run(keep: bool) -> Result<()> {
    let narrator =
        Narrator::start("Starting a cluster with the stock Deployment and ReplicaSet controllers off");
    let spec = Spec { name: keep.then(|| "demo".to_owned()), spans: true, ..Spec::full() };
    let cluster = Cluster::start_reporting(spec, |step| narrator.say("cluster", step)).await?;
    let outcome = show(&cluster, &narrator).await.map_err(|error| cluster.explain(error));
    if keep {
        print!("\n{}", cluster.keep()?);
    }
    outcome
}

async fn show(cluster: &Cluster, set_up: &Narrator) -> Result<()> {
    let opt_in = [
        "label",
        "namespace",
        "default",
        "podpath.dev/scheduler=rust-scheduler",
        "podpath.dev/enforce=baseline",
    ];
    cluster.kubectl(&opt_in).await?;
    set_up.say("kubectl", &opt_in.join(" "));
    checks::privileged_pod_is_denied(cluster, set_up).await?;

    let (narrator, pods) = rollout::run(cluster).await?;
    checks::scheduler_reported_each(cluster, &pods).await?;
    checks::page_is_served_across_nodes(cluster, &narrator, &pods).await?;

    println!("\nnginx went from kubectl to Running through all five stages. This is where its time went:");
    cluster.serve_spans().await?;
    const TRACE: &str = "trace deploy/nginx";
    println!("\n$ kubectl podpath {TRACE}");
    // The wait for the last spans draws nothing, so that the waterfall appears once.
    cluster.plugin(&format!("{TRACE} --follow"))?.output().await?;
    let mut trace = cluster.plugin(TRACE)?;
    trace.envs(std::env::vars_os().filter(|(name, _)| name == "TERM" || name == "NO_COLOR"));
    ensure!(
        trace.stdout(Stdio::inherit()).stderr(Stdio::inherit()).status().await?.success(),
        "the trace failed"
    );
    Ok(())
}
