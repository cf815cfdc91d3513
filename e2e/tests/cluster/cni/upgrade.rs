//! The agent on a node as the last release leaves it: with its config, its rules, and pods on an open bridge.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_e2e::network_lab::{self, CONFLIST, FAR, Lab, LabPod, Party};
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_objects::json::text;
use serde_json::json;

use crate::cni::neighbours::{open_bridge, write_config};
use crate::cni::overlay::transfer;
use crate::cni::policy::{app, come_to_hold, datagrams, guard_server, hold_at_once};

const NODE_PORT: u16 = 30_080;
const SERVED_PORT: u16 = 9000;

/// What kube-proxy and portmap do for a port of the node that leads to the first pod.
const PORT_OF_THE_NODE: &str = "table inet proxy {
    chain ports {
        ip daddr 172.30.0.11 tcp dport 30080 meta mark set 0x4000 dnat ip to 10.244.1.2:9000
        ip6 daddr fd30::11 tcp dport 30080 meta mark set 0x4000 dnat ip6 to [fd44:1::2]:9000
    }
    chain prerouting { type nat hook prerouting priority -100; jump ports; }
    chain output { type nat hook output priority -100; jump ports; }
    chain postrouting { type nat hook postrouting priority 100; meta mark 0x4000 masquerade fully-random; }
}
";

struct Connection {
    name: String,
    client: TcpStream,
    served: TcpStream,
}

impl Connection {
    /// One in each family, to `port` of `called`. They end at `served_port` of `server`.
    fn open(
        client: &Party,
        (called, port): (&Party, u16),
        (server, served_port): (&Party, u16),
    ) -> Result<Vec<Self>> {
        let listener = server.within(|| TcpListener::bind(("::", served_port)))?;
        let open = |address: &_| {
            let target = SocketAddr::new(*address, port);
            let name = format!("{client} to {target}");
            let client =
                client.within(|| TcpStream::connect_timeout(&target, PATIENCE / 4)).context(name.clone())?;
            Ok(Self { name, client, served: listener.accept()?.0 })
        };
        called.addresses.iter().map(open).collect()
    }

    fn talk(&self) -> Result<()> {
        for (mut from, mut to) in [(&self.served, &self.client), (&self.client, &self.served)] {
            to.set_read_timeout(Some(PATIENCE / 4))?;
            from.write_all(&[0; 4000])
                .and_then(|()| to.read_exact(&mut [0; 4000]))
                .context(self.name.clone())?;
        }
        Ok(())
    }
}

/// The server, its friend and a stranger.
async fn as_the_release_leaves_it(lab: &Lab) -> Result<Vec<LabPod>> {
    let ours = json!({
        "type": "podpath-cni", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "mtu": 1500,
        "capabilities": {"portMappings": true}, "ipam": open_bridge()["ipam"],
        "policySocket": "/var/lib/podpath/network/policy.sock",
    });
    write_config(
        lab,
        "00-podpath.conflist",
        &json!({"cniVersion": "1.0.0", "name": "podpath", "plugins": [ours]}),
    )?;
    std::fs::write(
        lab.node(1).path("/run/released.nft"),
        [include_str!("released_agent.nft"), PORT_OF_THE_NODE].concat(),
    )?;
    lab.sh(1, "nft -f /run/released.nft")?;
    let mut pods = Vec::new();
    for name in ["server", "friend", "stranger"] {
        let pod = lab.add_stock_pod(&app(name, 1), &open_bridge()).await?;
        let [v4, v6] = pod.party.addresses[..] else { panic!() };
        let stored = lab.cluster.get(&pod.path).await?;
        let uid = text(&stored["metadata"]["uid"]);
        lab.sh(
            1,
            &format!(
                "port=$(ip -o link show master cni0 | tail -1 | grep -o 'veth[0-9a-f]*')
             ip link set $port alias 'podpath/1 default {uid} {v4} {v6}'
             add() {{ nft add element bridge podpath_policy $1 {{ $2 }}; }}
             add links $port; add addresses_ip \"$port . {v4}\"; add addresses_ip6 \"$port . {v6}\"
             [ {name} != server ] || add isolated_links $port"
            ),
        )?;
        pods.push(pod);
    }
    guard_server(lab).await?;
    let router = ["172.30.0.1/32", "fd30::1/128"].map(|cidr| json!({"ipBlock": {"cidr": cidr}}));
    let spec = json!({"podSelector": {"matchLabels": {"app": "server"}}, "ingress": [{"from": router}]});
    lab.add_policy("default", "router", spec).await?;
    Ok(pods)
}

#[test]
fn pods_of_the_last_release_keep_their_connections_and_their_policies() {
    network_lab::test(3, async |lab| {
        let pods = as_the_release_leaves_it(lab).await?;
        let [server, friend, stranger] = [0, 1, 2].map(|position| &pods[position].party);
        let (outside, node, far_node) = (lab.outside()?, lab.node_party(1)?, lab.node_party(FAR)?);
        let policy = datagrams(&[(stranger, server, false), (friend, server, true)]);
        come_to_hold(&policy).await?;

        let served = (server, SERVED_PORT);
        let open_all = || {
            let mut connections = Vec::new();
            for client in [friend, &outside, &node] {
                connections.extend(Connection::open(client, served, served)?);
                connections.extend(Connection::open(client, (&node, NODE_PORT), served)?);
            }
            for called in [(&outside, SERVED_PORT), (&far_node, NODE_PORT)] {
                connections.extend(Connection::open(server, called, called)?);
            }
            anyhow::Ok(connections)
        };
        let (idle, busy) = (open_all()?, open_all()?);
        let is_over = Arc::new(AtomicBool::new(false));
        let must_end = is_over.clone();
        let talking = std::thread::spawn(move || {
            while !must_end.load(Ordering::Relaxed) {
                busy.iter().try_for_each(Connection::talk)?;
                std::thread::sleep(Duration::from_millis(1));
            }
            anyhow::Ok(busy)
        });

        lab.start_agents(&[]).await?;
        hold_at_once(&policy)?;
        is_over.store(true, Ordering::Relaxed);
        let busy = talking.join().unwrap()?;
        busy.iter().chain(&idle).chain(&open_all()?).try_for_each(Connection::talk)?;

        assert_eq!(lab.sh(1, "bridge -d link")?.matches("isolated on").count(), 3);
        assert!(lab.sh(1, &format!("cat {CONFLIST}"))?.contains("routeBetweenPods"));
        let new = lab.run_pod(&app("new", 1)).await?;
        transfer(friend, &new.party)?;
        transfer(&new.party, friend)?;
        eventually("nothing is left of the release's rules", async || {
            let rules = lab.sh(1, "nft list ruleset")?;
            ensure!(
                !["_released", "isolated_links", "podpath_sealing"].iter().any(|name| rules.contains(name)),
                "{rules}"
            );
            Ok(())
        })
        .await?;
        hold_at_once(&policy)
    });
}
