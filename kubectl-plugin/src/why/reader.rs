//! Listing a namespace, or the cluster, into a snapshot.

use std::cell::RefCell;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join_all;
use podpath_client::api::{Error, Limits, Request};
use podpath_objects::object::Kind;
use podpath_objects::text::{count, some_of};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::discovery::{self, Served};
use crate::cluster::Cluster;
use crate::diagnosis::Snapshot;

/// Many lists are read side by side, each with some pages in flight, so this decides the memory that is needed.
const PAGE_SIZE: &str = "1000";
/// Of a kind that has no rules of its own, only so many objects are read.
const OTHERS_LIMIT: &str = "500";
/// An add-on's API that does not answer must not hold up the rest.
const OTHERS_DEADLINE: Duration = Duration::from_secs(5);
/// Kubernetes' own kinds that are read beside the custom ones: those with a status that tells of faults, and those
/// that often have finalizers, of which the metadata is enough.
const WITH_STATUS: [&str; 4] =
    ["persistentvolumeclaims", "persistentvolumes", "replicationcontrollers", "apiservices"];
const WITH_FINALIZERS: [&str; 12] = [
    "configmaps",
    "serviceaccounts",
    "resourcequotas",
    "roles",
    "rolebindings",
    "clusterroles",
    "clusterrolebindings",
    "resourceclaims",
    "storageclasses",
    "volumeattachments",
    "ingressclasses",
    "customresourcedefinitions",
];
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub(super) struct Reader<'a> {
    cluster: &'a Cluster,
    /// Empty for all.
    namespace: String,
    pub snapshot: RefCell<Snapshot>,
    /// For each kind with objects that cannot be read, a sentence on them.
    pub unreadable: RefCell<Vec<(Kind, String)>>,
    /// What a sweep would take in, and this one has not.
    pub left_out: RefCell<Vec<String>>,
}

#[derive(Deserialize)]
struct ListPage<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    #[serde(default)]
    metadata: ListMeta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListMeta {
    r#continue: String,
}

impl<'a> Reader<'a> {
    pub(super) fn new(cluster: &'a Cluster, namespace: &str) -> Self {
        let mut snapshot = Snapshot::default();
        snapshot.looks_around = true;
        snapshot.scope = namespace.to_owned();
        let (unreadable, left_out) = Default::default();
        Self { cluster, namespace: namespace.to_owned(), snapshot: snapshot.into(), unreadable, left_out }
    }

    fn collection(&self, served: &Served) -> Request {
        Request::get(served.kind.0.collection(if served.is_namespaced { &self.namespace } else { "" }))
    }

    /// Lists each kind whole. Returns those that could not be listed.
    pub(super) async fn read_all(&self, kinds: &[Served]) -> Vec<(Kind, Error)> {
        let read = async |served: &Served| {
            let kind = served.kind.0;
            let outcome = self.read(served, ("", "")).await;
            self.snapshot.borrow_mut().listed.extend(outcome.is_ok().then_some(kind));
            Some((kind, outcome.err()?))
        };
        join_all(kinds.iter().map(read)).await.into_iter().flatten().collect()
    }

    /// `selectors` are one for labels and one for fields.
    pub(super) async fn read(&self, served: &Served, selectors: (&str, &str)) -> Result<(), Error> {
        self.each(served, selectors, |json| self.snapshot.borrow_mut().add(served.kind, json).map(drop)).await
    }

    /// An object that `take` cannot read holds up no other.
    pub(super) async fn each(
        &self,
        served: &Served,
        (labels, fields): (&str, &str),
        mut take: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<(), Error> {
        let kind = served.kind.0;
        let request = self
            .collection(served)
            .query("limit", PAGE_SIZE)
            .query("labelSelector", labels)
            .query("fieldSelector", fields);
        let request = if kind == Kind::SECRET { request.accept(METADATA_LIST) } else { request };
        let mut errors = Vec::new();
        let mut pages = self.cluster.client.pages(request, String::new());
        while let Some(body) = pages.try_next().await? {
            let page: ListPage = serde_json::from_slice(&body)?;
            errors.extend(page.items.into_iter().flatten().filter_map(|item| take(item.get()).err()));
        }
        if let Some(first) = errors.first() {
            let sentence = format!("{} that cannot be read: {first}", count(errors.len(), kind.name));
            self.unreadable.borrow_mut().push((kind, sentence));
        }
        Ok(())
    }

    /// Takes in the kinds that have no rules of their own, as far as it can.
    pub(super) async fn read_others(&self) {
        let limits = self.cluster.client.limits();
        let client = self
            .cluster
            .client
            .with_limits(Limits { deadline: limits.deadline.min(OTHERS_DEADLINE), ..limits });
        let Ok(mut kinds) = discovery::served(&client).await else {
            return self.left_out.borrow_mut().push("custom kinds".to_owned());
        };
        let is_worth_it = |it: &Served| {
            let plural = &it.kind.0.plural;
            !it.kind.is_built_in() || WITH_STATUS.contains(plural) || WITH_FINALIZERS.contains(plural)
        };
        kinds.retain(|it| is_worth_it(it) && (it.is_namespaced || self.namespace.is_empty()));
        let read = async |served: &Served| {
            let request = self.collection(served).query("limit", OTHERS_LIMIT);
            let needs_only_metadata =
                served.kind.is_built_in() && WITH_FINALIZERS.contains(&served.kind.0.plural);
            let body = client
                .send(&if needs_only_metadata { request.accept(METADATA_LIST) } else { request })
                .await
                .ok()?;
            let page: ListPage = serde_json::from_slice(&body).ok()?;
            let mut snapshot = self.snapshot.borrow_mut();
            let failures = page
                .items
                .into_iter()
                .flatten()
                .filter(|item| snapshot.add(served.kind, item.get()).is_err())
                .count();
            Some(failures == 0 && page.metadata.r#continue.is_empty())
        };
        let outcomes = join_all(kinds.iter().map(read)).await;
        for (outcome, lead) in [(None, "kinds that could not be listed"), (Some(false), "some objects of")] {
            let plurals =
                kinds.iter().zip(&outcomes).filter(|(_, it)| **it == outcome).map(|(it, _)| it.kind.0.plural);
            let plurals: Vec<_> = plurals.collect();
            self.left_out
                .borrow_mut()
                .extend((!plurals.is_empty()).then(|| format!("{lead} ({})", some_of(&plurals, 3))));
        }
    }
}
