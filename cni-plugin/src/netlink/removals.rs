//! Hearing from the kernel that something has been removed from nftables.

use std::io::{ErrorKind, Result};

use netlink_packet_core::NetlinkBuffer;
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::libc::NFNLGRP_NFTABLES;
use nix::sys::socket::{setsockopt, sockopt};

use super::DATAGRAM_BYTES;
use super::batch::{DELETE_CHAIN, DELETE_ELEMENTS, DELETE_RULES, DELETE_SET, DELETE_TABLE, NFTA_TABLE};
use super::netfilter::{attribute, text};

const REMOVALS: [u16; 5] = [DELETE_TABLE, DELETE_CHAIN, DELETE_RULES, DELETE_SET, DELETE_ELEMENTS];
/// Room for most of kube-proxy's changes.
const QUEUE_BYTES: usize = 2 << 20;

pub struct Removals(Socket);

impl Removals {
    pub fn subscribe() -> Result<Self> {
        let mut socket = Socket::new(NETLINK_NETFILTER)?;
        socket.bind_auto()?;
        socket.add_membership(NFNLGRP_NFTABLES as u32)?;
        socket.set_non_blocking(true)?;
        // In a user namespace this is refused, and notifications are only lost sooner.
        let _ = setsockopt(&socket, sockopt::RcvBufForce, &QUEUE_BYTES);
        Ok(Self(socket))
    }

    /// Reads all that has come. Says whether anyone but `own_port` may have removed something from a table of this name.
    pub fn concern(&self, table: &str, own_port: u32) -> bool {
        let mut is_concerned = false;
        let mut datagram = Vec::with_capacity(DATAGRAM_BYTES);
        loop {
            datagram.clear();
            match self.0.recv(&mut datagram, 0) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return is_concerned,
                // Notifications were lost. Those that are still queued come next.
                Err(error) if error.raw_os_error() == Some(nix::libc::ENOBUFS) => is_concerned = true,
                Err(_) => return true,
            }
            let mut rest = datagram.as_slice();
            while !is_concerned && let Ok(message) = NetlinkBuffer::new_checked(rest) {
                let table_name = || Some(text(&attribute(message.payload().get(4..)?, NFTA_TABLE)?));
                is_concerned = REMOVALS.contains(&message.message_type())
                    && message.port_number() != own_port
                    && table_name().is_some_and(|name| name == table);
                rest = rest.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}
