//! Reading the objects that `why` is asked about, and what surrounds them.
//!
//! One object is judged among all of its namespace, as in a sweep, so that the two agree.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use futures::future::join;
use podpath_client::api::{Error, Request};
use podpath_objects::object::{Kind, MetaOnly};
use serde_json::value::RawValue;

use super::discovery::Served;
use super::reader::Reader;
use crate::cluster::Cluster;
use crate::diagnosis::{AUTOSCALER, Focus, INGRESS, Snapshot};
use crate::target::{AnyKind, ObjectKind};

/// With the kinds of [`ObjectKind`], those that a sweep is asked about.
const IN_FRONT: [Kind; 3] = [INGRESS, AUTOSCALER, Kind::POD_DISRUPTION_BUDGET];
/// Read only for what they say of other objects.
const CONTEXT: [Kind; 2] = [Kind::ENDPOINT_SLICE, Kind::NETWORK_POLICY];

pub(super) struct Gathered {
    pub snapshot: Snapshot,
    pub focus: Focus,
    /// The kind of the one object that was asked about.
    pub named: Option<AnyKind>,
    /// What was asked about, and could not be judged.
    pub not_judged: Vec<String>,
    /// What is only context, and could not be read.
    pub notes: Vec<String>,
    pub left_out: Vec<String>,
}

fn judged_in_a_sweep() -> Vec<Kind> {
    ObjectKind::ALL.map(ObjectKind::api).into_iter().chain(IN_FRONT).collect()
}

/// The kinds without which one of `kind` cannot be judged.
fn needed_for(kind: Kind) -> &'static [Kind] {
    match kind {
        Kind::DEPLOYMENT => &[Kind::REPLICA_SET, Kind::POD],
        Kind::CRON_JOB => &[Kind::JOB, Kind::POD],
        INGRESS => &[Kind::SERVICE, Kind::POD],
        Kind::POD | Kind::NODE | AUTOSCALER => &[],
        _ => &[Kind::POD],
    }
}

fn has_rules(kind: Kind) -> bool {
    judged_in_a_sweep().contains(&kind) || CONTEXT.contains(&kind) || kind == Kind::NODE
}

/// Lists what the rules read of every namespace that they judge, and `more`.
async fn read_around(reader: &Reader<'_>, more: &[Served], with_others: bool) -> Vec<(Kind, Error)> {
    let usual = judged_in_a_sweep().into_iter().chain(CONTEXT);
    let usual = usual.filter(|kind| more.iter().all(|it| it.kind.0 != *kind));
    let kinds: Vec<_> = usual.map(Served::namespaced).chain(more.iter().cloned()).collect();
    let others = async {
        if with_others {
            reader.read_others().await;
        }
    };
    join(reader.read_all(&kinds), others).await.0
}

pub(super) async fn one(cluster: &Cluster, served: &Served, name: &str) -> Result<Gathered> {
    let kind = served.kind.0;
    if kind == Kind::NAMESPACE {
        return many(cluster, name, None, None).await;
    }
    let namespace = if served.is_namespaced { &cluster.namespace } else { "" };
    let request = Request::get(kind.path(namespace, name));
    let request = if kind == Kind::SECRET { request.metadata_only() } else { request };
    let json: Box<RawValue> = cluster.client.fetch(&request).await.map_err(|error| match error {
        _ if error.is_not_found() && served.is_namespaced => {
            anyhow::anyhow!("{error} in the namespace {namespace:?}")
        }
        _ => error.into(),
    })?;
    let mut reader = Reader::new(cluster, namespace);
    let snapshot = reader.snapshot.get_mut();
    let uid =
        snapshot.add(kind, json.get()).with_context(|| format!("cannot read {}/{name}", served.kind))?;
    let failures = match kind {
        // Nothing around a pod bears on it before it has a node.
        Kind::POD if snapshot.has_no_placed_pod() => Vec::new(),
        Kind::NODE => {
            let pods =
                reader.read(&Served::namespaced(Kind::POD), ("", &format!("spec.nodeName={name}"))).await;
            let mut failures = reader.read_all(&[Served::namespaced(Kind::POD_DISRUPTION_BUDGET)]).await;
            failures.extend(pods.err().map(|error| (Kind::POD, error)));
            failures
        }
        _ => read_around(&reader, &[], !has_rules(kind)).await,
    };
    let mut gathered = finish(reader, failures, needed_for(kind), &[])?;
    (gathered.focus, gathered.named) = (Focus::One(uid), Some(served.kind));
    Ok(gathered)
}

