//! What an ADD asks of host-local, and granting it.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use podpath_objects::text::decode;

use super::Leases;
use super::ranges::{RangeSet, RangeSettings};
use super::records::SandboxRef;
use super::store::Store;
use crate::protocol::{Address, Attachment, Config, Context, Dns, Error, Outcome, Result, Route, Version};

pub(crate) struct Request {
    leases: Leases,
    /// Each with the address that was asked for from it, if one was.
    sets: Vec<(RangeSet, Option<Address>)>,
    routes: Vec<Route>,
    resolv_conf: PathBuf,
}

impl Request {
    pub(crate) fn read(config: &Config, attachment: &Attachment) -> Result<Self> {
        let mut ranges: Vec<Vec<RangeSettings>> = config.get("runtimeConfig.ipRanges")?;
        if !config.get::<String>("ipam.subnet")?.is_empty() {
            ranges.extend(config.get::<Option<RangeSettings>>("ipam")?.map(|flat| vec![flat]));
        }
        ranges.extend(config.get::<Vec<_>>("ipam.ranges")?);
        let mut sets: Vec<_> = RangeSet::check_all(&ranges)?.into_iter().map(|set| (set, None)).collect();
        let v4 = sets.iter().filter(|(set, _)| set.is_v4()).count();
        if config.version < Version::WITH_INTERFACES && v4.max(sets.len() - v4) > 1 {
            return Err(Error::bad_config("before CNI 0.3.0 a pod can have only one address of each family"));
        }

        let mut fixed: Vec<String> = attachment.argument("IP")?.into_iter().map(Into::into).collect();
        fixed.extend([config.get::<Vec<_>>("args.cni.ips")?, config.get("runtimeConfig.ips")?].concat());
        for text in fixed {
            let bad = |why: &str| Error::bad_config(format!("the requested address {text:?} {why}"));
            let wanted: IpAddr = text
                .split('/')
                .next()
                .and_then(|it| it.parse().ok())
                .ok_or_else(|| bad("is not an address"))?;
            let place = sets.iter_mut().find_map(|(set, fixed)| Some((set.find(wanted)?, fixed)));
            let (address, fixed) = place.ok_or_else(|| bad("is in no range"))?;
            if address.gateway == Some(wanted)
                || fixed.replace(address).is_some_and(|earlier| earlier != address)
            {
                return Err(bad("is the gateway, or the second from its range set"));
            }
        }
        Ok(Self {
            leases: Leases::of(config)?,
            sets,
            routes: config.get("ipam.routes")?,
            resolv_conf: config.get("ipam.resolvConf")?,
        })
    }

    /// One address from each range set, or none at all. `port` is the host's end of the pod's link.
    pub(crate) fn allocate(&self, attachment: &Attachment, port: Option<&str>) -> Result<Outcome> {
        let mut outcome = Outcome { routes: self.routes.clone(), ..Outcome::default() };
        if !self.resolv_conf.as_os_str().is_empty() {
            let text = std::fs::read(&self.resolv_conf)
                .cannot(format_args!("read {}", self.resolv_conf.display()))?;
            outcome.dns = parse_resolv_conf(&text);
        }
        let action = format!("use {}", self.leases.folder.display());
        let store = Store::lock(&self.leases).cannot(&action)?;
        let granted = self.grant(&store, attachment, &SandboxRef::new(attachment, port), &mut outcome.ips);
        let granted = granted.cannot(&action).flatten();
        if granted.is_err() {
            outcome.ips.iter().for_each(|ip| drop(store.remove(ip.address.addr())));
        }
        store.unlock();
        granted.map(|()| outcome)
    }

    fn grant(
        &self,
        store: &Store,
        attachment: &Attachment,
        place: &SandboxRef,
        granted: &mut Vec<Address>,
    ) -> io::Result<Result<()>> {
        let id = &attachment.id;
        // The lease may be this container's own, from before a reboot.
        if store.held_by(id)?.is_some()
            && let Some(held) = store.reclaim().and_then(|()| store.held_by(id))?
        {
            return Ok(Err(Error::failed(format!(
                "{held} has been allocated to {}, duplicate allocation is not allowed",
                id.container
            ))));
        }
        for (position, (set, fixed)) in self.sets.iter().enumerate() {
            let reserve = || {
                let freed = store.lately_freed();
                let in_turn = fixed.is_none().then(|| {
                    let others = set
                        .candidates(store.cursor(position))
                        .filter(|it| !freed.contains(&it.address.addr()));
                    let again = freed.iter().filter_map(|address| set.find(*address));
                    others.chain(again.filter(|it| Some(it.address.addr()) != it.gateway))
                });
                for candidate in fixed.iter().copied().chain(in_turn.into_iter().flatten()) {
                    if store.reserve(candidate.address.addr(), id, place)? {
                        return io::Result::Ok(Some(candidate));
                    }
                }
                Ok(None)
            };
            let Some(address) = reserve()?
                .map_or_else(|| store.reclaim().and_then(|()| reserve()), |found| Ok(Some(found)))?
            else {
                return Ok(Err(Error::failed(match fixed {
                    Some(fixed) => format!(
                        "requested IP address {} is not available in range set {set}",
                        fixed.address.addr()
                    ),
                    None => format!(
                        "failed to allocate for range {position}: no IP addresses available in range set: {set}"
                    ),
                })));
            };
            granted.push(address);
            store.set_cursor(position, address.address.addr())?;
        }
        Ok(Ok(()))
    }
}

fn parse_resolv_conf(file: impl AsRef<[u8]>) -> Dns {
    let mut dns = Dns::default();
    for line in decode(file.as_ref()).lines() {
        let mut words =
            line.split_whitespace().take_while(|word| !word.starts_with(['#', ';'])).map(str::to_owned);
        match words.next().as_deref() {
            Some("nameserver") => dns.nameservers.extend(words.next()),
            Some("domain") => dns.domain = words.next(),
            Some("search") => dns.search.extend(words),
            Some("options") => dns.options.extend(words),
            _ => {}
        }
    }
    dns
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_a_resolv_conf_as_people_save_it() {
        let dns = parse_resolv_conf(
            "\u{feff}nameserver 10.0.0.1\r\n# nameserver 10.0.0.2\r\n\r\n\tsearch a b # c\r\noptions ndots:2",
        );
        assert_eq!(
            json!(dns),
            json!({"nameservers": ["10.0.0.1"], "domain": null, "search": ["a", "b"], "options": ["ndots:2"]})
        );
    }
}
