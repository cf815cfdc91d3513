//! Ways round a policy that judges by address.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};

use anyhow::{Result, ensure};
use podpath_e2e::cluster::metric;
use podpath_e2e::network_lab::{self, Lab, LabPod};
use podpath_e2e::wait::{PATIENCE, eventually};
use serde_json::json;

use super::{Trio, app, come_to_hold, datagrams, guard_server, hold_at_once, ptp};

/// At port 9000 of every address.
fn listen(pod: &LabPod) -> Result<UdpSocket> {
    let socket = pod.party.within(|| UdpSocket::bind("[::]:9000"))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    Ok(socket)
}

fn send(pod: &LabPod, from: &str, to: &str, text: &[u8]) -> Result<()> {
    pod.party.within(|| {
        let socket = UdpSocket::bind(from)?;
        socket.set_broadcast(true)?;
        socket.send_to(text, to).map(drop)
    })
}

/// The friend sends last, so whatever else has got through is read first.
fn hears_only_its_friend(server: &UdpSocket, trio: &Trio) -> Result<()> {
    send(&trio.friend, "0.0.0.0:0", &format!("{}:9000", trio.server.party.addresses[0]), b"friend")?;
    let mut buffer = [0; 64];
    let length = server.recv(&mut buffer)?;
    let heard = String::from_utf8_lossy(&buffer[..length]);
    ensure!(heard == "friend", "the server heard {heard}");
    Ok(())
}

async fn until_counted(lab: &Lab, reason: &str, least: f64) -> Result<()> {
    eventually("drops are counted", async || {
        let count = metric(&lab.agent_says(1, "/metrics")?, "podpath_node_dropped_packets_total", &[reason]);
        ensure!(count >= least, "{count} for {reason}");
        Ok(())
    })
    .await
}

#[test]
fn a_pod_gets_nowhere_by_anothers_address_a_broadcast_or_a_link_local_address() {
    network_lab::test(1, async |lab| {
        let routed = lab.add_stock_pod(&app("routed", 1), &ptp(1)).await?;
        let trio = Trio::guarded(lab).await?;
        let server = listen(&trio.server)?;
        let [server_v4, server_v6] = trio.server.party.addresses[..] else { panic!() };
        let [friend_v4, friend_v6] = trio.friend.party.addresses[..] else { panic!() };
        // The neighbours are known by now, so only the rules are in the way.
        come_to_hold(&datagrams(&[(&routed.party, &trio.friend.party, true)])).await?;
        for forger in [&trio.stranger, &routed] {
            lab.sh_in(
                forger,
                &format!(
                    "ip address add {friend_v4} dev lo; ip address add {friend_v6} dev lo; ip link set lo up"
                ),
            )?;
            send(forger, &format!("{friend_v4}:0"), &format!("{server_v4}:9000"), b"a forged address")?;
            send(
                forger,
                &format!("[{friend_v6}]:0"),
                &format!("[{server_v6}]:9000"),
                b"a forged IPv6 address",
            )?;
            lab.sh_in(forger, "ip address flush dev lo")?;
        }
        lab.sh_in(&trio.server, "ip address add fe80::1/64 dev eth0 nodad")?;
        lab.sh_in(&trio.stranger, "ip address add fe80::2/64 dev eth0 nodad")?;
        let link = lab.sh_in(&trio.stranger, "ip -o link show eth0 | cut -d: -f1")?;
        let link = link.trim();
        let global = format!("[{}]:0", trio.stranger.party.addresses[1]);
        send(&trio.stranger, "[::]:0", &format!("[fe80::1%{link}]:9000"), b"a link-local address")?;
        send(&trio.stranger, &global, &format!("[fe80::1%{link}]:9000"), b"a link-local destination")?;
        send(&trio.stranger, &global, &format!("[ff02::1%{link}]:9000"), b"a multicast")?;
        send(&trio.stranger, "0.0.0.0:0", "10.244.1.255:9000", b"a broadcast")?;
        until_counted(lab, "source", 4.0).await?;
        until_counted(lab, "ingress", 2.0).await?;
        hears_only_its_friend(&server, &trio)?;

        // A bridge hands a frame for this MAC to the node, and does not check its source.
        let node = lab.node_party(1)?;
        hold_at_once(&datagrams(&[(&trio.stranger.party, &node, true)]))?;
        for gateway in ["10.244.1.1", "fd44:1::1"] {
            lab.sh_in(
                &trio.stranger,
                &format!("ip neighbour replace {gateway} dev eth0 lladdr 01:80:c2:00:00:0e"),
            )?;
        }
        hold_at_once(&datagrams(&[(&trio.stranger.party, &node, false), (&trio.friend.party, &node, true)]))
    });
}

