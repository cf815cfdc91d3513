//! Packets really sent.

use std::net::UdpSocket;
use std::time::Duration;

use anyhow::Result;
use podpath_e2e::cni_lab::{OURS, Pod, bridge, on_bare_node, sh};
use podpath_e2e::wait::eventually_blocking;
use serde_json::json;

use crate::cni::{connect, dual_stack, first_address, leftovers, outside};

#[test]
fn only_what_leaves_the_subnet_is_masqueraded_in_both_families() -> Result<()> {
    on_bare_node(|| {
        let one = Pod::new("one")?;
        let two = Pod::new("two")?;
        let far = outside()?;
        let config = dual_stack(json!({"ipMasq": true}));
        one.call(OURS, "ADD", &config)?;
        // With duplicate address detection this would fail for a second or two.
        one.within(|| UdpSocket::bind("[fd01::2]:1"))?;
        two.call(OURS, "ADD", &config)?;
        assert_eq!(connect(Some(&one), "10.1.0.3:80", &two, 80)?, "10.1.0.2");
        assert_eq!(connect(Some(&one), "[fd01::3]:80", &two, 80)?, "fd01::2");

        let mac = sh("cat /sys/class/net/cni0/address")?;
        two.call(OURS, "DEL", &config)?;
        assert_eq!(connect(Some(&one), "192.0.2.2:80", &far, 80)?, "192.0.2.1");
        assert_eq!(connect(Some(&one), "[fd02::2]:80", &far, 80)?, "fd02::1");

        let forgotten = Pod { namespace: String::new(), ..one };
        forgotten.call(OURS, "DEL", &config)?;
        forgotten.call(OURS, "DEL", &config)?;
        assert_eq!((leftovers()?, sh("cat /sys/class/net/cni0/address")?), (String::new(), mac));
        Ok(())
    })
}

#[test]
fn neighbours_learn_at_once_that_an_address_has_a_new_holder() -> Result<()> {
    on_bare_node(|| {
        let config = dual_stack(json!({"runtimeConfig": {"ips": ["10.1.0.9", "fd01::9"]}}));
        let neighbour = Pod::new("neighbour")?;
        let old = Pod::new("old")?;
        let new = Pod::new("new")?;
        neighbour.call(OURS, "ADD", &dual_stack(json!({})))?;
        old.call(OURS, "ADD", &config)?;
        for target in ["10.1.0.9:80", "[fd01::9]:80"] {
            connect(Some(&neighbour), target, &old, 80)?;
        }
        old.call(OURS, "DEL", &config)?;
        let result = new.call(OURS, "ADD", &config)?;
        // Nothing is sent meanwhile, so only an announcement can change the entries.
        eventually_blocking("the neighbour has the new MAC", || {
            let table = sh("ip -n neighbour neigh | grep -E '^(10.1.0.9|fd01::9) '")?;
            anyhow::ensure!(
                table.matches(result["interfaces"][2]["mac"].as_str().unwrap_or("none")).count() == 2,
                "{table}"
            );
            Ok(())
        })
    })
}

#[test]
fn isolated_ports_reach_only_the_others() -> Result<()> {
    on_bare_node(|| {
        let pods = [Pod::new("receiver")?, Pod::new("isolated")?, Pod::new("open")?];
        for (pod, isolated) in pods.iter().zip([json!(true), json!("true"), json!("false")]) {
            pod.call(OURS, "ADD", &bridge(json!({"portIsolation": isolated})))?;
        }
        let receiver = pods[0].within(|| UdpSocket::bind("0.0.0.0:9"))?;
        receiver.set_read_timeout(Some(Duration::from_secs(30)))?;
        for sender in &pods[1..] {
            sender.within(|| UdpSocket::bind("0.0.0.0:0")?.send_to(b"", "10.1.0.2:9"))?;
        }
        assert_eq!(receiver.recv_from(&mut [])?.1.ip().to_string(), "10.1.0.4");
        Ok(())
    })
}

#[test]
fn the_address_that_has_been_free_longest_is_handed_out_first() -> Result<()> {
    on_bare_node(|| {
        let config =
            bridge(json!({"ipam": {"ranges": [[{"subnet": "10.1.0.0/29"}]], "longestFreeFirst": true}}));
        let pods = (0..5).map(Pod::new).collect::<Result<Vec<_>>>()?;
        let add = |pod: &Pod| anyhow::Ok(first_address(&pod.call(OURS, "ADD", &config)?)?.to_owned());
        pods[..4].iter().try_for_each(|pod| add(pod).map(drop))?;
        for position in [2, 0, 3] {
            pods[position].call(OURS, "DEL", &config)?;
        }
        let handed_out = [4, 0, 2, 3].map(|position| add(&pods[position]).unwrap());
        assert_eq!(handed_out, ["10.1.0.6", "10.1.0.4", "10.1.0.2", "10.1.0.5"]);
        Ok(())
    })
}
