//! `trace` on real nodes.

use anyhow::{Context, Result, bail, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::registry::SLOW_PULL;
use podpath_e2e::scheduling::merged;
use podpath_e2e::wait::eventually;
use podpath_objects::json::items;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::{json, run};

const FOLLOW: &str = "--follow --timeout 2m";

fn steps(trace: &Value) -> impl Iterator<Item = &Value> {
    items(&trace["pods"][0]["steps"]).flat_map(|step| [step].into_iter().chain(items(&step["within"])))
}

fn step<'a>(trace: &'a Value, label: &str) -> Result<&'a Value> {
    steps(trace).find(|step| step["label"] == label).with_context(|| format!("no {label:?} in {trace:#}"))
}

fn assert_in_order(trace: &Value, kinds: &str) {
    let mut found = steps(trace);
    assert!(kinds.split(' ').all(|kind| found.any(|step| step["step"] == kind)), "not {kinds}: {trace:#}");
}

async fn deploy(cluster: &Cluster, name: &str, container: Value, spec: Value) -> Result<()> {
    let containers = [merged(json!({"name": "main", "image": "nginx"}), container)];
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": merged(json!({"containers": containers}), spec)});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    cluster
        .create(Kind::DEPLOYMENT, "default", &json!({"metadata": {"name": name}, "spec": spec}))
        .await
        .map(drop)
}

/// A busy machine stretches the delays themselves, so it may take another try to see them undisturbed.
async fn planted_delays_are_found(cluster: &Cluster) -> Result<Value> {
    let mut misses = Vec::new();
    for name in ["slow1", "slow2", "slow3", "slow4"] {
        cluster.apply(&include_str!("slow.yaml").replace("NAME", name)).await?;
        let trace = json(cluster, &format!("trace deploy/{name} {FOLLOW}")).await?;
        let planted = [
            ("init container prepare", 2.0),
            ("pull registry.example/slow/nginx:latest", SLOW_PULL.as_secs_f64()),
            ("readiness probe", 15.0),
        ];
        let before = misses.len();
        for (label, seconds) in planted {
            let found = step(&trace, label)?["durationMs"].as_f64().context("no duration")? / 1e3;
            eprintln!("{label}: {found} s for {seconds} s");
            misses.extend(((found / seconds - 1.0).abs() > 0.1).then(|| format!("{label}: {found} s")));
        }
        if misses.len() == before {
            return Ok(trace);
        }
    }
    bail!("more than 10% off: {misses:?}")
}

#[test]
fn our_spans_put_each_delay_in_its_step() {
    cluster::test(Spec { spans: true, ..Spec::full() }, async |cluster| {
        cluster.serve_spans().await?;
        cluster
            .kubectl_line(
                "label namespace default podpath.dev/scheduler=rust-scheduler podpath.dev/enforce=baseline",
            )
            .await?;
        // With nginx's layers on both nodes, a later pull takes hardly more than its delay.
        cluster.kubectl_line("create deployment nginx --image=nginx --replicas=4").await?;
        let (code, text) = run(cluster, &format!("trace deploy/nginx {FOLLOW}")).await?;
        assert!(
            code == 0
                && text.contains("4 of 4 pods ready in")
                && text.contains("MEDIAN")
                && !text.contains('\x1b'),
            "{text}"
        );

        let trace = planted_delays_are_found(cluster).await?;
        let path = "replica-set-made pod-made admission admission scheduled kubelet-wait sandbox cni image-pull container-create container-start \
                    init-container image-pull container-start readiness-probe ready";
        assert_in_order(&trace, path);
        assert!(steps(&trace).all(|step| step["source"] == "span"), "{trace:#}");
        assert_eq!(trace["pods"][0]["slowestStep"], "readiness probe");
        let sum: f64 = items(&trace["pods"][0]["steps"]).filter_map(|step| step["durationMs"].as_f64()).sum();
        assert!((sum - trace["durationMs"].as_f64().context("no duration")?).abs() < 0.1);
        let pod = cluster
            .get(&Kind::POD.path("default", trace["pods"][0]["name"].as_str().context("no name")?))
            .await?;
        assert_eq!(step(&trace, "CNI")?["detail"], pod["status"]["podIP"]);
        let choice = step(&trace, "scheduled")?["detail"].to_string();
        assert!(choice.contains("node1") && choice.contains("node2"), "{choice}");
        assert!(run(cluster, "trace deploy/nginx -o svg").await?.1.starts_with("<svg"));

        let as_viewer = async |source: &str| {
            let trace = json(cluster, "trace deploy/nginx --as viewer").await?;
            ensure!(step(&trace, "pod made")?["source"] == source, "{trace:#}");
            Ok(trace["notes"].to_string())
        };
        cluster.kubectl_line("create rolebinding view --clusterrole=view --user=viewer").await?;
        let notes = eventually("a viewer gets coarse times", async || as_viewer("coarse").await).await?;
        assert!(notes.contains("cannot list resource"), "{notes}");
        cluster
            .kubectl_line(
                "create rolebinding spans -n podpath-system --role=podpath-span-reader --user=viewer",
            )
            .await?;
        eventually("with the role, the viewer gets spans", async || as_viewer("span").await).await.map(drop)
    });
}

