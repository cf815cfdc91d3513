//! Address ranges, as the apiserver lets older fields spell them.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

/// The range that `text` means to Kubernetes. Host bits are dropped, leading zeros are decimal, and an
/// IPv4-mapped range is an IPv4 one.
pub fn parse(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let length = length.parse().ok()?;
    let quad_starts = address.rfind(':').map_or(0, |colon| colon + 1);
    let (groups, quad) = address.split_at(quad_starts);
    let address = if quad.contains('.') { format!("{groups}{}", dotted(quad)?) } else { address.to_owned() };
    let range = IpNet::new(address.parse().ok()?, length).ok()?.trunc();
    if let IpNet::V6(range) = range
        && let Some(mapped) = range.addr().to_ipv4_mapped()
    {
        return Ipv4Net::new(mapped, length.checked_sub(96)?).ok().map(IpNet::V4);
    }
    Some(range)
}

fn dotted(text: &str) -> Option<Ipv4Addr> {
    let octets: Vec<u8> = text.split('.').map(|octet| octet.parse().ok()).collect::<Option<_>>()?;
    <[u8; 4]>::try_from(octets).ok().map(Ipv4Addr::from)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_that_the_apiserver_takes_is_read() {
        for (text, expected) in [
            ("10.0.0.0/8", Some("10.0.0.0/8")),
            ("10.0.0.5/8", Some("10.0.0.0/8")),
            ("010.000.0.0/08", Some("10.0.0.0/8")),
            ("::ffff:10.0.0.0/104", Some("10.0.0.0/8")),
            ("::ffff:a00:0/104", Some("10.0.0.0/8")),
            ("::ffff:10.0.0.0/64", Some("::/64")),
            ("FD00::1/64", Some("fd00::/64")),
            ("10.0.0.0", None),
            ("10.0.0/8", None),
            ("10.0.0.0/33", None),
        ] {
            assert_eq!(super::parse(text).map(|range| range.to_string()).as_deref(), expected, "{text}");
        }
    }
}
