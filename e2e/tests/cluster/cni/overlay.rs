//! Nodes behind a router, and taking over from flannel.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use anyhow::{Result, ensure};
use podpath_e2e::network_lab::{self, CONFLIST, Lab, LabPod, Party, node_addresses, pod};
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_objects::object::Kind;
use serde_json::json;

use crate::cni::policy::{come_to_hold, datagrams, guard_server, hold_at_once};

/// Sends many full packets in each family. Returns the address that the last came from.
pub(super) fn transfer(from: &Party, to: &Party) -> Result<String> {
    const BYTES: usize = 1 << 20;
    let mut seen_as = String::new();
    for address in &to.addresses {
        let listener = to.within(|| TcpListener::bind(SocketAddr::new(*address, 0)))?;
        let target = listener.local_addr()?;
        let mut client = from.within(|| TcpStream::connect_timeout(&target, PATIENCE / 4))?;
        let (mut served, sender) = listener.accept()?;
        served.set_read_timeout(Some(PATIENCE / 4))?;
        let sending = std::thread::spawn(move || client.write_all(&vec![0; BYTES]));
        served.read_exact(&mut vec![0; BYTES])?;
        sending.join().unwrap()?;
        seen_as = sender.ip().to_string();
    }
    Ok(seen_as)
}

async fn on_each_node(lab: &Lab, prefix: &str) -> Result<Vec<LabPod>> {
    let mut pods = Vec::new();
    for node in 1..=lab.cluster.nodes().len() {
        pods.push(lab.run_pod(&pod("default", &format!("{prefix}{node}"), node, json!({}))).await?);
    }
    Ok(pods)
}

#[test]
fn a_node_behind_a_router_is_tunnelled_to_and_the_others_are_not() {
    network_lab::test(3, async |lab| {
        lab.start_agents(&[]).await?;
        let [one, two, far] = &on_each_node(lab, "a").await?[..] else { panic!() };
        assert!(lab.sh(1, "ip route get 10.244.2.9")?.contains("via 172.30.0.12 dev eth0"));
        assert!(lab.sh(1, "ip route get fd44:3::9")?.contains("dev podpath.1"));
        assert!(lab.sh_in(far, "ip link show eth0")?.contains("mtu 1450"));
        for (from, to) in [(one, two), (one, far), (far, two)] {
            assert_eq!(transfer(&from.party, &to.party)?, from.party.addresses[1].to_string());
        }
        let node = lab.node_party(1)?;
        assert_eq!(transfer(&node, &far.party)?, "fd44:1::");
        assert_eq!(transfer(&far.party, &node)?, "fd31::13");

        lab.sh(1, "ip link delete podpath.1")?;
        come_to_hold(&datagrams(&[(&one.party, &far.party, true)])).await?;
        lab.cluster.kubectl(&["delete", "node", "node3"]).await?;
        eventually("the tunnel is gone", async || {
            let state = lab.sh(
                1,
                &format!("ip link; ip route show table all; ip rule; nft list ruleset; cat {CONFLIST}"),
            )?;
            ensure!(
                !["podpath.1", "10.244.3.", "tunnel_", "dport 30000"].iter().any(|word| state.contains(word)),
                "{state}"
            );
            ensure!(state.contains("\"mtu\": 1450"));
            Ok(())
        })
        .await
    });
}

#[test]
fn the_tunnel_runs_over_ipv6_where_nodes_have_nothing_else() {
    network_lab::test(2, async |lab| {
        for node in 1..=2 {
            let addresses = json!([{"type": "InternalIP", "address": node_addresses(node)[1]}]);
            lab.patch(
                &Kind::NODE.path("", &format!("node{node}/status")),
                json!({"status": {"addresses": addresses}}),
            )
            .await?;
        }
        lab.start_agents(&["--overlay=always"]).await?;
        let [one, two] = &on_each_node(lab, "a").await?[..] else { panic!() };
        assert!(lab.sh_in(one, "ip link show eth0")?.contains("mtu 1430"));
        transfer(&one.party, &two.party).map(drop)
    });
}

