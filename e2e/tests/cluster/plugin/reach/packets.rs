//! For seeded policies, `reach` says of each way to address a pod what a real connection does, under kube-proxy and
//! podpath's network.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::reach;
use crate::plugin::seeds;

const CLIENTS: [&str; 2] = ["near", "far"];

/// What `reach` is asked, and where a client then connects. The cluster has no DNS server.
type Way = (String, String);

/// Returns its address, and that of its node.
async fn start_pod(cluster: &Cluster, name: &str, node: &str, ports: Value) -> Result<[String; 2]> {
    let serve = "mkdir /w; echo up >/w/index.html; httpd -p 0.0.0.0:80 -h /w; httpd -f -p 0.0.0.0:8000 -h /w";
    let container = json!({"name": "a", "image": "busybox", "command": ["sh", "-c", serve], "ports": ports});
    let spec =
        json!({"nodeName": node, "hostname": name, "subdomain": "headless", "containers": [container]});
    cluster
        .create(
            Kind::POD,
            "default",
            &json!({"metadata": {"name": name, "labels": {"is": name}}, "spec": spec}),
        )
        .await?;
    eventually("the pod runs", async || {
        let status = cluster.get(&Kind::POD.path("default", name)).await?["status"].take();
        ensure!(status["phase"] == "Running", "{status}");
        Ok(["podIP", "hostIP"].map(|field| text(&status[field]).to_owned()))
    })
    .await
}

async fn ways(cluster: &Cluster, server: &str, nodes: [&str; 2]) -> Result<Vec<Way>> {
    let service = async |name: &str, spec: Value| {
        let usual = json!({"selector": {"is": "server"}, "ports": [{"port": 80, "targetPort": 8000}]});
        cluster
            .create(
                Kind::SERVICE,
                "default",
                &json!({"metadata": {"name": name}, "spec": merged(usual, spec)}),
            )
            .await
    };
    let web = service("web", json!({"type": "LoadBalancer", "externalIPs": ["203.0.113.1"]})).await?;
    let balancer = json!({"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.2"}]}}});
    cluster
        .client()
        .send(&Request::merge_patch(Kind::SERVICE.path("default", "web") + "/status", &balancer))
        .await?;
    let policies =
        json!({"type": "NodePort", "externalTrafficPolicy": "Local", "internalTrafficPolicy": "Local"});
    let local = service("local", policies).await?;
    service("headless", json!({"clusterIP": "None"})).await?;

    let cluster_ip = |service: &Value| format!("{}:80", text(&service["spec"]["clusterIP"]));
    let mut addresses =
        vec![format!("{server}:8000"), cluster_ip(&web), cluster_ip(&local), format!("{}:8088", nodes[0])];
    addresses.extend(["203.0.113.1:80", "203.0.113.2:80"].map(str::to_owned));
    for service in [&web, &local] {
        addresses.extend(nodes.map(|node| format!("{node}:{}", service["spec"]["ports"][0]["nodePort"])));
    }
    let named = [
        ("server:8000", format!("{server}:8000")),
        ("svc/web:80", cluster_ip(&web)),
        ("http://web.default.svc.cluster.local/", cluster_ip(&web)),
        ("svc/headless:80", format!("{server}:80")),
        ("server.headless:8000", format!("{server}:8000")),
    ];
    let named = named.map(|(name, address)| (name.to_owned(), address));
    Ok(addresses.into_iter().map(|address| (address.clone(), address)).chain(named).collect())
}

/// The first seed closes the server, and the second opens it to all pods.
fn policies(seed: u64, nodes: [&str; 2]) -> [Value; 2] {
    let mut random = Rng::with_seed(seed);
    let pod = |name: &str| json!({"podSelector": {"matchLabels": {"is": name}}});
    let [first, second] = nodes.map(|node| json!({"ipBlock": {"cidr": format!("{node}/32")}}));
    let everyone = json!({"ipBlock": {"cidr": "0.0.0.0/0"}});
    let mut rules = |side: &str, peers: &[Value]| -> Value {
        let rule = |_| {
            let ports =
                random.choice([json!([]), json!([{"port": 8000}]), json!([{"port": 80}, {"port": 8088}])]);
            json!({side: [random.choice(peers)], "ports": ports})
        };
        (0..3).map(rule).collect()
    };
    let ingress = rules("from", &[pod("near"), pod("far"), second.clone(), everyone]);
    let egress = rules("to", &[pod("server"), pod("server"), first, second]);
    let (ingress, egress) = match seed {
        0 => (json!([]), json!([{}])),
        1 => (json!([{"from": [{"podSelector": {}}], "ports": [{"port": 8000}]}]), json!([{}])),
        _ => (ingress, egress),
    };
    let clients = json!({"matchExpressions": [{"key": "is", "operator": "In", "values": CLIENTS}]});
    [
        json!({"podSelector": pod("server")["podSelector"], "policyTypes": ["Ingress"], "ingress": ingress}),
        json!({"podSelector": clients, "policyTypes": ["Egress"], "egress": egress}),
    ]
}

