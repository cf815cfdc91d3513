//! `podpath-node`, in a real cluster.

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::sandbox::Machine;
use podpath_e2e::wait::eventually;
use podpath_kit::api::Request;
use podpath_kit::object::Kind;
use serde_json::json;

async fn until_routes_are(node: &Machine, expected: &[&str]) -> Result<()> {
    eventually("the routes are right", async || {
        let table = node.run(&["ip", "route"])?;
        let routes = table.lines().filter(|route| route.starts_with("10.244.") && route.contains("via"));
        let routes: Vec<_> = routes.filter_map(|route| route.split(" dev").next()).collect();
        ensure!(routes == expected, "{routes:?}");
        Ok(())
    })
    .await
}

/// Starts a pod, with a Service of its name, whose page is the address that a request came from. Returns both addresses.
async fn echo(cluster: &Cluster, name: &str, node: &str) -> Result<[String; 2]> {
    let serve = "mkdir -p /w/cgi-bin; printf '#!/bin/sh\\necho; printf $REMOTE_ADDR' >/w/cgi-bin/from; chmod +x /w/cgi-bin/from; httpd -f -p 0.0.0.0:80 -h /w";
    let container = json!({"name": "a", "image": "busybox", "command": ["sh", "-c", serve]});
    let pod = json!({"metadata": {"name": name, "labels": {"is": name}}, "spec": {"nodeName": node, "containers": [container]}});
    cluster.create(Kind::POD, "default", &pod).await?;
    cluster.kubectl(&["expose", "pod", name, "--port=80"]).await?;
    let service = cluster.kubectl(&["get", "service", name, "-ojsonpath={.spec.clusterIP}"]).await?;
    let address = async || {
        cluster.get(&Kind::POD.path("default", name)).await?["status"]["podIP"]
            .as_str()
            .map(Into::into)
            .context("none yet")
    };
    Ok([eventually("the pod has an address", address).await?, service])
}

async fn seen_as(cluster: &Cluster, pod: &str, target: &str) -> Result<String> {
    let fetch = ["exec", pod, "--", "wget", "-qO-", "-T2", &format!("http://{target}/cgi-bin/from")];
    eventually(&format!("{target} answers {pod}"), async || cluster.kubectl(&fetch).await).await
}

#[test]
fn the_agent_makes_a_cluster_network() {
    cluster::test(Spec { ours: [Stage::Cni].into(), ..Spec::full() }, async |cluster| {
        let node = &cluster.nodes()[0];
        let ([a, own_service], [_, near_service], [far, far_service]) = tokio::try_join!(
            echo(cluster, "a", "node1"),
            echo(cluster, "near", "node1"),
            echo(cluster, "far", "node2")
        )?;
        for target in [&far, &far_service, &near_service] {
            assert_eq!(seen_as(cluster, "a", target).await?, a);
        }
        assert_eq!(seen_as(cluster, "a", &own_service).await?, "10.244.1.1");

        let outside = cluster.control().in_network(|| Ok(std::net::UdpSocket::bind("172.30.0.1:5300")?))?;
        outside.set_read_timeout(Some(std::time::Duration::from_secs(30)))?;
        let _unanswered = cluster
            .kubectl(&["exec", "a", "--", "timeout", "1", "nslookup", "-port=5300", "a", "172.30.0.1"])
            .await;
        assert_eq!(outside.recv_from(&mut [0; 512])?.1.ip().to_string(), "172.30.0.11");

        let mut ping = cluster
            .tool("kubectl")
            .args(["exec", "a", "--", "ping", "-q", "-i0.01", "-c400", &far])
            .spawn()?;
        let mut restarts = 0;
        while ping.try_wait()?.is_none() {
            cluster.start_stage(Stage::Cni).await?;
            restarts += 1;
        }
        let report = String::from_utf8(ping.wait_with_output().await?.stdout)?;
        assert!(restarts > 1 && report.contains("400 packets received"), "{restarts} restarts: {report}");

        // Where bridged traffic cannot be filtered, Services on the same node are reached through the gateway.
        node.run(&[
            "sh",
            "-ec",
            "cd /proc/sys/net/bridge; echo 0 > bridge-nf-call-iptables; mount -o bind,ro . .",
        ])?;
        cluster.start_stage(Stage::Cni).await?;
        assert_eq!(seen_as(cluster, "a", &near_service).await?, "10.244.1.1");

        routes_follow_nodes(cluster, node).await
    });
}

async fn routes_follow_nodes(cluster: &Cluster, node: &Machine) -> Result<()> {
    let known = "10.244.2.0/24 via 172.30.0.12";
    let foreign = "10.244.99.0/24 via 172.30.0.1";
    node.run(&["sh", "-c", &format!("ip route add {foreign}")])?;
    let at = |address| json!({"addresses": [{"type": "InternalIP", "address": address}]});
    let third = json!({"metadata": {"name": "third"}, "spec": {"podCIDRs": ["10.244.3.0/24"]}, "status": at("172.30.0.13")});
    cluster.create(Kind::NODE, "", &third).await?;
    until_routes_are(node, &[known, "10.244.3.0/24 via 172.30.0.13", foreign]).await?;
    cluster
        .client()
        .send(&Request::merge_patch(
            Kind::NODE.path("", "third/status"),
            &json!({"status": at("172.30.0.14")}),
        ))
        .await?;
    until_routes_are(node, &[known, "10.244.3.0/24 via 172.30.0.14", foreign]).await?;
    cluster.kubectl(&["delete", "node", "third"]).await?;
    until_routes_are(node, &[known, foreign]).await
}

#[test]
fn another_network_is_taken_over_only_when_asked_and_its_pods_go_on() {
    cluster::test(Spec { nodes: 1, ..Spec::default() }, async |cluster| {
        let node = &cluster.nodes()[0];
        let [old, _] = echo(cluster, "old", "node1").await?;
        let refusal = eventually("it says why it stands by", async || {
            node.http_get(Stage::Cni.admin_port(), "/readyz")
                .err()
                .filter(|why| why.to_string().contains("--take-over"))
                .context("not yet")
        });
        tokio::select! {
            started = cluster.start_stage(Stage::Cni) => anyhow::bail!("it did not stand by: {started:?}"),
            refusal = refusal => assert!(refusal?.to_string().contains("10-stock.conflist")),
        }
        assert_eq!(node.run(&["ls", "/etc/cni/net.d"])?, "10-stock.conflist\n");

        cluster.start_stage_with(Stage::Cni, &["--take-over"]).await?;
        let [new, _] = echo(cluster, "new", "node1").await?;
        assert!(node.run(&["ls", "/var/lib/cni/networks/.podpath/podpath"])?.contains(&new));
        assert_eq!(seen_as(cluster, "new", &old).await?, new);
        cluster.kubectl(&["delete", "pod", "old", "--grace-period=1"]).await?;
        eventually("stock's lease is given back", async || {
            ensure!(!node.path(cluster::LEASES).join(&old).exists());
            Ok(())
        })
        .await
    });
}
