//! `why`: what is wrong with one object, or with many.

mod gang;
mod gather;
mod placement;
mod report;

use anyhow::{Result, ensure};
use podpath_client::api::{Error, Request};
use podpath_objects::object::Kind;
use podpath_scheduler_core::model::Pod;
use podpath_what_if::is_stocks;
use serde::Deserialize;
use serde_json::Value;

use self::gather::Gathered;
use self::placement::Placement;
pub(crate) use self::report::Why;
use crate::cluster::Cluster;
use crate::diagnosis::{Cause, Diagnosis};
use crate::inquiry::{self, PatienceArgs};
use crate::placement::PlacementArgs;
use crate::target::{self, ObjectKind};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pod's name, KIND/NAME, or a KIND alone [default: everything in the namespace]
    #[arg(value_name = "OBJECT", num_args = 0..=2)]
    object: Vec<String>,

    /// Only the objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,

    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    patience: PatienceArgs,

    #[command(flatten)]
    placement: PlacementArgs,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Why> {
    let Gathered { mut snapshot, focus, named, mut notes } = gather(args, cluster).await?;
    snapshot.patience = args.patience.get();
    let diagnosis = inquiry::diagnose(cluster, &mut snapshot, &focus).await;
    notes.extend(snapshot.related.notes());
    drop(snapshot);

    let mut placement = None;
    if named.is_some()
        && let Some(pod) = pod_to_place(&diagnosis)
    {
        match place(pod, args, cluster, &mut notes).await {
            Ok(placed) => placement = Some(placed),
            Err(error) if error.is::<Error>() || error.is::<serde_json::Error>() => {
                notes.push(format!("Where {pod} fits is not known: {error:#}"));
            }
            Err(error) => return Err(error),
        }
    }
    let Diagnosis { findings, verdicts } = diagnosis;
    let namespace = (!args.all_namespaces).then(|| cluster.namespace.clone());
    Ok(Why { placement, findings, objects: verdicts, notes, named, namespace, limit: args.placement.limit() })
}

async fn gather(args: &Args, cluster: &Cluster) -> Result<Gathered> {
    let namespace = if args.all_namespaces { "" } else { &cluster.namespace };
    let selector = args.selector.as_deref();
    if args.object.is_empty() {
        return gather::many(cluster, namespace, None, selector).await;
    }
    let is_many = args.all_namespaces || selector.is_some();
    // A pod may be called `deploy`, and then that pod is meant.
    if let [word] = &args.object[..]
        && let Ok(kind) = ObjectKind::named(word)
        && (is_many || cluster.get::<Value>(Kind::POD, word).await.is_err())
    {
        return gather::many(cluster, namespace, Some(kind), selector).await;
    }
    ensure!(!is_many, "an object's name cannot be combined with --selector or --all-namespaces");
    let (kind, name) = target::parse(&args.object)?;
    gather::one(cluster, kind, &name).await
}

/// The pod that was asked about, or the first of its owner's that no node can take.
fn pod_to_place(diagnosis: &Diagnosis) -> Option<&str> {
    let asked = diagnosis.verdicts.iter().map(|verdict| &verdict.subject);
    let unschedulable = diagnosis
        .findings
        .iter()
        .filter(|finding| matches!(finding.cause, Cause::Unschedulable | Cause::NoDevice));
    let mut candidates = asked.chain(unschedulable.flat_map(|finding| &finding.objects));
    candidates.find(|object| object.kind == ObjectKind::Pod).map(|pod| pod.name.as_str())
}

async fn place(pod: &str, args: &Args, cluster: &Cluster, notes: &mut Vec<String>) -> Result<Placement> {
    let request = Request::get(Kind::POD.path(&cluster.namespace, pod));
    let manifest: Value = cluster.client.fetch(&request).await?;
    let mut copy = args.placement.copy(cluster).await?;
    let pod = Pod::deserialize(&manifest)?;
    let members = if is_stocks(&pod) { None } else { gang::load(&pod, &mut copy, cluster).await? };
    notes.append(&mut copy.notes);
    placement::explain(&manifest, members, copy)
}
