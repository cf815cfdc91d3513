//! A cluster of GPUs that teams share: holds, quotas, gangs as people write them, and `queue`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::chart::template;
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::scheduling::{self, GPU, POD_GROUP_LABEL, create_all, gpu_node, gpu_pod, merged};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use podpath_scheduler_core::model::PodGroup;
use serde_json::{Value, json};

use super::contention::{evicted, group_shows};
use super::scene::Scene;

const FLAGS: [&str; 2] = ["--leader-elect=false", "--hold-after=1s"];

/// With nodes of 8 GPUs, `gpu-0` and so on, two to a rack. The scheduler is yet to be started.
#[track_caller]
fn with_gpus(nodes: usize, body: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    cluster::test(scheduling::spec(), async |cluster| {
        let node = |index| {
            gpu_node(
                &format!("gpu-{index}"),
                json!({"metadata": {"labels": {"rack": format!("r{}", index / 2)}}}),
            )
        };
        create_all(cluster, Kind::NODE, "", (0..nodes).map(node)).await?;
        scheduling::install_pod_groups(cluster).await?;
        body(cluster).await
    });
}

async fn start(cluster: &Cluster) -> Result<()> {
    cluster.start_stage_with(Stage::Scheduler, &FLAGS).await
}

async fn plugin(cluster: &Cluster, words: &str) -> Result<(Option<i32>, Value)> {
    let output = cluster.plugin(&format!("{words} -o json"))?.output().await?;
    Ok((output.status.code(), serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?))
}

impl Scene<'_> {
    /// Pods named `NAME-0` and so on.
    async fn submit(&self, name: &str, count: usize, gpus: usize, fields: Value) -> Result<()> {
        let pods = (0..count).map(|index| gpu_pod(&format!("{name}-{index}"), gpus, fields.clone()));
        create_all(self.cluster, Kind::POD, self.name, pods).await
    }

    async fn until_exactly_bound(&self, count: usize) -> Result<Vec<String>> {
        eventually(&format!("{count} pods of {} are bound", self.name), async || {
            let nodes = self.bindings().await?;
            ensure!(nodes.len() == count, "{} are", nodes.len());
            Ok(nodes)
        })
        .await
    }

    /// Runs the first command that `why` says will mend the pod.
    async fn follow_why(&self, pod: &str) -> Result<()> {
        let (code, report) = plugin(self.cluster, &format!("why {pod} -n {}", self.name)).await?;
        ensure!(code == Some(1) && report["findings"][0]["cause"] == "gang-stuck", "{report:#}");
        let words = Vec::from_iter(items(&report["findings"][0]["next"][0]["command"]).map(text));
        let no_kubelet = if words[0] == "delete" { &["--force"][..] } else { &[] };
        self.cluster.kubectl(&[&words, no_kubelet].concat()).await.map(drop)
    }
}

fn in_group(name: &str) -> Value {
    json!({"metadata": {"labels": {POD_GROUP_LABEL: name}}})
}

fn owned_by_job(name: &str, annotations: Value) -> Value {
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": true});
    json!({"metadata": {"ownerReferences": [owner], "annotations": annotations}})
}

#[test]
fn gpus_are_packed_and_a_gang_keeps_its_hold_through_a_change_of_leader() {
    with_gpus(3, async |cluster| {
        start(cluster).await?;
        let team = Scene::new(cluster, "team", 0).await?;
        team.submit("small", 12, 1, json!({})).await?;
        assert_eq!(BTreeSet::from_iter(team.until_exactly_bound(12).await?).len(), 2);

        scheduling::create_pod_group(cluster, "team", "train", 3).await?;
        team.submit("train", 3, 8, in_group("train")).await?;
        let queue = eventually("the hold shows", async || {
            let (_, queue) = plugin(cluster, "queue").await?;
            ensure!(
                items(&queue["jobs"][0]["nodes"]).count() == 3 && queue["jobs"][0]["state"] == "held",
                "{queue:#}"
            );
            Ok(queue)
        })
        .await?;
        assert_eq!(queue["jobs"][0]["needs"][GPU], "24");
        assert_eq!(queue["devices"][GPU], json!({"total": 24, "free": 12, "nodes": 3, "wholeNodes": 1}));
        let (code, report) = plugin(cluster, "why podgroup/train -n team --patience 1ms").await?;
        assert_eq!(code, Some(0), "{report:#}");

        cluster.sandbox().kill(Stage::Scheduler.program())?;
        team.submit("late", 4, 1, json!({})).await?;
        start(cluster).await?;
        for index in 0..4 {
            team.told(&format!("late-{index}"), "waits its turn").await?;
        }
        for index in 0..12 {
            team.remove(&format!("small-{index}")).await?;
        }
        for index in 0..3 {
            team.bound(&format!("train-{index}")).await?;
        }
        assert_eq!(team.bindings().await?.len(), 3);
        Ok(())
    });
}