/// The addresses at which the client gets an answer.
async fn answering(cluster: &Cluster, client: &str, ways: &[Way]) -> Result<BTreeSet<String>> {
    let addresses: BTreeSet<_> = ways.iter().map(|(_, address)| address).collect();
    let fetch =
        |address| format!("timeout 2 wget -qO/dev/null http://{address}/ 2>/dev/null && echo {address} & ");
    let script = addresses.into_iter().map(fetch).collect::<String>() + "wait";
    let printed = cluster.kubectl(&["exec", client, "--", "sh", "-c", &script]).await?;
    Ok(printed.lines().map(str::to_owned).collect())
}

/// None where `reach` says that it cannot tell.
async fn says(cluster: &Cluster, client: &str, to: &str) -> Result<Option<bool>> {
    let (_, printed) = reach(cluster, &format!("{client} {to} -o json")).await?;
    let report: Value = serde_json::from_str(&printed).context(printed)?;
    let Some(connection) = items(&report["connections"]).next() else { return Ok(Some(false)) };
    Ok(connection["allowed"].as_bool().filter(|_| connection["judged"] == true))
}

#[test]
fn each_way_to_address_a_pod_is_judged_as_its_packets_fare() {
    cluster::test(Spec { nodes: 2, ours: [Stage::Cni].into(), ..Spec::default() }, async |cluster| {
        let ([server, first], _, [_, second]) = tokio::try_join!(
            start_pod(cluster, "server", "node1", json!([{"containerPort": 8000, "hostPort": 8088}])),
            start_pod(cluster, "near", "node1", json!([])),
            start_pod(cluster, "far", "node2", json!([])),
        )?;
        let nodes = [first.as_str(), second.as_str()];
        let ways = ways(cluster, &server, nodes).await?;
        eventually("with no policy, each way leads there from some client", async || {
            let (mut answering, from_far) =
                tokio::try_join!(answering(cluster, "near", &ways), answering(cluster, "far", &ways))?;
            answering.extend(from_far);
            ensure!(ways.iter().all(|(_, address)| answering.contains(address)), "only {answering:?}");
            Ok(())
        })
        .await?;

        let mut verdicts = Vec::new();
        for seed in seeds(5) {
            let specs = policies(seed, nodes);
            let named = ["server", "clients"].iter().zip(&specs).map(|(name, spec)| {
                json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}).to_string()
            });
            cluster.apply(&named.collect::<String>()).await?;
            let check = async |client| {
                let mut said = Vec::new();
                for (to, _) in &ways {
                    said.push(says(cluster, client, to).await?);
                }
                eventually("packets fare as reach says", async || {
                    let answering = answering(cluster, client, &ways).await?;
                    let differs = |((_, address), said): &(&Way, &Option<bool>)| {
                        said.is_some_and(|said| said != answering.contains(address))
                    };
                    let wrong: Vec<_> = ways.iter().zip(&said).filter(differs).collect();
                    ensure!(wrong.is_empty(), "seed {seed}, from {client}: {wrong:?} under {}", json!(specs));
                    Ok(())
                })
                .await
                .map(|()| said)
            };
            verdicts.extend(try_join_all(CLIENTS.map(check)).await?.concat());
        }
        let [allowed, denied, open] =
            [Some(true), Some(false), None].map(|it| verdicts.iter().filter(|said| **said == it).count());
        println!("{allowed} allowed, {denied} denied, {open} not judged");
        assert!(allowed > 0 && denied > 0 && open * 5 < verdicts.len(), "{allowed}, {denied}, {open}");
        Ok(())
    });
}
