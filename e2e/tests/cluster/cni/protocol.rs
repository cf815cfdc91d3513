//! The commands beyond ADD and DEL, a real client, and chains with the stock plugins.

use anyhow::Result;
use podpath_e2e::cni_lab::{OURS, Pod, STOCK, bridge, on_bare_node, sh};
use serde_json::json;

use crate::cni::{connect, leases, leftovers, outside};

#[test]
fn cnitool_runs_a_chain_of_ours_and_stock_plugins() -> Result<()> {
    on_bare_node(|| {
        let pod = Pod::new("pod")?;
        let client = outside()?;
        let plugins = json!([
            bridge(json!({"ipMasq": true})),
            {"type": "tuning", "sysctl": {"net.core.somaxconn": "77"}},
            {"type": "bandwidth", "ingressRate": 8000000, "ingressBurst": 8000000},
            {"type": "firewall"},
            {"type": "portmap", "capabilities": {"portMappings": true}},
            {"type": "noop"},
        ]);
        std::fs::write(
            "/tmp/net.conflist",
            json!({"cniVersion": "1.0.0", "name": "net", "plugins": plugins}).to_string(),
        )?;
        let ports = json!({"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]});
        let cnitool = |command| {
            sh(&format!(
                "CAP_ARGS='{ports}' NETCONFPATH=/tmp CNI_PATH={OURS}:{STOCK} cnitool {command} net /run/netns/pod"
            ))
        };
        assert!(cnitool("add")?.contains("10.1.0.2/24"));
        assert_eq!(sh("ip netns exec pod cat /proc/sys/net/core/somaxconn")?, "77\n");
        assert_eq!(connect(Some(&client), "192.0.2.1:8080", &pod, 80)?, "192.0.2.2");
        cnitool("check")?;
        sh("nft flush chain ip podpath_hostports forwards")?;
        assert!(cnitool("check").unwrap_err().to_string().contains("host port 8080"));
        sh("ip -n pod route delete default")?;
        assert!(cnitool("check").unwrap_err().to_string().contains("route to 0.0.0.0/0"));
        cnitool("del")?;
        assert_eq!(leftovers()?, "");
        Ok(())
    })
}

#[test]
fn gc_removes_all_of_what_is_not_listed_and_status_passes_on_a_full_pool() -> Result<()> {
    on_bare_node(|| {
        let config = |port: u16| {
            let ports = json!({"portMappings": [{"hostPort": port, "containerPort": 80}]});
            let ipam = json!({"ranges": [[{"subnet": "10.1.0.0/24", "rangeEnd": "10.1.0.3"}]]});
            bridge(
                json!({"cniVersion": "1.1.0", "type": "podpath-cni", "ipMasq": true, "ipam": ipam, "runtimeConfig": ports}),
            )
        };
        let kept = Pod::new("kept")?;
        let stale = Pod::new("stale")?;
        assert_eq!(kept.call(OURS, "ADD", &config(1))?["interfaces"][2]["mtu"], 1500);
        stale.call(OURS, "ADD", &config(2))?;
        kept.call(OURS, "STATUS", &config(1))?;

        let mut gc = config(1);
        gc["cni.dev/valid-attachments"] = json!([{"containerID": "kept", "ifname": "eth0"}]);
        kept.call(OURS, "GC", &gc)?;
        let left = leftovers()?;
        assert!(
            leases()? == ["10.1.0.2"] && left.contains("dport 1 ") && !left.contains("10.1.0.3"),
            "{left}"
        );
        gc["cni.dev/valid-attachments"] = json!([]);
        kept.call(OURS, "GC", &gc)?;
        assert_eq!(leftovers()?, "");
        Ok(())
    })
}

#[test]
fn a_refused_call_touches_nothing() -> Result<()> {
    on_bare_node(|| {
        let pod = Pod::new("pod")?;
        let host = Pod { namespace: "/proc/self/ns/net".into(), ..pod.clone() };
        for (pod, changes, code) in [
            (&host, json!({}), 8),
            (&pod, json!({"name": "../escape"}), 7),
            (&pod, json!({"vlan": 3}), 2),
            (&pod, json!({"type": "podpath-cni", "runtimeConfig": {"portMappings": [{"hostPort": -1}]}}), 7),
        ] {
            let error = pod.call(OURS, "ADD", &bridge(changes)).unwrap_err().to_string();
            assert!(error.contains(&format!("\"code\":{code},")), "{error}");
        }
        assert_eq!(sh("ls /var/lib; ip link show type bridge")?, "");
        // The runtime follows each with a DEL, and the pod must be able to end.
        pod.call(OURS, "DEL", &bridge(json!({"vlan": 3}))).map(drop)
    })
}
