//! One node at a time.
//!
//! The turn is a Lease that exists only while a pod has it, and that the pod owns. A pod that fails keeps it, so the
//! rollout stops there; it goes with that pod, when the pod is replaced or its node is removed.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use podpath_kit::api::Request;
use podpath_kit::backoff::jitter;
use podpath_kit::daemon::CancellationToken;
use podpath_kit::object::{Kind, Reference};
use serde_json::json;

use crate::{POLL, Release};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "NAME")]
    lease: String,

    #[arg(long, env = "POD_NAME")]
    pod_name: String,

    #[arg(long, env = "POD_UID")]
    pod_uid: String,

    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(args: &Args, release: &Release, stop: &CancellationToken) -> Result<()> {
    let turn = stop.run_until_cancelled(take(args, release)).await.context("stopped before its turn")??;
    let (program, arguments) = args.command.split_first().context("no command was given")?;
    // From here on a signal stops nothing, so that the node is never left half way.
    let status = tokio::process::Command::new(program).args(arguments).status().await;
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(status.success(), "{} failed ({status}), so no other node gets its turn", program.display());
    match release.find(&Request::delete(&turn)).await {
        Err(error) if !error.is_conflict() => Err(error).context("cannot give the turn back"),
        _ => Ok(()),
    }
}

async fn take(args: &Args, release: &Release) -> Result<Reference> {
    let (namespace, name) = (&*release.namespace, &*args.lease);
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": args.pod_name, "uid": args.pod_uid});
    let ours = json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": {"holderIdentity": args.pod_name}});
    let (mut told, mut pause) = (None, POLL);
    loop {
        match release.find(&Request::get(Kind::LEASE.path(namespace, name))).await? {
            Some(lease) if lease["metadata"]["ownerReferences"][0]["uid"] == args.pod_uid => {
                let uid = lease["metadata"]["uid"].as_str().unwrap_or_default().into();
                return Ok(Reference {
                    kind: Kind::LEASE,
                    namespace: namespace.into(),
                    name: name.into(),
                    uid,
                });
            }
            Some(lease) => {
                let holder = lease["spec"]["holderIdentity"].as_str().map(String::from);
                if holder != told {
                    tracing::info!(pod = holder, "waiting for another pod's turn to end");
                }
                // Every node of a large cluster may be waiting.
                (told, pause) = (holder, pause.mul_f32(1.05).min(POLL * 60));
                tokio::time::sleep(jitter(pause)).await;
            }
            None => match release.ask(&Request::post(Kind::LEASE.collection(namespace), &ours)).await {
                Err(error) if !error.is_already_exists() => return Err(error.into()),
                _ => {}
            },
        }
    }
}
