//! Plans, carried out by stock's controllers and scheduler.

use std::collections::BTreeMap;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::devices::{self, CLASS, SLICE, TEMPLATE};
use podpath_e2e::plans::{self, numbered_node};
use podpath_e2e::scheduling::{self, ZONE, create_all, merged, node};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::{json, run, seeds};

const NODES: usize = 30;

/// A cluster is filled while a zone is away, and halved. One plan then mends its spread, and another frees nodes.
#[test]
fn a_plan_holds_when_stock_carries_it_out_and_a_second_finds_nothing() {
    for seed in seeds(1) {
        cluster::test(scheduling::spec(), async |cluster| {
            plans::start_stock(cluster)?;
            let apps = plans::spread_and_halve(cluster, (0..NODES).filter(|it| it % 3 < 2), seed).await?;
            create_all(cluster, Kind::NODE, "", (0..NODES).filter(|it| it % 3 == 2).map(numbered_node))
                .await?;

            let spread =
                apps.iter().filter(|app| app.template["spec"]["topologySpreadConstraints"].is_array());
            let mut fewest = 0;
            for app in spread.clone() {
                let counts = by_zone(cluster, &app.name).await?;
                let above =
                    counts.iter().map(|pods| pods.saturating_sub(app.replicas.div_ceil(3))).sum::<u64>();
                fewest += above.max(counts.iter().map(|pods| (app.replicas / 3).saturating_sub(*pods)).sum());
            }
            let plan = plans::plan(cluster, "").await?;
            assert!(
                fewest > 0 && items(&plan["moves"]).count() as u64 == fewest,
                "{seed}: {fewest} {plan:#}"
            );
            assert_eq!(run(cluster, "rebalance").await?.0, 1);
            plans::carry_out(cluster, &plan, &apps).await?;
            for app in spread {
                let counts = by_zone(cluster, &app.name).await?;
                assert!(
                    counts.iter().all(|a| counts.iter().all(|b| a.abs_diff(*b) <= 1)),
                    "{seed}: {counts:?}"
                );
            }
            assert_eq!(
                run(cluster, "rebalance").await?,
                (0, "No spread or preference has drifted.\n".into())
            );

            let outcome = plans::free_nodes(cluster, &apps, 10).await?;
            assert!(outcome.left * 100 <= outcome.needed * 105, "{seed}: {outcome:?}");
            assert_eq!([outcome.pending, outcome.moved_twice, outcome.found_again], [0; 3], "{seed}");
            Ok(())
        });
    }
}

async fn by_zone(cluster: &Cluster, app: &str) -> Result<[u64; 3]> {
    let mut counts = [0; 3];
    for pod in cluster
        .client()
        .list::<Value>(Kind::POD, "default", &[("labelSelector", &format!("app={app}"))])
        .await?
    {
        counts[text(&pod["spec"]["nodeName"]).trim_start_matches("node").parse::<usize>()? % 3] += 1;
    }
    Ok(counts)
}

fn workload(kind: Kind, name: &str, replicas: usize, cpu: &str, fields: Value) -> Value {
    let container = json!({"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu}}});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    let template = merged(json!({"metadata": {"labels": {"app": name}}, "spec": spec}), fields);
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec})
}

/// Each app's nodes, once there are so many pods with one.
async fn until_bound(cluster: &Cluster, count: usize) -> Result<BTreeMap<String, Vec<String>>> {
    eventually(&format!("{count} pods have a node"), async || {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for pod in cluster.list(Kind::POD, "default").await? {
            let app = text(&pod["metadata"]["labels"]["app"]).to_owned();
            nodes.entry(app).or_default().extend(pod["spec"]["nodeName"].as_str().map(String::from));
        }
        ensure!(nodes.values().flatten().count() == count, "{nodes:?}");
        Ok(nodes)
    })
    .await
}

/// As kubelet would.
async fn make_ready(cluster: &Cluster) -> Result<()> {
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for pod in cluster.list(Kind::POD, "default").await? {
        if pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] != "Running" {
            let path = Kind::POD.path("default", text(&pod["metadata"]["name"])) + "/status";
            cluster.client().send(&Request::merge_patch(path, &ready)).await?;
        }
    }
    Ok(())
}

fn start_stock(cluster: &Cluster) -> Result<()> {
    let controllers = "--controllers=deployment,replicaset,statefulset,daemonset,disruption,resourceclaim-controller,garbagecollector";
    cluster.start_controller_manager(&[controllers, "--leader-elect=false"])?;
    cluster.start_stock_scheduler(&["--leader-elect=false"])
}

