//! A pod that claims to be its neighbour, and its gateway.

use anyhow::{Context, Result};
use podpath_e2e::network_lab::{Lab, LabPod, Party, Probe};

use super::{datagrams, hold_at_once};

/// `forger` announces the addresses of `victim` and of the gateway, with its own MAC and then with the victim's. Each time,
/// `probes` must hold, and `target` must hear nothing from the stolen addresses. Both pods are on one node's bridge.
pub(crate) fn forge(
    lab: &Lab,
    forger: &LabPod,
    victim: &LabPod,
    probes: &[Probe],
    target: Option<&Party>,
) -> Result<()> {
    let read_mac =
        |link: &str| format!("ip -o link show {link} | grep -o 'ether [^ ]*' | cut -c7- | tr -d '\\n'");
    let own_mac = lab.sh_in(forger, &read_mac("eth0"))?;
    let stolen_mac = lab.sh_in(victim, &read_mac("eth0"))?;
    let bridge_mac = lab.sh(forger.node, &read_mac("cni0"))?;
    let [v4, v6] = victim.party.addresses[..] else { anyhow::bail!("the victim needs both families") };
    let gateways = format!("10.244.{0}.1 fd44:{0}::1", forger.node);
    for mac in [&own_mac, &stolen_mac] {
        // Setting a MAC has the kernel announce each address, by ARP and by neighbour advertisement.
        let script = format!(
            "for address in {v4} {v6} {gateways}; do ip address add $address dev eth0 nodad 2>/dev/null; done
             ip link set eth0 address {mac}
             for address in {gateways}; do
               ip address delete $address dev eth0 2>/dev/null; ip neighbour replace $address dev eth0 lladdr {bridge_mac}
             done
             ip route replace 10.244.{node}.1 dev eth0; ip route replace fd44:{node}::1 dev eth0",
            node = forger.node
        );
        lab.sh_in(forger, &script)?;
        let impostor = forger.party.posing_as(&victim.party)?;
        let forged = target.map(|target| datagrams(&[(&impostor, target, false)])).unwrap_or_default();
        let context = || format!("while {} poses as {} with the MAC {mac}", forger.party, victim.party);
        hold_at_once(&[&forged, probes].concat()).with_context(context)?;
        assert!(impostor.serve().is_empty(), "{}", context());
        lab.sh_in(
            forger,
            &format!("for address in {v4} {v6}; do ip address delete $address dev eth0 2>/dev/null; done"),
        )?;
    }
    lab.sh_in(forger, &format!("ip link set eth0 address {own_mac}")).map(drop)
}