#[test]
fn a_team_borrows_up_to_its_max_and_gives_back_and_its_members_see_the_queue() {
    with_gpus(4, async |cluster| {
        let [a, b] = [Scene::new(cluster, "a", 0).await?, Scene::new(cluster, "b", 0).await?];
        scheduling::create_gpu_quota(cluster, "a", 16, 24).await?;
        scheduling::create_gpu_quota(cluster, "b", 16, 32).await?;
        start(cluster).await?;
        a.submit("job", 4, 8, json!({})).await?;
        a.until_exactly_bound(3).await?;
        b.submit("job", 3, 8, json!({})).await?;
        let victims = eventually("one pod is reclaimed", async || {
            let victims = evicted(&a).await?;
            ensure!(victims.len() == 1, "{victims:?}");
            Ok(victims)
        })
        .await?;
        a.remove(text(&victims[0])).await?;
        b.until_exactly_bound(2).await?;

        // The roles are aggregated by kube-controller-manager.
        let rendered = template(cluster.tools(), "helm", &["--show-only=templates/scheduler.yaml"])?;
        let objects = podpath_manifests::objects(rendered.as_bytes())?;
        let roles = objects
            .iter()
            .filter(|it| ["podpath-view", "podpath-edit"].contains(&text(&it["metadata"]["name"])));
        cluster.apply(&roles.map(Value::to_string).collect::<String>()).await?;
        cluster
            .start_controller_manager(&["--leader-elect=false", "--controllers=clusterrole-aggregation"])?;
        cluster.kubectl_line("create rolebinding member -n a --clusterrole=edit --user=member").await?;
        eventually("a member sees their team", async || {
            cluster.kubectl_line("auth can-i create podgroups.scheduling.x-k8s.io -n a --as=member").await?;
            let (code, queue) = plugin(cluster, "queue -n a --as member").await?;
            let share = json!([{"namespace": "a", "resource": GPU, "used": "16", "min": "16", "max": "24"}]);
            ensure!(
                code == Some(0) && queue["teams"] == share && items(&queue["jobs"]).count() == 1,
                "{queue:#}"
            );
            Ok(())
        })
        .await?;
        assert!(
            cluster
                .kubectl_line("auth can-i patch elasticquotas.scheduling.x-k8s.io -n a --as=member")
                .await
                .is_err()
        );
        assert!(evicted(&a).await?.is_empty() && evicted(&b).await?.is_empty());
        assert_eq!(cluster.metric_of(Stage::Scheduler, "podpath_scheduler_quota", &["\"a\"", "used"])?, 16.0);
        let page = String::from_utf8(cluster.plugin("queue")?.output().await?.stdout)?;
        assert!(page.contains("Waiting: 2 jobs") && page.contains("WHOLE NODES FREE"), "{page}");
        Ok(())
    });
}

#[test]
fn a_gang_in_any_spelling_is_whole_or_refused_by_name() {
    with_gpus(2, async |cluster| {
        let mut volcano = PodGroup::definition();
        volcano["metadata"]["name"] = json!("podgroups.scheduling.volcano.sh");
        volcano["spec"]["group"] = json!("scheduling.volcano.sh");
        volcano["spec"]["versions"][0]["name"] = json!("v1beta1");
        cluster.apply(&volcano.to_string()).await?;
        let team = Scene::new(cluster, "team", 0).await?;
        let group = json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": {"name": "g", "namespace": "team"}, "spec": {"minMember": 3}});
        eventually("Volcano's kind is served", async || cluster.apply(&group.to_string()).await).await?;
        start(cluster).await?;

        let kueue = json!({"labels": {"kueue.x-k8s.io/pod-group-name": "g"}, "annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"}});
        let rack = json!({"kueue.x-k8s.io/podset-required-topology": "rack"});
        for (name, fields, words) in [
            (
                "volcano",
                json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "g"}}}),
                "2 of 3 fit",
            ),
            ("kueue", json!({"metadata": kueue}), "2 of 3 fit"),
            ("sized", owned_by_job("sized", json!({"podpath.dev/gang-size": "3"})), "2 of 3 fit"),
            (
                "old",
                json!({"metadata": {"labels": {"pod-group.scheduling.sigs.k8s.io": "g"}}}),
                "sigs.k8s.io marks",
            ),
            ("rack", owned_by_job("rack", rack), "is in no gang"),
        ] {
            team.submit(name, 3, 8, fields).await?;
            team.told(&format!("{name}-0"), words).await?;
        }
        assert_eq!(team.bindings().await?.len(), 0);
        create_all(
            cluster,
            Kind::NODE,
            "",
            (2..10).map(|index| gpu_node(&format!("gpu-{index}"), json!({}))),
        )
        .await?;
        team.until_exactly_bound(9).await.map(drop)
    });
}

