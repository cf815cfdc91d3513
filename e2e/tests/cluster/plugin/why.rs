//! Each remedy that `why` offers, once applied, has the stock scheduler bind the pod.

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::scheduling::{self, HOSTNAME, ZONE, create_all, merged, node, pod};
use podpath_e2e::wait::eventually;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::{json, run};

struct Scene {
    nodes: Vec<Value>,
    placed: Vec<Value>,
    pending: Value,
    /// A word from each remedy, in their order.
    remedies: &'static [&'static str],
}

fn on(node: &str, name: &str, cpu: &str, fields: Value) -> Value {
    merged(pod(name, cpu, fields), json!({"spec": {"nodeName": node}}))
}

fn scenes() -> Vec<Scene> {
    let none = json!({});
    let web = json!({"metadata": {"labels": {"app": "web"}}});
    let wants = |cpu, spec: Value| pod("pending", cpu, merged(json!({"spec": spec}), web.clone()));
    let term = json!([{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}]);
    let apart =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": term}}});
    let ports = json!({"containers": [{"name": "main", "image": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    let spread = json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let zone = |name| json!({"metadata": {"labels": {ZONE: name}}});
    vec![
        Scene {
            nodes: vec![
                node("a", none.clone()),
                node("b", json!({"spec": {"unschedulable": true}})),
                node(
                    "c",
                    json!({"spec": {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}}),
                ),
            ],
            placed: vec![on("a", "big", "2", none.clone()), on("a", "small", "600m", none.clone())],
            pending: wants(
                "2",
                json!({"initContainers": [{"name": "init", "image": "a", "resources": {"requests": {"cpu": "3"}}}]}),
            ),
            remedies: &[
                "tolerate team=ml",
                "lower the pod's CPU request from 3 to 1.4",
                "uncordon b",
                "default/big",
            ],
        },
        Scene {
            nodes: vec![node("a", none.clone())],
            placed: vec![on("a", "holder", "1", json!({"spec": ports}))],
            pending: wants("1", merged(ports.clone(), json!({"nodeSelector": {"disk": "ssd"}}))),
            remedies: &["drop the pod's host ports", "label a with disk=ssd"],
        },
        Scene {
            nodes: vec![node("a", none.clone())],
            placed: vec![on("a", "twin", "1", web.clone())],
            pending: wants("1", apart),
            remedies: &["podAntiAffinity", "default/twin"],
        },
        Scene {
            nodes: vec![node("a", zone("east")), node("b", zone("west"))],
            placed: vec![
                on("a", "twin", "1", web.clone()),
                on("b", "vital", "4", json!({"spec": {"priorityClassName": "system-cluster-critical"}})),
            ],
            pending: wants("1", json!({"topologySpreadConstraints": spread})),
            remedies: &["ScheduleAnyway", "default/twin"],
        },
    ]
}

async fn until_scheduled_is(cluster: &Cluster, status: &str) -> Result<Value> {
    eventually(&format!("the pod's PodScheduled is {status}"), async || {
        let pod = cluster.get(&Kind::POD.path("default", "pending")).await?;
        ensure!(pod["status"]["conditions"][0]["status"] == status, "{}", pod["status"]);
        Ok(pod)
    })
    .await
}

/// Returns the pending pod, once a scheduler that has listed just this scene has turned it down.
async fn set(cluster: &Cluster, scene: &Scene) -> Result<Value> {
    cluster.sandbox().kill(scheduling::STOCK)?;
    cluster.kubectl_line("delete pods,nodes --all --force").await?;
    create_all(cluster, Kind::NODE, "", scene.nodes.clone()).await?;
    create_all(cluster, Kind::POD, "default", scene.placed.iter().chain([&scene.pending]).cloned()).await?;
    scheduling::start_stock(cluster, json!({}), &[])?;
    until_scheduled_is(cluster, "False").await
}

#[test]
fn each_remedy_gets_the_pod_bound() {
    cluster::test(scheduling::spec(), async |cluster| {
        for scene in scenes() {
            for (index, word) in scene.remedies.iter().enumerate() {
                let mut manifest = set(cluster, &scene).await?;
                let why = json(cluster, "why pending").await?;
                let remedy = &why["remedies"][index];
                ensure!(items(&why["remedies"]).count() == scene.remedies.len(), "{:#}", why["remedies"]);
                ensure!(remedy["changes"].to_string().contains(word), "{word:?} in {:#}", why["remedies"]);
                for command in items(&remedy["commands"]) {
                    let words: Vec<_> = items(command).filter_map(Value::as_str).collect();
                    // No kubelet is there to confirm a deletion.
                    cluster
                        .kubectl(
                            &[&words[..], if words[0] == "delete" { &["--force"] } else { &[] }].concat(),
                        )
                        .await?;
                }
                let patch: json_patch::Patch = serde_json::from_value(remedy["podPatch"].clone())?;
                if !patch.is_empty() {
                    json_patch::patch(&mut manifest, &patch)?;
                    cluster.kubectl_line("delete pod pending").await?;
                    let pod = json!({"metadata": {"name": "pending", "labels": manifest["metadata"]["labels"]}, "spec": manifest["spec"]});
                    cluster.create(Kind::POD, "default", &pod).await?;
                }
                let bound = until_scheduled_is(cluster, "True").await.with_context(|| remedy.to_string())?;
                assert_eq!(bound["spec"]["nodeName"], remedy["node"]);
            }
        }
        let (code, text) = run(cluster, "why pod/pending").await?;
        assert!(code == 0 && text.starts_with("default/pending is on a."), "{text}");
        Ok(())
    });
}
