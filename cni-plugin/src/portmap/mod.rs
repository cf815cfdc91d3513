//! Host ports.
//!
//! The rules are the only record: each one's comment names its network, its attachment and its target.

mod rules;
mod settings;

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;

use self::rules::{Label, Rule};
pub(crate) use self::settings::Portmap;
use self::settings::{Mapping, Protocol};
use crate::namespace::{lock_own, set_sysctl};
use crate::netlink::{Netlink, netfilter};
use crate::protocol::{Attachment, AttachmentId, Config, Context, Error, Outcome, Result};
use crate::{iptables, nft};

const NOT_BUILT: [&str; 3] = ["conditionsV4", "conditionsV6", "externalSetMarkChain"];

impl Portmap {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        config.refuse(&NOT_BUILT)?;
        let snat = config.get::<Option<bool>>("snat")?.unwrap_or(true);
        Ok(Self {
            mappings: config.get("runtimeConfig.portMappings")?,
            snat,
            masquerade_all: config.get("masqAll")?,
        })
    }

    /// Each mapping with the pod's first address of each family that it applies to.
    fn targets(&self, id: &AttachmentId, outcome: &Outcome) -> Vec<(&Mapping, IpNet)> {
        let first =
            |is_v4| outcome.addresses_of(&id.interface).find(|address| address.addr().is_ipv4() == is_v4);
        let pairs = [true, false]
            .into_iter()
            .filter_map(first)
            .flat_map(|pod| self.mappings.iter().map(move |it| (it, pod)));
        pairs
            .filter(|(mapping, pod)| {
                mapping.host_ip.is_none_or(|host| host.is_ipv4() == pod.addr().is_ipv4())
            })
            .collect()
    }

    pub(crate) fn add(&self, config: &Config, attachment: &Attachment, outcome: &Outcome) -> Result<()> {
        let id = &attachment.id;
        let targets = self.targets(&attachment.id, outcome);
        let mut script = if targets.is_empty() { String::new() } else { rules::table() };
        for (mapping, pod) in &targets {
            script +=
                &rules::forward(self, mapping, *pod, &Label::new(&config.network, id, mapping, pod.addr()));
        }
        // Rules that lead to this pod's address are those of an earlier holder, which never got its DEL.
        let is_stale = |label: &Label| {
            label.is_for(&config.network, id)
                || label.is_in(&config.network)
                    && outcome.addresses_of(&id.interface).any(|own| own.addr() == label.pod)
        };
        replace(is_stale, &script, &self.mappings)?;
        let from_loopback = targets.iter().find(|(_, pod)| self.snat && pod.addr().is_ipv4());
        from_loopback
            .map_or(Ok(()), |(_, pod)| route_loopback_towards(pod.addr()))
            .cannot("let 127.0.0.1 reach the host port")
    }

    pub(crate) fn check(&self, config: &Config, attachment: &Attachment, previous: &Outcome) -> Result<()> {
        let present = rules::list().cannot("list the host ports")?;
        self.targets(&attachment.id, previous).into_iter().try_for_each(|(mapping, pod)| {
            let label = Label::new(&config.network, &attachment.id, mapping, pod.addr());
            let is_there = present.iter().any(|rule| rule.forwards() && rule.label == label);
            if is_there {
                Ok(())
            } else {
                Err(Error::failed(format!(
                    "host port {} no longer leads to {}",
                    mapping.host_port,
                    pod.addr()
                )))
            }
        })
    }
}

pub(crate) fn del(config: &Config, id: &AttachmentId) -> Result<()> {
    let mappings: Vec<Mapping> = config.get("runtimeConfig.portMappings").unwrap_or_default();
    let removed = replace(|label| label.is_for(&config.network, id), "", &[])?;
    if removed == 0 && !mappings.is_empty() {
        iptables::remove_stock_chain("CNI-DN-", &config.network, &id.container)
            .cannot("remove stock's host ports")?;
        forget_flows(mappings.iter().map(|it| (it.protocol as u8, it.host_port.get())).collect());
    }
    Ok(())
}

pub(crate) fn forget(config: &Config, dead: &[AttachmentId]) -> Result<()> {
    replace(|label| dead.iter().any(|id| label.is_for(&config.network, id)), "", &[]).map(drop)
}

pub(crate) fn gc(config: &Config, valid: &[AttachmentId]) -> Result<()> {
    replace(
        |label| label.is_in(&config.network) && !valid.iter().any(|id| label.is_for(&config.network, id)),
        "",
        &[],
    )
    .map(drop)
}

/// Removes the stale rules and runs `script`, in one transaction. Says how many rules went.
fn replace(is_stale: impl Fn(&Label) -> bool, script: &str, added: &[Mapping]) -> Result<usize> {
    let change = || {
        let _one_at_a_time = lock_own(true)?;
        let stale: Vec<_> = rules::list()?.into_iter().filter(|rule| is_stale(&rule.label)).collect();
        let script: String = stale.iter().map(Rule::deletion).chain([script.to_owned()]).collect();
        if script.is_empty() { Ok(stale) } else { nft::apply(&script).map(|()| stale) }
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
        netfilter::forget_connections(|protocol, to, port| {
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
    set_sysctl(&format!("ipv4/conf/{}/route_localnet", host.link_at(link)?.name), "1")
}
