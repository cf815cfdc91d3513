//! The kinds that the cluster serves.

use futures::future::try_join;
use podpath_client::api::{Client, Error, Request};
use podpath_objects::object::{Kind, is_name};
use serde::Deserialize;

use crate::target::AnyKind;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone)]
pub(super) struct Served {
    pub kind: AnyKind,
    pub is_namespaced: bool,
    short_names: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: podpath_objects::object::Meta,
    /// The preferred one first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    response_kind: ResponseKind,
    scope: String,
    verbs: Vec<String>,
    short_names: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

/// Each kind that is stored, in its preferred version, with Kubernetes' own first.
pub(super) async fn served(client: &Client) -> Result<Vec<Served>, Error> {
    let read =
        async |path: &str| client.fetch::<Groups>(&Request::get(path.to_owned()).accept(AGGREGATED)).await;
    let (core, named) = try_join(read("/api"), read("/apis")).await?;
    let mut all: Vec<Served> = Vec::new();
    for Group { metadata, versions } in core.items.into_iter().chain(named.items) {
        let of_group = all.len();
        for Version { version, resources } in versions.into_iter().filter(|it| is_name(&it.version)) {
            // A Kind's names last as long as the program, and so do these.
            let api_version =
                &*format!("{}/{version}", metadata.name).trim_start_matches('/').to_owned().leak();
            for it in resources
                .into_iter()
                .filter(|it| it.verbs.iter().any(|verb| verb == "watch") && is_name(&it.resource))
            {
                if all[of_group..].iter().all(|known| known.kind.0.plural != it.resource) {
                    let kind =
                        AnyKind(Kind::new(api_version, it.response_kind.kind.leak(), it.resource.leak()));
                    all.push(Served {
                        kind,
                        is_namespaced: it.scope == "Namespaced",
                        short_names: it.short_names,
                    });
                }
            }
        }
    }
    Ok(all)
}

impl Served {
    pub(super) fn namespaced(kind: impl Into<AnyKind>) -> Self {
        Self { kind: kind.into(), is_namespaced: true, short_names: Vec::new() }
    }

    /// Whether kubectl would take `word` for it, as `ing`, `Ingress` or `ingresses.v1.networking.k8s.io`.
    pub(super) fn is_called(&self, word: &str) -> bool {
        let kind = self.kind.0;
        let lower = word.to_lowercase();
        let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
        let has_name = name == kind.plural
            || kind.name.eq_ignore_ascii_case(name)
            || self.short_names.iter().any(|it| it == name);
        has_name
            && (group.is_empty()
                || group == kind.group()
                || group == format!("{}.{}", kind.version(), kind.group()))
    }
}
