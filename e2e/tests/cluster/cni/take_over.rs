//! Becoming the network of a node that has running pods.

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, CNI_BINARIES, Spec, Stage};
use podpath_e2e::cni_lab::{OURS, Pod, STOCK, on_bare_node, sh};
use podpath_e2e::wait::eventually;
use serde_json::json;

use crate::cni::agent::{echo, seen_as};
use crate::cni::{connect, dual_stack, leftovers};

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

#[test]
fn after_taking_over_from_ptp_new_and_old_pods_reach_each_other() {
    cluster::test(Spec { nodes: 1, ..Spec::default() }, async |cluster| {
        let node = &cluster.nodes()[0];
        // As kindnet writes it.
        let ipam = json!({
            "type": "host-local", "dataDir": "/run/cni-ipam-state",
            "routes": [{"dst": "0.0.0.0/0"}], "ranges": [[{"subnet": "10.244.1.0/24"}]],
        });
        let kindnet =
            json!({"cniVersion": "0.3.1", "name": "kindnet", "plugins": [{"type": "ptp", "ipam": ipam}]});
        node.run(&["ln", "-s", &format!("{STOCK}/ptp"), CNI_BINARIES])?;
        std::fs::write(node.path("/etc/cni/net.d/new"), kindnet.to_string())?;
        node.run(&["mv", "/etc/cni/net.d/new", "/etc/cni/net.d/10-stock.conflist"])?;
        let [old, old_service] = echo(cluster, "old", "node1").await?;
        assert!(node.run(&["ip", "route"])?.contains(&format!("{old} dev veth")));

        cluster.start_stage_with(Stage::Cni, &["--take-over"]).await?;
        let [new, new_service] = echo(cluster, "new", "node1").await?;
        assert_eq!(node.run(&["ip", "-o", "link", "show", "master", "cni0"])?.lines().count(), 1);
        for target in [&old, &old_service] {
            assert_eq!(seen_as(cluster, "new", target).await?, new);
        }
        for target in [&new, &new_service] {
            assert_eq!(seen_as(cluster, "old", target).await?, old);
        }
        Ok(())
    });
}

#[test]
fn the_bridge_reaches_routed_pods_in_both_families_until_their_addresses_pass_to_it() -> Result<()> {
    on_bare_node(|| {
        let routes = json!([{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]);
        let old = Pod::new("old")?;
        old.call(STOCK, "ADD", &dual_stack(json!({"type": "ptp", "ipam": {"routes": routes}})))?;
        let config = dual_stack(json!({"type": "podpath-cni", "reachRoutedPods": true}));
        // The bridge loses its last port once.
        let first = Pod::new("first")?;
        first.call(OURS, "ADD", &config)?;
        first.call(OURS, "DEL", &config)?;
        let new = Pod::new("new")?;
        new.call(OURS, "ADD", &config)?;
        for (client, target, server, seen_as) in [
            (&new, "10.1.0.2:80", &old, "10.1.0.4"),
            (&new, "[fd01::2]:80", &old, "fd01::4"),
            (&old, "10.1.0.4:80", &new, "10.1.0.2"),
            (&old, "[fd01::4]:80", &new, "fd01::2"),
        ] {
            assert_eq!(connect(Some(client), target, server, 80)?, seen_as);
        }

        old.call(OURS, "DEL", &config)?;
        let heir = Pod::new("heir")?;
        heir.call(OURS, "ADD", &dual_stack(json!({"runtimeConfig": {"ips": ["10.1.0.2", "fd01::2"]}})))?;
        assert_eq!(sh("ip -6 neigh show proxy")?, "");
        for target in ["10.1.0.2:80", "[fd01::2]:80"] {
            connect(Some(&new), target, &heir, 80)?;
        }
        heir.call(OURS, "DEL", &config)?;
        new.call(OURS, "DEL", &config)?;
        assert_eq!(leftovers()?, "");
        Ok(())
    })
}
