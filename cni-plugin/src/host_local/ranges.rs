//! Which addresses may be handed out, and in what order.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};
use serde::Deserialize;

use super::Lease;
use crate::protocol::{Code, Error, Result};

#[derive(Deserialize)]
pub struct RangeSettings {
    subnet: IpNet,
    #[serde(rename = "rangestart")]
    start: Option<IpAddr>,
    #[serde(rename = "rangeend")]
    end: Option<IpAddr>,
    gateway: Option<IpAddr>,
}

#[derive(Clone, Copy)]
struct Range {
    subnet: Ipv4Net,
    first: u32,
    last: u32,
    gateway: u32,
}

/// Ranges that together give a pod one address.
pub struct RangeSet(Vec<Range>);

fn invalid(message: String) -> Error {
    Error::new(Code::BadConfig, format!("ipam.ranges: {message}"))
}

impl Range {
    fn check(settings: &RangeSettings) -> Result<Self> {
        let IpNet::V4(subnet) = settings.subnet else { return Err(Error::unsupported("IPv6 ranges")) };
        if subnet != subnet.trunc() || subnet.prefix_len() > 30 {
            return Err(invalid(format!("{subnet} has host bits set, or is too small")));
        }
        let within = |address: Option<IpAddr>, default: u32| match address {
            None => Ok(default),
            Some(IpAddr::V4(address)) if subnet.contains(&address) => Ok(address.to_bits()),
            Some(address) => Err(invalid(format!("{address} is not in {subnet}"))),
        };
        let (lowest, highest) = (subnet.network().to_bits() + 1, subnet.broadcast().to_bits() - 1);
        let (first, last) = (within(settings.start, lowest)?, within(settings.end, highest)?);
        if first > last {
            return Err(invalid(format!("rangeStart comes after rangeEnd in {subnet}")));
        }
        Ok(Self { subnet, first, last, gateway: within(settings.gateway, lowest)? })
    }

    fn leases(self) -> impl Iterator<Item = Lease> {
        (self.first..=self.last).filter(move |address| *address != self.gateway).map(move |address| Lease {
            address: Ipv4Net::new_assert(address.into(), self.subnet.prefix_len()).into(),
            gateway: Ipv4Addr::from(self.gateway).into(),
        })
    }
}

impl RangeSet {
    pub fn check_all(settings: &[Vec<RangeSettings>]) -> Result<Vec<Self>> {
        if settings.is_empty() || settings.iter().any(Vec::is_empty) {
            return Err(invalid("no range is given".to_owned()));
        }
        let sets = settings.iter().map(|set| set.iter().map(Range::check).collect::<Result<_>>().map(Self));
        let sets: Vec<_> = sets.collect::<Result<_>>()?;
        let mut all: Vec<_> = sets.iter().flat_map(|set| &set.0).collect();
        all.sort_by_key(|range| range.first);
        match all.windows(2).find(|pair| pair[0].last >= pair[1].first) {
            Some(pair) => {
                Err(invalid(format!("ranges in {} and {} overlap", pair[0].subnet, pair[1].subnet)))
            }
            None => Ok(sets),
        }
    }

    /// Every address once, from the one after `cursor` round to it, so that a freed one rests longest.
    pub fn candidates(&self, cursor: Option<Ipv4Addr>) -> impl Iterator<Item = Lease> {
        let mut order = self.0.clone();
        let cursor = cursor.map(Ipv4Addr::to_bits).and_then(|cursor| {
            Some((cursor, order.iter().position(|range| (range.first..=range.last).contains(&cursor))?))
        });
        if let Some((cursor, position)) = cursor {
            order.rotate_left(position);
            order.push(Range { last: cursor, ..order[0] });
            order[0].first = cursor.saturating_add(1);
        }
        order.into_iter().flat_map(Range::leases)
    }
}

impl fmt::Display for RangeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spans = self
            .0
            .iter()
            .map(|range| format!("{}-{}", Ipv4Addr::from(range.first), Ipv4Addr::from(range.last)));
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
            let order =
                sets[0].candidates(Some(Ipv4Addr::new(10, 0, 0, cursor))).map(|lease| lease.address.addr());
            assert_eq!(order.collect::<Vec<_>>(), expected.map(|last| Ipv4Addr::new(10, 0, 0, last)));
        }
    }

    #[test]
    fn refuses_unusable_ranges() {
        for (ranges, code) in [
            (json!([[]]), Code::BadConfig),
            (json!([[{"subnet": "10.0.0.1/24"}]]), Code::BadConfig),
            (json!([[{"subnet": "10.0.0.0/31"}]]), Code::BadConfig),
            (json!([[{"subnet": "10.0.0.0/24", "rangestart": "10.0.1.1"}]]), Code::BadConfig),
            (json!([[{"subnet": "10.0.0.0/24"}], [{"subnet": "10.0.0.0/25"}]]), Code::BadConfig),
            (json!([[{"subnet": "fd00::/64"}]]), Code::Unsupported),
        ] {
            assert_eq!(check(ranges.clone()).err().map(|error| error.code), Some(code), "{ranges}");
        }
    }
}
