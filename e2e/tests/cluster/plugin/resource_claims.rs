//! `why` and `fit` on devices and gangs, beside what the scheduler then does.

use anyhow::{Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::devices::{self, CLAIM, CLASS, SLICE, TEMPLATE};
use podpath_e2e::scheduling::{self, POD_GROUP_LABEL, create_all, merged, node, pod};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::{json, run};

const DRIVER: &str = "gpu.example.com";

async fn ask(cluster: &Cluster, name: &str, count: usize, fields: Value) -> Result<()> {
    cluster
        .create(CLAIM, "default", &devices::claim(name, devices::asking(DRIVER, json!({"count": count}))))
        .await?;
    cluster.create(Kind::POD, "default", &pod(name, "10m", merged(devices::using(name), fields))).await?;
    eventually(&format!("{name} has been tried"), async || {
        ensure!(cluster.get(&Kind::POD.path("default", name)).await?["status"]["conditions"].is_array());
        Ok(())
    })
    .await
}

async fn says(cluster: &Cluster, command: &str, code: i32, lines: &[&str]) -> Result<()> {
    let (found, output) = run(cluster, command).await?;
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(
        found == code && lines.iter().all(|line| words.contains(line)),
        "{command} ends with {found}:\n{output}"
    );
    Ok(())
}

#[test]
fn the_request_that_fails_is_named_with_its_numbers_and_holders() {
    cluster::test(scheduling::spec(), async |cluster| {
        let in_rack = |name| node(name, json!({"metadata": {"labels": {"rack": name}}}));
        create_all(cluster, Kind::NODE, "", ["a", "b"].map(in_rack)).await?;
        cluster.create(CLASS, "", &devices::class(DRIVER)).await?;
        let slices =
            [("a", 4), ("b", 2)].map(|(name, count)| devices::slice(DRIVER, name, vec![json!({}); count]));
        create_all(cluster, SLICE, "", slices).await?;
        scheduling::install_pod_groups(cluster).await?;
        cluster.start_stage(Stage::Scheduler).await?;
        ask(cluster, "holder", 3, json!({})).await?;
        ask(cluster, "large", 4, json!({})).await?;
        let request =
            "its request \"gpu\" of claim \"gpus\" needs 4 devices of class gpu.example.com: 2 nodes";
        let on_a = "a: 4 matching, 1 free; in the way: default/holder";
        says(
            cluster,
            "why large",
            1,
            &[request, on_a, "b: 2 matching, 2 free", "delete the pod default/holder"],
        )
        .await?;

        cluster
            .create(TEMPLATE, "default", &devices::template("one", devices::asking(DRIVER, json!({}))))
            .await?;
        let template = pod("", "10m", devices::using_template("one"));
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": {"parallelism": 2, "template": template}});
        let file = cluster.file("job.json");
        std::fs::write(&file, job.to_string())?;
        let fit = [
            "job/train: 2 of 2 fit, with room for 1 more.",
            "a: 4 matching, 0 free; in the way: default/holder",
        ];
        says(cluster, &format!("fit -f {}", file.display()), 0, &fit).await?;
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "Job", "name": "old", "uid": "1", "controller": true});
        let owned = json!({"metadata": {"ownerReferences": [owner]}});
        cluster.client().send(&Request::merge_patch(Kind::POD.path("default", "holder"), &owned)).await?;
        says(
            cluster,
            "fit --without-node a",
            1,
            &["0 of 1 pod fit elsewhere", "needs 3 devices", "b: 2 matching, 2 free"],
        )
        .await?;

        scheduling::create_pod_group(cluster, "default", "train", 3).await?;
        let annotations = json!({"kueue.x-k8s.io/podset-required-topology": "rack"});
        let member = json!({"metadata": {"labels": {POD_GROUP_LABEL: "train"}, "annotations": annotations}});
        futures::future::try_join_all(["x", "y", "z"].map(|name| ask(cluster, name, 1, member.clone())))
            .await?;
        let lines = [
            "Its gang, train",
            "0 placed, 3 waiting; 3 must have a node together",
            "It requires one domain of rack: b",
            "Only 2 of the 3",
        ];
        says(cluster, "why x", 1, &lines).await?;
        assert_eq!(json(cluster, "why x").await?["gang"]["fit"], 2);
        Ok(())
    });
}
