//! Each remedy that `why` prints is carried out under stock's controllers and scheduler, and more pods then run.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::scheduling::{self, HOSTNAME, create_all, merged, node, pod};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::{json, seeds, start_stock};

/// Three nodes, and a workload `web` of which some pod finds none.
struct Scene<'a> {
    cluster: &'a Cluster,
    namespace: String,
}

fn template(app: &str, cpu: &str, spec: Value) -> Value {
    let stock = json!({"schedulerName": "default-scheduler"});
    pod(app, cpu, json!({"metadata": {"labels": {"app": app}}, "spec": merged(stock, spec)}))
}

impl Scene<'_> {
    async fn add_set(&self, app: &str, replicas: usize, template: Value) -> Result<()> {
        let spec =
            json!({"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template});
        self.cluster
            .create(Kind::REPLICA_SET, &self.namespace, &json!({"metadata": {"name": app}, "spec": spec}))
            .await
            .map(drop)
    }

    /// Returns the number of pods that should exist.
    async fn build(&self, seed: u64) -> Result<usize> {
        let Self { cluster, namespace } = self;
        let mut random = Rng::with_seed(seed);
        cluster.create_namespace(namespace, json!({})).await?;
        let taint = |key: &str| json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
        let odd = random
            .choice([taint("gpu"), taint("node.kubernetes.io/unreachable"), json!({"unschedulable": true})])
            .unwrap();
        let name = |number: usize| format!("{namespace}-{number}");
        let nodes = (0..3)
            .map(|number| node(&name(number), if number == 2 { json!({"spec": odd}) } else { json!({}) }));
        create_all(cluster, Kind::NODE, "", nodes).await?;

        let own = json!({"matchLabels": {"app": "web"}});
        let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, "labelSelector": own}]});
        let spread = json!({"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own});
        let (replicas, cpu, rule) = match seed % 6 {
            0 => (3, "100m", json!({"topologySpreadConstraints": [spread]})),
            1 => (3, "100m", json!({"affinity": {"podAntiAffinity": apart}})),
            _ => (1, "3500m", json!({})),
        };
        // Its ReplicaSet adopts each of these, which so is where the seed puts it.
        for number in 0..2 {
            let app = format!("other{number}");
            let other = template(&app, random.choice(["1", "1500m", "2"]).unwrap(), json!({}));
            cluster
                .create(
                    Kind::POD,
                    namespace,
                    &merged(other.clone(), json!({"spec": {"nodeName": name(number)}})),
                )
                .await?;
            let running = json!({"status": {"phase": "Running"}});
            cluster
                .client()
                .send(&Request::merge_patch(Kind::POD.path(namespace, &app) + "/status", &running))
                .await?;
            if seed % 6 != 2 {
                self.add_set(&app, 1, other).await?;
            }
        }
        if seed % 6 == 3 {
            cluster
                .kubectl_line(&format!(
                    "create pdb guard -n {namespace} --selector=app=other0 --min-available=1"
                ))
                .await?;
        }
        self.add_set("web", replicas, template("web", cpu, rule)).await?;
        Ok(2 + replicas)
    }

    /// Waits until there are `total` pods, the scheduler has seen each, and at least `least` have a node.
    async fn at_rest(&self, total: usize, least: usize) -> Result<Vec<Value>> {
        eventually("the pods are at rest", async || {
            let mut pods = self.cluster.list(Kind::POD, &self.namespace).await?;
            pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            let bound = pods.iter().filter(|pod| is_bound(pod)).count();
            let is_decided = pods.iter().all(|pod| is_bound(pod) || pod["status"]["conditions"].is_array());
            ensure!(
                pods.len() == total && is_decided && bound >= least,
                "{bound} of {} have a node",
                pods.len()
            );
            Ok(pods)
        })
        .await
    }

    async fn carry_out(&self, remedy: &Value, pending: &Value, total: usize) -> Result<()> {
        let Self { cluster, namespace } = self;
        let mut ending = Vec::new();
        for command in items(&remedy["commands"]) {
            let mut words: Vec<_> = items(command).map(text).collect();
            if words[0] == "delete" {
                ending.push(words[4]);
                words.push("--wait=false");
            }
            cluster.kubectl(&words).await?;
        }
        if remedy["changes"].to_string().contains("mend ") {
            let path = Kind::NODE.path("", text(&remedy["node"]));
            cluster.client().send(&Request::merge_patch(path, &json!({"spec": {"taints": null}}))).await?;
        }
        if remedy["podPatch"] != json!([]) {
            let mut changed = pending.clone();
            json_patch::patch(
                &mut changed,
                &serde_json::from_value::<json_patch::Patch>(remedy["podPatch"].clone())?,
            )?;
            let patch = json!([{"op": "replace", "path": "/spec/template/spec", "value": changed["spec"]}]);
            cluster
                .client()
                .send(&Request::json_patch(Kind::REPLICA_SET.path(namespace, "web"), &patch))
                .await?;
            // A controller that has not seen the new template would make the old pod again.
            eventually("the template is observed", async || {
                let set = cluster.get(&Kind::REPLICA_SET.path(namespace, "web")).await?;
                ensure!(set["status"]["observedGeneration"] == set["metadata"]["generation"]);
                Ok(())
            })
            .await?;
            cluster.kubectl(&["delete", "pod", "-n", namespace, text(&pending["metadata"]["name"])]).await?;
        }
        // As under a kubelet, the replacements are made before the old pods have ended.
        self.at_rest(total, 0).await?;
        for name in ending {
            cluster.kubectl(&["delete", "pod", "-n", namespace, name, "--force"]).await?;
        }
        Ok(())
    }

    /// The pods stay, on nodes that are gone.
    async fn clear(&self) -> Result<()> {
        for path in [Kind::REPLICA_SET.collection(&self.namespace), Kind::NODE.collection("")] {
            self.cluster.client().send(&Request::new(http::Method::DELETE, path, "{}")).await?;
        }
        let request = Request::new(http::Method::DELETE, Kind::POD.collection(&self.namespace), "{}");
        Ok(self.cluster.client().send(&request.query("fieldSelector", "spec.nodeName=")).await.map(drop)?)
    }
}

