//! Reading the objects that `why` is asked about, and what they own.

use std::cell::RefCell;
use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use futures::future::{join, join_all};
use podpath_client::api::{Error, Request};
use podpath_objects::object::{Kind, MetaOnly};
use podpath_objects::text::count;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::diagnosis::{Focus, Snapshot, Workload};
use crate::target::ObjectKind;

/// Nine lists are read side by side, each with some pages in flight, so this decides the memory that is needed.
const PAGE_SIZE: &str = "1000";

pub(super) struct Gathered {
    pub snapshot: Snapshot,
    pub focus: Focus,
    /// The kind of the one object that was asked about.
    pub named: Option<ObjectKind>,
    pub notes: Vec<String>,
}

pub(super) async fn one(cluster: &Cluster, kind: ObjectKind, name: &str) -> Result<Gathered> {
    let json: Box<RawValue> = cluster.get(kind.api(), name).await?;
    let mut reader = Reader::new(cluster, &cluster.namespace);
    let uid = reader
        .snapshot
        .get_mut()
        .add(kind, json.get())
        .with_context(|| format!("cannot read {kind}/{name}"))?;
    match kind {
        ObjectKind::Pod => {}
        ObjectKind::Service => {
            let others = ObjectKind::ALL.into_iter().filter(|other| *other != kind);
            reader.read_what_is_allowed(others.collect(), true).await?;
        }
        _ => {
            let selector = Workload::read(kind, json.get())?.label_selector();
            for owned in owned_kinds(kind) {
                reader.read(*owned, &selector).await.with_context(|| cannot_list(*owned))?;
            }
        }
    }
    Ok(reader.finish(Focus::One(uid), Some(kind)))
}

/// Everything in `namespace`, or in all if that is empty, that is of `kind` and has the labels of `selector`.
pub(super) async fn many(
    cluster: &Cluster,
    namespace: &str,
    kind: Option<ObjectKind>,
    selector: Option<&str>,
) -> Result<Gathered> {
    let reader = Reader::new(cluster, namespace);
    let kinds = match kind {
        None | Some(ObjectKind::Service) => ObjectKind::ALL.to_vec(),
        Some(kind) => [&[kind], owned_kinds(kind)].concat(),
    };
    let has_services = kinds.contains(&ObjectKind::Service);
    let readable = reader.read_what_is_allowed(kinds, has_services).await?;
    let mut focus = Focus::Everything;
    if kind.is_some() || selector.is_some() {
        let mut chosen = HashSet::new();
        for kind in kind.map_or(readable, |kind| vec![kind]) {
            let take = |json: &str| {
                serde_json::from_str(json).map(|it: MetaOnly| _ = chosen.insert(it.metadata.uid))
            };
            reader
                .each(kind.api(), selector.unwrap_or_default(), take)
                .await
                .with_context(|| cannot_list(kind))?;
        }
        focus = Focus::Chosen(chosen);
    }
    // A mistyped namespace is as empty as a healthy one.
    if reader.snapshot.borrow().is_empty() && !namespace.is_empty() {
        let reply = cluster.client.send(&Request::get(Kind::NAMESPACE.path("", namespace))).await;
        ensure!(!reply.is_err_and(|error| error.is_not_found()), "there is no namespace {namespace:?}");
    }
    Ok(reader.finish(focus, None))
}

fn owned_kinds(kind: ObjectKind) -> &'static [ObjectKind] {
    match kind {
        ObjectKind::Deployment => &[ObjectKind::ReplicaSet, ObjectKind::Pod],
        ObjectKind::CronJob => &[ObjectKind::Job, ObjectKind::Pod],
        ObjectKind::Pod | ObjectKind::Service => &[],
        _ => &[ObjectKind::Pod],
    }
}

fn cannot_list(kind: ObjectKind) -> String {
    format!("cannot list {}", kind.api().plural)
}

struct Reader<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    snapshot: RefCell<Snapshot>,
    notes: RefCell<Vec<String>>,
}

#[derive(Deserialize)]
struct ListPage<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl<'a> Reader<'a> {
    fn new(cluster: &'a Cluster, namespace: &'a str) -> Self {
        Self { cluster, namespace, snapshot: RefCell::default(), notes: RefCell::default() }
    }

    fn finish(self, focus: Focus, named: Option<ObjectKind>) -> Gathered {
        let mut notes = self.notes.into_inner();
        notes.sort();
        notes.dedup();
        Gathered { snapshot: self.snapshot.into_inner(), focus, named, notes }
    }

    /// Pods must be readable. Any other kind that is forbidden gets a note. Returns the kinds that were read.
    async fn read_what_is_allowed(
        &self,
        kinds: Vec<ObjectKind>,
        with_endpoints: bool,
    ) -> Result<Vec<ObjectKind>> {
        let lists = join_all(kinds.iter().map(|kind| self.read(*kind, "")));
        let endpoints = async { if with_endpoints { self.read_endpoints().await } else { Ok(()) } };
        let (outcomes, endpoints) = join(lists, endpoints).await;
        let mut refused = Vec::new();
        let mut readable = Vec::new();
        for (kind, outcome) in kinds.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => readable.push(kind),
                Err(error) if error.is_forbidden() && kind != ObjectKind::Pod => {
                    refused.push(kind.api().plural)
                }
                Err(error) => return Err(error).context(cannot_list(kind)),
            }
        }
        match endpoints {
            Err(error) if error.is_forbidden() => refused.push(Kind::ENDPOINT_SLICE.plural),
            outcome => outcome.context("cannot list endpointslices")?,
        }
        // Without what it owns, a workload would seem to lack its pods.
        for kind in &readable {
            if owned_kinds(*kind).iter().any(|owned| !readable.contains(owned)) {
                self.snapshot.borrow_mut().forget(*kind);
            }
        }
        if !refused.is_empty() {
            self.note(format!(
                "You may not list these, so they and their owners are not judged: {}.",
                refused.join(", ")
            ));
        }
        Ok(readable)
    }

    async fn read(&self, kind: ObjectKind, selector: &str) -> Result<(), Error> {
        let take = |json: &str| self.snapshot.borrow_mut().add(kind, json).map(drop);
        self.each(kind.api(), selector, take).await
    }

    async fn read_endpoints(&self) -> Result<(), Error> {
        let take =
            |json: &str| serde_json::from_str(json).map(|slice| self.snapshot.borrow_mut().add_slice(slice));
        self.each(Kind::ENDPOINT_SLICE, "", take).await?;
        self.snapshot.borrow_mut().knows_endpoints = true;
        Ok(())
    }

    /// An object that `take` cannot read gets a note, and holds up no other.
    async fn each(
        &self,
        kind: Kind,
        selector: &str,
        mut take: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<(), Error> {
        let request = Request::get(kind.collection(self.namespace));
        let request = request.query("limit", PAGE_SIZE).query("labelSelector", selector);
        let mut errors = Vec::new();
        let mut pages = self.cluster.client.pages(request, String::new());
        while let Some(body) = pages.try_next().await? {
            let page: ListPage = serde_json::from_slice(&body)?;
            errors.extend(page.items.into_iter().flatten().filter_map(|item| take(item.get()).err()));
        }
        if let Some(first) = errors.first() {
            self.note(format!("Left out {} that cannot be read: {first}", count(errors.len(), kind.name)));
        }
        Ok(())
    }

    fn note(&self, note: String) {
        self.notes.borrow_mut().push(note);
    }
}
