//! portmap.

use std::net::UdpSocket;
use std::time::Duration;

use anyhow::Result;
use podpath_e2e::cni_lab::{OURS, Pod, STOCK, bridge, on_bare_node, sh};
use serde_json::{Value, json};

use crate::cni::{connect, dual_stack, leftovers, outside};

/// What podpath 0.1 left for the pods `one`, `two` and `three`, as `nft list ruleset` printed it.
const RELEASED_RULES: &str = include_str!("released.nft");

/// With the keys spelt as containerd spells them.
fn mapped(ports: &[(&str, &str, u16)]) -> Value {
    let mapping = |(protocol, ip, port): &(&str, &str, u16)| json!({"HostPort": port, "ContainerPort": 80, "Protocol": protocol, "HostIP": ip});
    let ports: Vec<_> = ports.iter().map(mapping).collect();
    dual_stack(json!({"type": "podpath-cni", "hairpinMode": true, "runtimeConfig": {"portMappings": ports}}))
}

fn at(mut config: Value, addresses: &[&str]) -> Value {
    config["runtimeConfig"]["ips"] = json!(addresses);
    config
}

/// Has `script` run in place of nft, which it finds at /tmp/nft.
fn wrap_nft(script: &str) -> Result<()> {
    std::fs::write("/tmp/wrapper", format!("#!/bin/sh\n{script}\n"))?;
    sh("cp /usr/sbin/nft /tmp; chmod +x /tmp/wrapper; mount --bind /tmp/wrapper /usr/sbin/nft").map(drop)
}

fn listening(machine: &Pod, port: u16) -> Result<UdpSocket> {
    let socket = machine.within(|| UdpSocket::bind(("0.0.0.0", port)))?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    Ok(socket)
}

#[test]
fn a_host_port_answers_everyone_and_catches_nothing_in_transit() -> Result<()> {
    on_bare_node(|| {
        let pod = Pod::new("pod")?;
        let peer = Pod::new("peer")?;
        let far = outside()?;
        let config = mapped(&[
            ("tcp", "", 8080),
            ("tcp", "192.0.2.1", 8081),
            ("tcp", "192.0.2.2", 53),
            ("sctp", "0.0.0.0", 9),
        ]);
        pod.call(OURS, "ADD", &config)?;
        peer.call(OURS, "ADD", &mapped(&[]))?;
        for (client, target, seen_as) in [
            (Some(&far), "192.0.2.1:8080", "192.0.2.2"),
            (Some(&far), "[fd02::1]:8080", "fd02::2"),
            (Some(&far), "192.0.2.1:8081", "192.0.2.2"),
            (None, "127.0.0.1:8080", "10.1.0.1"),
            (Some(&peer), "192.0.2.1:8080", "10.1.0.1"),
            (Some(&pod), "192.0.2.1:8080", "10.1.0.1"),
        ] {
            assert_eq!(connect(client, target, &pod, 80)?, seen_as, "{target}");
        }
        assert!(connect(None, "10.1.0.1:8081", &pod, 80).is_err());
        assert!(leftovers()?.contains("sctp dport 9 dnat to 10.1.0.2:80"));
        sh("ip -n outside route add default via 192.0.2.1")?;
        assert_eq!(connect(Some(&peer), "192.0.2.2:53", &far, 53)?, "10.1.0.3");

        pod.call(OURS, "DEL", &config)?;
        peer.call(OURS, "DEL", &config)?;
        assert_eq!(leftovers()?, "");
        Ok(())
    })
}

#[test]
fn a_udp_client_that_keeps_its_port_follows_each_successor() -> Result<()> {
    on_bare_node(|| {
        let client = listening(&outside()?, 5000)?;
        let config = mapped(&[("udp", "", 53)]);
        for name in ["first", "second"] {
            let pod = Pod::new(name)?;
            pod.call(OURS, "ADD", &config)?;
            let server = listening(&pod, 80)?;
            client.send_to(b"", "192.0.2.1:53")?;
            server.recv_from(&mut [])?;
            pod.call(OURS, "DEL", &config)?;

            let on_host = UdpSocket::bind("0.0.0.0:53")?;
            on_host.set_read_timeout(Some(Duration::from_secs(10)))?;
            client.send_to(b"", "192.0.2.1:53")?;
            on_host.recv_from(&mut [])?;
        }
        Ok(())
    })
}

#[test]
fn the_next_holder_of_an_address_does_not_inherit_a_dead_pods_ports() -> Result<()> {
    on_bare_node(|| {
        let mut config = mapped(&[("tcp", "", 8080)]);
        config["ipam"]["ranges"] = json!([[{"subnet": "10.1.0.0/30"}]]);
        Pod::new("dead")?.call(OURS, "ADD", &config)?;
        crate::cni::leaks::destroy("dead")?;
        config["runtimeConfig"] = json!({});
        Pod::new("next")?.call(OURS, "ADD", &config)?;
        assert!(!leftovers()?.contains("8080"));
        Ok(())
    })
}

