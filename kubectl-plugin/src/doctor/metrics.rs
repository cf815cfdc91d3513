//! The metrics of the chart's pods, read through the apiserver's proxy.

use k8s_openapi::api::core::v1::Pod;
use podpath_client::api::{Error, Request};
use podpath_objects::object::Kind;

use crate::cluster::Cluster;
use crate::objects::Object;

/// Of each pod that is not in its node's network.
const ADMIN_PORT: u16 = 8080;

pub(super) async fn metrics_of(pod: &Pod, cluster: &Cluster) -> Result<String, Error> {
    let path =
        Kind::POD.path(&cluster.podpath_namespace, &format!("{}:{ADMIN_PORT}/proxy/metrics", pod.name()));
    Ok(String::from_utf8_lossy(&cluster.client.send(&Request::get(path).accept("*/*")).await?).into_owned())
}

/// `series` is a metric's name with its labels. One that is absent counts as zero.
pub(super) fn sample(metrics: &str, series: &str) -> u64 {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0)
}
