//! Network policies of other kinds than NetworkPolicy, which podpath neither reads nor enforces.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use podpath_client::api::{Client, Error, Request};
use podpath_objects::object::{MetaOnly, collection_path};
use serde::Deserialize;

/// Kubernetes' own further kinds, and those of Calico, Cilium and Antrea.
const GROUPS: [&str; 5] =
    ["policy.networking.k8s.io", "crd.projectcalico.org", "projectcalico.org", "cilium.io", "crd.antrea.io"];

#[derive(Deserialize)]
struct Page {
    items: Option<Vec<MetaOnly>>,
}

/// One object of each such kind, as `Kind name`, that is of the whole cluster or in one of `namespaces`. The empty
/// namespace stands for all.
pub(crate) async fn find(client: &Client, namespaces: &BTreeSet<&str>) -> Result<Vec<String>, Error> {
    let served: APIGroupList = client.fetch(&Request::get("/apis".to_owned())).await?;
    let mut asked = BTreeSet::new();
    let mut found = Vec::new();
    for group in served.groups.iter().filter(|group| GROUPS.contains(&group.name.as_str())) {
        for version in group.versions.iter().map(|version| &version.group_version) {
            let listed: APIResourceList = client.fetch(&Request::get(format!("/apis/{version}"))).await?;
            for resource in listed.resources {
                // Calico's staged policies only log.
                let is_policy =
                    resource.name.ends_with("networkpolicies") && !resource.name.starts_with("staged");
                if !is_policy || !asked.insert((&group.name, resource.name.clone())) {
                    continue;
                }
                for namespace in if resource.namespaced { namespaces.clone() } else { [""].into() } {
                    let request = Request::get(collection_path(version, &resource.name, namespace));
                    let page: Page = client.fetch(&request.query("limit", "1")).await?;
                    let names = page.items.into_iter().flatten().map(|object| object.metadata.name);
                    found.extend(names.map(|name| format!("{}.{} {name}", resource.kind, group.name)));
                }
            }
        }
    }
    Ok(found)
}
