//! Which pod each of the node's links belongs to.

use std::collections::{BTreeMap, HashMap};
use std::io::Result;
use std::net::IpAddr;

use podpath_cni::netlink::{Link, Neighbour, Netlink};
use podpath_cni::policy_gate::Owner;

use super::index::{Index, PodLink};
use super::objects::Pod;

/// Tells the index of the links. Those that another plugin made, or an earlier release, are first marked as ours are.
pub(super) fn read_into(index: &mut Index, host: &Netlink) -> Result<()> {
    let mut owners = BTreeMap::new();
    let mut unmarked = Vec::new();
    let veths = host.veths()?;
    let neighbours = host.fixed_neighbours(None)?;
    for link in veths {
        if let Some(owner) = Owner::from_alias(&link.alias) {
            owners.insert(link.name.clone(), owned(&link, owner, &neighbours));
        } else if link.alias.is_empty() {
            unmarked.push(link);
        }
    }
    index.set_links(owners.clone());
    let unlinked: HashMap<_, _> = index.unlinked().collect();
    if unlinked.is_empty() {
        return Ok(());
    }
    for link in unmarked {
        // It may be going, or lead to a namespace that we have no right to.
        match adopt(host, &link, &unlinked) {
            Ok(owner) => {
                owners.extend(owner.map(|owner| (link.name.clone(), owned(&link, owner, &neighbours))))
            }
            Err(error) => tracing::debug!(link = link.name, %error, "cannot tell whose a link is"),
        }
    }
    index.set_links(owners);
    Ok(())
}

/// Tells the index of the link that an ADD has just made.
pub(super) fn read_one_into(index: &mut Index, host: &Netlink, name: &str) -> Result<()> {
    if let Some(link) = host.find_link(name)?
        && let Some(owner) = Owner::from_alias(&link.alias)
    {
        index.add_link(link.name.clone(), owned(&link, owner, &host.fixed_neighbours(Some(link.index))?));
    }
    Ok(())
}

fn owned(link: &Link, owner: Owner, neighbours: &[Neighbour]) -> PodLink {
    let mac = neighbours.iter().find(|neighbour| neighbour.link == link.index).map(|neighbour| neighbour.mac);
    let locked_to = mac.filter(|_| link.is_locked());
    PodLink { index: link.index, bridge: link.bridge, is_sealed: link.is_sealed(), locked_to, owner }
}

fn adopt(host: &Netlink, link: &Link, unlinked: &HashMap<IpAddr, &Pod>) -> Result<Option<Owner>> {
    let addresses = host.peer_addresses(link)?;
    let Some(pod) = addresses.iter().find_map(|address| unlinked.get(address)) else { return Ok(None) };
    // An ADD marks its link before it gives the addresses, so by now this shows if one is under way.
    if !host.link(&link.name)?.alias.is_empty() {
        return Ok(None);
    }
    let owner = Owner {
        namespace: pod.identity.namespace.to_string(),
        pod: pod.mirror_of.unwrap_or(pod.uid),
        addresses: pod.addresses.to_vec(),
    };
    host.set_alias(&link.name, &owner.to_string())?;
    Ok(Some(owner))
}

/// The namespace of the pod that an ADD has just made a link for.
pub(super) fn namespace_on(link: &str) -> Option<String> {
    let link = Netlink::open().and_then(|host| host.link(link)).ok()?;
    Some(Owner::from_alias(&link.alias)?.namespace)
}
