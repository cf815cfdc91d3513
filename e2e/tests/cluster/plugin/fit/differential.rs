//! `fit` counts what stock's controllers and scheduler make of the same file, for seeded workloads of every kind.
//!
//! Each case has a namespace and four equal nodes of its own, so its count does not depend on the scheduler's draws.

use anyhow::{Result, ensure};
use fastrand::Rng;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::scheduling::{self, HOSTNAME, ZONE, create_all, merged, node};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::{json, seeds, start_stock};

const KINDS: [Kind; 8] = [
    Kind::POD,
    Kind::DEPLOYMENT,
    Kind::REPLICA_SET,
    Kind::REPLICATION_CONTROLLER,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::JOB,
    Kind::CRON_JOB,
];

struct Case {
    /// Of its namespace, and of its nodes' pool.
    name: String,
    random: Rng,
}

impl Case {
    fn one_of<const N: usize>(&mut self, choices: [Value; N]) -> Value {
        self.random.choice(choices).unwrap()
    }

    fn nodes(&mut self) -> Vec<Value> {
        let taint = |key: &str| json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
        let odd = self.one_of([
            json!({}),
            taint("gpu"),
            taint("node.kubernetes.io/unreachable"),
            json!({"unschedulable": true}),
        ]);
        let make = |number: usize| {
            let labels = json!({"pool": self.name, ZONE: format!("{}-{}", self.name, number % 2)});
            let spec = if number == 0 { odd.clone() } else { json!({}) };
            node(&format!("{}-{number}", self.name), json!({"metadata": {"labels": labels}, "spec": spec}))
        };
        (0..4).map(make).collect()
    }

    /// A LimitRange or a quota, or neither.
    fn bounds(&mut self) -> Option<(Kind, Value)> {
        let limit = self.one_of([
            json!({"type": "Container", "default": {"cpu": "1"}}),
            json!({"type": "Container", "max": {"cpu": "2"}, "min": {"cpu": "600m"}}),
            json!({"type": "Container", "default": {"cpu": "3"}, "defaultRequest": {"cpu": "1"}, "maxLimitRequestRatio": {"cpu": "3"}}),
            json!({"type": "Pod", "max": {"cpu": "3"}}),
        ]);
        let hard =
            self.one_of([json!({"pods": "3"}), json!({"requests.cpu": "5"}), json!({"limits.cpu": "7"})]);
        let choices = [
            Some((Kind::LIMIT_RANGE, json!({"limits": [limit]}))),
            Some((Kind::RESOURCE_QUOTA, json!({"hard": hard}))),
            None,
        ];
        let (kind, spec) = self.random.choice(choices).unwrap()?;
        Some((kind, json!({"metadata": {"name": "bounds"}, "spec": spec})))
    }

    fn template(&mut self, kind: Kind) -> Value {
        let cpu = self.one_of([json!("700m"), json!(1), json!(1.5), json!("3")]);
        let resources =
            self.one_of([json!({}), json!({"requests": {"cpu": cpu}}), json!({"limits": {"cpu": cpu}})]);
        let container = json!({"name": "a", "image": "a", "resources": resources});
        let sidecar = json!({"name": "b", "image": "a", "restartPolicy": "Always", "resources": {"limits": {"cpu": "600m"}}});
        let listening = merged(container.clone(), json!({"ports": [{"containerPort": 80}]}));
        let more = self.one_of([
            json!({}),
            json!({"resources": {"limits": {"cpu": "4"}}}),
            json!({"initContainers": [sidecar]}),
            json!({"hostNetwork": true, "containers": [listening]}),
            json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
        ]);
        // Only the pods have this label, and their template does not.
        let added = match kind.name {
            "Deployment" => "pod-template-hash",
            "StatefulSet" | "DaemonSet" => "controller-revision-hash",
            "Job" | "CronJob" => "job-name",
            _ => "app",
        };
        let having = |key: &str| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
        let required = |kind: &str, term: Value| json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        let spread = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": having(added)});
        let rule = self.one_of([
            json!({}),
            required("podAffinity", json!({"topologyKey": HOSTNAME, "labelSelector": having(added)})),
            required("podAntiAffinity", json!({"topologyKey": ZONE, "labelSelector": having(added)})),
            required("podAntiAffinity", json!({"topologyKey": HOSTNAME, "labelSelector": having("app"), "mismatchLabelKeys": ["tenant"]})),
            required("podAntiAffinity", json!({"topologyKey": HOSTNAME, "labelSelector": {}, "matchLabelKeys": ["tenant"]})),
            json!({"topologySpreadConstraints": [spread]}),
        ]);
        let restart = if kind.group() == "batch" { "Never" } else { "Always" };
        let spec =
            json!({"containers": [container], "nodeSelector": {"pool": self.name}, "restartPolicy": restart});
        json!({"metadata": {"labels": {"app": "web", "tenant": "a"}}, "spec": merged(merged(spec, more), rule)})
    }

