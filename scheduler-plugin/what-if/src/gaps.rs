//! The Services that a drain would leave with no ready endpoint for a while.

use std::collections::{BTreeMap, HashSet};

use podpath_client::api::{Client, Error};
use podpath_objects::object::{Kind, Meta};
use serde::Deserialize;

use crate::budgets::Holdup;
use crate::drain::Move;

#[derive(Deserialize)]
struct Slice {
    metadata: Meta,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Endpoint {
    conditions: Conditions,
    target_ref: Target,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    name: Box<str>,
}

/// Those, as `namespace/name`, all of whose ready pods would be evicted at once.
pub async fn find(moves: &[Move], holdups: &[Holdup], client: &Client) -> Result<Vec<String>, Error> {
    let mut leaving: HashSet<_> = moves.iter().map(|it| it.pod.as_str()).collect();
    // A budget keeps some of its pods until others have taken their place.
    for pod in holdups.iter().flat_map(|holdup| &holdup.pods) {
        leaving.remove(pod.as_str());
    }
    let mut loses_all = BTreeMap::new();
    let take =
        |service, pod: String| *loses_all.entry(service).or_insert(true) &= leaving.contains(pod.as_str());
    each_ready_pod(client, take).await?;
    Ok(loses_all.into_iter().filter(|(_, has_gap)| *has_gap).map(|(service, _)| service).collect())
}

/// Hands each Service to `take` with each of its ready pods, both as `namespace/name`.
pub(crate) async fn each_ready_pod(
    client: &Client,
    mut take: impl FnMut(String, String),
) -> Result<(), Error> {
    let read = |json: &serde_json::value::RawValue| {
        let Slice { metadata, endpoints } = serde_json::from_str(json.get())?;
        let Some(service) = metadata.labels.get("kubernetes.io/service-name") else { return Ok(()) };
        let namespace = &metadata.namespace;
        for endpoint in endpoints.iter().flatten().filter(|it| it.conditions.ready != Some(false)) {
            take(format!("{namespace}/{service}"), format!("{namespace}/{}", endpoint.target_ref.name));
        }
        Ok(())
    };
    client.each(Kind::ENDPOINT_SLICE, "", &[], read).await
}
