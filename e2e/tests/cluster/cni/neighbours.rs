//! The node agent beside other programs: firewalls, chained plugins, Multus, and the networks before and after it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Context, Result, ensure};
use podpath_e2e::network_lab::{self, CONFLIST, Lab, pod};
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_objects::json::merged;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::cni::overlay::transfer;
use crate::cni::policy::{
    app, come_to_hold, datagrams, forge, guard_server, hold_at_once, ptp, until_unready_for,
};

/// As the stock plugin wires pods on our bridge, and as releases before `routeBetweenPods` did.
pub(super) fn open_bridge() -> Value {
    let ipam =
        json!({"type": "host-local", "ranges": [[{"subnet": "10.244.1.0/24"}], [{"subnet": "fd44:1::/64"}]]});
    json!({"cniVersion": "1.0.0", "name": "podpath", "type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": ipam})
}

/// Starts the agents, and waits until node1's says why it is not ready.
async fn start_unready(lab: &Lab, flags: &[&str], words: &str) -> Result<()> {
    tokio::select! {
        biased;
        started = lab.start_agents(flags) => anyhow::bail!("it became ready: {started:?}"),
        unready = until_unready_for(lab, words) => unready,
    }
}

pub(super) fn write_config(lab: &Lab, name: &str, config: &Value) -> Result<()> {
    lab.sh(1, &format!("mkdir -p /etc/cni/net.d; cd /etc/cni/net.d; echo '{config}' >new; mv new {name}"))
        .map(drop)
}

#[test]
fn running_pods_go_on_when_the_agent_comes_and_when_it_goes() {
    network_lab::test(1, async |lab| {
        lab.sh(1, "echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter")?;
        let old = lab.add_stock_pod(&app("old", 1), &open_bridge()).await?;
        let older = lab.add_stock_pod(&app("older", 1), &open_bridge()).await?;
        let mut connections = Vec::new();
        for address in &older.party.addresses {
            let listener = older.party.within(|| TcpListener::bind((*address, 9000)))?;
            let client = old.party.within(|| TcpStream::connect((*address, 9000)))?;
            connections.push((client, listener.accept()?.0));
        }

        lab.start_agents(&[]).await?;
        // A datagram gets one try, so the two must have been told of the new way.
        hold_at_once(&datagrams(&[(&old.party, &older.party, true), (&older.party, &old.party, true)]))?;
        for (mut client, mut served) in connections {
            served.set_read_timeout(Some(PATIENCE))?;
            client.write_all(b"a")?;
            served.read_exact(&mut [0])?;
        }
        let new = lab.run_pod(&app("new", 1)).await?;
        transfer(&old.party, &new.party)?;
        transfer(&new.party, &old.party)?;
        // With no policy in the cluster.
        let node = lab.node_party(1)?;
        for (forger, victim) in [(&old, &new), (&new, &old)] {
            let probes = datagrams(&[
                (&older.party, &victim.party, true),
                (&victim.party, &older.party, true),
                (&node, &victim.party, true),
            ]);
            forge(lab, forger, victim, &probes, None)?;
        }

        lab.cluster.sandbox().terminate("node1-podpath-node")?;
        lab.unwire(&older)?;
        let routed = lab.add_stock_pod(&app("routed", 1), &ptp(1)).await?;
        let same_addresses = json!({"runtimeConfig": {"ips": older.party.addresses}});
        let heir = lab.add_stock_pod(&app("heir", 1), &merged(open_bridge(), same_addresses)).await?;
        for next in [&routed, &heir] {
            come_to_hold(&datagrams(&[(&new.party, &next.party, true), (&next.party, &new.party, true)]))
                .await?;
        }
        Ok(())
    });
}

