//! What `fit` must not pass: gangs, kinds that it cannot count, what it may not read, and drains that do harm.

use podpath_client::api::Request;
use podpath_e2e::cluster;
use podpath_e2e::scheduling::{self, POD_GROUP_LABEL, create_all, install_pod_groups, merged, node, pod};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::plugin::run;

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": ""}, "spec": spec})
}

fn job(name: &str, pods: u8, cpu: &str, fields: Value) -> Value {
    object("batch/v1", "Job", name, json!({"parallelism": pods, "template": pod(name, cpu, fields)}))
}

fn in_rack(name: &str, rack: &str) -> Value {
    node(name, json!({"apiVersion": "v1", "kind": "Node", "metadata": {"labels": {"rack": rack}}}))
}

#[test]
fn a_yes_means_that_all_was_judged_and_is_well() {
    cluster::test(scheduling::spec(), async |cluster| {
        create_all(cluster, Kind::NODE, "", [in_rack("a", "1"), in_rack("b", "1"), in_rack("c", "2")])
            .await?;
        install_pod_groups(cluster).await?;
        let rights = "--verb=list --resource=nodes,pods,limitranges,resourcequotas,jobs.batch";
        cluster.kubectl_line(&format!("create clusterrole some {rights}")).await?;
        cluster.kubectl_line("create clusterrolebinding some --clusterrole=some --user=some").await?;
        let template = pod("web", "1", json!({"metadata": {"labels": {"app": "web"}}}));
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
        let web = object("apps/v1", "Deployment", "web", spec);
        cluster
            .create(Kind::DEPLOYMENT, "default", &merged(web.clone(), json!({"spec": {"replicas": 13}})))
            .await?;
        eventually("the rights hold", async || cluster.kubectl_line("get nodes --as some").await).await?;

        let group = |spec| object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", spec);
        let three = group(json!({"minMember": 3}));
        let member = json!({"metadata": {"labels": {POD_GROUP_LABEL: "g"}}});
        let racked =
            json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}});
        let racked = job("train", 3, "3", merged(member.clone(), racked));
        let train = |pods| job("train", pods, "3", member.clone());
        let small = job("small", 1, "1", json!({}));
        let rollout =
            object("argoproj.io/v1alpha1", "Rollout", "api", json!({"replicas": 50, "template": template}));
        let job_set = object(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            "set",
            json!({"replicatedJobs": [{"template": small}]}),
        );
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let autoscaler = object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            json!({"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 20}),
        );
        let one_web = merged(web.clone(), json!({"spec": {"replicas": 1}}));
        let claiming = job(
            "gpu",
            1,
            "1",
            json!({"spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]}}),
        );
        for (objects, flags, code, words) in [
            (json!([three, train(3)]), "", 0, "job/train: 3 of 3 fit"),
            (json!([three, train(2)]), "", 1, "needs 3 pods, and would have 2"),
            (json!([three, train(2), job("lead", 1, "3", member.clone())]), "", 0, "job/lead: 1 of 1 fit"),
            (json!([three, racked]), "", 1, "job/train: 0 of 3 fit"),
            (json!([three, racked, in_rack("d", "1")]), "", 0, "1 on a, 1 on b, 1 on d"),
            (json!([group(json!({"minMember": 4})), train(4)]), "", 1, "needs 4 pods at once, and 3 fit"),
            (json!([group(json!({"minResources": {"cpu": 13}})), train(1)]), "", 1, "minResources"),
            (json!([train(3)]), "", 1, "its PodGroup g does not exist"),
            (json!([small, rollout]), "", 1, "rollout/api: 11 of 50 fit"),
            (json!([small, job_set]), "", 2, "Not judged: JobSet \"set\""),
            (json!([web]), "", 1, "deployment/web: 12 of 13 fit"),
            (json!([one_web, autoscaler]), "", 0, "2 of 2 fit"),
            (json!([small]), " --as some", 0, "1 of 1 fit"),
            (json!([claiming]), " --as some", 2, "Not judged: the devices"),
            (json!([web]), " --as some", 2, "Not judged: what Deployment \"web\" keeps"),
        ] {
            let file = cluster.file("case.json");
            std::fs::write(&file, objects.to_string())?;
            let (found, text) = run(cluster, &format!("fit -f {}{flags}", file.display())).await?;
            assert!(found == code && text.contains(words), "{words}: {found}\n{text}");
        }

        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
        let only =
            merged(template, json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": "a"}}));
        cluster.create(Kind::POD, "default", &only).await?;
        let set_status = async |kind: Kind, status: Value| {
            let path = kind.path("default", "web") + "/status";
            cluster.client().send(&Request::merge_patch(path, &json!({"status": status}))).await
        };
        set_status(Kind::POD, json!({"phase": "Running"})).await?;
        let metadata = json!({"name": "web", "labels": {"kubernetes.io/service-name": "web"}});
        let endpoints = json!([{"addresses": ["10.244.0.2"], "targetRef": {"kind": "Pod", "name": "web"}}]);
        cluster
            .create(
                Kind::ENDPOINT_SLICE,
                "default",
                &json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints}),
            )
            .await?;
        let (code, text) = run(cluster, "fit --without-node a").await?;
        assert!(code == 0 && text.contains("until a new one starts\n  default/web"), "{text}");
        assert_eq!(run(cluster, "fit --without-node a --as some").await?.0, 2);
        cluster.kubectl_line("create pdb web --selector=app=web --min-available=1").await?;
        set_status(Kind::POD_DISRUPTION_BUDGET, json!({"currentHealthy": 1, "expectedPods": 1})).await?;
        let (code, text) = run(cluster, "fit --without-node a").await?;
        assert!(code == 1 && text.contains("though all of its pods are healthy"), "{text}");
        Ok(())
    });
}
