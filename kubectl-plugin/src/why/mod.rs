//! `why`: what is wrong with one object, or with many.

mod discovery;
mod gang;
mod gather;
mod obstacles;
mod placement;
mod reader;
mod report;

use anyhow::{Context, Result, ensure};
use podpath_client::api::{Error, Request};
use podpath_objects::object::Kind;
use podpath_scheduler_core::model::Pod;
use podpath_what_if::is_stocks;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::discovery::Served;
use self::gather::Gathered;
use self::placement::Placement;
pub(crate) use self::report::Why;
use crate::cluster::{Cluster, object_name};
use crate::diagnosis::{Diagnosis, INGRESS};
use crate::inquiry::{self, PatienceArgs};
use crate::placement::PlacementArgs;
use crate::target::{AnyKind, ObjectKind, Subject};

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
    let Gathered { mut snapshot, focus, named, not_judged, mut notes, left_out } =
        gather(args, cluster).await?;
    snapshot.patience = args.patience.get();
    let mut diagnosis = inquiry::diagnose(cluster, &mut snapshot, &focus).await;
    notes.extend(snapshot.related.notes());
    let not_looked_at = [left_out, snapshot.related.left_out(), never_looked_at(named, &diagnosis)].concat();
    let namespace = Some(std::mem::take(&mut snapshot.scope)).filter(|scope| !scope.is_empty());
    drop(snapshot);

    obstacles::advise(&mut diagnosis.findings);
    let pod = named.and(pod_to_place(&diagnosis)).cloned();
    let mut placement = None;
    if pod.is_some() || diagnosis.findings.iter().any(obstacles::lacks_a_node) {
        match place(pod.as_ref(), &mut diagnosis, args, cluster, &mut notes).await {
            Ok(placed) => placement = placed,
            Err(error) if error.is::<Error>() || error.is::<serde_json::Error>() => {
                notes.push(format!(
                    "Where {} fits is not known: {error:#}",
                    pod.as_ref().map_or("a pod", |pod| &pod.name)
                ));
            }
            Err(error) => return Err(error),
        }
    }
    let Diagnosis { findings, suspicions, nearby, verdicts: objects } = diagnosis;
    let limit = args.placement.limit();
    Ok(Why {
        not_judged,
        placement,
        findings,
        suspicions,
        nearby,
        objects,
        not_looked_at,
        notes,
        named,
        namespace,
        limit,
    })
}

fn never_looked_at(named: Option<AnyKind>, diagnosis: &Diagnosis) -> Vec<String> {
    let has_certificates =
        named.is_none() && diagnosis.verdicts.iter().any(|verdict| verdict.subject.kind.0 == INGRESS);
    let certificates = has_certificates.then_some("certificates, unless their Ingress is named");
    let always = ["real requests and their answers", "metrics", "what Secrets hold"];
    certificates.into_iter().chain(always).map(String::from).collect()
}

async fn gather(args: &Args, cluster: &Cluster) -> Result<Gathered> {
    let namespace = if args.all_namespaces { "" } else { &cluster.namespace };
    let selector = args.selector.as_deref();
    if args.object.is_empty() {
        return gather::many(cluster, namespace, None, selector).await;
    }
    let is_many = args.all_namespaces || selector.is_some();
    let words = args.object.join("/");
    // A pod may be called `deploy`, and then that pod is meant.
    if !words.contains('/')
        && (is_many
            || cluster.get::<IgnoredAny>(Kind::POD, &object_name(&words.to_lowercase())?).await.is_err())
        && let Ok(kind) = kind_called(&words, cluster).await
    {
        return gather::many(cluster, namespace, Some(&kind), selector).await;
    }
    ensure!(!is_many, "an object's name cannot be combined with --selector or --all-namespaces");
    let (kind, name) = words.split_once('/').unwrap_or(("pod", &words));
    gather::one(cluster, &kind_called(kind, cluster).await?, &object_name(name)?).await
}

async fn kind_called(word: &str, cluster: &Cluster) -> Result<Served> {
    if let Ok(kind) = ObjectKind::named(word) {
        return Ok(Served::namespaced(kind));
    }
    let served =
        discovery::served(&cluster.client).await.context("cannot read which kinds the cluster serves")?;
    served
        .into_iter()
        .find(|it| it.is_called(word))
        .with_context(|| format!("the cluster has no kind {word:?}"))
}

/// The pod that was asked about, or the first of its owner's that no node can take.
fn pod_to_place(diagnosis: &Diagnosis) -> Option<&Subject> {
    let asked = diagnosis.verdicts.iter().map(|verdict| &verdict.subject);
    let unplaced = diagnosis.findings.iter().filter(|finding| obstacles::lacks_a_node(finding));
    asked.chain(unplaced.flat_map(|finding| &finding.objects)).find(|object| object.kind == ObjectKind::Pod)
}

/// Says in the findings what keeps their pods off nodes, and works out where `pod` fits.
async fn place(
    pod: Option<&Subject>,
    diagnosis: &mut Diagnosis,
    args: &Args,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Option<Placement>> {
    let mut copy = args.placement.copy(cluster).await?;
    obstacles::name(&mut diagnosis.findings, &mut copy, cluster).await?;
    let Some(pod) = pod else {
        notes.append(&mut copy.notes);
        return Ok(None);
    };
    let manifest: Value =
        cluster.client.fetch(&Request::get(Kind::POD.path(&pod.namespace, &pod.name))).await?;
    let pod = Pod::deserialize(&manifest)?;
    let members = if is_stocks(&pod) { None } else { gang::load(&pod, &mut copy, cluster).await? };
    notes.append(&mut copy.notes);
    placement::explain(&manifest, members, copy).map(Some)
}