#[test]
fn with_nothing_installed_it_draws_coarser_steps_and_finds_what_is_stuck() {
    cluster::test(Spec { nodes: 1, ..Spec::default() }, async |cluster| {
        cluster.kubectl_line("label namespace default pod-security.kubernetes.io/enforce=baseline").await?;
        cluster.kubectl_line("create quota gpus --hard=requests.example.com/gpu=0").await?;
        let none = json!({});
        let never = json!({"exec": {"command": ["false"]}, "periodSeconds": 1});
        let stuck = [
            ("denied", none.clone(), json!({"hostPID": true}), "violates PodSecurity"),
            ("quota", json!({"resources": {"limits": {"example.com/gpu": 1}}}), none.clone(), "quota: gpus"),
            (
                "unschedulable",
                json!({"resources": {"requests": {"cpu": 999}}}),
                none.clone(),
                "Insufficient cpu",
            ),
            ("no-scheduler", none.clone(), json!({"schedulerName": "nobody"}), "nobody"),
            ("pull-failing", json!({"image": "missing"}), none.clone(), "not found"),
            ("crash-loop", json!({"command": ["sh", "-c", "exit 3"]}), none.clone(), "exit code 3"),
            ("probe-failing", json!({"readinessProbe": never}), none.clone(), "Readiness probe failed"),
            (
                "cannot-start",
                none.clone(),
                json!({"volumes": [{"name": "a", "secret": {"secretName": "absent"}}]}),
                "",
            ),
        ];
        for (cause, container, spec, _) in &stuck {
            let mount = if *cause == "cannot-start" {
                json!({"volumeMounts": [{"name": "a", "mountPath": "/a"}]})
            } else {
                json!({})
            };
            deploy(cluster, cause, merged(container.clone(), mount), spec.clone()).await?;
        }
        for (cause, _, _, words) in &stuck {
            eventually(&format!("trace finds {cause}"), async || {
                let found =
                    json(cluster, &format!("trace deploy/{cause} --patience 5s")).await?["stuck"].take();
                ensure!(
                    found[0]["cause"] == *cause && found[0]["message"].to_string().contains(words),
                    "{found}"
                );
                Ok(())
            })
            .await?;
        }
        let (code, text) = run(cluster, "trace deploy/unschedulable").await?;
        assert!(code == 1 && text.contains("kubectl podpath why unschedulable-"), "{text}");

        deploy(cluster, "web", json!({"readinessProbe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": 3, "periodSeconds": 1}}), none).await?;
        let live = json(cluster, &format!("trace deploy/web {FOLLOW}")).await?;
        assert_in_order(
            &live,
            "replica-set-made pod-made scheduled image-pull container-start readiness-probe ready",
        );
        assert_eq!(step(&live, "Ready")?["source"], "observed");
        let pod = live["pods"][0]["name"].as_str().context("no name")?;
        assert_eq!(step(&json(cluster, &format!("trace {pod}")).await?, "Ready")?["source"], "coarse");
        Ok(())
    });
}
