//! The chart as Helm renders it. `make test-kind` installs it.

use anyhow::Result;
use podpath_e2e::cluster::chart::{checkout, template};
use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::tools::Tools;
use podpath_objects::object::Kind;
use podpath_scheduler_core::model::{ElasticQuota, PodGroup};
use serde_json::{Value, json};

const ALL: &str = "--values=values-kind.yaml";
const SHADOWS: &str = "--set=shadow.enabled=true";

fn objects(helm: &str, flags: &[&str]) -> Result<Vec<Value>> {
    podpath_manifests::objects(template(&Tools::ensure()?, helm, flags)?.as_bytes())
}

#[test]
fn both_helms_give_the_same_objects_each_time() -> Result<()> {
    let tools = Tools::ensure()?;
    let flags = [ALL, "--set=podMonitor.enabled=true"];
    assert_eq!(template(&tools, "helm", &flags)?, template(&tools, "helm", &flags)?);
    let [mut old, mut new] = [objects("helm3", &flags)?, objects("helm", &flags)?];
    [&mut old, &mut new].into_iter().for_each(|objects| objects.sort_by_key(Value::to_string));
    assert_eq!(old, new);
    Ok(())
}

#[test]
fn the_crds_are_the_schedulers_own() -> Result<()> {
    for (name, definition) in
        [("podgroup", PodGroup::definition()), ("elasticquota", ElasticQuota::definition())]
    {
        let shipped = std::fs::read(checkout().join(format!("charts/podpath/files/{name}-crd.json")))?;
        assert_eq!(
            serde_json::from_slice::<Value>(&shipped)?,
            definition,
            "run rust-scheduler --print-crd {name}s"
        );
    }
    Ok(())
}

#[test]
fn a_wrong_value_is_named() {
    for (value, complaint) in [
        ("webhook.enabeld=true", "enabeld"),
        ("scheduler.replicas=0", "replicas"),
        ("shim.config.audit.path=relative", "path"),
        ("shadow.enabled=true,cni.enabled=true", "cni.enabled must be false"),
        ("shadow.enabled=true,webhook.enabled=true", "webhook.enabled must be false"),
        ("controllers.shadow=true,controllers.enabled=true", "cannot both be true"),
        ("scheduler.shadow=true,scheduler.enabled=true", "cannot both be true"),
        ("cni.binDir=/a}b", "binDir"),
        ("webhook.existingPolicies=a,webhook.policies.b\\.yaml=c", "not both"),
    ] {
        let error = objects("helm", &["--set", value]).unwrap_err().to_string();
        assert!(error.contains(complaint), "{value}: {error}");
    }
}

#[test]
fn nothing_is_a_deployment_and_only_node_stages_have_more_than_nobody() -> Result<()> {
    let objects = objects("helm", &[ALL])?;
    let mut raised = Vec::new();
    assert!(objects.iter().all(|object| object["kind"] != "Deployment"));
    for (object, pod) in objects.iter().map(|object| (object, &object["spec"]["template"]["spec"])) {
        for container in
            ["initContainers", "containers"].iter().filter_map(|list| pod[list].as_array()).flatten()
        {
            let context = &container["securityContext"];
            assert!(
                context["readOnlyRootFilesystem"] == true && container["resources"]["requests"].is_object(),
                "{container}"
            );
            if context["runAsNonRoot"] != true || context["capabilities"] != json!({"drop": ["ALL"]}) {
                raised.push([&object["metadata"]["name"], &container["name"]]);
            }
        }
    }
    assert_eq!(raised, [["podpath-node", "agent"], ["podpath-cri-shim", "install"]]);
    Ok(())
}

#[test]
fn the_shadows_come_alone_and_may_only_read() -> Result<()> {
    let objects = objects("helm", &[SHADOWS, "--no-hooks"])?;
    let mut kinds: Vec<_> = objects.iter().filter_map(|object| object["kind"].as_str()).collect();
    kinds.sort();
    assert_eq!(
        kinds,
        ["ClusterRole", "ClusterRoleBinding", "ConfigMap", "ServiceAccount", "StatefulSet", "StatefulSet"]
    );
    let mut rules = objects.iter().filter_map(|object| object["rules"].as_array()).flatten();
    assert!(rules.all(|rule| rule["verbs"] == json!(["list", "watch"])));
    Ok(())
}

