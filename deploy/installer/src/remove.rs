//! What must be undone before Helm deletes the release's objects. It may be run again after a failure.

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::api::DeleteParams;
use podpath_objects::names::{CNI_LABEL, SHIM_LABEL};

use crate::obstacle::refuse_for;
use crate::release::{Release, WEBHOOK_CONFIGURATION, delete};
use crate::settle::Cleanup;
use crate::{controllers, leftovers, marks, moves, network, scheduler, shim};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stock's controllers must answer a probe in this namespace, if ours are installed
    #[arg(long, value_name = "NAME")]
    need_stock: String,

    /// Delete the webhook's configurations
    #[arg(long)]
    unregister: bool,

    /// The stage of the pods in which the controller that moves pods runs
    #[arg(long, value_name = "STAGE")]
    mover: Option<String>,

    #[command(flatten)]
    cleanup: Cleanup,
}

pub(crate) async fn run(args: &Args, release: &Release) -> Result<()> {
    // Argo CD runs this hook even when only the Application is deleted, and its objects are to stay.
    if !leftovers::helm_owns_the_workloads(release).await? {
        tracing::info!("Helm did not install these objects, so nothing is taken away");
        return Ok(());
    }
    let cleanup = &args.cleanup;
    marks::record(release).await?;
    let mut obstacles = Vec::from_iter(scheduler::obstacle(release, &[]).await?);
    obstacles.extend(network::obstacles(release, &cleanup.network_remover).await?);
    obstacles.extend(shim::obstacle(release).await?);
    obstacles.extend(controllers::obstacle(release, &args.need_stock).await?);
    refuse_for(&obstacles, &way_back(release))?;

    if args.unregister {
        unregister(release).await?;
    }
    if let Some(stage) = &args.mover {
        moves::stop_mover(stage, release).await?;
    }
    moves::undo(release).await?;
    leftovers::delete_objects(&cleanup.stale, release).await?;
    leftovers::delete_failed_hooks(release).await?;
    scheduler::delete_routed_pods(release).await?;

    // Their pods would put back what is taken off the nodes.
    let daemon_sets = release.api::<DaemonSet>();
    delete(&daemon_sets, shim::DAEMON_SET, DeleteParams::background()).await?;
    let nodes = marks::marked(release, SHIM_LABEL).await?;
    shim::take_off(&nodes, &cleanup.shim_remover, release).await?;
    delete(&daemon_sets, network::DAEMON_SET, DeleteParams::background()).await?;
    let nodes = marks::marked(release, CNI_LABEL).await?;
    network::hand_back(&nodes, &cleanup.network_remover, release).await
}

/// Helm marks the revision as uninstalling before it runs this hook, and upgrades no such release.
fn way_back(Release { name, namespace, .. }: &Release) -> String {
    format!(
        "Then uninstall again. To keep the release, or to upgrade it, first run \
         `helm rollback {name} --namespace {namespace} \
         $(helm history {name} --namespace {namespace} | awk '/uninstalling/ {{ last = $1 }} END {{ print last }}')`."
    )
}

async fn unregister(release: &Release) -> Result<()> {
    let validating = release.cluster_api::<ValidatingWebhookConfiguration>();
    delete(&validating, WEBHOOK_CONFIGURATION, DeleteParams::background()).await?;
    let mutating = release.cluster_api::<MutatingWebhookConfiguration>();
    delete(&mutating, WEBHOOK_CONFIGURATION, DeleteParams::background()).await?;
    tracing::info!("the webhook is unregistered");
    Ok(())
}