#[test]
fn the_script_moves_pods_with_devices_and_budgets_one_at_a_time() {
    const DRIVER: &str = "gpu.example.com";
    cluster::test(scheduling::spec(), async |cluster| {
        start_stock(cluster)?;
        cluster.create(Kind::NODE, "", &node("old", json!({}))).await?;
        cluster.create(CLASS, "", &devices::class(DRIVER)).await?;
        cluster.create(SLICE, "", &devices::slice(DRIVER, "old", [json!({})])).await?;
        cluster
            .create(TEMPLATE, "default", &devices::template("gpu", devices::asking(DRIVER, json!({}))))
            .await?;
        let model = workload(Kind::STATEFUL_SET, "model", 1, "1", devices::using_template("gpu"));
        cluster.create(Kind::STATEFUL_SET, "default", &model).await?;
        cluster
            .create(Kind::DEPLOYMENT, "default", &workload(Kind::DEPLOYMENT, "web", 2, "500m", json!({})))
            .await?;
        cluster.kubectl_line("create pdb web --selector=app=web --min-available=1").await?;
        until_bound(cluster, 3).await?;
        make_ready(cluster).await?;
        let kept = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
        cluster.create(Kind::NODE, "", &node("new", kept)).await?;
        let says = async |words: &str| {
            eventually(words, async || {
                let (code, text) = run(cluster, "rebalance --free-nodes").await?;
                ensure!(code == 0 && text.contains(words), "{code}: {text}");
                Ok(text)
            })
            .await
        };
        says("old: the pod default/model-0 would find no node: cannot allocate all claims").await?;
        cluster.create(SLICE, "", &devices::slice(DRIVER, "new", [json!({})])).await?;
        let text = says("1 of 2 nodes can go, by 3 moves.").await?;
        assert!(text.contains("default/model-0: only a Deployment's new pod can start first"), "{text}");

        let (code, script) = run(cluster, "rebalance --free-nodes --script").await?;
        assert_eq!(code, 0, "{script}");
        let kubectl = cluster.tool("kubectl");
        let folder = cluster.tools().program("kubectl").parent().context("no folder")?.display().to_string();
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", &script]).env_clear().env("PATH", format!("{folder}:/usr/bin:/bin"));
        shell.envs(kubectl.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut shell = shell.stdout(Stdio::null()).kill_on_drop(true).spawn()?;
        for moved in 1..=3 {
            eventually("one more pod has moved", async || {
                let nodes = until_bound(cluster, 3).await?;
                ensure!(nodes.values().flatten().filter(|node| *node == "new").count() == moved, "{nodes:?}");
                Ok(())
            })
            .await?;
            assert!(shell.try_wait()?.is_none(), "it did not wait for pod {moved} to be ready");
            make_ready(cluster).await?;
        }
        assert!(shell.wait().await?.success());
        says("old: it is cordoned and empty").await?;

        cluster.kubectl_line("create clusterrole some --verb=list --resource=nodes,pods").await?;
        cluster.kubectl_line("create clusterrolebinding some --clusterrole=some --user=some").await?;
        eventually("what may not be read is not judged", async || {
            let (code, text) = run(cluster, "rebalance --free-nodes --as some").await?;
            ensure!(code == 2 && text.starts_with("Not judged: poddisruptionbudgets"), "{text}");
            Ok(())
        })
        .await
    });
}

#[test]
fn fit_foretells_an_outage_and_the_nodes_that_make_up_for_it() {
    cluster::test(scheduling::spec(), async |cluster| {
        start_stock(cluster)?;
        let zoned = |name: &str| node(name, json!({"metadata": {"labels": {ZONE: name[..1]}}}));
        cluster.create(Kind::NODE, "", &zoned("a1")).await?;
        let mut agent = workload(Kind::DAEMON_SET, "agent", 0, "1", json!({}));
        agent["spec"].as_object_mut().context("no spec")?.remove("replicas");
        cluster.create(Kind::DAEMON_SET, "default", &agent).await?;
        cluster
            .create(Kind::STATEFUL_SET, "default", &workload(Kind::STATEFUL_SET, "db", 1, "0", json!({})))
            .await?;
        until_bound(cluster, 2).await?;
        cluster.create(Kind::NODE, "", &zoned("b1")).await?;
        until_bound(cluster, 3).await?;
        cluster
            .create(Kind::DEPLOYMENT, "default", &workload(Kind::DEPLOYMENT, "web", 6, "1", json!({})))
            .await?;
        until_bound(cluster, 9).await?;

        let outage = format!("fit --outage {ZONE}=a");
        let (code, text) = run(cluster, &outage).await?;
        for words in
            ["With a1 down: 0 of 4 pods fit elsewhere.", "default/db-0: a StatefulSet makes no new pod"]
        {
            assert!(code == 1 && text.contains(words), "{text}");
        }
        let needed = async |flags: &str| {
            anyhow::Ok(json(cluster, &format!("{flags} --add-nodes-like b1")).await?["addNodes"].take())
        };
        assert_eq!(needed(&outage).await?, json!({"like": "b1", "needed": 1, "unplaced": 0}));
        assert_eq!(run(cluster, "fit --add-nodes-like b1").await?.0, 0);

        // Each node has room for three, beside its agent.
        cluster.kubectl_line("scale deployment web --replicas=14").await?;
        eventually("the pending pods need three nodes", async || {
            let found = needed("fit").await?;
            ensure!(found["needed"] == 3, "{found}");
            Ok(())
        })
        .await?;
        for (words, complaint) in [
            ("fit --outage rack=9", "no node has the labels \"rack=9\""),
            ("fit --outage =(", "--outage"),
            ("fit --add-nodes-like gone", "there is no node \"gone\""),
            ("rebalance --headroom=5", "--free-nodes"),
            ("rebalance --free-nodes --headroom=100", "from 0 to 99"),
        ] {
            let (code, text) = run(cluster, words).await?;
            assert!(code == 2 && text.contains(complaint), "{words}: {text}");
        }
        Ok(())
    });
}