#[test]
fn each_stage_has_a_shadow_switch_and_only_a_scheduler_is_routed_to() -> Result<()> {
    let renamed = "scheduler.config.profiles[0].schedulerName=other";
    for (values, stages, routes) in [
        ("controllers.shadow=true", "scheduler shadow-controllers webhook", true),
        ("scheduler.shadow=true,controllers.enabled=true", "controllers shadow-scheduler webhook", false),
        ("scheduler.enabled=false", "webhook", false),
        (renamed, "scheduler webhook", false),
    ] {
        let objects = objects("helm", &["--no-hooks", "--set", values])?;
        let labels = objects.iter().map(|object| &object["spec"]["template"]["metadata"]["labels"]);
        let mut found: Vec<_> = labels.filter_map(|labels| labels["podpath.dev/stage"].as_str()).collect();
        found.sort();
        assert_eq!(found.join(" "), stages);
        assert_eq!(json!(objects).to_string().contains("--routing=false"), !routes, "{values}");
    }
    Ok(())
}

#[test]
fn tokens_go_only_to_the_containers_that_use_them() -> Result<()> {
    let mut holders = Vec::new();
    for object in objects("helm", &[ALL, "--set=env[0].name=OTEL_EXPORTER_OTLP_HEADERS,env[0].value=token"])?
    {
        let pod = &object["spec"]["template"]["spec"];
        assert!(!pod["initContainers"].to_string().contains("OTEL_"), "{pod}");
        if pod["containers"].to_string().contains("OTEL_") {
            holders.push(object["metadata"]["name"].clone());
        }
        if object["kind"] == "DaemonSet" && object["metadata"]["name"] == "podpath-cri-shim" {
            assert!(
                pod["automountServiceAccountToken"] == false
                    && pod["containers"][0]["volumeMounts"].is_null()
            );
        }
    }
    holders.sort_by_key(Value::to_string);
    assert_eq!(holders, ["podpath-controllers", "podpath-spans", "podpath-webhook", "rust-scheduler"]);
    Ok(())
}

/// A template that is not on that list would have its objects left behind after a step that failed.
#[test]
fn the_hooks_know_of_every_template() -> Result<()> {
    let folder = checkout().join("charts/podpath/templates");
    let list = std::fs::read_to_string(folder.join("_stale.tpl"))?;
    for template in folder.read_dir()? {
        let name = template?.file_name().display().to_string();
        if let Some(stem) = name.strip_suffix(".yaml").filter(|stem| *stem != "hooks") {
            assert!(list.contains(&format!("{stem:?}")), "{name}");
        }
    }
    Ok(())
}

#[test]
fn nothing_depends_on_lookup() -> Result<()> {
    for template in checkout().join("charts/podpath/templates").read_dir()? {
        let path = template?.path();
        assert!(!std::fs::read_to_string(&path)?.contains("lookup"), "{}", path.display());
    }
    Ok(())
}

#[test]
fn each_stage_takes_the_usual_values_and_keeps_its_own_label() -> Result<()> {
    let affinity = json!({"podAffinity": {}});
    let labels = json!({"team": "a: b", "podpath.dev/stage": "other"});
    let usual = json!({
        "enabled": true, "affinity": affinity, "podLabels": labels, "podAnnotations": {"note": "x"}, "priorityClassName": "own",
    });
    let stages = ["webhook", "scheduler", "controllers", "pullAhead", "shim", "cni", "spans"];
    let mut flags = stages.map(|stage| format!("--set-json={stage}={usual}")).to_vec();
    flags.push(format!("--set-json=webhook.topologySpreadConstraints={}", json!([{"topologyKey": "zone"}])));
    let mut workloads = objects("helm", &flags.iter().map(String::as_str).collect::<Vec<_>>())?;
    workloads.retain(|object| object["kind"] == "StatefulSet" || object["kind"] == "DaemonSet");
    assert_eq!(workloads.len(), stages.len());
    for workload in &workloads {
        let pod = &workload["spec"]["template"];
        let stage = &workload["spec"]["selector"]["matchLabels"]["podpath.dev/stage"];
        assert_eq!(&pod["metadata"]["labels"]["podpath.dev/stage"], stage);
        assert_eq!(pod["metadata"]["labels"]["team"], "a: b");
        assert_eq!(pod["metadata"]["annotations"]["note"], "x");
        assert_eq!(pod["spec"]["priorityClassName"], "own");
        assert_eq!(pod["spec"]["affinity"]["podAffinity"], json!({}));
        if stage == "webhook" {
            let spread = json!([{"topologyKey": "zone", "labelSelector": workload["spec"]["selector"]}]);
            assert_eq!(pod["spec"]["topologySpreadConstraints"], spread);
        }
    }
    Ok(())
}

