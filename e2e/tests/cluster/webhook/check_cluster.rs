//! `check --cluster`, as a user who may only read.

mod differential;
mod sparse;

use std::process::Command;

use anyhow::{Result, ensure};
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::host;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::webhook::{
    CONFIG_MAP, as_file, pod, policy, try_create, until_pod, with_mutating_policies, workload,
};

/// The exit code, and what it printed.
fn check(cluster: &Cluster, user: &str, flags: &[&str]) -> Result<(i32, String)> {
    let mut command = Command::new(host::binary("podpath-webhook")?);
    command.current_dir(cluster.file("")).args(["check", "--cluster", "--kubeconfig"]);
    let mut config: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig_for("admin")?)?)?;
    config["users"][0]["user"]["as"] = user.into();
    host::write_private(&cluster.file("impersonating"), config.to_string())?;
    command.arg("impersonating").args(flags);
    let output = cluster.control().in_network(|| Ok(command.output()?))?;
    Ok((output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

fn write(cluster: &Cluster, name: &str, objects: &[Value]) -> Result<()> {
    Ok(std::fs::write(cluster.file(name), as_file(objects))?)
}

#[test]
fn it_judges_files_and_what_runs_by_the_clusters_rules() {
    cluster::test(with_mutating_policies(), async |cluster| {
        cluster.kubectl_line("create clusterrole reader --verb=list --resource=*.*").await?;
        cluster.kubectl_line("create clusterrolebinding reader --clusterrole=reader --user=reader").await?;
        cluster
            .create_namespace(
                "shop",
                json!({"pod-security.kubernetes.io/enforce": "baseline", "tier": "front"}),
            )
            .await?;
        cluster.create_namespace("tools", json!({})).await?;
        cluster.create(Kind::POD, "tools", &pod(json!({"hostPID": true}))).await?;
        cluster.create(Kind::DEPLOYMENT, "shop", &workload(&pod(json!({})))).await?;
        cluster
            .create(
                CONFIG_MAP,
                "default",
                &json!({"metadata": {"name": "images"}, "data": {"banned": "image"}}),
            )
            .await?;

        let [mut images, mut binding] =
            policy("images", "pods", "Deny", "object.spec.containers[0].image != params.data.banned");
        images["spec"]["paramKind"] = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        binding["spec"]["paramRef"] =
            json!({"name": "images", "namespace": "default", "parameterNotFoundAction": "Deny"});
        binding["spec"]["matchResources"] = json!({"namespaceSelector": {"matchLabels": {"tier": "front"}}});
        let [_, stray] = policy("gone", "pods", "Deny", "");
        cluster.apply(&as_file(&[images.clone(), binding, stray])).await?;
        cluster.apply(include_str!("widgets.yaml")).await?;
        let mut plain = pod(json!({}));
        let says_why = |denial: &String| denial.contains("failed expression");
        let stock =
            until_pod(cluster, "shop", &plain, |answer| answer.denial.as_ref().is_some_and(says_why)).await?;

        plain["apiVersion"] = "v1".into();
        plain["kind"] = "Pod".into();
        write(cluster, "pod.json", std::slice::from_ref(&plain))?;
        // Before 1.35, a user namespace excuses no procMount.
        let mut unmasked = plain.clone();
        unmasked["spec"]["hostUsers"] = false.into();
        unmasked["spec"]["containers"][0] =
            json!({"name": "a", "image": "a", "securityContext": {"procMount": "Unmasked"}});
        let refusal = try_create(cluster, Kind::POD, "shop", &unmasked).await?.denial.unwrap();
        write(cluster, "unmasked.json", &[unmasked])?;
        images["spec"]["validations"][0]["expression"] = "true".into();
        write(cluster, "lenient.json", &[images])?;
        write(
            cluster,
            "new.json",
            &policy("no-settings", "configmaps", "Deny", "object.metadata.name != 'images'"),
        )?;
        write(cluster, "gadget.json", &[json!({"apiVersion": "a.example/v1", "kind": "Gadget"})])?;

        for (user, flags, code, text) in [
            ("reader", "-n shop pod.json", 1, stock.denial.as_deref().unwrap()),
            ("reader", "-n shop unmasked.json", 1, &refusal),
            ("reader", "-n tools pod.json", 0, "nothing is enforced"),
            ("reader", "-n nowhere pod.json", 0, "the cluster has no namespace \"nowhere\""),
            ("reader", "-n shop --policies lenient.json pod.json", 0, "Binding \"gone\" has no policy"),
            ("reader", "gadget.json", 2, "does not serve this kind"),
            (
                "reader",
                "",
                1,
                "<cluster>: Deployment shop/workload: denied by ValidatingAdmissionPolicy/images",
            ),
            ("reader", "-n tools", 0, "1 allowed, 0 denied"),
            ("reader", "-n tools --level baseline", 1, "Pod tools/pod: denied by PodSecurity/hostNamespaces"),
            (
                "reader",
                "--policies new.json",
                1,
                "ConfigMap default/images: denied by ValidatingAdmissionPolicy/no-settings",
            ),
            ("stranger", "pod.json", 2, "cannot list validatingadmissionpolicies"),
        ] {
            let (found, printed) = check(cluster, user, &flags.split_whitespace().collect::<Vec<_>>())?;
            assert!(
                found == code && printed.contains(text),
                "{flags:?} gave {found}, not {text:?}: {printed}"
            );
        }

        // The webhook is registered for no resource, so it need not run.
        let hook = json!({"name": "a.policies.podpath.dev", "clientConfig": {"service": {"namespace": "tools", "name": "a"}}, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        let registration = json!({"metadata": {"name": "podpath"}, "webhooks": [hook]});
        cluster.create(Kind::VALIDATING_WEBHOOK_CONFIGURATION, "", &registration).await?;
        let (code, printed) = check(cluster, "reader", &["pod.json"])?;
        assert!(
            code == 2 && printed.starts_with("not judged: the policies of podpath's webhook"),
            "{printed}"
        );
        let data = json!({"a.yaml": as_file(&policy("installed", "pods", "Deny", "false"))});
        cluster
            .create(CONFIG_MAP, "tools", &json!({"metadata": {"name": "podpath-policies"}, "data": data}))
            .await?;
        let (code, printed) = check(cluster, "reader", &["pod.json"])?;
        assert!(code == 1 && printed.contains("denied by ValidatingAdmissionPolicy/installed"), "{printed}");

        let mutations = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/webhook/policies/mutating.yaml");
        let mut mutations: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(mutations)?)?;
        mutations.retain(|object| object["metadata"]["name"] == "widget-misspelt");
        cluster.apply(&as_file(&mutations)).await?;
        write(cluster, "widget.json", &[json!({"apiVersion": "a.example/v1", "kind": "Widget"})])?;
        eventually("the CRD's schema is published, and obeyed", async || {
            let (_, printed) = check(cluster, "reader", &["widget.json"])?;
            ensure!(printed.contains(".spec.colour: field not declared in schema"), "{printed}");
            Ok(())
        })
        .await
    });
}