/// Everything in `namespace`, or in all if that is empty, that is of `kind` and has the labels of `selector`.
pub(super) async fn many(
    cluster: &Cluster,
    namespace: &str,
    kind: Option<&Served>,
    selector: Option<&str>,
) -> Result<Gathered> {
    let namespace = if kind.is_some_and(|it| !it.is_namespaced) { "" } else { namespace };
    let reader = Reader::new(cluster, namespace);
    let is_whole = kind.is_none() && selector.is_none();
    let mut more = Vec::from_iter(kind.cloned());
    if is_whole && namespace.is_empty() {
        more.extend([Kind::NODE, Kind::NAMESPACE].map(Served::namespaced));
    }
    let with_others = is_whole || kind.is_some_and(|it| !has_rules(it.kind.0));
    let (failures, outcome) =
        join(read_around(&reader, &more, with_others), read_namespace(cluster, namespace, &reader)).await;
    outcome?;
    let (needed, asked) = match kind {
        Some(served) => ([&[served.kind.0], needed_for(served.kind.0)].concat(), vec![served.kind.0]),
        None => (vec![Kind::POD], judged_in_a_sweep()),
    };
    let mut chosen = HashSet::new();
    if !is_whole {
        let readable = asked.iter().filter(|kind| failures.iter().all(|(failed, _)| failed != *kind));
        for served in readable.map(|it| kind.cloned().unwrap_or_else(|| Served::namespaced(*it))) {
            let take = |json: &str| {
                serde_json::from_str(json).map(|it: MetaOnly| _ = chosen.insert(it.metadata.uid))
            };
            let listed = reader.each(&served, (selector.unwrap_or_default(), ""), take).await;
            listed.with_context(|| format!("cannot list {}", served.kind.0.plural))?;
        }
    }
    let mut gathered = finish(reader, failures, &needed, &asked)?;
    if !is_whole {
        gathered.focus = Focus::Chosen(chosen);
    }
    Ok(gathered)
}

/// A mistyped namespace is as empty as a healthy one. Few may read their own namespace, so other errors do not count.
async fn read_namespace(cluster: &Cluster, name: &str, reader: &Reader<'_>) -> Result<()> {
    if name.is_empty() {
        return Ok(());
    }
    match cluster.client.fetch::<Box<RawValue>>(&Request::get(Kind::NAMESPACE.path("", name))).await {
        Ok(json) => _ = reader.snapshot.borrow_mut().add(Kind::NAMESPACE, json.get())?,
        Err(error) => ensure!(!error.is_not_found(), "there is no namespace {name:?}"),
    }
    Ok(())
}

/// A kind that could not be listed is an error if it is `needed`. Otherwise it is not judged if it was `asked` about,
/// and else gets a note.
fn finish(reader: Reader, failures: Vec<(Kind, Error)>, needed: &[Kind], asked: &[Kind]) -> Result<Gathered> {
    let mut snapshot = reader.snapshot.into_inner();
    let (mut not_judged, mut notes) = (Vec::new(), Vec::new());
    let (mut refused, mut context) = (Vec::new(), Vec::new());
    for (kind, error) in failures {
        if needed.contains(&kind) {
            return Err(error).context(format!("cannot list {}", kind.plural));
        }
        // Without what it owns, a workload would seem to lack its pods.
        for owner in ObjectKind::ALL.into_iter().filter(|owner| needed_for(owner.api()).contains(&kind)) {
            snapshot.forget(owner);
        }
        match (asked.contains(&kind), error.is_forbidden()) {
            (true, true) => refused.push(kind.plural),
            (false, true) => context.push(kind.plural),
            (true, false) => not_judged.push(format!("{}, which cannot be listed: {error}", kind.plural)),
            (false, false) => notes.push(format!("Could not read {}: {error}", kind.plural)),
        }
    }
    if !refused.is_empty() {
        not_judged.push(format!("{}, which you may not list, and their owners", refused.join(", ")));
    }
    if !context.is_empty() {
        notes.push(format!(
            "You may not list these, so a fault that lies in them is not found: {}.",
            context.join(", ")
        ));
    }
    let mut unreadable = reader.unreadable.into_inner();
    unreadable.dedup();
    for (kind, sentence) in unreadable {
        if asked.contains(&kind) || needed.contains(&kind) { &mut not_judged } else { &mut notes }
            .push(sentence);
    }
    let left_out = reader.left_out.into_inner();
    Ok(Gathered { snapshot, focus: Focus::Everything, named: None, not_judged, notes, left_out })
}
