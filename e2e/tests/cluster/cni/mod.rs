//! The CNI plugin on a real kernel, beside the stock plugins; and the node agent in a real cluster.

mod agent;
mod configs;
mod containerd;
mod differential;
mod host_ports;
mod leaks;
mod neighbours;
mod overlay;
mod packets;
mod policy;
mod protocol;
mod take_over;
mod upgrade;

use anyhow::{Context, Result};
use podpath_e2e::cni_lab::{LEASES, Pod, bridge, sh};
use serde_json::{Value, json};

/// The leased addresses, sorted as text.
fn leases() -> Result<Vec<String>> {
    let names = sh(&format!("ls {LEASES} 2>/dev/null || true"))?;
    Ok(names.lines().filter(|name| name.parse::<std::net::IpAddr>().is_ok()).map(Into::into).collect())
}

/// Every lease, veth and rule that a pod could leave behind.
fn leftovers() -> Result<String> {
    let kernel = sh(
        "ip -o link show type veth | grep master || true; nft list ruleset 2>&1 | grep -E '10\\.1\\.|fd01:|chain (attachment|address)_' || true",
    )?;
    Ok(leases()?.join(" ") + &kernel)
}

fn dual_stack(mut changes: Value) -> Value {
    changes["ipam"]["ranges"] = json!([[{"subnet": "10.1.0.0/24"}], [{"subnet": "fd01::/64"}]]);
    bridge(changes)
}

fn first_address(result: &Value) -> Result<&str> {
    result["ips"][0]["address"].as_str().and_then(|address| address.split('/').next()).context("no address")
}

/// A machine at 192.0.2.2 and fd02::2, behind the node's 192.0.2.1 and fd02::1. It has no route to the pods.
fn outside() -> Result<Pod> {
    let machine = Pod::new("outside")?;
    sh(
        "ip link add uplink up type veth peer eth0 netns outside; ip -n outside link set eth0 up
        ip address add 192.0.2.1/24 dev uplink; ip address add fd02::1/64 dev uplink nodad
        ip -n outside address add 192.0.2.2/24 dev eth0; ip -n outside address add fd02::2/64 dev eth0 nodad",
    )?;
    Ok(machine)
}

/// Connects from `client`, or from the node, to `target`. Returns the address that `server` saw it come from.
fn connect(client: Option<&Pod>, target: &str, server: &Pod, port: u16) -> Result<String> {
    let listener = server.within(|| std::net::TcpListener::bind(("::", port)))?;
    let address = target.parse()?;
    let dial = || std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(8));
    let _open = client
        .map_or_else(|| Ok(dial()?), |client| client.within(dial))
        .with_context(|| target.to_owned())?;
    Ok(listener.accept()?.1.ip().to_canonical().to_string())
}
