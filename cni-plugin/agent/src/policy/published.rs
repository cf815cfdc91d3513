//! The condition by which a pod's agent tells other nodes its addresses.
//!
//! kubelet reports them only once it has started all containers, which may wait for a peer on another node. A pod's owner
//! can write its annotations, but not its status.

use std::net::IpAddr;

pub(super) const CONDITION: &str = "podpath.dev/Addressed";
const REPLACING: &str = " replacing ";

/// The condition's message. `reported` is what kubelet still says of an earlier sandbox.
pub(super) fn message(addresses: &[IpAddr], reported: Option<IpAddr>) -> String {
    let addresses: Vec<_> = addresses.iter().map(IpAddr::to_string).collect();
    addresses.join(",") + &reported.map(|old| format!("{REPLACING}{old}")).unwrap_or_default()
}

/// The addresses in `message`, unless kubelet has reported others since.
pub(super) fn read(message: &str, reported: Option<IpAddr>) -> Option<Vec<IpAddr>> {
    let (addresses, replaced) = message.split_once(REPLACING).unwrap_or((message, ""));
    let is_news = reported.is_none_or(|reported| replaced.parse() == Ok(reported));
    addresses.split(',').map(|address| address.parse().ok().filter(|_| is_news)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn published_addresses_count_until_kubelet_reports_anew() {
        let address = |number| IpAddr::from([10, 0, 0, number]);
        let new = [address(2), "fd01::2".parse().unwrap()];
        for (then, now, counts) in [
            (None, None, true),
            (None, Some(3), false),
            (Some(1), Some(1), true),
            (Some(1), None, true),
            (Some(1), Some(3), false),
        ] {
            let found = read(&message(&new, then.map(address)), now.map(address));
            assert_eq!(found, counts.then(|| new.to_vec()), "{then:?} {now:?}");
        }
        assert_eq!(read("", None), None);
    }
}