#[test]
fn what_the_stock_plugins_made_is_removed_by_ours() -> Result<()> {
    on_bare_node(|| {
        let pod = Pod::new("pod")?;
        let config = bridge(json!({"ipMasq": true}));
        let ports = json!({"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]});
        let portmap = bridge(
            json!({"type": "portmap", "runtimeConfig": ports, "prevResult": pod.call(STOCK, "ADD", &config)?}),
        );
        pod.call(STOCK, "ADD", &portmap)?;
        assert!(sh("iptables-save")?.contains("10.1.0.2:80"));
        pod.call(OURS, "DEL", &portmap)?;
        pod.call(OURS, "DEL", &config)?;
        assert_eq!(leftovers()? + &sh("iptables-save | grep -E '10\\.1\\.|CNI-DN-|id: ' || true")?, "");
        Ok(())
    })
}

/// Docker Desktop's kernel has no `fib` in an `inet` table, and kube-proxy's nft may crash on a named set.
#[test]
fn host_ports_need_no_fib_in_an_inet_table_and_no_named_set() -> Result<()> {
    on_bare_node(|| {
        wrap_nft(
            "cat > /tmp/script; ! grep -E ' inet .* fib ' /tmp/script >&2 && exec /tmp/nft -f /tmp/script",
        )?;
        let pod = Pod::new("pod")?;
        let far = outside()?;
        pod.call(OURS, "ADD", &mapped(&[("tcp", "", 8080)]))?;
        connect(Some(&far), "192.0.2.1:8080", &pod, 80)?;
        connect(Some(&far), "[fd02::1]:8080", &pod, 80)?;
        assert_eq!(sh("/tmp/nft list tables")?, "table ip podpath_hostports\ntable ip6 podpath_hostports\n");
        assert_eq!(sh("/tmp/nft list ruleset | grep -E '^\\s*(set|map) ' || true")?, "");
        Ok(())
    })
}

#[test]
fn a_pod_without_host_ports_runs_no_nft() -> Result<()> {
    on_bare_node(|| {
        sh(&format!("nft -f - <<'END'\n{RELEASED_RULES}END"))?;
        Pod::new("with")?.call(OURS, "ADD", &at(mapped(&[("tcp", "", 9090)]), &["10.1.0.50", "fd01::50"]))?;
        wrap_nft("touch /tmp/ran; exit 1")?;
        let pod = Pod::new("without")?;
        let mut config = at(mapped(&[]), &["10.1.0.51", "fd01::51"]);
        config["prevResult"] = pod.call(OURS, "ADD", &config)?;
        pod.call(OURS, "CHECK", &config)?;
        pod.call(OURS, "DEL", &config)?;
        assert!(!std::fs::exists("/tmp/ran")?);
        Ok(())
    })
}

#[test]
fn the_rules_of_release_0_1_serve_on_and_go_with_their_pods() -> Result<()> {
    on_bare_node(|| {
        let far = outside()?;
        let one = Pod::new("one")?;
        one.call(OURS, "ADD", &mapped(&[]))?;
        sh(&format!("nft -f - <<'END'\n{RELEASED_RULES}END"))?;
        connect(Some(&far), "192.0.2.1:8081", &one, 80)?;

        let newer = Pod::new("newer")?;
        let same_port = at(mapped(&[("tcp", "", 8081)]), &["10.1.0.50", "fd01::50"]);
        newer.call(OURS, "ADD", &same_port)?;
        connect(Some(&far), "192.0.2.1:8081", &newer, 80)?;
        newer.call(OURS, "DEL", &same_port)?;

        one.call(OURS, "DEL", &mapped(&[]))?;
        assert!(!leftovers()?.contains("8081") && leftovers()?.contains("8082"));
        // `two` got no DEL, and its addresses go to another.
        let heir = Pod::new("heir")?;
        heir.call(OURS, "ADD", &at(mapped(&[]), &["10.1.0.3", "fd01::3"]))?;
        assert!(!leftovers()?.contains("8082") && leftovers()?.contains("8083"));

        sh("nft delete table ip podpath_hostports")?;
        let mut gc = mapped(&[]);
        gc["cniVersion"] = json!("1.1.0");
        gc["cni.dev/valid-attachments"] = json!([]);
        heir.call(OURS, "GC", &gc)?;
        assert_eq!(leftovers()?, "");
        let left = sh("nft list ruleset")?;
        assert!(!left.contains("inet") && left.contains("loopback_guard"), "{left}");
        Ok(())
    })
}
