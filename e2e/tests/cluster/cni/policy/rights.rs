//! What the agent does without a right, and what its right to write is limited to.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, Patch};
use podpath_client::api::{kube_client, load_kubeconfig};
use podpath_e2e::cluster::chart::{self, NAMESPACE};
use podpath_e2e::host::write_private;
use podpath_e2e::network_lab::{self, Lab, pod};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Trio, app, come_to_hold, datagrams, guard_server, hold_at_once, until_unready_for};

async fn allow_only(lab: &Lab, resources: &[&str]) -> Result<()> {
    let rule =
        json!({"apiGroups": ["", "networking.k8s.io"], "resources": resources, "verbs": ["list", "watch"]});
    lab.patch("/apis/rbac.authorization.k8s.io/v1/clusterroles/podpath-node", json!({"rules": [rule]})).await
}

async fn refusal_of(lab: &Lab, manifest: &Value) -> Result<String> {
    Ok(lab.run_pod(manifest).await.err().context("it was admitted")?.to_string())
}

#[test]
fn without_a_right_no_pod_starts_that_a_policy_might_select() {
    network_lab::test(1, async |lab| {
        lab.cluster.create_namespace("free", json!({})).await?;
        guard_server(lab).await?;
        allow_only(lab, &["nodes"]).await?;
        tokio::select! {
            started = lab.start_agents(&[]) => anyhow::bail!("it became ready: {started:?}"),
            unready = until_unready_for(lab, "cannot watch networkpolicies") => unready?,
        }
        eventually("the config is there", async || lab.sh(1, "ls /etc/cni/net.d/*.conflist")).await?;
        assert!(
            refusal_of(lab, &pod("free", "first", 1, json!({})))
                .await?
                .contains("cannot watch networkpolicies")
        );

        allow_only(lab, &["nodes", "networkpolicies"]).await?;
        until_unready_for(lab, "cannot watch namespaces and pods").await?;
        assert!(refusal_of(lab, &app("second", 1)).await?.contains("forbidden"));
        lab.run_pod(&pod("free", "third", 1, json!({}))).await?;

        // Not being allowed to publish addresses keeps no pod from starting.
        allow_only(lab, &["nodes", "networkpolicies", "namespaces", "pods"]).await?;
        eventually("it is ready", async || lab.agent_says(1, "/readyz")).await?;
        hold_at_once(&Trio::start(lab).await?.probes(true))
    });
}

#[test]
fn other_nodes_know_a_pod_from_its_add_and_an_agent_can_write_nothing_else() {
    network_lab::test(2, async |lab| {
        let cluster = &lab.cluster;
        guard_server(lab).await?;
        lab.start_agents(&[]).await?;
        let server = lab.run_pod(&app("server", 1)).await?;
        let friend = lab.add_pod(&app("friend", 2), json!({})).await?;
        come_to_hold(&datagrams(&[(&friend.party, &server.party, true)])).await?;
        assert_eq!(cluster.get(&friend.path).await?["status"]["podIP"], Value::Null);

        let rendered = chart::template(
            cluster.tools(),
            "helm",
            &["--set=cni.enabled=true", "--show-only=templates/cni.yaml"],
        )?;
        cluster.apply(&rendered).await?;
        // A token that is bound to a pod names that pod's node.
        let mut agent = pod(NAMESPACE, "agent", 2, json!({}));
        agent["spec"]["serviceAccountName"] = json!("podpath-node");
        cluster.create(Kind::POD, NAMESPACE, &agent).await?;
        let bound = format!(
            "create token -n {NAMESPACE} podpath-node --bound-object-kind=Pod --bound-object-name=agent"
        );
        let token = cluster.kubectl_line(&bound).await?;
        let kubeconfig = cluster.file("agent.kubeconfig");
        write_private(&kubeconfig, cluster.kubectl_line("config view --raw").await?)?;
        let mut config = load_kubeconfig(Some(&kubeconfig), None).await?;
        config.auth_info = Default::default();
        config.auth_info.token = Some(token.trim().into());
        let pods = Api::<Pod>::namespaced(kube_client(config, "test")?, "default");
        let write = async |name: &str, patch: &Value| {
            pods.patch_status(name, &Default::default(), &Patch::Strategic(patch)).await
        };
        let condition = |kind: &str| json!({"status": {"conditions": [{"type": kind, "status": "True", "message": "10.244.2.99"}]}});
        let ours = condition("podpath.dev/Addressed");
        eventually("another node's pod is refused", async || {
            let refusal = write("server", &ours).await.err().context("it was allowed")?.to_string();
            ensure!(refusal.contains("pods of its own node"), "{refusal}");
            Ok(())
        })
        .await?;
        write("friend", &ours).await?;
        for patch in [
            condition("Ready"),
            json!({"status": {"phase": "Failed"}}),
            json!({"status": {"podIP": "10.244.2.99"}}),
            json!({"metadata": {"labels": {"app": "server"}}}),
            json!({"metadata": {"labels": null}}),
        ] {
            let refusal = write("friend", &patch)
                .await
                .err()
                .with_context(|| format!("{patch} was allowed"))?
                .to_string();
            assert!(refusal.contains("only the condition"), "{patch}: {refusal}");
        }
        Ok(())
    });
}
