//! `podpath-node`, in a real cluster.

use anyhow::{Context, Result, ensure};
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::sandbox::Machine;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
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
pub(crate) async fn echo(cluster: &Cluster, name: &str, node: &str) -> Result<[String; 2]> {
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

pub(crate) async fn seen_as(cluster: &Cluster, pod: &str, target: &str) -> Result<String> {
    let fetch = ["exec", pod, "--", "timeout", "2", "wget", "-qO-", &format!("http://{target}/cgi-bin/from")];
    eventually(&format!("{target} answers {pod}"), async || cluster.kubectl(&fetch).await).await
}

fn nodes(count: u8) -> Spec {
    Spec { nodes: count, ours: [Stage::Cni].into(), ..Spec::default() }
}

#[test]
fn pods_reach_pods_and_services_as_themselves_and_the_outside_as_their_node() {
    cluster::test(nodes(2), async |cluster| {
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
        Ok(())
    });
}

#[test]
fn a_restart_of_the_agent_drops_no_packet() {
    cluster::test(nodes(2), async |cluster| {
        let (_, [far, _]) = tokio::try_join!(echo(cluster, "a", "node1"), echo(cluster, "far", "node2"))?;
        seen_as(cluster, "a", &far).await?;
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
        Ok(())
    });
}

#[test]
fn without_br_netfilter_a_near_service_sees_the_pod_itself() {
    cluster::test(nodes(1), async |cluster| {
        let ([a, _], [_, near_service]) =
            tokio::try_join!(echo(cluster, "a", "node1"), echo(cluster, "near", "node1"))?;
        cluster.nodes()[0].run(&["sh", "-ec", "echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables"])?;
        assert_eq!(seen_as(cluster, "a", &near_service).await?, a);
        Ok(())
    });
}

#[test]
fn routes_follow_nodes() {
    cluster::test(nodes(1), async |cluster| {
        let node = &cluster.nodes()[0];
        let foreign = "10.244.99.0/24 via 172.30.0.1";
        node.run(&["sh", "-c", &format!("ip route add {foreign}")])?;
        let at = |address| json!({"addresses": [{"type": "InternalIP", "address": address}]});
        let third = json!({"metadata": {"name": "third"}, "spec": {"podCIDRs": ["10.244.3.0/24"]}, "status": at("172.30.0.13")});
        cluster.create(Kind::NODE, "", &third).await?;
        until_routes_are(node, &["10.244.3.0/24 via 172.30.0.13", foreign]).await?;
        cluster
            .client()
            .send(&Request::merge_patch(
                Kind::NODE.path("", "third/status"),
                &json!({"status": at("172.30.0.14")}),
            ))
            .await?;
        until_routes_are(node, &["10.244.3.0/24 via 172.30.0.14", foreign]).await?;
        cluster.kubectl(&["delete", "node", "third"]).await?;
        until_routes_are(node, &[foreign]).await
    });
}

#[test]
fn a_node_that_cannot_be_reached_is_logged_once_for_each_change() {
    cluster::test(nodes(1), async |cluster| {
        let node = &cluster.nodes()[0];
        let add = async |number: u8, address: &str| {
            let spec = json!({"podCIDRs": [format!("10.244.{number}.0/24")]});
            let status = json!({"addresses": [{"type": "InternalIP", "address": address}]});
            let node = json!({"metadata": {"name": format!("n{number}")}, "spec": spec, "status": status});
            cluster.create(Kind::NODE, "", &node).await
        };
        cluster.start_stage_with(Stage::Cni, &["--overlay=never"]).await?;
        for number in 100..150 {
            add(number, &format!("192.0.2.{number}")).await?;
        }
        // Each of these shows that the agent has tried all the others again.
        add(8, "172.30.0.18").await?;
        until_routes_are(node, &["10.244.8.0/24 via 172.30.0.18"]).await?;
        add(9, "172.30.0.19").await?;
        until_routes_are(node, &["10.244.8.0/24 via 172.30.0.18", "10.244.9.0/24 via 172.30.0.19"]).await?;
        cluster.stop_stage(Stage::Cni)?;
        assert_eq!(cluster.sandbox().log("node1-podpath-node")?.matches("cannot change a route").count(), 50);
        Ok(())
    });
}
