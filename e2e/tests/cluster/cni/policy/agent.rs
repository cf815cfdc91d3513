//! Enforcement beginning and ending, and what the agent says when it cannot enforce.

use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::metric;
use podpath_e2e::network_lab::{self, Lab};
use podpath_e2e::wait::{PATIENCE, eventually};
use serde_json::json;

use super::{Trio, app, come_to_hold, datagrams, guard_server, hold_at_once, until_unready_for};

const AGENT: &str = "node1-podpath-node";

async fn until_nothing_is_left(lab: &Lab) -> Result<()> {
    eventually("the rules and the socket are gone", async || {
        let left =
            lab.sh(1, "nft list tables | grep podpath_policy || true; ls /var/lib/podpath/network || true")?;
        ensure!(left.is_empty(), "{left}");
        Ok(())
    })
    .await
}

async fn until_pod_watches_are(lab: &Lab, count: f64) -> Result<()> {
    eventually("pods are watched only for policies", async || {
        let metrics = lab.cluster.kubectl(&["get", "--raw", "/metrics"]).await?;
        let found = metric(&metrics, "apiserver_longrunning_requests", &["resource=\"pods\"", "WATCH"]);
        ensure!(found == count, "{found} watches");
        Ok(())
    })
    .await
}

#[test]
fn enforcement_costs_nothing_until_the_first_policy_and_after_the_last() {
    network_lab::test(1, async |lab| {
        let metrics = lab.cluster.kubectl(&["get", "--raw", "/metrics"]).await?;
        let own = metric(&metrics, "apiserver_longrunning_requests", &["resource=\"pods\"", "WATCH"]);
        lab.start_agents(&[]).await?;
        let trio = Trio::start(lab).await?;
        until_nothing_is_left(lab).await?;
        until_pod_watches_are(lab, own).await?;

        guard_server(lab).await?;
        come_to_hold(&trio.probes(true)).await?;
        until_pod_watches_are(lab, own + 1.0).await?;
        lab.sh(1, "nft flush ruleset")?;
        come_to_hold(&trio.probes(true)).await?;

        lab.cluster.kubectl(&["delete", "networkpolicy", "guard"]).await?;
        until_nothing_is_left(lab).await?;
        until_pod_watches_are(lab, own).await?;
        hold_at_once(&trio.probes(false))
    });
}

#[test]
fn turning_it_on_and_restarting_drop_no_allowed_packet_and_turning_it_off_leaves_nothing() {
    network_lab::test(1, async |lab| {
        guard_server(lab).await?;
        // As a release without policies: its links say nothing of their pods.
        lab.start_agents(&["--network-policy=false"]).await?;
        let trio = Trio::start(lab).await?;
        assert!(!lab.sh(1, "ip link")?.contains("alias"));
        hold_at_once(&trio.probes(false))?;

        let target = SocketAddr::new(trio.server.party.addresses[0], 9000);
        let server = trio.server.party.within(|| UdpSocket::bind(target))?;
        let client = trio.friend.party.within(|| UdpSocket::bind("0.0.0.0:0"))?;
        server.set_read_timeout(Some(PATIENCE / 4))?;
        static IS_OVER: AtomicBool = AtomicBool::new(false);
        let stream = std::thread::spawn(move || {
            let mut count = 0;
            while !IS_OVER.load(Ordering::Relaxed) {
                client.send_to(b"a", target)?;
                server.recv(&mut [0]).context("a packet was lost")?;
                count += 1;
                std::thread::sleep(Duration::from_micros(200));
            }
            anyhow::Ok(count)
        });
        for _ in 0..3 {
            lab.start_agents(&[]).await?;
            hold_at_once(&trio.probes(true))?;
        }
        assert_eq!(lab.sh(1, "ip link")?.matches("alias podpath/1 default").count(), 3);
        lab.start_agents(&["--network-policy=false"]).await?;
        IS_OVER.store(true, Ordering::Relaxed);
        assert!(stream.join().unwrap()? > 0);
        until_nothing_is_left(lab).await?;
        hold_at_once(&trio.probes(false))
    });
}

