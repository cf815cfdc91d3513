//! Reads a Deployment's state from the apiserver. No cache is used, so a plan always sees the last one's writes.

use std::collections::{BTreeMap, HashSet};

use kube::core::Selector;
use podpath_client::api::{Client, Error, Request};
use podpath_objects::json::{items, text};
use podpath_objects::labels::Labels;
use podpath_objects::moving::Moving;
use podpath_objects::object::{Kind, is_name};
use podpath_objects::uid::Uid;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::board::{Key, Tracked};
use crate::model::{Deployment, Node, Pod, Service, asks_to_move};
use crate::plan::{Listing, Move, Snapshot};

pub(crate) async fn find<T: DeserializeOwned>(
    client: &Client,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<T>, Error> {
    if !is_name(name) {
        return Ok(None);
    }
    match client.fetch(&Request::get(kind.path(namespace, name))).await {
        Err(error) if error.is_not_found() => Ok(None),
        found => found.map(Some),
    }
}

/// A node that is gone will take no pod back either.
pub(crate) async fn is_cordoned(client: &Client, node: &str) -> Result<bool, Error> {
    Ok(find::<Node>(client, Kind::NODE, "", node).await?.is_none_or(|node| node.is_cordoned()))
}

/// A tracked pod that is gone, or has nothing to do with a move, is in none of the snapshot's moves.
pub(crate) async fn snapshot(
    client: &Client,
    key: &Key,
    tracked: &BTreeMap<Box<str>, Tracked>,
) -> Result<Snapshot, Error> {
    let namespace = &*key.namespace;
    let deployment: Option<Deployment> = find(client, Kind::DEPLOYMENT, namespace, &key.deployment).await?;
    let mut snapshot = Snapshot::default();
    if let Some(deployment) = deployment.filter(|it| it.metadata.deletion_timestamp.is_none())
        && let Ok(selector) = Selector::try_from(deployment.spec.selector.clone())
    {
        let selector = selector.to_string();
        let query = [("labelSelector", &*selector)];
        (snapshot.sets, snapshot.pods) = tokio::try_join!(
            client.list(Kind::REPLICA_SET, namespace, &query),
            client.list(Kind::POD, namespace, &query)
        )?;
        let uid = deployment.metadata.uid;
        snapshot.sets.retain(|set| set.metadata.controller().is_some_and(|owner| owner.uid == uid));
        snapshot.deployment = Some(deployment);
    }

    let mut cordons = BTreeMap::new();
    for (name, tracked) in tracked {
        let pod = match snapshot.pods.iter().find(|pod| pod.metadata.name == *name) {
            Some(pod) => Some(pod.clone()),
            None => find::<Pod>(client, Kind::POD, namespace, name).await?,
        };
        let Some(pod) = pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()) else { continue };
        let moving = Moving::of(&pod.metadata);
        let eviction = moving.as_ref().and_then(|moving| moving.eviction).or(tracked.eviction);
        if moving.is_none() && eviction.is_none() && !asks_to_move(&pod.metadata) {
            continue;
        }
        let node = &pod.spec.node_name;
        let was_cordoned = eviction.is_some_and(|eviction| eviction.was_cordoned);
        if was_cordoned && !cordons.contains_key(node) {
            cordons.insert(node.clone(), is_cordoned(client, node).await?);
        }
        snapshot.moves.push(Move {
            is_uncordoned: was_cordoned && cordons.get(node) == Some(&false),
            noticed: tracked.noticed,
            last_asked: tracked.last_asked,
            obstacle: tracked.obstacle.clone(),
            pod,
            moving,
            eviction,
        });
    }
    Ok(snapshot)
}

/// Those that select any of these sets of labels.
pub(crate) async fn services_of(
    client: &Client,
    namespace: &str,
    pods: &[&Labels],
) -> Result<Vec<Service>, Error> {
    let mut services = Vec::new();
    let take = |json: &serde_json::value::RawValue| {
        let service: Service = serde_json::from_str(json.get())?;
        if pods.iter().any(|labels| service.selects(labels)) {
            services.push(service);
        }
        Ok(())
    };
    client.each(Kind::SERVICE, namespace, &[], take).await?;
    Ok(services)
}

/// Of the Services that select a pod which is to move.
pub(crate) async fn listings(
    client: &Client,
    namespace: &str,
    moves: &[Move],
) -> Result<Vec<Listing>, Error> {
    let labels: Vec<_> = moves.iter().map(|it| &it.pod.metadata.labels).collect();
    let mut listings = Vec::new();
    for service in services_of(client, namespace, &labels).await? {
        let selector = format!("kubernetes.io/service-name={}", service.metadata.name);
        let slices: Vec<Value> =
            client.list(Kind::ENDPOINT_SLICE, namespace, &[("labelSelector", &selector)]).await?;
        let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] != false);
        let ready: HashSet<Uid> = ready.map(|endpoint| text(&endpoint["targetRef"]["uid"]).into()).collect();
        listings.push(Listing { service: service.metadata.name, selector: service.spec.selector, ready });
    }
    Ok(listings)
}
