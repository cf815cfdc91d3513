//! The servers that a pod asks for a name.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use podpath_objects::object::{Kind, MetaOnly};

use super::directory::Directory;
use super::parties::{self, Party};
use super::services::{self, Entry};
use super::targets::{self, Socket, Target, protocol};
use super::words::{Destination, Place, PortWord};
use crate::objects::{Object, text};

const NAMESPACE: &str = "kube-system";
const SERVICE: &str = "kube-dns";
const PORT: u16 = 53;

/// An error if they are not known.
pub(super) async fn servers(from: &Party, directory: &mut Directory<'_>) -> Result<Vec<Target>> {
    let spec = from.pod.as_ref().and_then(|pod| pod.spec.as_ref()).context("the client is no pod")?;
    let to = Destination {
        place: Place::Word(SERVICE.to_owned()),
        port: Some(PortWord::Number(PORT)),
        protocol: Some("UDP"),
    };
    let mut targets = match text(&spec.dns_policy) {
        "None" => {
            let listed = spec.dns_config.iter().flat_map(|config| config.nameservers.iter().flatten());
            let first =
                listed.filter_map(|server| server.parse().ok()).next().context("the pod names no server")?;
            targets::at(first, &to, from, directory).await?
        }
        "Default" => bail!("the pod uses its node's servers"),
        _ => {
            let service = parties::get(Kind::SERVICE, NAMESPACE, SERVICE, directory.cluster).await?;
            services::behind(&service, &Entry::Inside, &to, from, directory).await?
        }
    };
    anyhow::ensure!(!targets.is_empty(), "its server has no ready endpoint");
    targets.iter_mut().for_each(|target| target.is_dns = true);
    Ok(targets)
}

/// NodeLocal DNSCache answers on the client's node, at the Service's own address, so nothing translates that.
pub(super) async fn cache_for(
    service: &Service,
    ports: &[ServicePort],
    from: &Party,
    directory: &mut Directory<'_>,
) -> Option<Vec<Target>> {
    let is_dns = service.full_name() == format!("{NAMESPACE}/{SERVICE}")
        && ports.iter().any(|it| it.port == i32::from(PORT));
    let node = from.on_node().filter(|_| is_dns)?;
    let query =
        [("labelSelector", "k8s-app=node-local-dns"), ("fieldSelector", &format!("spec.nodeName={node}"))];
    // If these cannot be listed, neither can the Service's own pods, which is told.
    let caches: Vec<MetaOnly> = directory.cluster.client.list(Kind::POD, NAMESPACE, &query).await.ok()?;
    let address = text(&service.spec.as_ref()?.cluster_ip).parse().ok().filter(|_| !caches.is_empty())?;
    let end = Socket { party: Party::of_node(node, address), address, port: PORT };
    let target = |port: &ServicePort| Target {
        through: Some("NodeLocal DNSCache".to_owned()),
        ..Target::direct(end.clone(), protocol(&port.protocol))
    };
    Some(ports.iter().filter(|it| it.port == i32::from(PORT)).map(target).collect())
}
