//! Kinds of policy that other networks enforce and we do not. Taking over from one would open what they close.

use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use podpath_client::api::{Client, Request};
use podpath_objects::object::{MetaOnly, collection_path};
use serde::Deserialize;

/// Each API group with its resources. The chart gives the right to list them.
const KINDS: [(&str, &[&str]); 5] = [
    (
        "policy.networking.k8s.io",
        &["adminnetworkpolicies", "baselineadminnetworkpolicies", "clusternetworkpolicies"],
    ),
    ("crd.projectcalico.org", &["networkpolicies", "globalnetworkpolicies"]),
    ("projectcalico.org", &["networkpolicies", "globalnetworkpolicies"]),
    ("cilium.io", &["ciliumnetworkpolicies", "ciliumclusterwidenetworkpolicies"]),
    ("crd.antrea.io", &["networkpolicies", "clusternetworkpolicies"]),
];

#[derive(Deserialize)]
struct List {
    items: Vec<MetaOnly>,
}

pub(super) async fn check_none(client: &Client) -> Result<()> {
    let served: APIGroupList =
        client.fetch(&Request::get("/apis".to_owned())).await.context("cannot list the API groups")?;
    for (group, plurals) in KINDS {
        let versions =
            served.groups.iter().filter(|served| served.name == group).flat_map(|served| &served.versions);
        for version in versions {
            for plural in plurals {
                let request =
                    Request::get(collection_path(&version.group_version, plural, "")).query("limit", "1");
                let list: List = match client.fetch(&request).await {
                    Err(error) if error.is_not_found() => continue,
                    list => {
                        list.with_context(|| format!("cannot tell whether the cluster has {plural}.{group}"))?
                    }
                };
                if let Some(MetaOnly { metadata }) = list.items.first() {
                    bail!(
                        "podpath does not enforce {plural}.{group}, such as {:?}, and so does not take over",
                        metadata.name
                    );
                }
            }
        }
    }
    Ok(())
}
