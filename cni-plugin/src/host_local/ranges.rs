//! Which addresses may be handed out, and in what order.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde::Deserialize;

use crate::protocol::{Address, Error, Result, blank_as_none};

#[derive(Deserialize)]
pub(super) struct RangeSettings {
    subnet: IpNet,
    #[serde(default, rename = "rangestart", deserialize_with = "blank_as_none")]
    start: Option<IpAddr>,
    #[serde(default, rename = "rangeend", deserialize_with = "blank_as_none")]
    end: Option<IpAddr>,
    #[serde(default, deserialize_with = "blank_as_none")]
    gateway: Option<IpAddr>,
}

#[derive(Clone, Copy)]
struct Range {
    subnet: IpNet,
    first: u128,
    last: u128,
    gateway: Option<IpAddr>,
}

/// Ranges of one family that together give a pod one address. There is at least one.
pub(super) struct RangeSet(Vec<Range>);

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address(subnet: IpNet, number: u128) -> IpAddr {
    if subnet.addr().is_ipv4() {
        Ipv4Addr::from_bits(number as u32).into()
    } else {
        Ipv6Addr::from_bits(number).into()
    }
}

/// The address after the subnet's own: the gateway, unless another is named.
pub fn first_host(subnet: IpNet) -> Option<IpAddr> {
    Some(address(subnet, number(subnet.network()).checked_add(1)?))
}

fn invalid(message: impl fmt::Display) -> Error {
    Error::bad_config(format!("ipam.ranges: {message}"))
}

impl Range {
    fn check(&RangeSettings { subnet, start, end, gateway }: &RangeSettings) -> Result<Self> {
        if subnet != subnet.trunc() {
            return Err(invalid(format_args!(
                "{subnet} has host bits set; the network is {}",
                subnet.trunc()
            )));
        }
        if subnet.max_prefix_len() - subnet.prefix_len() < 2 {
            return Err(invalid(format_args!("{subnet} is too small to allocate from")));
        }
        let bound = |given: Option<IpAddr>, default: u128| match given {
            Some(address) if !subnet.contains(&address) => {
                Err(invalid(format_args!("{address} is not in {subnet}")))
            }
            _ => Ok(given.map_or(default, number)),
        };
        let first = bound(start, number(subnet.network()) + 1)?;
        let last = bound(end, number(subnet.broadcast()) - u128::from(subnet.addr().is_ipv4()))?;
        if first > last || gateway.is_some_and(|gateway| gateway.is_ipv4() != subnet.addr().is_ipv4()) {
            return Err(invalid(format_args!(
                "in {subnet}, rangeStart is past rangeEnd, or the gateway is of the other family"
            )));
        }
        Ok(Self { subnet, first, last, gateway: gateway.or(first_host(subnet)) })
    }

    fn contains(&self, address: IpAddr) -> bool {
        self.subnet.contains(&address) && (self.first..=self.last).contains(&number(address))
    }

    fn grant(&self, number: u128) -> Address {
        Address {
            address: IpNet::new_assert(address(self.subnet, number), self.subnet.prefix_len()),
            gateway: self.gateway,
            interface: None,
        }
    }
}

impl RangeSet {
    pub(super) fn check_all(settings: &[Vec<RangeSettings>]) -> Result<Vec<Self>> {
        if settings.is_empty() || settings.iter().any(Vec::is_empty) {
            return Err(invalid("no range is given"));
        }
        let sets = settings.iter().map(|set| set.iter().map(Range::check).collect::<Result<_>>().map(Self));
        let sets: Vec<_> = sets.collect::<Result<_>>()?;
        if sets.iter().any(|set| set.0.iter().any(|range| range.subnet.addr().is_ipv4() != set.is_v4())) {
            return Err(invalid("a set mixes IPv4 and IPv6"));
        }
        let mut all: Vec<_> = sets.iter().flat_map(|set| &set.0).collect();
        all.sort_by_key(|range| (range.subnet.addr().is_ipv4(), range.first));
        match all.windows(2).find(|pair| pair[0].contains(address(pair[1].subnet, pair[1].first))) {
            Some(pair) => {
                Err(invalid(format_args!("ranges in {} and {} overlap", pair[0].subnet, pair[1].subnet)))
            }
            None => Ok(sets),
        }
    }

    pub(super) fn is_v4(&self) -> bool {
        self.0[0].subnet.addr().is_ipv4()
    }

    pub(super) fn find(&self, wanted: IpAddr) -> Option<Address> {
        Some(self.0.iter().find(|range| range.contains(wanted))?.grant(number(wanted)))
    }

    /// Every address once, from the one after `cursor` round to it, so that a freed one rests longest.
    pub(super) fn candidates(&self, cursor: Option<IpAddr>) -> impl Iterator<Item = Address> + use<> {
        let mut order = self.0.clone();
        let mut skipped = 0;
        if let Some((cursor, position)) =
            cursor.and_then(|it| Some((number(it), order.iter().position(|range| range.contains(it))?)))
        {
            order.rotate_left(position);
            order.push(Range { last: cursor, ..order[0] });
            order[0].first = cursor;
            skipped = 1;
        }
        let all = order
            .into_iter()
            .flat_map(|range| (range.first..=range.last).map(move |number| range.grant(number)));
        all.skip(skipped).filter(|candidate| Some(candidate.address.addr()) != candidate.gateway)
    }
}

impl fmt::Display for RangeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spans = self
            .0
            .iter()
            .map(|it| format!("{}-{}", address(it.subnet, it.first), address(it.subnet, it.last)));
        f.write_str(&spans.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(ranges: Value) -> Result<Vec<RangeSet>> {
        RangeSet::check_all(&Vec::deserialize(ranges).unwrap())
    }

    #[test]
    fn goes_round_from_the_cursor_and_skips_gateways() {
        let sets =
            check(json!([[{"subnet": "10.0.0.0/29", "rangeend": "10.0.0.4"}, {"subnet": "10.0.0.8/30"}]]))
                .unwrap();
        for (cursor, expected) in
            [(0, [2, 3, 4, 10]), (3, [4, 10, 2, 3]), (4, [10, 2, 3, 4]), (10, [2, 3, 4, 10])]
        {
            let order = sets[0].candidates(Some([10, 0, 0, cursor].into())).map(|lease| lease.address.addr());
            assert_eq!(order.collect::<Vec<_>>(), expected.map(|last| IpAddr::from([10, 0, 0, last])));
        }
    }

    #[test]
    fn wraps_at_the_very_last_ipv6_address() {
        let sets = check(json!([[{"subnet": "ffff::/16"}]])).unwrap();
        let next = sets[0].candidates(Some(Ipv6Addr::from_bits(u128::MAX).into())).next().unwrap();
        assert_eq!(next.address.to_string(), "ffff::2/16");
    }

    #[test]
    fn refuses_unusable_ranges() {
        for (ranges, cause) in [
            (json!([[]]), "no range"),
            (json!([[{"subnet": "10.0.0.1/24"}]]), "host bits"),
            (json!([[{"subnet": "10.0.0.0/31"}]]), "too small"),
            (json!([[{"subnet": "fd00::/127"}]]), "too small"),
            (json!([[{"subnet": "10.0.0.0/24", "rangestart": "10.0.1.1"}]]), "is not in"),
            (json!([[{"subnet": "10.0.0.0/24"}], [{"subnet": "10.0.0.0/25"}]]), "overlap"),
            (json!([[{"subnet": "10.0.0.0/24"}, {"subnet": "fd00::/64"}]]), "mixes"),
        ] {
            assert!(check(ranges).err().unwrap().message.contains(cause), "{cause}");
        }
    }
}
