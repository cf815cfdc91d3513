//! How long a plain pod waits behind one pod, or one gang, that is as costly as it can be made.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::PodGroup;
use serde_json::{Value, json};

use super::shape::NODES;
use super::with_nodes;
use crate::bench::{Row, Side};
use crate::cluster::{Cluster, Stage};
use crate::scheduling::{self, HOSTNAME, POD_GROUP_LABEL, create_all, pod};
use crate::wait::PATIENCE;

const MANY: usize = 5000;

/// Makes a spec that is unlike that of any other run.
type HeavySpec = fn(usize) -> Value;

const PODS: [(&str, HeavySpec); 4] = [
    ("5,000 extended resources", |run| {
        let amounts: Value = (0..MANY).map(|index| (format!("example.com/r{run}-{index}"), "1")).collect();
        json!({"containers": [{"name": "main", "image": "pause", "resources": {"limits": amounts}}]})
    }),
    ("5,000 affinity terms", |run| {
        let term = |index| json!({"topologyKey": HOSTNAME, "labelSelector": unlike(run, index)});
        let terms: Vec<_> = (0..MANY).map(term).collect();
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
        json!({"affinity": {"podAntiAffinity": required}})
    }),
    ("5,000 spread constraints", |run| {
        let rule = |index| json!({"maxSkew": 1, "topologyKey": format!("k{index}"), "whenUnsatisfiable": "DoNotSchedule", "labelSelector": unlike(run, index)});
        json!({"topologySpreadConstraints": (0..MANY).map(rule).collect::<Vec<_>>()})
    }),
    ("5,000 node affinity terms", |run| {
        let term = |index| json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [format!("{run}-{index}")]}]});
        let required = json!({"nodeSelectorTerms": (0..MANY).map(term).collect::<Vec<_>>()});
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
    }),
];

/// Selects every pod, and no index can tell.
fn unlike(run: usize, index: usize) -> Value {
    json!({"matchExpressions": [{"key": format!("k{run}-{index}"), "operator": "DoesNotExist"}]})
}

pub(crate) async fn run(runs: usize) -> Result<Vec<Row>> {
    let cluster = with_nodes(NODES).await?;
    scheduling::install_pod_groups(&cluster).await?;
    Side::Ours.start(Stage::Scheduler, &cluster).await?;
    let row = |what| {
        Row::new(
            "Scheduler: the longest wait of a plain pod, on 5000 nodes",
            &format!("s, behind {what}"),
            Some(1.0),
        )
    };
    let mut rows = Vec::new();
    for (shape, (what, spec)) in PODS.into_iter().enumerate() {
        let mut row = row(what);
        for run in 0..runs {
            let name = format!("heavy-{shape}-{run}");
            cluster.create(Kind::POD, "default", &pod(&name, "1", json!({"spec": spec(run)}))).await?;
            let path = Kind::POD.path("default", &name);
            let is_tried = |pod: &Value| pod["status"]["conditions"].is_array();
            row.ours.push(longest_wait(&cluster, &path, is_tried).await?);
            let at_once = json!({"gracePeriodSeconds": 0}).to_string();
            cluster.client().send(&Request::new(Method::DELETE, path, at_once)).await?;
        }
        rows.push(row);
    }

    // Each member needs most of a node, so one too few fit.
    let member = |index: usize| {
        let labels =
            json!({POD_GROUP_LABEL: "job", "batch.kubernetes.io/job-completion-index": index.to_string()});
        pod(&format!("job-{index}"), "2500m", json!({"metadata": {"labels": labels}}))
    };
    create_all(&cluster, Kind::POD, "default", (0..=NODES).map(member)).await?;
    let mut row = row("an Indexed Job's gang of 5,001");
    for _ in 0..runs {
        scheduling::create_pod_group(&cluster, "default", "job", NODES + 1).await?;
        let path = PodGroup::KIND.path("default", "job");
        let is_tried = |group: &Value| {
            group["status"]["message"].as_str().is_some_and(|message| message.starts_with("5000 of 5001 fit"))
        };
        row.ours.push(longest_wait(&cluster, &path, is_tried).await?);
        cluster.client().send(&Request::new(Method::DELETE, path, "")).await?;
    }
    rows.push(row);
    Ok(rows)
}

/// Has plain pods bound one after another, until the object at `path` has been tried.
async fn longest_wait(cluster: &Cluster, path: &str, is_tried: impl Fn(&Value) -> bool) -> Result<f64> {
    let began = Instant::now();
    let mut longest = Duration::ZERO;
    loop {
        let name = format!("plain-{}", fastrand::u64(..));
        let start = Instant::now();
        cluster.create(Kind::POD, "default", &pod(&name, "1m", json!({}))).await?;
        while cluster.get(&Kind::POD.path("default", &name)).await?["spec"]["nodeName"].is_null() {
            ensure!(start.elapsed() < PATIENCE, "a plain pod was not bound");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        longest = longest.max(start.elapsed());
        let object = cluster.get(path).await?;
        if is_tried(&object) {
            return Ok(longest.as_secs_f64());
        }
        ensure!(began.elapsed() < PATIENCE, "{path} was not tried: {}", object["status"]);
    }
}
