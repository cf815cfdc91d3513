//! Policies under real kubelets and kube-proxy.

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::network_lab::POLICY;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::cni::agent::{echo, seen_as};

async fn is_shut_out(cluster: &Cluster, pod: &str, target: &str) -> bool {
    let fetch = format!("timeout 1 wget -qO- http://{target}/cgi-bin/from || echo shut");
    cluster.kubectl(&["exec", pod, "--", "sh", "-c", &fetch]).await.unwrap() == "shut\n"
}

/// Starts a pod whose first act is one ping, and says whether that was answered.
async fn first_ping(cluster: &Cluster, name: &str, role: &str, target: &str) -> Result<bool> {
    let container = json!({"name": "a", "image": "busybox", "command": ["ping", "-c1", "-W2", target]});
    let spec = json!({"nodeName": "node1", "restartPolicy": "Never", "containers": [container]});
    let pod = json!({"metadata": {"name": name, "labels": {"is": role}}, "spec": spec});
    cluster.create(Kind::POD, "default", &pod).await?;
    eventually("the pod has ended", async || {
        let pod = cluster.get(&Kind::POD.path("default", name)).await?;
        let phase = &pod["status"]["phase"];
        ensure!(phase == "Succeeded" || phase == "Failed", "{}", pod["status"]);
        Ok(phase == "Succeeded")
    })
    .await
}

async fn change_to_iptables(cluster: &Cluster) -> Result<()> {
    for node in cluster.nodes() {
        cluster.start_kube_proxy(node, &["--proxy-mode=iptables"])?;
        eventually("kube-proxy has changed its mode", async || {
            ensure!(!node.run(&["nft", "list", "tables"])?.contains("kube-proxy"));
            ensure!(node.run(&["iptables-save"])?.contains("default/server"));
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[test]
fn services_are_judged_by_their_endpoints_and_a_containers_first_packet_rightly() {
    cluster::test(Spec { nodes: 2, ours: [Stage::Cni].into(), ..Spec::default() }, async |cluster| {
        let from = json!([{"podSelector": {"matchExpressions": [{"key": "is", "operator": "In", "values": ["near", "far"]}]}}]);
        let spec = json!({"podSelector": {"matchLabels": {"is": "server"}}, "ingress": [{"from": from}]});
        cluster.create(POLICY, "default", &json!({"metadata": {"name": "guard"}, "spec": spec})).await?;
        cluster.start_stage(Stage::Cni).await?;
        let ([server, service], [near, _], [far, _], [_, open], _) = tokio::try_join!(
            echo(cluster, "server", "node1"),
            echo(cluster, "near", "node1"),
            echo(cluster, "far", "node2"),
            echo(cluster, "stranger", "node1"),
            echo(cluster, "far-stranger", "node2"),
        )?;
        for mode in ["nftables", "iptables"] {
            if mode == "iptables" {
                change_to_iptables(cluster).await?;
            }
            assert_eq!(seen_as(cluster, "near", &service).await?, near);
            assert_eq!(seen_as(cluster, "far", &service).await?, far);
            for pod in ["stranger", "far-stranger", "server"] {
                seen_as(cluster, pod, &open).await?;
                assert!(is_shut_out(cluster, pod, &service).await, "{pod} with {mode}");
            }
        }
        let pings = tokio::try_join!(
            first_ping(cluster, "a", "near", &server),
            first_ping(cluster, "b", "other", &server)
        )?;
        assert_eq!(pings, (true, false));

        // kubelet reports no address until the hook has ended.
        let hook =
            json!({"exec": {"command": ["sh", "-c", format!("until ping -c1 -W1 {server}; do :; done")]}});
        let container = json!({"name": "a", "image": "busybox", "command": ["sleep", "1000"], "lifecycle": {"postStart": hook}});
        let labelled = |name: &str, role: &str| json!({"metadata": {"name": name, "labels": {"is": role}}, "spec": {"nodeName": "node2", "containers": [container]}});
        cluster.create(Kind::POD, "default", &labelled("hooked", "far")).await?;
        cluster.kubectl_line("wait --for=condition=Ready --timeout=2m pod/hooked").await?;

        cluster.nodes()[1].run(&["ip", "link", "add", "kube-ipvs0", "type", "bridge"])?;
        eventually("the agent knows", async || {
            cluster.nodes()[1].http_get(Stage::Cni.admin_port(), "/readyz").err().context("it is ready")
        })
        .await?;
        cluster.create(Kind::POD, "default", &labelled("held", "server")).await?;
        eventually("an Event says why the pod does not start", async || {
            let events = cluster.kubectl_line("events --for=pod/held").await?;
            ensure!(events.contains("kube-proxy is in IPVS mode"), "{events}");
            Ok(())
        })
        .await
    });
}
