//! Random clusters, made on the real apiserver and read back from it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use http::Method;
use podpath_client::api::Request;
use podpath_e2e::cluster::Cluster;
use podpath_e2e::scheduling::{PRIORITY_CLASS, create_all, merged};
use podpath_objects::object::Kind;
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::{Object, Pod};
use serde_json::{Value, json};

use super::random::{APPS, NAMESPACES, Random};

pub(super) fn kind(name: &str) -> Kind {
    Object::kinds().find(|kind| kind.name == name).expect(name)
}

/// What all rounds share: namespaces, classes, Services and controllers.
pub(super) async fn furnish(cluster: &Cluster) -> Result<()> {
    let runtime = Kind::RUNTIME_CLASS;
    let overhead = json!({"podFixed": {"cpu": "120m", "memory": "90Mi"}});
    cluster
        .create(runtime, "", &json!({"metadata": {"name": "heavy"}, "handler": "runc", "overhead": overhead}))
        .await?;
    let meek = json!({"metadata": {"name": "meek"}, "value": 0, "preemptionPolicy": "Never"});
    let ranked = (1..=5).map(|value| json!({"metadata": {"name": format!("p{value}")}, "value": value}));
    create_all(cluster, PRIORITY_CLASS, "", ranked.chain([meek])).await?;
    for (namespace, shade) in
        NAMESPACES.into_iter().zip([json!({"shade": "warm"}), json!({"shade": "cool"}), json!({})])
    {
        cluster.create_namespace(namespace, shade).await?;
        let service = |(name, selector)| json!({"metadata": {"name": name}, "spec": {"selector": selector, "clusterIP": "None"}});
        let selectors =
            [("web", json!({"app": "web"})), ("front", json!({"tier": "front"})), ("none", Value::Null)];
        create_all(cluster, kind("Service"), namespace, selectors.map(service)).await?;
        for name in ["ReplicaSet", "StatefulSet", "ReplicationController"] {
            let owner = |app| {
                let selector = match name {
                    "ReplicaSet" => json!({"matchLabels": {"app": app}}),
                    "StatefulSet" => {
                        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, "db"]}]})
                    }
                    _ => json!({"app": app}),
                };
                let template = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
                json!({"metadata": {"name": app}, "spec": {"selector": selector, "template": template}})
            };
            create_all(cluster, kind(name), namespace, APPS.map(owner)).await?;
        }
    }
    Ok(())
}

/// Removes at once every object of `kind` that a round made.
pub(super) async fn clear(cluster: &Cluster, kind: Kind, namespaces: &[&str]) -> Result<()> {
    for namespace in namespaces {
        let now = json!({"gracePeriodSeconds": 0}).to_string();
        cluster.client().send(&Request::new(Method::DELETE, kind.collection(namespace), now)).await?;
    }
    Ok(())
}

/// New nodes, with `count` pods on them that `adjust` has had a say in. Some are being resized or deleted.
pub(super) async fn populate(
    cluster: &Cluster,
    random: &mut Random,
    count: usize,
    adjust: impl Fn(&mut Random, Value) -> Value,
) -> Result<()> {
    clear(cluster, Kind::POD, &NAMESPACES).await?;
    clear(cluster, Kind::NODE, &[""]).await?;
    create_all(cluster, Kind::NODE, "", (0..random.nodes).map(|index| random.node(index))).await?;
    let mut scripts = Vec::new();
    for index in 0..count {
        let name = format!("placed-{index}");
        let pod = merged(
            random.pod(&name),
            json!({"spec": {"nodeName": random.node_name(), "schedulerName": "other"}}),
        );
        let pod = adjust(random, pod);
        let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
        let path = Kind::POD.path(namespace, &name);
        let resized = |random: &mut Random| json!([{"name": "c0", "resources": {"requests": random.requests()}, "allocatedResources": random.requests()}]);
        let pending = |random: &mut Random| json!([{"type": "PodResizePending", "status": "True", "reason": random.pick(&["Infeasible", "Deferred"])}]);
        // No two start together, since stock would order them at random.
        let started =
            jiff::Timestamp::from_second(1_700_000_000 + random.rng.i64(0..1000) * 1000 + index as i64)?;
        let status = json!({"startTime": started, "containerStatuses": random.maybe(4, resized), "conditions": random.maybe(3, pending)});
        let mut script = vec![
            Request::post(Kind::POD.collection(namespace), &pod),
            Request::merge_patch(format!("{path}/status"), &json!({"status": status})),
        ];
        script.extend(random.one_in(8).then(|| Request::new(Method::DELETE, path, "")));
        scripts.push(async move {
            for request in script {
                cluster.client().send(&request).await?;
            }
            anyhow::Ok(())
        });
    }
    futures::future::try_join_all(scripts).await.map(drop)
}

/// A new cluster with `pending` pods to schedule.
pub(super) async fn fill(cluster: &Cluster, random: &mut Random, pending: u64) -> Result<()> {
    populate(cluster, random, 25, |_, pod| pod).await?;
    create_all(cluster, Kind::POD, "", (0..pending).map(|index| random.pod(&format!("new-{index}")))).await
}

/// The cluster as our core sees it, and its pending pods by `namespace/name`.
pub(super) async fn read(cluster: &Cluster) -> Result<(State, HashMap<String, Arc<Pod>>)> {
    let mut state = State::default();
    let mut pending = HashMap::new();
    for kind in Object::REQUIRED_KINDS {
        for object in cluster.list(kind, "").await? {
            match Object::read(kind, &object.to_string())? {
                Object::Pod(pod) if pod.node_name.is_none() => {
                    drop(pending.insert(pod.reference().to_string(), Arc::new(pod)))
                }
                object => drop(state.apply(object)),
            }
        }
    }
    Ok((state, pending))
}
