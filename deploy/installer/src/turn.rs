//! One node at a time.
//!
//! The turn is a Lease that exists only while a pod has it, and that the pod owns. A pod that fails keeps it, so the
//! rollout stops there; it goes with that pod, when the pod is replaced or its node is removed.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams, Preconditions};
use podpath_client::watch::Scope;
use podpath_daemon::CancellationToken;
use podpath_objects::names::SHIM_LABEL;
use tokio::time::timeout;

use crate::bystanders::Bystanders;
use crate::marks;
use crate::release::{Release, delete, insist};

/// Every node of a large cluster may be waiting, and all hear of a free turn at once. So each holds back for a random
/// part of this time, which doubles whenever another pod was quicker.
const FIRST_SPREAD: Duration = Duration::from_millis(250);
const MAX_SPREAD: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, value_name = "NAME")]
    lease: String,

    #[arg(long, env = "POD_NAME")]
    pod_name: String,

    #[arg(long, env = "POD_UID")]
    pod_uid: String,

    /// Label this node as having the shim, and keep the turn until its pods are ready again
    #[arg(long, value_name = "NAME")]
    node: String,

    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(crate) async fn run(args: &Args, release: &Release, stop: &CancellationToken) -> Result<()> {
    let turn = stop.run_until_cancelled(take(args, release)).await.context("stopped before its turn")??;
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    // First, so that an install that is cut off is found and undone too.
    marks::mark(release, &args.node, SHIM_LABEL).await.context("cannot label this node")?;
    let bystanders = Bystanders::on(&args.node, release).await?;
    // A signal does not stop the command, so that the node is never left half way.
    let status = tokio::process::Command::new(program).args(arguments).status().await;
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(status.success(), "{} failed ({status}), so no other node gets its turn", program.display());
    stop.run_until_cancelled(bystanders.until_ready_again()).await.transpose()?;
    let only_ours = Preconditions { uid: turn.uid(), resource_version: None };
    let how = DeleteParams::default().preconditions(only_ours);
    match delete(&release.api::<Lease>(), &args.lease, how).await {
        Err(error) if !error.is_conflict() => Err(error).context("cannot give the turn back"),
        _ => Ok(()),
    }
}

async fn take(args: &Args, release: &Release) -> Result<Lease> {
    let leases = release.api::<Lease>();
    let ours = our_lease(args);
    let mut turn = release.mirror::<Lease>(Scope::named(&args.lease)).await?;
    let mut spread = FIRST_SPREAD;
    let mut logged = None;
    loop {
        if let Some(lease) = turn.objects().pop() {
            if lease.owner_references().iter().any(|owner| owner.uid == args.pod_uid) {
                return Ok(Lease::clone(&lease));
            }
            let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone());
            if holder != logged {
                tracing::info!(pod = holder, "waiting for another pod's turn to end");
                logged = holder;
            }
            turn.changed().await?;
            continue;
        }
        if let Ok(changed) = timeout(spread.mul_f32(fastrand::f32()), turn.changed()).await {
            changed?;
            continue;
        }
        match insist(async || leases.create(&PostParams::default(), &ours).await).await {
            Err(error) if error.is_already_exists() => spread = MAX_SPREAD.min(spread * 2),
            outcome => return Ok(outcome?),
        }
    }
}

fn our_lease(args: &Args) -> Lease {
    let pod = OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Pod".to_owned(),
        name: args.pod_name.clone(),
        uid: args.pod_uid.clone(),
        ..OwnerReference::default()
    };
    Lease {
        metadata: ObjectMeta {
            name: Some(args.lease.clone()),
            owner_references: Some(vec![pod]),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec { holder_identity: Some(args.pod_name.clone()), ..LeaseSpec::default() }),
    }
}