#[test]
fn gangs_that_would_wait_for_ever_say_what_ends_it() {
    with_gpus(4, async |cluster| {
        start(cluster).await?;
        let racked = Scene::new(cluster, "racked", 0).await?;
        scheduling::create_pod_group(cluster, "racked", "g", 2).await?;
        let member = merged(
            in_group("g"),
            json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}}),
        );
        racked.submit("first", 2, 8, member.clone()).await?;
        group_shows(&racked, "g", "phase", "Scheduling").await?;
        racked.delete(Kind::NODE.path("", &racked.bound("first-0").await?)).await?;
        racked.remove("first-0").await?;
        racked.submit("again", 1, 8, member.clone()).await?;
        racked.told("again-0", "To end that").await?;
        group_shows(&racked, "g", "message", "To end that").await?;
        racked.follow_why("again-0").await?;
        racked.submit("anew", 2, 8, member).await?;
        racked.until_exactly_bound(2).await?;
        cluster.kubectl_line("delete pods --all -n racked --force").await?;

        // Each Job gets half of the quota, before it may run more.
        let metered = Scene::new(cluster, "metered", 0).await?;
        cluster.start_controller_manager(&["--leader-elect=false", "--controllers=job,resourcequota"])?;
        cluster.kubectl_line(&format!("create quota gpus -n metered --hard=requests.{GPU}=16")).await?;
        for name in ["a", "b"] {
            let mut template =
                gpu_pod("", 8, json!({"metadata": {"annotations": {"podpath.dev/gang-size": "2"}}}));
            template["metadata"]["name"] = Value::Null;
            let spec = json!({"parallelism": 1, "completions": 2, "template": template});
            cluster.create(Kind::JOB, "metered", &json!({"metadata": {"name": name}, "spec": spec})).await?;
        }
        let pod = eventually("each Job has a pod", async || {
            let pods = cluster.list(Kind::POD, "metered").await?;
            ensure!(pods.len() == 2);
            Ok(text(&pods[0]["metadata"]["name"]).to_owned())
        })
        .await?;
        cluster
            .kubectl(&["patch", "job", "a", "b", "-n=metered", "-p", r#"{"spec":{"parallelism":2}}"#])
            .await?;
        metered.told(&pod, "2 gangs each hold a part of it").await?;
        metered.follow_why(&pod).await?;
        metered.until_exactly_bound(2).await.map(drop)
    });
}

#[test]
fn the_manuals_job_survives_preemption() {
    with_gpus(4, async |cluster| {
        start(cluster).await?;
        cluster.start_controller_manager(&["--leader-elect=false", "--controllers=job"])?;
        let team = Scene::new(cluster, "team", 0).await?;
        let page = include_str!("../../../../docs/ml.md");
        let yaml = page.split("```").find_map(|block| block.strip_prefix("yaml")).context("no Job")?;
        let mut job = podpath_manifests::objects(yaml.as_bytes())?.remove(0);
        job["spec"]["backoffLimit"] = json!(0);
        cluster.create(Kind::JOB, "team", &job).await?;
        team.until_exactly_bound(4).await?;

        let urgent = Scene::new(cluster, "urgent", 0).await?;
        cluster.kubectl_line("create priorityclass high --value=1000").await?;
        let high = json!({"spec": {"priorityClassName": "high"}});
        eventually("the class is known", async || urgent.submit("job", 1, 8, high.clone()).await).await?;
        let victims = eventually("the whole gang is evicted", async || {
            let victims = evicted(&team).await?;
            ensure!(victims.len() == 4, "{victims:?}");
            Ok(victims)
        })
        .await?;
        for victim in victims.iter().map(text) {
            let status = format!("{}/status", Kind::POD.path("team", victim));
            team.patch(status, json!({"status": {"phase": "Failed"}})).await?;
            team.remove(victim).await?;
        }
        urgent.bound("job-0").await?;
        team.until_exactly_bound(0).await?;
        urgent.remove("job-0").await?;
        team.until_exactly_bound(4).await.map(drop)
    });
}
