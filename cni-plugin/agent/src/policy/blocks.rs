//! `ipBlock`s. An exception takes addresses out of its own block only, and the kernel refuses ranges that overlap.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use podpath_cni::netlink::Element;

use crate::family::IpFamily;

/// What is left of `range`.
pub(super) fn without(range: IpNet, except: &[IpNet]) -> Vec<IpNet> {
    if except.iter().any(|hole| hole.contains(&range)) {
        return Vec::new();
    }
    let holes: Vec<IpNet> = except.iter().filter(|hole| range.contains(*hole)).copied().collect();
    if holes.is_empty() {
        return vec![range];
    }
    let halves = range.subnets(range.prefix_len() + 1).into_iter().flatten();
    halves.flat_map(|half| without(half, &holes)).collect()
}

/// The union of those of one family, as the elements of a set of intervals.
pub(super) fn intervals(ranges: &[IpNet], family: IpFamily) -> BTreeSet<Element> {
    let mut sorted: Vec<_> = ranges.iter().filter(|range| IpFamily::of(range.addr()) == family).collect();
    sorted.sort();
    sorted.dedup_by(|later, earlier| earlier.contains(*later));
    let end = |address: IpAddr| Element { ends_interval: true, ..address.into() };
    let mut elements = BTreeSet::new();
    for range in sorted {
        // A range that begins where the last one ends only makes that one longer.
        if !elements.remove(&end(range.network())) {
            elements.insert(range.network().into());
        }
        elements.extend(after(range.broadcast()).map(end));
    }
    elements
}

fn after(address: IpAddr) -> Option<IpAddr> {
    match address {
        IpAddr::V4(address) => address.to_bits().checked_add(1).map(|bits| Ipv4Addr::from_bits(bits).into()),
        IpAddr::V6(address) => address.to_bits().checked_add(1).map(|bits| Ipv6Addr::from_bits(bits).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(texts: &str) -> Vec<IpNet> {
        texts.split_whitespace().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn exceptions_are_cut_out() {
        for (range, except, left) in [
            ("10.0.0.0/8", "", "10.0.0.0/8"),
            ("10.0.0.0/8", "10.0.0.0/8", ""),
            ("10.0.0.0/30", "10.0.0.1/32", "10.0.0.0/32 10.0.0.2/31"),
            ("0.0.0.0/0", "128.0.0.0/1 192.0.0.0/2 ::/0", "0.0.0.0/1"),
            ("::/0", "c000::/2", "::/1 8000::/2"),
        ] {
            assert_eq!(
                without(range.parse().unwrap(), &ranges(except)),
                ranges(left),
                "{range} but {except}"
            );
        }
    }

    #[test]
    fn a_set_has_one_family_and_intervals_that_neither_overlap_nor_touch() {
        for (given, family, bounds) in [
            (
                "10.1.0.0/16 ::/0 10.0.0.0/16 10.0.0.0/8 12.0.0.0/8 12.0.0.0/8",
                IpFamily::V4,
                "10.0.0.0 11.0.0.0 12.0.0.0 13.0.0.0",
            ),
            ("10.0.0.0/8 11.0.0.0/8 128.0.0.0/1", IpFamily::V4, "10.0.0.0 12.0.0.0 128.0.0.0"),
            ("10.0.0.0/8 ::/0", IpFamily::V6, "::"),
            ("10.0.0.0/8", IpFamily::V6, ""),
        ] {
            let bound = |(position, text): (usize, &str)| Element {
                ends_interval: position % 2 == 1,
                ..text.parse::<IpAddr>().unwrap().into()
            };
            assert_eq!(
                intervals(&ranges(given), family),
                bounds.split_whitespace().enumerate().map(bound).collect(),
                "{given}"
            );
        }
    }
}