#[test]
fn the_controllers_beside_stock_share_the_pod_of_the_first_that_is_on() -> Result<()> {
    let values =
        "--set=promptReadiness.enabled=true,promptReadiness.nodeSelector.pool=b,promptReadiness.args={--b}";
    for (more, name, controllers) in [
        ("--set=pullAhead.args={--a}", "podpath-prompt-readiness", "prompt-readiness"),
        (
            "--set=pullAhead.args={--a},pullAhead.enabled=true",
            "podpath-pull-ahead",
            "pull-ahead,prompt-readiness",
        ),
    ] {
        let mut workloads =
            objects("helm", &[values, more, "--set=webhook.enabled=false,scheduler.enabled=false"])?;
        workloads.retain(|object| object["kind"] == "StatefulSet");
        let [workload] = &workloads[..] else { panic!("{workloads:?}") };
        let pod = &workload["spec"]["template"]["spec"];
        assert_eq!([&workload["metadata"]["name"], &pod["serviceAccountName"]], [name; 2]);
        assert_eq!(pod["nodeSelector"]["pool"], "b");
        let has = |arg: &str| podpath_objects::json::items(&pod["containers"][0]["args"]).any(|it| it == arg);
        assert!(has(&format!("--controllers={controllers}")) && has("--b"), "{pod}");
        assert_eq!(has("--a"), name == "podpath-pull-ahead");
    }
    Ok(())
}

#[test]
fn the_apiserver_takes_every_object_whatever_the_values() {
    cluster::test(Spec::default(), async |cluster| {
        let unusual = [
            ALL,
            "--set=webhook.existingSecret=own,webhook.existingPolicies=own,webhook.excludeNamespaces={a,b},bindAddress=[::]",
            "--set=imagePullSecrets[0].name=login,image.tag=123,spans.readers[0].kind=Group,spans.readers[0].name=dev",
            "--set-json=env=[{\"name\":\"A\",\"value\":\"b: c\"}],scheduler.args=[\"--a=\\\"b\\\"\"],scheduler.replicas=1",
            "--set-json=volumes=[{\"name\":\"ca\",\"emptyDir\":{}}],volumeMounts=[{\"name\":\"ca\",\"mountPath\":\"/ca\"}]",
        ];
        for flags in [
            &[][..],
            &[ALL],
            &[SHADOWS, "--set=dashboard.enabled=true"],
            &[ALL, "--set=spans.enabled=false"],
            &unusual,
        ] {
            let file = cluster.file("chart.yaml");
            std::fs::write(&file, template(cluster.tools(), "helm", flags)?)?;
            let file = file.display().to_string();
            cluster
                .kubectl(&[
                    "apply",
                    "--server-side",
                    "--force-conflicts",
                    "--dry-run=server",
                    "--validate=strict",
                    "-f",
                    &file,
                ])
                .await?;
        }
        Ok(())
    });
}

#[test]
fn a_hook_that_cannot_start_is_tried_again_and_one_that_refuses_is_not() {
    cluster::test(Spec { nodes: 1, ..Spec::default() }, async |cluster| {
        let hook = objects("helm", &[ALL])?.into_iter().find(|object| object["kind"] == "Job").unwrap();
        for (name, program) in [("cut-off", "/absent"), ("refusing", "false")] {
            let container = json!({"name": "hook", "image": "busybox", "command": [program]});
            let mut spec = hook["spec"].clone();
            spec["template"] = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
            cluster.create(Kind::JOB, "default", &json!({"metadata": {"name": name}, "spec": spec})).await?;
        }
        cluster.kubectl_line("wait job/cut-off --for=jsonpath={.status.failed}=2 --timeout=120s").await?;
        cluster.kubectl_line("wait job/refusing --for=condition=Failed --timeout=120s").await?;
        assert_eq!(cluster.kubectl_line("get job/refusing -o jsonpath={.status.failed}").await?, "1");
        Ok(())
    });
}