#[test]
fn a_pod_waits_for_an_agent_that_is_down_and_unused_rules_go() {
    network_lab::test(1, async |lab| {
        let trio = Trio::guarded(lab).await?;
        lab.cluster.sandbox().kill(AGENT)?;
        // As after a reboot.
        lab.sh(1, "nft flush ruleset")?;
        let manifest = network_lab::pod("default", "second", 1, json!({"app": "server"}));
        let runtime = tokio::runtime::Handle::current();
        let second = std::thread::scope(|scope| {
            let adding = scope.spawn(|| runtime.block_on(lab.add_pod(&manifest, json!({}))));
            let restarting = scope.spawn(|| {
                let is_wired = async || lab.sh(1, "test $(ip link | grep -c alias) = 4");
                runtime.block_on(eventually("the ADD has begun", is_wired))?;
                runtime.block_on(lab.start_agents(&[]))
            });
            let second = adding.join().unwrap()?;
            let server = &second.party;
            hold_at_once(&datagrams(&[
                (&trio.stranger.party, server, false),
                (&trio.friend.party, server, true),
            ]))?;
            restarting.join().unwrap().map(|()| second)
        })?;

        for server in [&trio.server, &second] {
            lab.unwire(server)?;
            lab.patch(&format!("{}/status", server.path), json!({"status": {"phase": "Succeeded"}})).await?;
        }
        eventually("only the hooks are left", async || {
            let table = lab.sh(1, "nft list table inet podpath_policy")?;
            ensure!(!["policy_", "isolated_", "pods_"].iter().any(|name| table.contains(name)), "{table}");
            Ok(())
        })
        .await
    });
}

#[test]
fn under_ipvs_only_pods_that_no_policy_selects_start() {
    network_lab::test(1, async |lab| {
        let trio = Trio::guarded(lab).await?;
        lab.sh(1, "ip link add kube-ipvs0 type bridge")?;
        let shut_in = json!({"podSelector": {"matchLabels": {"app": "friend"}}, "policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": {}}]}]});
        lab.add_policy("default", "shut-in", shut_in).await?;
        until_unready_for(lab, "IPVS").await?;
        assert!(lab.cluster.sandbox().log(AGENT)?.contains("NetworkPolicy is not enforced in full"));
        // For running pods, what can be enforced is.
        let node = lab.node_party(1)?;
        hold_at_once(&[trio.probes(true), datagrams(&[(&trio.friend.party, &node, false)])].concat())?;
        lab.run_pod(&app("unselected", 1)).await?;
        let selected = network_lab::pod("default", "second", 1, json!({"app": "server"}));
        let refusal = lab.run_pod(&selected).await.err().context("it was admitted")?.to_string();
        assert!(refusal.contains("IPVS"), "{refusal}");

        lab.cluster.kubectl(&["delete", "networkpolicy", "--all"]).await?;
        eventually("it is ready", async || lab.agent_says(1, "/readyz")).await.map(drop)
    });
}

#[test]
fn what_someone_empties_comes_back() {
    network_lab::test(1, async |lab| {
        let trio = Trio::guarded(lab).await?;
        let contents = || {
            let text = lab.sh(1, "nft --stateless list ruleset")?;
            let mut words: Vec<_> =
                text.split([' ', ',', '\n', '\t']).filter(|word| !word.is_empty()).collect();
            words.sort_unstable();
            anyhow::Ok(words.join(" "))
        };
        // Chains that are no longer used would not come back.
        lab.sh(1, "nft flush ruleset")?;
        lab.start_agents(&[]).await?;
        let whole = contents()?;
        for harm in [
            "flush map inet podpath_policy ingress_ip",
            "flush set inet podpath_policy $(nft list ruleset | grep -o -m1 'pods_[0-9a-f]*')",
            "flush set bridge podpath_policy links",
            "flush chain inet podpath_policy ingress",
            "flush table inet podpath_policy",
            "delete element inet podpath_node near_nodes_ip { 172.30.0.11 }",
            "flush table inet podpath_node",
            "flush ruleset",
        ] {
            lab.sh(1, &format!("nft {harm}"))?;
            eventually(harm, async || {
                ensure!(contents()? == whole, "it is not undone");
                Ok(())
            })
            .await?;
            hold_at_once(&trio.probes(true))?;
        }
        Ok(())
    });
}

#[test]
fn a_pod_that_the_apiserver_does_not_have_is_refused_and_leaves_nothing() {
    network_lab::test(1, async |lab| {
        guard_server(lab).await?;
        lab.start_agents(&[]).await?;
        // Agents do not see a pod in the host's network.
        let mut manifest = app("unseen", 1);
        manifest["spec"]["hostNetwork"] = json!(true);
        let refusal = lab.add_pod(&manifest, json!({})).await.err().context("it was admitted")?.to_string();
        assert!(refusal.contains("\"code\":11") && refusal.contains("has no such pod"), "{refusal}");
        assert_eq!(lab.sh(1, "ip -o link show master cni0")?, "");
        Ok(())
    });
}
