//! Policies under real kubelets and kube-proxy.

use anyhow::{Result, ensure};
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
        assert_eq!(seen_as(cluster, "near", &service).await?, near);
        assert_eq!(seen_as(cluster, "far", &service).await?, far);
        for pod in ["stranger", "far-stranger", "server"] {
            seen_as(cluster, pod, &open).await?;
            assert!(is_shut_out(cluster, pod, &service).await, "{pod}");
        }
        let pings = tokio::try_join!(
            first_ping(cluster, "a", "near", &server),
            first_ping(cluster, "b", "other", &server)
        )?;
        assert_eq!(pings, (true, false));
        Ok(())
    });
}