    fn workload(&mut self, kind: Kind) -> Value {
        let template = self.template(kind);
        let replicas = self.random.u8(2..9);
        let selector = json!({"matchLabels": {"app": "web"}});
        let mode = self.one_of([json!("Indexed"), json!("NonIndexed")]);
        let job =
            json!({"parallelism": replicas, "completions": 7, "completionMode": mode, "template": template});
        let set = json!({"replicas": replicas, "selector": selector, "template": template});
        let body = match kind.name {
            "Pod" => template,
            "ReplicationController" => json!({"spec": {"replicas": replicas, "template": template}}),
            "StatefulSet" => json!({"spec": merged(set, json!({"podManagementPolicy": "Parallel"}))}),
            "DaemonSet" => json!({"spec": {"selector": selector, "template": template}}),
            "Job" => json!({"spec": job}),
            "CronJob" => {
                json!({"spec": {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job}}})
            }
            _ => json!({"spec": set}),
        };
        merged(
            body,
            json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "web", "namespace": self.name}}),
        )
    }
}

async fn counts(cluster: &Cluster, workloads: &[(Kind, Value)]) -> Result<Value> {
    let file = cluster.file("workloads.json");
    std::fs::write(&file, workloads.iter().map(|(_, object)| object.to_string()).collect::<String>())?;
    let report = json(cluster, &format!("fit -f {}", file.display())).await?;
    ensure!(report["notJudged"] == json!([]), "{}", report["notJudged"]);
    Ok(items(&report["workloads"])
        .map(|count| (text(&count["namespace"]).to_owned(), count.clone()))
        .collect())
}

/// Says whether the apiserver refused it, as it may a bare pod.
async fn create(cluster: &Cluster, kind: Kind, object: &Value) -> Result<bool> {
    let namespace = text(&object["metadata"]["namespace"]);
    match cluster.create(kind, namespace, object).await {
        Err(_) if kind == Kind::POD => return Ok(true),
        outcome => outcome?,
    };
    if kind == Kind::CRON_JOB {
        // It is then due at once.
        let last = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(2);
        let status = json!({"status": {"lastScheduleTime": format!("{last:.0}")}});
        cluster
            .client()
            .send(&Request::merge_patch(kind.path(namespace, "web") + "/status", &status))
            .await?;
    }
    Ok(false)
}

#[test]
fn the_count_is_what_stock_makes_of_the_same_file() {
    cluster::test(scheduling::spec(), async |cluster| {
        start_stock(cluster)?;
        let mut workloads = Vec::new();
        for (seed, kind) in seeds(48).zip(KINDS.into_iter().cycle()) {
            let mut case = Case { name: format!("seed{seed}"), random: Rng::with_seed(seed) };
            cluster.create_namespace(&case.name, json!({})).await?;
            create_all(cluster, Kind::NODE, "", case.nodes()).await?;
            if let Some((kind, bounds)) = case.bounds() {
                cluster.create(kind, &case.name, &bounds).await?;
            }
            workloads.push((kind, case.workload(kind)));
        }
        eventually("the quotas are in force", async || {
            let quotas = cluster.list(Kind::RESOURCE_QUOTA, "").await?;
            ensure!(quotas.iter().all(|quota| quota["status"]["used"].is_object()));
            Ok(())
        })
        .await?;
        let foretold = counts(cluster, &workloads).await?;

        let mut refused = Vec::new();
        for (kind, object) in &workloads {
            if create(cluster, *kind, object).await? {
                refused.push(object["metadata"]["namespace"].clone());
            }
        }
        eventually("stock has bound as many, and refused the rest", async || {
            let pods = cluster.list(Kind::POD, "").await?;
            let events = cluster.get("/api/v1/events?fieldSelector=reason=FailedCreate").await?;
            let mut differences = Vec::new();
            for (_, object) in &workloads {
                let namespace = &object["metadata"]["namespace"];
                let count = &foretold[text(namespace)];
                let own: Vec<_> =
                    pods.iter().filter(|pod| pod["metadata"]["namespace"] == *namespace).collect();
                let bound = own.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count();
                let was_refused = refused.contains(namespace)
                    || items(&events["items"]).any(|it| it["metadata"]["namespace"] == *namespace);
                let is_decided = own.iter().all(|pod| pod["status"]["conditions"].is_array());
                if count["fit"] != bound || !is_decided || !(was_refused || count["wanted"] == own.len()) {
                    let (fit, wanted, made) = (&count["fit"], &count["wanted"], own.len());
                    differences.push(format!(
                        "fit {fit} of {wanted}, stock {bound} of {made}: {} {object}",
                        count["next"]["rejection"]
                    ));
                }
            }
            ensure!(differences.is_empty(), "{}", differences.join("\n"));
            Ok(())
        })
        .await?;

        // What runs is found by its owner. A CronJob's file replaces no Job that runs.
        workloads.retain(|(kind, _)| *kind != Kind::CRON_JOB);
        for (namespace, again) in counts(cluster, &workloads).await?.as_object().unwrap() {
            let fit = &foretold[namespace]["fit"];
            assert_eq!([&again["fit"], &again["replaces"]], [fit, fit], "{namespace}");
        }
        Ok(())
    });
}