#[test]
fn a_pod_cannot_speak_into_the_tunnel() {
    network_lab::test(3, async |lab| {
        let trio = Trio::guarded(lab).await?;
        let server = listen(&trio.server)?;
        let far_friend =
            lab.run_pod(&network_lab::pod("default", "far", 3, json!({"app": "friend"}))).await?;
        let forger = lab.run_pod(&app("forger", 3)).await?;
        come_to_hold(&datagrams(&[(&far_friend.party, &trio.server.party, true)])).await?;
        let mac = lab.sh(1, "ip -o link show podpath.1 | grep -o 'ether [^ ]*' | cut -c7-")?;
        let stolen = far_friend.party.addresses[0];
        let target = trio.server.party.addresses[0];
        // By the node's own address it is masqueraded as a node; by the bridge's it is not.
        for door in ["172.30.0.11", "10.244.1.1"] {
            lab.sh_in(&forger, &format!(
                "ip link add door up type vxlan id 1 dstport 8472 remote {door}; ip address add {stolen} dev door
                 ip route add {target} dev door; ip neighbour add {target} dev door lladdr {mac}"
            ))?;
            come_to_hold(&datagrams(&[(&forger.party, &trio.friend.party, true)])).await?;
            send(&forger, &format!("{stolen}:0"), &format!("{target}:9000"), door.as_bytes())?;
            lab.sh_in(&forger, "ip link delete door")?;
        }
        hears_only_its_friend(&server, &trio)
    });
}

#[test]
fn a_connection_that_is_no_longer_allowed_is_cut() {
    network_lab::test(1, async |lab| {
        let trio = Trio::guarded(lab).await?;
        let target = SocketAddr::new(trio.server.party.addresses[0], 9000);
        let listener = trio.server.party.within(|| TcpListener::bind(target))?;
        let mut client = trio.friend.party.within(|| TcpStream::connect(target))?;
        let (mut served, _) = listener.accept()?;
        client.write_all(b"a")?;
        served.read_exact(&mut [0])?;

        lab.patch(&trio.friend.path, json!({"metadata": {"labels": {"app": "former"}}})).await?;
        let (friend, server) = (&trio.friend.party, &trio.server.party);
        let after = datagrams(&[(friend, server, false), (friend, &trio.stranger.party, true)]);
        come_to_hold(&after).await?;
        client.write_all(b"b")?;
        hold_at_once(&after)?;
        served.set_nonblocking(true)?;
        assert_eq!(served.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
        Ok(())
    });
}

#[test]
fn an_address_passes_on_no_tracked_connection() {
    network_lab::test(1, async |lab| {
        guard_server(lab).await?;
        lab.start_agents(&[]).await?;
        let friend = lab.run_pod(&app("friend", 1)).await?;
        let stranger = lab.run_pod(&app("stranger", 1)).await?;
        let old = lab.run_pod(&app("old", 1)).await?;
        // The old pod calls the stranger, whose packets to that port are replies from then on.
        let called = listen(&stranger)?;
        let mut callers = Vec::new();
        for (own, theirs) in old.party.addresses.iter().zip(&stranger.party.addresses) {
            send(
                &old,
                &SocketAddr::new(*own, 9000).to_string(),
                &SocketAddr::new(*theirs, 9000).to_string(),
                b"hello",
            )?;
            callers.push(called.recv_from(&mut [0; 8])?.1);
        }
        lab.unwire(&old)?;
        let server =
            lab.add_pod(&app("server", 1), json!({"runtimeConfig": {"ips": old.party.addresses}})).await?;
        let heir = listen(&server)?;
        let trio = Trio { server, friend, stranger };
        hold_at_once(&trio.probes(true))?;
        for caller in callers {
            called.send_to(b"a reply to the last holder", caller)?;
        }
        hears_only_its_friend(&heir, &trio)
    });
}
