//! Host ports.
//!
//! The rules are the only record: each one's comment names its network, its attachment and its target.

mod conditions;
mod label;
mod rules;
mod settings;

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;

use ipnet::IpNet;

use self::conditions::Conditions;
use self::label::{Label, Owner};
use self::rules::Rule;
pub(crate) use self::settings::Portmap;
use self::settings::{Mapping, Protocol};
use crate::namespace::{lock_own, set_sysctl};
use crate::netlink::{Family, Netlink, conntrack};
use crate::protocol::{Attachment, AttachmentId, Config, Context, Error, Outcome, Result};
use crate::{iptables, nft};

impl Portmap {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        let mappings: Vec<Mapping> = config.get("runtimeConfig.portMappings")?;
        if mappings.is_empty() {
            // The other keys have no bearing, so one that is not built must not keep this pod from starting.
            return Ok(Self::default());
        }
        Ok(Self {
            mappings,
            snat: config.get::<Option<bool>>("snat")?.unwrap_or(true),
            masquerade_all: config.get("masqAll")?,
            conditions_v4: Conditions::read(config, "conditionsV4", Family::Ip)?,
            conditions_v6: Conditions::read(config, "conditionsV6", Family::Ip6)?,
        })
    }

    /// Each mapping with the pod's first address of each family that it applies to.
    fn targets(&self, network: &str, id: &AttachmentId, outcome: &Outcome) -> Vec<(&Mapping, IpNet, Label)> {
        let mut targets = Vec::new();
        for is_v4 in [true, false] {
            let first = outcome.addresses_of(&id.interface).find(|address| address.addr().is_ipv4() == is_v4);
            let Some(pod) = first else { continue };
            for mapping in &self.mappings {
                if mapping.host_ip.is_none_or(|host| host.is_ipv4() == is_v4) {
                    targets.push((mapping, pod, Label::new(network, id, mapping, pod.addr())));
                }
            }
        }
        targets
    }

    pub(crate) fn add(&self, config: &Config, attachment: &Attachment, outcome: &Outcome) -> Result<()> {
        let network = &config.network;
        let id = &attachment.id;
        let targets = self.targets(network, id, outcome);
        // Rules that lead to this pod's address are those of an earlier holder, which never got its DEL.
        let mut owners = BTreeSet::from([Owner::attachment(network, id)]);
        owners.extend(outcome.addresses_of(&id.interface).map(|own| Owner::address(network, own.addr())));
        replace(|| rules::of(&owners), &rules::addition(self, &targets), &self.mappings)?;
        let from_loopback = targets.iter().find(|(_, pod, _)| self.snat && pod.addr().is_ipv4());
        if let Some((_, pod, _)) = from_loopback {
            route_loopback_towards(pod.addr()).cannot("let 127.0.0.1 reach the host port")?;
        }
        Ok(())
    }

    pub(crate) fn check(&self, config: &Config, attachment: &Attachment, previous: &Outcome) -> Result<()> {
        let owner = Owner::attachment(&config.network, &attachment.id);
        let present = rules::of(&[owner].into()).cannot("list the host ports")?;
        for (_, _, label) in self.targets(&config.network, &attachment.id, previous) {
            if !present.iter().any(|rule| rule.forwards() && rule.label == label) {
                let message = format!("host port {} no longer leads to {}", label.host_port, label.pod);
                return Err(Error::failed(message));
            }
        }
        Ok(())
    }
}

pub(crate) fn del(config: &Config, id: &AttachmentId) -> Result<()> {
    let mappings: Vec<Mapping> = config.get("runtimeConfig.portMappings").unwrap_or_default();
    let owners = attachments(config, std::slice::from_ref(id));
    let removed = replace(|| rules::of(&owners), "", &[])?;
    if removed == 0 && !mappings.is_empty() {
        iptables::remove_stock_chain("CNI-DN-", &config.network, &id.container)
            .cannot("remove stock's host ports")?;
        forget_flows(mappings.iter().map(|it| (it.protocol as u8, it.host_port.get())).collect());
    }
    Ok(())
}

pub(crate) fn forget(config: &Config, dead: &[AttachmentId]) -> Result<()> {
    let owners = attachments(config, dead);
    replace(|| rules::of(&owners), "", &[]).map(drop)
}

pub(crate) fn gc(config: &Config, valid: &[AttachmentId]) -> Result<()> {
    let valid = attachments(config, valid);
    let is_stale =
        |rule: &Rule| rule.label.is_in(&config.network) && !valid.contains(&rule.label.attachment());
    replace(|| Ok(rules::all()?.into_iter().filter(is_stale).collect()), "", &[]).map(drop)
}

fn attachments(config: &Config, ids: &[AttachmentId]) -> BTreeSet<Owner> {
    ids.iter().map(|id| Owner::attachment(&config.network, id)).collect()
}

/// Removes the stale rules and runs `addition`, in one transaction. Says how many rules went.
fn replace(
    find_stale: impl Fn() -> io::Result<Vec<Rule>>,
    addition: &str,
    added: &[Mapping],
) -> Result<usize> {
    let change = || {
        let _one_at_a_time = lock_own(true)?;
        let stale = find_stale()?;
        let script = rules::deletion(&stale)? + addition;
        if !script.is_empty() {
            nft::apply(&script)?;
        }
        Ok(stale)
    };
    let stale = change().cannot("change the host ports")?;
    let old = stale.iter().map(|rule| (rule.label.protocol, rule.label.host_port));
    forget_flows(old.chain(added.iter().map(|it| (it.protocol as u8, it.host_port.get()))).collect());
    Ok(stale.len())
}

/// A client that keeps its source port stays tied to the old target for as long as it keeps sending. This
/// comes after the rules have changed, or its next packet would tie it again.
fn forget_flows(mut ports: Vec<(u8, u16)>) {
    ports.retain(|(protocol, _)| *protocol != Protocol::Tcp as u8);
    let forget = || {
        let own: Vec<_> =
            Netlink::open()?.addresses(None)?.iter().map(|found| found.address.addr()).collect();
        conntrack::forget_connections(|protocol, to, port| {
            ports.contains(&(protocol, port)) && (to.is_loopback() || own.contains(&to))
        })
    };
    if !ports.is_empty()
        && let Err(error) = forget()
    {
        eprintln!("cannot clear the tracked connections of a host port: {error}");
    }
}

fn route_loopback_towards(pod: IpAddr) -> io::Result<()> {
    let host = Netlink::open()?;
    // With no route to the pod there is no link to allow it on.
    let Ok(link) = host.link_towards(pod) else { return Ok(()) };
    // What leaves by a bridge's port is answered through the bridge.
    let bridge = host.link_at(link)?.bridge;
    [link].into_iter().chain(bridge).try_for_each(|link| {
        set_sysctl(&format!("ipv4/conf/{}/route_localnet", host.link_at(link)?.name), "1")
    })
}
