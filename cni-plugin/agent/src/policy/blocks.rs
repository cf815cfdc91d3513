//! `ipBlock`s. An exception takes addresses out of its own block only, and nft refuses ranges that overlap.

use ipnet::IpNet;

use super::family::IpFamily;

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

/// The union of those of one family, as nft writes it. None if it is empty.
pub(super) fn as_set(ranges: &[IpNet], family: IpFamily) -> Option<String> {
    let mut sorted: Vec<_> = ranges.iter().filter(|range| IpFamily::of(range.addr()) == family).collect();
    sorted.sort();
    sorted.dedup_by(|later, earlier| earlier.contains(*later));
    let texts: Vec<_> = sorted.iter().map(ToString::to_string).collect();
    match texts.as_slice() {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(format!("{{ {} }}", several.join(", "))),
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
    fn a_set_has_one_family_and_no_overlap() {
        let all = ranges("10.1.0.0/16 ::/0 10.0.0.0/16 10.0.0.0/8 192.0.2.0/24 192.0.2.0/24");
        assert_eq!(as_set(&all, IpFamily::V4).unwrap(), "{ 10.0.0.0/8, 192.0.2.0/24 }");
        assert_eq!(as_set(&all, IpFamily::V6).unwrap(), "::/0");
        assert_eq!(as_set(&all[..1], IpFamily::V6), None);
    }
}
