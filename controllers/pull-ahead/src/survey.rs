//! What a round reads from the apiserver: its nodes, once, and its namespace's rules.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::ListParams;
use kube::core::Selector;
use podpath_client::api::{Client, Error};
use podpath_objects::object::{Kind, MetaOnly, Reference};
use podpath_rules::limit_range::LimitRanges;

use super::guard::Rules;
use super::nodes::Occupied;
use super::workload::Workload;

/// Among so few nodes, or twice as many as it has pods, any may get one of the workload's.
const FEW_NODES: usize = 16;
const MOST_NODES: usize = 500;
const PODS_IN_A_PAGE: u32 = 100;

/// How many pods the workload has, and which nodes are to pull.
pub(super) async fn pods_and_nodes(
    client: &Client,
    workload: &Workload,
) -> Result<(usize, Vec<String>), Error> {
    let occupied = occupied_by(client, workload).await?;
    if !occupied.needs_new_images() {
        return Ok((occupied.pods, Vec::new()));
    }
    let most = (2 * occupied.pods).clamp(FEW_NODES, MOST_NODES);
    let others = if workload.pods_move { nodes_if_few(client, workload, most).await? } else { Vec::new() };
    Ok((occupied.pods, occupied.nodes_to_warm(&others, workload.template.spec())))
}

async fn occupied_by(client: &Client, workload: &Workload) -> Result<Occupied, Error> {
    let mut occupied = Occupied::default();
    let Ok(selector) = Selector::try_from(workload.selector.clone()) else { return Ok(occupied) };
    let pods = Api::<Pod>::namespaced(client.kube(), &workload.reference.namespace);
    let mut params = ListParams::default().labels_from(&selector).limit(PODS_IN_A_PAGE);
    loop {
        let page = pods.list(&params).await?;
        for pod in &page.items {
            occupied.add(pod, &workload.template);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(occupied);
        }
    }
}

/// Those that the node selector chooses, unless they are more than `most`.
async fn nodes_if_few(client: &Client, workload: &Workload, most: usize) -> Result<Vec<Node>, Error> {
    let selector = Selector::from_iter(workload.template.spec().node_selector.clone().unwrap_or_default());
    let params = ListParams::default().labels_from(&selector).limit(most as u32 + 1);
    let nodes = Api::all(client.kube()).list(&params).await?.items;
    Ok(if nodes.len() <= most { nodes } else { Vec::new() })
}

/// None if it is gone. A list by name needs no further right.
pub(super) async fn node(client: &Client, name: &str) -> Result<Option<Reference>, Error> {
    let by_name = format!("metadata.name={name}");
    let nodes: Vec<MetaOnly> = client.list(Kind::NODE, "", &[("fieldSelector", &by_name)]).await?;
    Ok(nodes.first().map(|node| node.metadata.reference(Kind::NODE)))
}

pub(super) async fn rules(client: &Client, namespace: &str) -> Result<Rules, Error> {
    Ok(Rules {
        quotas: client.list(Kind::RESOURCE_QUOTA, namespace, &[]).await?,
        limit_ranges: LimitRanges(client.list(Kind::LIMIT_RANGE, namespace, &[]).await?),
        budgets: client.list(Kind::POD_DISRUPTION_BUDGET, namespace, &[]).await?,
    })
}