fn is_bound(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string()
}

#[test]
fn each_printed_remedy_makes_more_pods_run() {
    cluster::test(scheduling::spec(), async |cluster| {
        start_stock(cluster)?;
        let mut deletions = 0;
        for seed in seeds(5) {
            for index in 0.. {
                let scene = Scene { cluster, namespace: format!("seed{seed}-{index}") };
                let total = scene.build(seed).await?;
                let pods = scene.at_rest(total, total - 1).await?;
                let pending = pods.iter().find(|pod| !is_bound(pod)).context("every pod has a node")?;
                let why = json(
                    cluster,
                    &format!("why -n {} {}", scene.namespace, text(&pending["metadata"]["name"])),
                )
                .await?;
                let remedies: Vec<_> = items(&why["remedies"]).collect();
                let remedy =
                    remedies.get(index).with_context(|| format!("seed {seed} has no remedy: {why}"))?;
                let commands = remedy["commands"].to_string();
                assert!(!commands.contains("\"web-"), "seed {seed}: {remedy}");
                assert!(seed % 6 != 3 || !commands.contains("other0"), "seed {seed}: {remedy}");
                deletions += usize::from(commands.contains("delete"));

                // All have a node afterwards, but for those that the remedy says are lost.
                let left = total - items(&remedy["loses"]).count();
                scene.carry_out(remedy, pending, left).await?;
                scene.at_rest(left, left).await.with_context(|| format!("seed {seed}: {remedy}"))?;
                scene.clear().await?;
                if index + 1 == remedies.len() {
                    break;
                }
            }
        }
        assert!(deletions > 0, "no remedy deleted a pod");
        Ok(())
    });
}
