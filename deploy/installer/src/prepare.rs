//! Before Helm changes a release: refusing a change that would break the cluster.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{DeleteParams, ListParams};
use tokio::process::Command;

use crate::obstacle::{Obstacle, refuse_for};
use crate::release::{Release, insist};
use crate::{controllers, marks, network, node_pod, scheduler};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The release will have no controllers. Stock's must answer a probe in this namespace
    #[arg(long, value_name = "NAME")]
    need_stock: Option<String>,

    /// The release will have no node agents. This pod hands a node back to another network
    #[arg(long, value_name = "JSON", value_parser = node_pod::parse)]
    network_remover: Option<Box<Pod>>,

    /// A name that the release's scheduler will serve
    #[arg(long = "scheduler", value_name = "NAME")]
    schedulers: Vec<String>,

    /// The arguments of `podpath-webhook load` for the release's policies
    #[arg(last = true)]
    policies: Vec<String>,
}

pub(crate) async fn run(args: &Args, release: &Release) -> Result<()> {
    let outcome = check(args, release).await;
    if outcome.is_err()
        && let Err(error) = withdraw_revision(release).await
    {
        tracing::warn!(%error, "cannot take this revision out of Helm's history");
    }
    outcome
}

async fn check(args: &Args, release: &Release) -> Result<()> {
    marks::record(release).await?;
    let mut obstacles = Vec::new();
    if !args.policies.is_empty() {
        obstacles.extend(policy_obstacle(&args.policies).await?);
    }
    obstacles.extend(scheduler::obstacle(release, &args.schedulers).await?);
    if let Some(remover) = &args.network_remover {
        obstacles.extend(network::obstacles(release, remover).await?);
    }
    if let Some(namespace) = &args.need_stock {
        obstacles.extend(controllers::obstacle(release, namespace).await?);
    }
    refuse_for(&obstacles, "Then run the same command again.")
}

async fn policy_obstacle(arguments: &[String]) -> Result<Option<Obstacle>> {
    let tried = Command::new("podpath-webhook").arg("load").args(arguments).output().await;
    let tried = tried.context("cannot run podpath-webhook")?;
    Ok((!tried.status.success()).then(|| Obstacle {
        cause: format!(
            "The webhook cannot load its policies: {}",
            String::from_utf8_lossy(&tried.stderr).trim()
        ),
        remedy: "Correct the policies, or the values.".to_owned(),
    }))
}

/// Helm stores a revision before it runs this hook, and keeps it after a refusal. It would then take that revision's
/// objects for the installed ones in a rollback or an uninstall, and a refused rollback would block every upgrade.
async fn withdraw_revision(release: &Release) -> Result<()> {
    let pending = "status in (pending-install,pending-upgrade,pending-rollback)";
    let selector = ListParams::default().labels(&format!("owner=helm,name={},{pending}", release.name));
    let secrets = release.api::<Secret>();
    insist(async || secrets.delete_collection(&DeleteParams::default(), &selector).await).await?;
    Ok(())
}
