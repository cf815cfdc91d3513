//! Clusters for the scheduler's tests and benchmarks: a real apiserver, and Node objects with no kubelet.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use podpath_client::api::Request;
pub use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{ElasticQuota, PodGroup};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Spec, Stage};
use crate::host::write_private;
use crate::wait::eventually;

pub const STOCK: &str = "kube-scheduler";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const POD_GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";
pub const GPU: &str = "nvidia.com/gpu";
pub const PRIORITY_CLASS: Kind = Kind::PRIORITY_CLASS;

/// With no controller manager, nothing would take the not-ready taint off a node, or a finalizer off a claim.
pub fn spec() -> Spec {
    let flag = "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection";
    Spec { apiserver_flags: vec![flag.into()], ..Spec::default() }
}

/// With 4 CPUs, 32 GiB and room for 110 pods.
pub fn node(name: &str, fields: Value) -> Value {
    let size = json!({"cpu": "4", "memory": "32Gi", "pods": "110"});
    let metadata = json!({"name": name, "labels": {HOSTNAME: name}});
    merged(json!({"metadata": metadata, "status": {"capacity": size, "allocatable": size}}), fields)
}

/// A pod for our scheduler's name.
pub fn pod(name: &str, cpu: &str, fields: Value) -> Value {
    let requests = json!({"cpu": cpu, "memory": "500Mi"});
    let container = json!({"name": "main", "image": "pause", "resources": {"requests": requests}});
    let spec = json!({"schedulerName": Stage::Scheduler.program(), "containers": [container]});
    merged(json!({"metadata": {"name": name}, "spec": spec}), fields)
}

/// With 8 GPUs, and the CPUs for them.
pub fn gpu_node(name: &str, fields: Value) -> Value {
    let size = json!({"cpu": "96", "memory": "768Gi", GPU: "8"});
    node(name, merged(json!({"status": {"capacity": size, "allocatable": size}}), fields))
}

/// A pod that runs to its end on so many GPUs.
pub fn gpu_pod(name: &str, gpus: usize, fields: Value) -> Value {
    let mut pod = pod(name, "1", merged(json!({"spec": {"restartPolicy": "Never"}}), fields));
    pod["spec"]["containers"][0]["resources"]["limits"] = json!({GPU: gpus.to_string()});
    pod
}

/// At once, as a kubelet would have it once the pod has stopped.
pub async fn remove_pod(cluster: &Cluster, namespace: &str, name: &str) -> Result<()> {
    let options = json!({"gracePeriodSeconds": 0}).to_string();
    let request = Request::new(Method::DELETE, Kind::POD.path(namespace, name), options);
    Ok(cluster.client().send(&request).await.map(drop)?)
}

/// Creates the objects, many at once, each in the namespace that it names or else in `namespace`.
pub async fn create_all(
    cluster: &Cluster,
    kind: Kind,
    namespace: &str,
    objects: impl IntoIterator<Item = Value>,
) -> Result<()> {
    let create = async |object: Value| {
        let path = kind.collection(object["metadata"]["namespace"].as_str().unwrap_or(namespace));
        cluster
            .client()
            .send(&Request::post(path, &object))
            .await
            .map(drop)
            .with_context(|| object.to_string())
    };
    stream::iter(objects).map(create).buffer_unordered(32).try_collect().await
}

/// Starts kube-scheduler under our scheduler's name, with no Lease and no rate limit to speak of, and with
/// the fields of `profile`.
pub fn start_stock(cluster: &Cluster, profile: Value, flags: &[&str]) -> Result<()> {
    start_stock_with(cluster, &[profile], flags)
}

pub(crate) fn start_stock_with(cluster: &Cluster, profiles: &[Value], flags: &[&str]) -> Result<()> {
    let named =
        |profile: &Value| merged(json!({"schedulerName": Stage::Scheduler.program()}), profile.clone());
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": cluster.kubeconfig_for("system:kube-scheduler")?, "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": false},
        "profiles": Vec::from_iter(profiles.iter().map(named)),
    });
    let path = cluster.file("kube-scheduler.json");
    write_private(&path, config.to_string())?;
    cluster.start_stock_scheduler(&[&[format!("--config={}", path.display()).as_str()], flags].concat())
}

pub async fn install_pod_groups(cluster: &Cluster) -> Result<()> {
    cluster.apply(&PodGroup::definition().to_string()).await?;
    eventually("PodGroups are served", async || cluster.list(PodGroup::KIND, "").await.map(drop)).await
}

pub async fn create_pod_group(cluster: &Cluster, namespace: &str, name: &str, minimum: usize) -> Result<()> {
    let kind = PodGroup::KIND;
    let spec = json!({"minMember": minimum});
    let group =
        json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec});
    cluster.create(kind, namespace, &group).await.map(drop)
}

/// Installs the CRD too.
pub async fn create_gpu_quota(cluster: &Cluster, namespace: &str, min: usize, max: usize) -> Result<()> {
    let kind = ElasticQuota::KIND;
    cluster.apply(&ElasticQuota::definition().to_string()).await?;
    let spec = json!({"min": {GPU: min}, "max": {GPU: max}});
    let quota = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "gpus"}, "spec": spec});
    eventually("the quota is made", async || cluster.create(kind, namespace, &quota).await.map(drop)).await
}
