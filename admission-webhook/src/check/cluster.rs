//! Reads what `check --cluster` needs. Every request is a GET.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use podpath_client::api;
use podpath_client::api::{Client, Limits, Request, kube_client, load_kubeconfig};
use podpath_daemon::Metrics;
use podpath_objects::object::{collection_path, is_name};
use serde::Deserialize;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::flags::CheckArgs;
use super::kinds::Resource;
use crate::cluster::{schemas, version};
use crate::json::text;
use crate::policy::document::{Document, UPSTREAM};
use crate::schema::Schemas;

const LIMITS: Limits = Limits { concurrency: 4, deadline: std::time::Duration::from_secs(60) };
const PAGE_SIZE: &str = "500";
/// Every resource in two requests, which succeed while an extension apiserver is down too.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// In place of a file's name.
pub(super) const SOURCE: &str = "<cluster>";

pub(super) struct Cluster {
    runtime: Runtime,
    client: Client,
    pub minor: u32,
    /// A group's preferred version comes first.
    pub resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct List<T> {
    #[serde(default = "Option::default")]
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct DiscoveredGroup {
    metadata: Value,
    #[serde(default)]
    versions: Vec<DiscoveredVersion>,
}

#[derive(Deserialize)]
struct DiscoveredVersion {
    version: String,
    #[serde(default)]
    resources: Vec<DiscoveredResource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiscoveredResource {
    resource: String,
    #[serde(default)]
    response_kind: Value,
    scope: String,
    #[serde(default)]
    verbs: Option<Vec<String>>,
}

impl Cluster {
    pub(super) fn connect(args: &CheckArgs) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, minor, resources) = runtime.block_on(async {
            let config = load_kubeconfig(args.kubeconfig.as_deref(), args.context.as_deref()).await;
            let kube = kube_client(config.context("cannot load the kubeconfig")?, "podpath-webhook")?;
            let client = Client::new(kube, LIMITS, &Metrics::default()).repeating_reads();
            let minor = version::read(&client).await.context("cannot reach the cluster")?;
            let resources = discover(&client).await.context("cannot learn the cluster's kinds")?;
            anyhow::Ok((client, minor, resources))
        })?;
        Ok(Self { runtime, client, minor, resources })
    }

    pub(super) fn resource(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| resource.group == group && resource.kind == kind)
    }

    /// Hands each object to `take`, a page at a time. An empty `namespace` is all, and so is an empty `name`.
    pub(super) fn each(
        &self,
        resource: &Resource,
        [namespace, name]: [&str; 2],
        mut take: impl FnMut(Value),
    ) -> Result<()> {
        let api_version = resource.api_version();
        let namespace = if resource.is_namespaced { namespace } else { "" };
        anyhow::ensure!(
            namespace.is_empty() || is_name(namespace),
            "{namespace:?} is not a namespace's name"
        );
        let mut request = Request::get(collection_path(&api_version, &resource.plural, namespace))
            .query("limit", PAGE_SIZE);
        if !name.is_empty() {
            request = request.query("fieldSelector", &format!("metadata.name={name}"));
        }
        let read = self.runtime.block_on(async {
            let mut pages = self.client.pages(request, String::new());
            while let Some(page) = pages.try_next().await? {
                let page: List<serde_json::Map<String, Value>> = serde_json::from_slice(&page)?;
                for mut object in page.items.into_iter().flatten() {
                    object.insert("apiVersion".to_owned(), api_version.as_str().into());
                    object.insert("kind".to_owned(), resource.kind.as_str().into());
                    take(object.into());
                }
            }
            Ok::<_, api::Error>(())
        });
        read.with_context(|| format!("{SOURCE}: cannot list {}", resource.plural))
    }

    pub(super) fn schemas(&self, group: &str, version: &str) -> Result<Schemas> {
        let read = self.runtime.block_on(schemas::read(&self.client, group, version));
        read.with_context(|| format!("{SOURCE}: cannot read the schemas of {group}/{version}"))
    }

    /// Its policies and bindings, of the kinds that it serves.
    pub(super) fn policies(&self) -> Result<Vec<Document>> {
        let mut documents = Vec::new();
        for kind in ["ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"] {
            for kind in [kind.to_owned(), format!("{kind}Binding")] {
                let Some(resource) = self.resource(UPSTREAM, &kind) else { continue };
                self.each(resource, ["", ""], |object| documents.push(Document::new(SOURCE, object)))?;
            }
        }
        Ok(documents)
    }

    /// The params that the bindings among `documents` may refer to, and no more: they are often ConfigMaps or Secrets.
    pub(super) fn params(&self, documents: &[Document]) -> Result<Vec<Document>> {
        let mut wanted = BTreeSet::new();
        for (binding, policy) in Document::bound(documents) {
            let reference = &binding.object["spec"]["paramRef"];
            if let Some(policy) = policy.filter(|_| reference.is_object()) {
                let kind = &policy.object["spec"]["paramKind"];
                wanted.insert(
                    [&kind["apiVersion"], &kind["kind"], &reference["namespace"], &reference["name"]]
                        .map(text),
                );
            }
        }
        let mut params = Vec::new();
        for [api_version, kind, namespace, name] in wanted {
            let is_it = |resource: &&Resource| resource.kind == kind && resource.api_version() == api_version;
            let Some(resource) = self.resources.iter().find(is_it) else { continue };
            self.each(resource, [namespace, name], |object| params.push(Document::new(SOURCE, object)))?;
        }
        Ok(params)
    }
}

async fn discover(client: &Client) -> Result<Vec<Resource>> {
    let mut resources = Vec::new();
    for path in ["/api", "/apis"] {
        let groups: List<DiscoveredGroup> =
            client.fetch(&Request::get(path.to_owned()).accept(AGGREGATED)).await?;
        for group in groups.items.context("it has no aggregated discovery")? {
            for version in group.versions {
                resources.extend(version.resources.into_iter().map(|found| {
                    Resource {
                        group: text(&group.metadata["name"]).to_owned(),
                        version: version.version.clone(),
                        kind: text(&found.response_kind["kind"]).to_owned(),
                        plural: found.resource,
                        is_namespaced: found.scope == "Namespaced",
                        is_stored: ["create", "list"]
                            .iter()
                            .all(|verb| found.verbs.iter().flatten().any(|has| has == verb)),
                    }
                }));
            }
        }
    }
    Ok(resources)
}
