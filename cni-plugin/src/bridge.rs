//! Hangs a pod on a bridge by a veth pair.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use serde::Deserialize;

use crate::host_local::{self, Ipam, Lease};
use crate::netlink::{Link, Netlink, Veth};
use crate::pod::open_pod;
use crate::protocol::{
    Address, Attachment, Code, Config, Context, Error, Interface, Outcome, Result, Route, is_interface_name,
};

const NOT_BUILT: [&str; 13] = [
    "ipMasq",
    "forceAddress",
    "promiscMode",
    "portIsolation",
    "vlan",
    "vlanTrunk",
    "macspoofchk",
    "enabledad",
    "disableContainerInterface",
    "dns",
    "prevResult",
    "args.cni.mac",
    "runtimeConfig.mac",
];
const POD_INTERFACE: usize = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    bridge: Option<String>,
    mtu: u32,
    #[serde(rename = "isgateway")]
    is_gateway: bool,
    #[serde(rename = "isdefaultgateway")]
    is_default_gateway: bool,
    #[serde(rename = "hairpinmode")]
    hairpin: bool,
}

/// Either all of it is done, or the pod's link and lease are gone again.
pub fn add(attachment: &Attachment, config: &Config) -> Result<Outcome> {
    config.refuse(&NOT_BUILT)?;
    if let Some((key, _)) = attachment.arguments.iter().find(|(key, _)| key == "IP" || key == "MAC") {
        return Err(Error::unsupported(format!("{key} in CNI_ARGS")));
    }
    let (settings, ipam) = (config.parse::<Settings>()?, Ipam::read(config)?);
    let bridge_name = settings.bridge.as_deref().unwrap_or("cni0");
    if !is_interface_name(bridge_name) {
        return Err(Error::new(
            Code::BadConfig,
            format!("bridge {bridge_name:?} is not a valid interface name"),
        ));
    }
    let mtu = Some(settings.mtu).filter(|mtu| *mtu > 0);

    let (namespace, pod) = open_pod(attachment)?;
    let host = Netlink::open().cannot("open a netlink socket")?;
    let bridge = ensure_bridge(&host, bridge_name, mtu)?;
    let port = format!("veth{:08x}", fastrand::u32(..));
    let veth = Veth {
        name: &port,
        bridge: bridge.index,
        peer: &attachment.interface,
        peer_namespace: &namespace,
        mtu,
    };
    host.add_veth(&veth).cannot(format_args!("create the pod's {}", attachment.interface))?;

    let connect = |leases: &[Lease]| {
        let inside = pod.link(veth.peer).cannot("read the pod's link")?;
        let routes = routes(&settings, &ipam, leases);
        configure_pod(&pod, veth.peer, inside.index, leases, &routes)?;
        configure_host(&host, &veth, &settings, leases)?;
        let sandbox = Some(attachment.namespace.display().to_string());
        let interfaces = vec![
            Interface { name: bridge_name.to_owned(), mac: bridge.mac, sandbox: None },
            Interface {
                name: port.clone(),
                mac: host.link(&port).cannot("read the host's link")?.mac,
                sandbox: None,
            },
            Interface { name: attachment.interface.clone(), mac: inside.mac, sandbox },
        ];
        let address = |lease: &Lease| Address {
            address: lease.address,
            gateway: Some(lease.gateway),
            interface: POD_INTERFACE,
        };
        Ok(Outcome { interfaces, ips: leases.iter().map(address).collect(), routes })
    };
    // The first error is the one to report, and the runtime follows a failed ADD with a DEL.
    let leases = ipam.allocate(attachment).inspect_err(|_| drop(host.delete_link(&port)))?;
    connect(&leases).inspect_err(|_| {
        if host.delete_link(&port).is_ok() {
            drop(host_local::release(attachment, config));
        }
    })
}

/// The link goes before the lease, so that an address is never free while a pod still has it.
pub fn del(attachment: &Attachment, config: &Config) -> Result<()> {
    if attachment.namespace.exists() {
        let (_, pod) = open_pod(attachment)?;
        pod.delete_link(&attachment.interface)
            .cannot(format_args!("delete the pod's {}", attachment.interface))?;
    }
    host_local::release(attachment, config)
}

fn ensure_bridge(host: &Netlink, name: &str, mtu: Option<u32>) -> Result<Link> {
    unless_present(host.add_bridge(name, mtu)).cannot(format_args!("create the bridge {name}"))?;
    let bridge = host.link(name).cannot(format_args!("read the bridge {name}"))?;
    if !bridge.is_bridge {
        return Err(Error::new(Code::Failed, format!("{name} exists, and is not a bridge")));
    }
    host.set_up(name).cannot(format_args!("set the bridge {name} up"))?;
    Ok(bridge)
}

fn routes(settings: &Settings, ipam: &Ipam, leases: &[Lease]) -> Vec<Route> {
    let mut routes = ipam.routes.clone();
    let everywhere = IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0));
    if settings.is_default_gateway && routes.iter().all(|route| route.dst != everywhere) {
        routes.push(Route { dst: everywhere, gw: leases.first().map(|lease| lease.gateway) });
    }
    routes
}

fn configure_pod(pod: &Netlink, name: &str, index: u32, leases: &[Lease], routes: &[Route]) -> Result<()> {
    for Lease { address, .. } in leases {
        pod.add_address(index, *address).cannot(format_args!("give the pod {address}"))?;
    }
    pod.set_up(name).cannot("set the pod's link up")?;
    for Route { dst, gw } in routes {
        if let Some(gateway) = gw.or(leases.first().map(|lease| lease.gateway)) {
            pod.add_route(index, *dst, gateway).cannot(format_args!("route {dst} via {gateway}"))?;
        }
    }
    Ok(())
}

fn configure_host(host: &Netlink, veth: &Veth, settings: &Settings, leases: &[Lease]) -> Result<()> {
    if settings.hairpin {
        host.set_hairpin(veth.name).cannot("turn hairpin mode on")?;
    }
    if settings.is_gateway || settings.is_default_gateway {
        for lease in leases {
            let gateway = IpNet::new_assert(lease.gateway, lease.address.prefix_len());
            unless_present(host.add_address(veth.bridge, gateway))
                .cannot(format_args!("give the bridge {gateway}"))?;
        }
        std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").cannot("turn forwarding on")?;
    }
    Ok(())
}

/// Another call, earlier or at the same moment, may have done the same.
fn unless_present(created: std::io::Result<()>) -> std::io::Result<()> {
    created.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