#[test]
fn pods_get_through_firewalls_that_drop_by_default_and_policies_still_hold() {
    network_lab::test(2, async |lab| {
        lab.sh(1, "iptables -P FORWARD DROP; ip6tables -P FORWARD DROP")?;
        lab.sh(2, "nft 'add table inet filter; add chain inet filter forward { type filter hook forward priority 0; policy drop; }'
                   iptables-legacy -P FORWARD DROP")?;
        guard_server(lab).await?;
        lab.start_agents(&[]).await?;
        let server = lab.run_pod(&app("server", 1)).await?;
        let stranger = lab.run_pod(&app("stranger", 1)).await?;
        let friend = lab.run_pod(&app("friend", 2)).await?;
        let outside = lab.outside()?;
        let (server, stranger, friend) = (&server.party, &stranger.party, &friend.party);
        let cases = [
            (friend, server, true),
            (server, stranger, true),
            (stranger, server, false),
            (server, &outside, true),
        ];
        come_to_hold(&datagrams(&cases)).await?;

        lab.start_agents(&[]).await?;
        assert_eq!(lab.sh(1, "iptables -S; ip6tables -S")?.matches("podpath").count(), 4);
        assert_eq!(
            lab.sh(2, "nft list table inet filter; iptables-legacy -S")?.matches("podpath").count(),
            6
        );
        Ok(())
    });
}

#[test]
fn a_take_over_is_refused_by_name_and_other_plugins_keep_their_place() {
    network_lab::test(1, async |lab| {
        let list = |plugins: Value| json!({"cniVersion": "1.0.0", "name": "podpath", "plugins": plugins});
        write_config(
            lab,
            "10-other.conflist",
            &list(json!([{"type": "calico", "ipam": {"type": "calico-ipam"}}])),
        )?;
        start_unready(lab, &["--take-over"], "its plugin is \"calico\"").await?;

        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "ciliumnetworkpolicies.cilium.io"},
            "spec": {
                "group": "cilium.io", "scope": "Namespaced",
                "names": {"kind": "CiliumNetworkPolicy", "plural": "ciliumnetworkpolicies"},
                "versions": [{"name": "v2", "served": true, "storage": true, "schema": schema}],
            },
        });
        lab.cluster.apply(&definition.to_string()).await?;
        let policy = json!({"apiVersion": "cilium.io/v2", "kind": "CiliumNetworkPolicy", "metadata": {"name": "closed"}});
        eventually("the kind is served", async || lab.cluster.apply(&policy.to_string()).await).await?;
        let bandwidth = json!({"type": "bandwidth", "capabilities": {"bandwidth": true}});
        write_config(
            lab,
            "10-other.conflist",
            &list(json!([open_bridge(), {"type": "portmap"}, bandwidth])),
        )?;
        until_unready_for(lab, "does not enforce ciliumnetworkpolicies.cilium.io").await?;
        assert_eq!(lab.sh(1, "ls /etc/cni/net.d; nft list tables")?, "10-other.conflist\n");

        lab.cluster.kubectl(&["delete", "ciliumnetworkpolicy", "closed"]).await?;
        eventually("it has taken over", async || lab.agent_says(1, "/readyz")).await?;
        let mut config: Value = serde_json::from_str(&lab.sh(1, &format!("cat {CONFLIST}"))?)?;
        assert_eq!(config["plugins"][1], bandwidth);
        config["plugins"].as_array_mut().context("no plugins")?.push(json!({"type": "istio-cni"}));
        write_config(lab, "00-podpath.conflist", &config)?;
        write_config(lab, "00-multus.conf", &json!({"type": "multus", "delegates": [config]}))?;
        lab.start_agents(&[]).await?;
        assert_eq!(lab.sh(1, &format!("cat {CONFLIST}"))?.trim(), config.to_string());

        // Pods that run on our network still need their routes and policies.
        write_config(lab, "00-a.conflist", &list(json!([{"type": "another"}])))?;
        guard_server(lab).await?;
        start_unready(lab, &[], "00-a.conflist comes before").await?;
        let status = json!({"addresses": [{"type": "InternalIP", "address": "172.30.0.19"}]});
        let node =
            json!({"metadata": {"name": "late"}, "spec": {"podCIDRs": ["10.244.9.0/24"]}, "status": status});
        lab.cluster.create(Kind::NODE, "", &node).await?;
        eventually("the new node has its route", async || {
            ensure!(lab.sh(1, "ip route")?.contains("10.244.9.0/24 via 172.30.0.19"));
            lab.sh(1, "nft list table inet podpath_policy")
        })
        .await?;
        lab.run_pod(&pod("default", "admitted", 1, json!({}))).await.map(drop)
    });
}
