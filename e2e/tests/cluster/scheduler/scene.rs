//! A namespace with some nodes, and what a scenario does there.

use anyhow::{Context, Result, ensure};
use http::Method;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::scheduling::{self, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

/// Runs one scenario, on a cluster of its own with our scheduler at work.
#[track_caller]
pub(crate) fn with_scheduler(body: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    cluster::test(scheduling::spec(), async |cluster| {
        cluster.start_stage(Stage::Scheduler).await?;
        body(cluster).await
    });
}

pub(crate) struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub name: &'static str,
}

impl<'a> Scene<'a> {
    /// Its nodes have 4 CPUs, and are named `NAME-0` and so on.
    pub(crate) async fn new(cluster: &'a Cluster, name: &'static str, nodes: usize) -> Result<Self> {
        cluster.create_namespace(name, json!({})).await?;
        let scene = Self { cluster, name };
        for index in 0..nodes {
            scene.add_node(index, json!({})).await?;
        }
        Ok(scene)
    }

    pub(crate) fn node(&self, index: usize) -> String {
        format!("{}-{index}", self.name)
    }

    pub(crate) async fn add_node(&self, index: usize, fields: Value) -> Result<Value> {
        let fields = merged(json!({"metadata": {"labels": {"scene": self.name}}}), fields);
        self.cluster.create(Kind::NODE, "", &scheduling::node(&self.node(index), fields)).await
    }

    pub(crate) fn pod_object(&self, name: &str, cpu: &str, fields: Value) -> Value {
        scheduling::pod(name, cpu, merged(json!({"spec": {"nodeSelector": {"scene": self.name}}}), fields))
    }

    pub(crate) async fn add(&self, name: &str, cpu: &str, fields: Value) -> Result<Value> {
        self.cluster.create(Kind::POD, self.name, &self.pod_object(name, cpu, fields)).await
    }

    pub(crate) async fn pod(&self, name: &str) -> Result<Value> {
        self.cluster.get(&Kind::POD.path(self.name, name)).await
    }

    pub(crate) async fn patch(&self, path: String, patch: Value) -> Result<()> {
        Ok(self.cluster.client().send(&Request::merge_patch(path, &patch)).await.map(drop)?)
    }

    pub(crate) async fn remove(&self, pod: &str) -> Result<()> {
        scheduling::remove_pod(self.cluster, self.name, pod).await
    }

    pub(crate) async fn delete(&self, path: String) -> Result<()> {
        let request = Request::new(Method::DELETE, path, json!({"gracePeriodSeconds": 0}).to_string());
        Ok(self.cluster.client().send(&request).await.map(drop)?)
    }

    /// Waits until the pod is bound, and hands back its node.
    pub(crate) async fn bound(&self, name: &str) -> Result<String> {
        eventually(&format!("{}/{name} is bound", self.name), async || {
            let pod = self.pod(name).await?;
            Ok(pod["spec"]["nodeName"].as_str().with_context(|| pod["status"].to_string())?.to_owned())
        })
        .await
    }

    /// Waits until the pod is pending with `text` in its message, and hands back that condition.
    pub(crate) async fn told(&self, name: &str, text: &str) -> Result<Value> {
        eventually(&format!("{}/{name} is told {text:?}", self.name), async || {
            let condition = condition(&self.pod(name).await?, "PodScheduled");
            ensure!(
                condition["message"].as_str().is_some_and(|message| message.contains(text)),
                "{condition}"
            );
            Ok(condition)
        })
        .await
    }

    /// Waits for an Event, and hands it back as `events.k8s.io` shows it.
    pub(crate) async fn event(&self, object: &str, reason: &str) -> Result<Value> {
        eventually(&format!("{}/{object} has a {reason} Event", self.name), async || {
            let events =
                self.cluster.list(Kind::new("events.k8s.io/v1", "Event", "events"), self.name).await?;
            events
                .into_iter()
                .find(|event| event["regarding"]["name"] == object && event["reason"] == reason)
                .context("none")
        })
        .await
    }

    /// The node of each pod that has one.
    pub(crate) async fn bindings(&self) -> Result<Vec<String>> {
        let pods = self.cluster.list(Kind::POD, self.name).await?;
        Ok(pods.iter().filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned())).collect())
    }
}

pub(crate) fn condition(pod: &Value, name: &str) -> Value {
    let mut conditions = items(&pod["status"]["conditions"]);
    conditions.find(|condition| condition["type"] == name).cloned().unwrap_or_default()
}
