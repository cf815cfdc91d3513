//! The chart as Helm renders it. `make test-kind` installs it.

use anyhow::Result;
use podpath_e2e::cluster::chart::{checkout, template};
use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::tools::Tools;
use podpath_kit::documents;
use rust_scheduler::core::model::PodGroup;
use serde_json::{Value, json};

const ALL: &str = "--values=values-kind.yaml";

fn objects(helm: &str, flags: &[&str]) -> Result<Vec<Value>> {
    documents::objects(template(&Tools::ensure()?, helm, flags)?.as_bytes())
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
fn the_crd_is_the_schedulers_own() -> Result<()> {
    let shipped = std::fs::read(checkout().join("charts/podpath/files/podgroup-crd.json"))?;
    assert_eq!(
        serde_json::from_slice::<Value>(&shipped)?,
        PodGroup::definition(),
        "run rust-scheduler --print-crd"
    );
    Ok(())
}

#[test]
fn a_wrong_value_is_named() {
    for (value, complaint) in [
        ("webhook.enabeld=true", "enabeld"),
        ("scheduler.replicas=0", "replicas"),
        ("shim.config.audit.path=relative", "path"),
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
fn the_apiserver_takes_every_object_whatever_the_values() {
    cluster::test(Spec::default(), async |cluster| {
        let unusual = [
            ALL,
            "--set=webhook.existingSecret=own,webhook.existingPolicies=own,webhook.excludeNamespaces={a,b},bindAddress=[::]",
            "--set=imagePullSecrets[0].name=login,image.tag=123,spans.readers[0].kind=Group,spans.readers[0].name=dev",
            "--set-json=env=[{\"name\":\"A\",\"value\":\"b: c\"}],scheduler.args=[\"--a=\\\"b\\\"\"],scheduler.replicas=1",
            "--set-json=volumes=[{\"name\":\"ca\",\"emptyDir\":{}}],volumeMounts=[{\"name\":\"ca\",\"mountPath\":\"/ca\"}]",
        ];
        for flags in [&[][..], &[ALL], &[ALL, "--set=spans.enabled=false"], &unusual] {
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
