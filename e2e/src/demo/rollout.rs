//! Creates the Deployment, and reports each step of its pods as a watch shows it.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_objects::json::{items, text};
use podpath_objects::object::{Kind, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde_json::Value;

use super::Narrator;
use super::checks::{self, Pod};
use crate::cluster::{Cluster, Stage, metric};
use crate::wait::PATIENCE;

const CREATE: [&str; 5] = ["create", "deployment", "nginx", "--image=nginx", "--replicas=3"];
const REPLICAS: usize = 3;
/// The shim and the plugin write nothing to the apiserver, so the nodes are looked at this often.
const NODE_POLL: Duration = Duration::from_millis(25);

/// A whole pod, or a whole ReplicaSet.
#[derive(Deserialize)]
struct Object<const IS_POD: bool>(Value);

impl<const IS_POD: bool> Watched for Object<IS_POD> {
    const KIND: Kind = if IS_POD { Kind::POD } else { Kind::REPLICA_SET };

    fn uid(&self) -> Uid {
        text(&self.0["metadata"]["uid"]).into()
    }

    fn version(&self) -> Version {
        Version(text(&self.0["metadata"]["resourceVersion"]).parse().unwrap_or_default())
    }
}

struct Observer<'a> {
    cluster: &'a Cluster,
    narrator: Narrator,
    said: HashSet<String>,
    pods: BTreeMap<String, Pod>,
}

pub(super) async fn run(cluster: &Cluster) -> Result<(Narrator, Vec<Pod>)> {
    let mut pods = watch::<Object<true>>(cluster.client(), &Readiness::default());
    let mut replica_sets = watch::<Object<false>>(cluster.client(), &Readiness::default());
    let narrator = Narrator::start(&format!("$ kubectl {}", CREATE.join(" ")));
    let mut observer = Observer { cluster, narrator, said: HashSet::new(), pods: BTreeMap::new() };

    let mut commands = std::pin::pin!(async {
        cluster.kubectl(&CREATE).await?;
        cluster
            .kubectl(&[
                "rollout",
                "status",
                "deployment/nginx",
                &format!("--timeout={}s", PATIENCE.as_secs()),
            ])
            .await
    });
    let mut deadline = std::pin::pin!(tokio::time::sleep(2 * PATIENCE));
    let mut node_poll = tokio::time::interval(NODE_POLL);
    node_poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut status = None;
    while status.is_none() || observer.pods.values().filter(|pod| pod.ready).count() < REPLICAS {
        tokio::select! {
            biased;
            Some(events) = replica_sets.next() => applied(events).try_for_each(|set| observer.replica_set(&set))?,
            Some(events) = pods.next() => applied(events).try_for_each(|pod| observer.pod(&pod))?,
            output = &mut commands, if status.is_none() => status = Some(output?),
            () = &mut deadline => anyhow::bail!("the pods did not become Ready"),
            _ = node_poll.tick() => observer.nodes()?,
        }
    }
    ensure!(observer.pods.len() == REPLICAS, "{} pods were made, not {REPLICAS}", observer.pods.len());
    let status = status.unwrap_or_default();
    observer.narrator.say(
        "controllers",
        &format!("kubectl rollout status: {}", status.lines().last().unwrap_or_default()),
    );

    let pods: Vec<_> = observer.pods.into_values().collect();
    checks::nodes_did_their_part(cluster, &pods)?;
    Ok((observer.narrator, pods))
}

fn applied<const IS_POD: bool>(events: Vec<Event<Object<IS_POD>>>) -> impl Iterator<Item = Value> {
    events
        .into_iter()
        .filter_map(|event| if let Event::Applied(Object(object)) = event { Some(object) } else { None })
        .filter(|object| text(&object["metadata"]["namespace"]) == "default")
}

impl Observer<'_> {
    fn say_once(&mut self, stage: &str, step: String) {
        if !self.said.contains(&step) {
            self.narrator.say(stage, &step);
            self.said.insert(step);
        }
    }

    fn made_by_our_controllers(&mut self, kind: &str, object: &Value) -> Result<()> {
        let name = text(&object["metadata"]["name"]);
        let mut writers = items(&object["metadata"]["managedFields"]);
        let author = writers
            .find(|writer| writer["subresource"].is_null())
            .with_context(|| format!("{name} has no author"))?;
        ensure!(
            author["manager"] == Stage::Controllers.program(),
            "{name} was made by {}",
            author["manager"]
        );
        self.say_once("controllers", format!("made {kind} {name}"));
        Ok(())
    }

    fn replica_set(&mut self, set: &Value) -> Result<()> {
        self.made_by_our_controllers("ReplicaSet", set)
    }

    fn pod(&mut self, object: &Value) -> Result<()> {
        let name = text(&object["metadata"]["name"]);
        let scheduler = text(&object["spec"]["schedulerName"]);
        ensure!(scheduler == Stage::Scheduler.program(), "{name} was left to {scheduler}");
        self.say_once("webhook", format!("routed {name} to {scheduler}"));
        self.made_by_our_controllers("pod", object)?;

        let mut conditions = items(&object["status"]["conditions"]);
        let pod = Pod {
            name: name.to_owned(),
            node: text(&object["spec"]["nodeName"]).to_owned(),
            address: text(&object["status"]["podIP"]).to_owned(),
            ready: conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True"),
        };
        if !pod.node.is_empty() {
            self.say_once("scheduler", format!("bound {name} to {}", pod.node));
        }
        if pod.ready {
            self.nodes()?;
            self.say_once("kubelet", format!("{name} is Ready at {}", pod.address));
        }
        self.pods.insert(pod.name.clone(), pod);
        Ok(())
    }

    fn nodes(&mut self) -> Result<()> {
        for node in self.cluster.nodes() {
            for address in crate::cluster::leases(node) {
                self.say_once("cni", format!("leased {address} on {}", node.name));
            }
            let metrics = node.http_get(Stage::Shim.admin_port(), "/metrics")?;
            for method in checks::SHIM_CALLS {
                for call in 1..=metric(&metrics, "podpath_cri_calls_total", &[method, "\"OK\""]) as usize {
                    self.say_once("shim", format!("passed {method} {call} to containerd on {}", node.name));
                }
            }
        }
        Ok(())
    }
}