/// Leaves on a node what flannel's VXLAN backend does: its device, entries, config and annotations, and one pod.
async fn as_flannel_leaves_it(lab: &Lab, node: usize, app: &str) -> Result<LabPod> {
    let other = 3 - node;
    let [address, _] = node_addresses(node);
    let [peer, _] = node_addresses(other);
    let conflist =
        json!({"name": "cbr0", "cniVersion": "0.3.1", "plugins": [{"type": "flannel", "delegate": {}}]});
    lab.sh(node, &format!(
        "ip link add flannel.1 up mtu 1450 address 0e:00:00:00:00:0{node} type vxlan id 1 local {address} dev eth0 dstport 8472 nolearning
         ip address add 10.244.{node}.0/32 dev flannel.1
         ip neighbour add 10.244.{other}.0 lladdr 0e:00:00:00:00:0{other} dev flannel.1
         bridge fdb add 0e:00:00:00:00:0{other} dev flannel.1 dst {peer} self permanent
         ip route add 10.244.{other}.0/24 via 10.244.{other}.0 dev flannel.1 onlink
         mkdir -p /etc/cni/net.d; echo '{conflist}' >/etc/cni/net.d/10-flannel.conflist"
    ))?;
    let annotations = json!({
        "flannel.alpha.coreos.com/backend-data": json!({"VNI": 1, "VtepMAC": format!("0e:00:00:00:00:0{node}")}).to_string(),
        "flannel.alpha.coreos.com/backend-type": "vxlan",
        "flannel.alpha.coreos.com/public-ip": address,
    });
    lab.patch(
        &Kind::NODE.path("", &format!("node{node}")),
        json!({"metadata": {"annotations": annotations}}),
    )
    .await?;
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": format!("10.244.{node}.0/24")}]]});
    let bridge = json!({"cniVersion": "0.3.1", "name": "cbr0", "type": "bridge", "mtu": 1450, "isDefaultGateway": true, "ipam": ipam});
    lab.add_stock_pod(&pod("default", app, node, json!({"app": app})), &bridge).await
}

#[test]
fn flannels_pods_go_on_and_fall_under_policy_while_other_nodes_still_have_flannel() {
    network_lab::test(2, async |lab| {
        let server = as_flannel_leaves_it(lab, 1, "server").await?;
        let friend = as_flannel_leaves_it(lab, 2, "friend").await?;
        guard_server(lab).await?;
        let take_over_node1 = async || {
            // The agent on node2 changes nothing, since no interface there has node1's address.
            let is_ready = async || lab.agent_says(1, "/readyz");
            tokio::select! {
                started = lab.start_agents(&["--take-over", "--node-name=node1"]) => anyhow::bail!("{started:?}"),
                ready = eventually("the agent is ready", is_ready) => ready.map(drop),
            }
        };
        take_over_node1().await?;
        let new = lab.run_pod(&pod("default", "new", 1, json!({}))).await?;
        assert_ne!(new.party.addresses[0], server.party.addresses[0]);
        let probes = datagrams(&[
            (&new.party, &server.party, false),
            (&new.party, &friend.party, true),
            (&server.party, &new.party, true),
            (&friend.party, &new.party, true),
            (&friend.party, &server.party, true),
        ]);
        hold_at_once(&probes)?;

        // A reboot takes flannel's device away, and the other node expects its MAC still.
        lab.cluster.sandbox().kill("node1-podpath-node")?;
        lab.sh(1, "ip link delete flannel.1")?;
        take_over_node1().await?;
        hold_at_once(&probes)?;

        lab.start_agents(&["--take-over"]).await?;
        hold_at_once(&probes)?;
        transfer(&new.party, &friend.party).map(drop)
    });
}

#[test]
fn a_link_that_drops_pods_packets_is_found_out_and_stays_tunnelled() {
    network_lab::test(2, async |lab| {
        // As a cloud's subnet does, for one family.
        let cloud =
            "add table ip cloud; add chain ip cloud subnet { type filter hook prerouting priority -400; };
                    add rule ip cloud subnet iifname eth0 ip daddr 10.244.0.0/16 drop";
        lab.node(2).run(&["nft", cloud])?;
        lab.start_agents(&[]).await?;
        let [one, two] = &on_each_node(lab, "a").await?[..] else { panic!() };
        let probes = datagrams(&[(&one.party, &two.party, true), (&two.party, &one.party, true)]);
        come_to_hold(&probes).await?;
        lab.start_agents(&[]).await?;
        for (node, other) in [(1, 2), (2, 1)] {
            assert!(lab.sh(node, &format!("ip route get 10.244.{other}.9"))?.contains("dev podpath.1"));
            assert!(lab.sh(node, &format!("ip route get fd44:{other}::9"))?.contains("dev eth0"));
        }
        hold_at_once(&probes)?;
        transfer(&one.party, &two.party).map(drop)
    });
}
