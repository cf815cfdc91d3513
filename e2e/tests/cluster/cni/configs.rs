//! Configs of the shapes that manuals and installers hand out, run by a real client.

use anyhow::Result;
use podpath_e2e::cni_lab::{OURS, Pod, STOCK, on_bare_node, sh};
use podpath_objects::json::merged;
use serde_json::{Value, json};

use crate::cni::{connect, outside};

/// Whether a host port answers a machine outside, and the node itself.
fn play(plugins: &str, version: &str, bridge: &Value, portmap: &Value) -> Result<[bool; 2]> {
    on_bare_node(|| {
        let ipam = json!({"type": "host-local", "subnet": "10.1.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
        let chain = [
            merged(json!({"type": "bridge", "isGateway": true, "ipam": ipam}), bridge.clone()),
            merged(json!({"type": "portmap", "capabilities": {"portMappings": true}}), portmap.clone()),
        ];
        std::fs::write(
            "/tmp/net.conflist",
            json!({"cniVersion": version, "name": "net", "plugins": chain}).to_string(),
        )?;
        // kubelet's, which `externalSetMarkChain` names.
        sh("iptables -t nat -N KUBE-MARK-MASQ")?;
        let ports = json!({"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]});
        let cnitool = |command| {
            sh(&format!(
                "CAP_ARGS='{ports}' NETCONFPATH=/tmp CNI_PATH={plugins} cnitool {command} net /run/netns/pod"
            ))
        };
        let pod = Pod::new("pod")?;
        let far = outside()?;
        cnitool("add")?;
        let answers = [
            connect(Some(&far), "192.0.2.1:8080", &pod, 80).is_ok(),
            connect(None, "10.1.0.1:8080", &pod, 80).is_ok(),
        ];
        cnitool("del")?;
        Ok(answers)
    })
}

#[test]
fn widely_copied_configs_work_as_with_stock() {
    let none = || json!({});
    let kubenet =
        json!({"bridge": "cbr0", "addIf": "eth0", "mtu": 1460, "ipMasq": false, "hairpinMode": false});
    let both = [true, true];
    let cases = [
        ("1.0.0", none(), json!({"externalSetMarkChain": "KUBE-MARK-MASQ"}), both),
        ("0.3.1", kubenet, json!({"snat": true, "markMasqBit": 13, "noSnat": false}), both),
        ("1.0.0", json!({"ipMasq": true, "promiscMode": true}), json!({"backend": "iptables"}), both),
        (
            "0.4.0",
            json!({"ipMasq": true, "forceAddress": true, "hairpinMode": true}),
            json!({"snat": true}),
            both,
        ),
        ("0.3.0", json!({"portIsolation": "true", "vlan": 0, "macspoofchk": false, "dns": {}}), none(), both),
        ("0.4.0", none(), json!({"conditionsV4": [], "conditionsV6": ["!", "-d", "fc00::/7"]}), both),
        ("1.0.0", none(), json!({"conditionsV4": ["!", "-d", "192.0.2.0/24"]}), [false, true]),
        ("1.0.0", none(), json!({"conditionsV4": ["-s", "192.0.2.2,198.51.100.0/24"]}), [true, false]),
        ("1.0.0", none(), json!({"conditionsV4": ["!", "-i", "up+"]}), [false, true]),
    ];
    let mut wrong = Vec::new();
    for (version, bridge, portmap, expected) in cases {
        for plugins in [STOCK, OURS] {
            let answers = play(plugins, version, &bridge, &portmap);
            if answers.as_ref().ok() != Some(&expected) {
                wrong.push(format!("{plugins} with {bridge} and {portmap}: {answers:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
