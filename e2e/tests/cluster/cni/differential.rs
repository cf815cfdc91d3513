//! The same calls to the stock plugins and to ours must leave the same results, links, routes and files.

use anyhow::Result;
use podpath_e2e::cni_lab::{LEASES, OURS, Pod, STOCK, bridge, on_bare_node, sh};
use serde_json::{Value, json};

use crate::cni::dual_stack;

const FIXED_MAC: &str = "0a:00:00:00:00:09";

fn cases() -> Vec<(&'static str, Value)> {
    let ranges = |ranges: Value| bridge(json!({"ipam": {"ranges": ranges}}));
    let routes = json!([{"dst": "0.0.0.0/0"}, {"dst": "10.9.0.0/16", "gw": "10.1.0.254"}]);
    let mut cases = vec![
        ("", bridge(json!({"bridge": "br7", "mtu": 1400, "hairpinMode": true}))),
        ("", bridge(json!({"promiscMode": true, "ipMasq": true}))),
        ("", bridge(json!({"isDefaultGateway": false, "isGateway": true, "ipam": {"routes": routes}}))),
        ("", bridge(json!({"isDefaultGateway": false, "ipam": {"routes": routes}}))),
        ("", bridge(json!({"ipam": {"type": null, "ranges": null}}))),
        (
            "",
            bridge(
                json!({"dns": {"nameservers": ["10.0.0.1"], "search": ["a"]}, "ipam": {"resolvConf": "/tmp/resolv"}}),
            ),
        ),
        ("", bridge(json!({"ipam": {"resolvConf": "/tmp/resolv"}}))),
        (
            "",
            bridge(
                json!({"ipam": {"ranges": null, "subnet": "10.1.0.0/24", "rangeStart": "10.1.0.50", "gateway": "10.1.0.9"}}),
            ),
        ),
        (
            "",
            bridge(
                json!({"ipam": {"ranges": null}, "runtimeConfig": {"ipRanges": [[{"subnet": "10.2.0.0/24"}]]}}),
            ),
        ),
        (
            "",
            bridge(
                json!({"ipam": {"type": "static", "ranges": null, "addresses": [{"address": "10.1.0.7/24"}]}}),
            ),
        ),
        (
            "",
            bridge(
                json!({"runtimeConfig": {"ips": ["10.1.0.77/24"], "mac": FIXED_MAC}, "args": {"cni": {"mac": "0a:00:00:00:00:01"}}}),
            ),
        ),
        ("", dual_stack(json!({"args": {"cni": {"ips": ["fd01::99"]}}}))),
        ("", dual_stack(json!({"enabledad": true}))),
        ("", ranges(json!([[{"subnet": "fd01::/120"}]]))),
        ("", ranges(json!([[{"subnet": "10.1.0.0/30"}]]))),
        (
            "",
            ranges(
                json!([[{"subnet": "10.1.0.0/24", "rangeEnd": "10.1.0.2"}, {"subnet": "10.1.0.0/24", "rangeStart": "10.1.0.9"}]]),
            ),
        ),
        (
            "",
            bridge(
                json!({"forceAddress": true, "ipam": {"ranges": [[{"subnet": "10.1.0.0/30"}, {"subnet": "10.2.0.0/30"}]]}}),
            ),
        ),
        ("IgnoreUnknown=1;K8S_POD_NAME=a;IP=10.1.0.42;MAC=0a:00:00:00:00:09", bridge(json!({}))),
        ("", json!({"cniVersion": "1.0.0", "name": "net", "type": "loopback"})),
    ];
    for version in ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0"] {
        cases.push(("", dual_stack(json!({"cniVersion": version}))));
        cases.push((
            "",
            dual_stack(json!({"cniVersion": version, "type": "host-local", "ipam": {"routes": routes}})),
        ));
    }
    cases
}

/// Leaves out what is random, and the empty `dns` that later stock plugins leave out too.
fn masked(mut result: Value) -> Value {
    for interface in result.get_mut("interfaces").and_then(Value::as_array_mut).into_iter().flatten() {
        interface["mac"] = json!(interface["mac"] == FIXED_MAC);
        if interface["name"].as_str().is_some_and(|name| name.starts_with("veth")) {
            interface["name"] = json!("veth");
        }
    }
    result
        .as_object_mut()
        .into_iter()
        .for_each(|result| result.retain(|key, value| key != "dns" || *value != json!({})));
    result
}

fn state() -> Result<String> {
    sh(&format!(
        "for at in '' '-n one' '-n two'; do
           ip $at -o link | grep -oE 'PROMISC|[<,]UP[,>]|mtu [0-9]+|master [a-z0-9]+|{FIXED_MAC}'
           ip $at -o address show scope global | grep -oE 'inet6? [^ ]+( brd [^ ]+)?' || true
           (ip $at route; ip $at -6 route) 2>/dev/null | grep -v fe80 | sed 's/ linkdown//' | sort
         done
         ip -d link | grep -oE 'hairpin o[nf]+' || true
         cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding
         if cd {LEASES} 2>/dev/null; then for file in *; do echo $file; hexdump -c $file; done; fi"
    ))
}

fn play(plugins: &str, arguments: &str, config: &Value) -> Result<Vec<String>> {
    on_bare_node(|| {
        std::fs::write("/tmp/resolv", "nameserver 10.0.0.53\ndomain d\nsearch a b\noptions ndots:2\n")?;
        let plugins = format!("{plugins}:{STOCK}");
        let mut seen = Vec::new();
        let pods = [Pod { arguments: arguments.into(), ..Pod::new("one")? }, Pod::new("two")?];
        let mut chained = config.clone();
        chained["prevResult"] = pods[0].call(&plugins, "ADD", config)?;
        // Stock's CHECK always fails on a bridge without IPAM.
        let has_ipam = config["type"] != "bridge" || !config["ipam"]["type"].is_null();
        let check =
            || format!("CHECK passes: {}", has_ipam && pods[0].call(&plugins, "CHECK", &chained).is_ok());
        seen.extend([masked(chained["prevResult"].clone()).to_string(), check()]);
        match pods[1].call(&plugins, "ADD", config) {
            Ok(result) => seen.push(masked(result).to_string()),
            Err(_) => {
                seen.push(format!("refused; then DEL gives {}", pods[1].call(&plugins, "DEL", config)?))
            }
        }
        seen.push(state()?);
        pods[0].call(&plugins, "DEL", config)?;
        seen.push(check());
        seen.push(state()?);
        Ok(seen)
    })
}

#[test]
fn ours_does_what_stock_does() {
    let mut differences = Vec::new();
    for (arguments, config) in cases() {
        let [stock, ours] = [STOCK, OURS].map(|plugins| play(plugins, arguments, &config));
        let pairs = match (stock, ours) {
            (Ok(stock), Ok(ours)) => stock.into_iter().zip(ours),
            (stock, ours) => {
                differences.push(format!("{config}\nstock: {:?}\nours:  {:?}", stock.err(), ours.err()));
                continue;
            }
        };
        let lines = |text: &str| text.replace('\n', " | ");
        let differing = pairs.filter(|(stock, ours)| stock != ours).take(1);
        differences.extend(
            differing
                .map(|(stock, ours)| format!("{config}\nstock: {}\nours:  {}", lines(&stock), lines(&ours))),
        );
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}
