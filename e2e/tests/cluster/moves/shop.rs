//! A namespace with the Deployment `web`, on a node of the same name. The node has no kubelet, so a pod is ready when
//! the test says so, and stays terminating once it is deleted.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::Cluster;
use podpath_e2e::scheduling::node;
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::{Kind, format_time};
use serde_json::{Value, json};

pub(super) fn start_manager(cluster: &Cluster, more: &str) -> Result<()> {
    let controllers = format!(
        "--controllers=endpointslice-controller,disruption-controller,garbage-collector-controller,resourcequota-controller{more}"
    );
    cluster.start_controller_manager(&[
        &controllers,
        "--kube-api-qps=500",
        "--kube-api-burst=500",
        "--leader-elect=false",
    ])
}

pub(super) fn name(pod: &Value) -> &str {
    text(&pod["metadata"]["name"])
}

pub(super) fn has_left(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] != "ReplicaSet"
}

fn is_ready(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True")
}

pub(super) struct Shop<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    /// The name of one of the pods that it began with.
    pub first: String,
}

impl<'a> Shop<'a> {
    /// Returns once its pods are ready. `more` is merged into the Deployment.
    pub(super) async fn open(cluster: &'a Cluster, namespace: &'a str, more: Value) -> Result<Self> {
        cluster.create_namespace(namespace, json!({})).await?;
        cluster.create(Kind::NODE, "", &node(namespace, json!({"spec": {"unschedulable": true}}))).await?;
        let labels = json!({"app": "web"});
        let pod = json!({"nodeName": namespace, "containers": [{"name": "main", "image": "a"}]});
        let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let deployment = merged(json!({"metadata": {"name": "web"}, "spec": spec}), more);
        let mut shop = Self { cluster, namespace, first: String::new() };
        shop.create(Kind::SERVICE, json!({"selector": labels, "ports": [{"port": 80}]})).await?;
        cluster.create(Kind::DEPLOYMENT, namespace, &deployment).await?;
        let pods = shop.until("it has its pods", |pods| deployment["spec"]["replicas"] == pods.len()).await?;
        shop.first = name(&pods[0]).to_owned();
        shop.make_ready().await?;
        eventually("its pods are listed and counted", async || {
            let slices = cluster.list(Kind::ENDPOINT_SLICE, namespace).await?;
            ensure!(slices.iter().flat_map(|slice| items(&slice["endpoints"])).count() == pods.len());
            ensure!(
                cluster.get(&shop.path(Kind::DEPLOYMENT, "web")).await?["status"]["readyReplicas"]
                    == pods.len()
            );
            Ok(())
        })
        .await?;
        Ok(shop)
    }

    /// Its one pod's eviction is held, and the replacement is not ready.
    pub(super) async fn moving(cluster: &'a Cluster, namespace: &'a str) -> Result<Self> {
        let shop = Self::open(cluster, namespace, json!({})).await?;
        shop.begin_move().await?;
        Ok(shop)
    }

    pub(super) async fn begin_move(&self) -> Result<()> {
        ensure!(self.evict(&self.first, json!({})).await? == 429, "{} was not held", self.namespace);
        self.until_replacement_is_made().await
    }

    pub(super) async fn until_replacement_is_made(&self) -> Result<()> {
        self.until("there is a replacement", |pods| pods.len() == 2 && pods.iter().any(has_left))
            .await
            .map(drop)
    }

    pub(super) fn path(&self, kind: Kind, name: &str) -> String {
        kind.path(self.namespace, name)
    }

    pub(super) async fn create(&self, kind: Kind, spec: Value) -> Result<Value> {
        self.cluster.create(kind, self.namespace, &json!({"metadata": {"name": "web"}, "spec": spec})).await
    }

    pub(super) async fn patch(&self, kind: Kind, name: &str, patch: Value) -> Result<()> {
        self.cluster.client().send(&Request::merge_patch(self.path(kind, name), &patch)).await?;
        Ok(())
    }

    pub(super) async fn kubectl(&self, line: &str) -> Result<String> {
        self.cluster.kubectl_line(&format!("-n {} {line}", self.namespace)).await
    }

    pub(super) fn eviction(&self, pod: &str, options: Value) -> Request {
        let eviction = json!({"metadata": {"name": pod}, "deleteOptions": options});
        Request::post(self.path(Kind::POD, pod) + "/eviction", &eviction).failing_on_429()
    }

    /// The reply's status.
    pub(super) async fn evict(&self, pod: &str, options: Value) -> Result<u16> {
        match self.cluster.client().send(&self.eviction(pod, options)).await {
            Ok(_) => Ok(201),
            Err(error) => error.code().context(error),
        }
    }

    /// Those that are not terminating.
    pub(super) async fn pods(&self) -> Result<Vec<Value>> {
        let mut pods = self.cluster.list(Kind::POD, self.namespace).await?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(pods)
    }

    pub(super) async fn until(&self, what: &str, holds: impl Fn(&[Value]) -> bool) -> Result<Vec<Value>> {
        eventually(&format!("in {}, {what}", self.namespace), async || {
            let pods = self.pods().await?;
            ensure!(holds(&pods), "{:?}", Vec::from_iter(pods.iter().map(|pod| (name(pod), has_left(pod)))));
            Ok(pods)
        })
        .await
    }

    pub(super) async fn make_ready(&self) -> Result<()> {
        self.make_ready_at(|| Some(Ipv4Addr::from_bits(0x0a00_0000 | fastrand::u32(..1 << 24)))).await
    }

    /// No EndpointSlice lists a pod that has no address.
    pub(super) async fn make_ready_at(&self, address: fn() -> Option<Ipv4Addr>) -> Result<()> {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": format_time(jiff::Timestamp::now())});
        for pod in self.pods().await?.iter().filter(|pod| !is_ready(pod) || pod["status"]["podIP"].is_null())
        {
            let status = json!({"phase": "Running", "podIP": address(), "conditions": [ready]});
            self.patch(Kind::POD, &format!("{}/status", name(pod)), json!({"status": status})).await?;
        }
        Ok(())
    }

    pub(super) async fn until_moved(&self) -> Result<()> {
        let is_new = |pod: &Value| name(pod) != self.first && !has_left(pod);
        self.until("only a new pod is left", |pods| matches!(pods, [pod] if is_new(pod))).await.map(drop)
    }

    pub(super) async fn until_put_back(&self) -> Result<()> {
        let is_as_it_was = |pod: &Value| {
            let metadata = &pod["metadata"];
            let has_hash = metadata["labels"]["pod-template-hash"].is_string();
            name(pod) == self.first && !has_left(pod) && has_hash && metadata["annotations"].is_null()
        };
        self.until("only the old pod is left", |pods| matches!(pods, [pod] if is_as_it_was(pod)))
            .await
            .map(drop)
    }

    pub(super) async fn until_told(&self, reason: &str, words: &str) -> Result<()> {
        eventually(&format!("{} has an Event {reason} with {words:?}", self.namespace), async || {
            let events = self.cluster.list(Kind::EVENT, self.namespace).await?;
            let messages = events.iter().filter(|it| it["reason"] == reason).map(|it| text(&it["message"]));
            let messages: Vec<_> = messages.collect();
            ensure!(messages.iter().any(|message| message.contains(words)), "{messages:?}");
            Ok(())
        })
        .await
    }
}
