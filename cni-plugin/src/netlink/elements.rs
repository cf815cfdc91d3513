//! Changing the elements of nftables sets. nft reads every table's chains first, kube-proxy's too, so its cost would
//! grow with the cluster.

use std::io::{Error, ErrorKind, Result};

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NLM_F_CREATE};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::libc::MSG_DONTWAIT;
use nix::sys::socket::{setsockopt, sockopt};

use super::netfilter::payload;
use super::nftables::name;
use super::{DATAGRAM_BYTES, HEADER_BYTES, Table, packet};

// From linux/netfilter/nfnetlink.h and nf_tables.h.
const BATCH_BEGIN: u16 = 16;
const BATCH_END: u16 = 17;
const OF_NFTABLES: [u8; 4] = [0, 0, 0, 10];
const NFT_NEW_ELEMENTS: u16 = 10 << 8 | 12;
const NFT_DELETE_ELEMENTS: u16 = 10 << 8 | 14;
const NFTA_LIST_TABLE: u16 = 1;
const NFTA_LIST_SET: u16 = 2;
const NFTA_LIST_ELEMENTS: u16 = 3;
const NFTA_LIST_ELEM: u16 = 1;
const NFTA_ELEM_KEY: u16 = 1;
const NFTA_ELEM_DATA: u16 = 2;
const NFTA_DATA_VALUE: u16 = 1;
const NFTA_DATA_VERDICT: u16 = 2;
const NFTA_VERDICT_CODE: u16 = 1;
const NFTA_VERDICT_CHAIN: u16 = 2;
const NFT_JUMP: i32 = -3;

/// An attribute holds at most 64 KiB.
const ELEMENTS_IN_A_MESSAGE: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Element {
    /// Each part of a concatenation is padded to four bytes.
    pub key: Vec<u8>,
    /// In a verdict map, the chain to jump to.
    pub jump: Option<String>,
}

impl Element {
    fn attribute(&self) -> DefaultNla {
        let mut parts = vec![nested(NFTA_ELEM_KEY, &[DefaultNla::new(NFTA_DATA_VALUE, self.key.clone())])];
        if let Some(chain) = &self.jump {
            let code = DefaultNla::new(NFTA_VERDICT_CODE, NFT_JUMP.to_be_bytes().into());
            let verdict = nested(NFTA_DATA_VERDICT, &[code, name(NFTA_VERDICT_CHAIN, chain)]);
            parts.push(nested(NFTA_ELEM_DATA, &[verdict]));
        }
        nested(NFTA_LIST_ELEM, &parts)
    }
}

/// What is done to one set, in this order.
#[derive(Debug, Default, PartialEq)]
pub struct Edit<'a> {
    pub set: &'a str,
    pub empties: bool,
    pub removed: Vec<Element>,
    pub added: Vec<Element>,
}

/// It keeps its socket, since closing one waits for the kernel to free what was removed.
#[derive(Default)]
pub struct ElementWriter(Option<Socket>);

impl ElementWriter {
    /// Packets see all of the edits or none.
    pub fn commit(&mut self, table: Table, edits: &[Edit]) -> Result<()> {
        let messages: Vec<u8> = edits.iter().flat_map(|edit| messages(table, edit)).collect();
        if messages.is_empty() {
            return Ok(());
        }
        let batch =
            [packet(BATCH_BEGIN, 0, &OF_NFTABLES), messages, packet(BATCH_END, 0, &OF_NFTABLES)].concat();
        // After a failure the socket is dropped, with whatever further errors it holds.
        let socket = self.0.take().map_or_else(|| Socket::new(NETLINK_NETFILTER), Ok)?;
        // In a user namespace this is refused, and only a large batch then fails.
        let _ = setsockopt(&socket, sockopt::SndBufForce, &(batch.len() + DATAGRAM_BYTES));
        socket.send(&batch, 0)?;
        // The kernel has done the work by now, and answers only with errors.
        let mut reply = Vec::with_capacity(DATAGRAM_BYTES);
        match socket.recv(&mut reply, MSG_DONTWAIT) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.0 = Some(socket);
                Ok(())
            }
            Err(error) => Err(error),
            Ok(_) => {
                let code =
                    reply.get(HEADER_BYTES..).and_then(<[u8]>::first_chunk).ok_or(ErrorKind::InvalidData)?;
                Err(Error::from_raw_os_error(-i32::from_ne_bytes(*code)))
            }
        }
    }
}

fn nested(kind: u16, attributes: &[DefaultNla]) -> DefaultNla {
    let mut value = vec![0; attributes.buffer_len()];
    attributes.emit(&mut value);
    DefaultNla::new(kind | NLA_F_NESTED, value)
}

fn messages(table: Table, edit: &Edit) -> Vec<u8> {
    let message = |kind, flags, elements: &[Element]| {
        let mut attributes = vec![name(NFTA_LIST_TABLE, table.name), name(NFTA_LIST_SET, edit.set)];
        if !elements.is_empty() {
            let elements: Vec<_> = elements.iter().map(Element::attribute).collect();
            attributes.push(nested(NFTA_LIST_ELEMENTS, &elements));
        }
        packet(kind, flags, &payload(table.family as u8, &attributes))
    };
    let mut messages = Vec::new();
    if edit.empties {
        messages.extend(message(NFT_DELETE_ELEMENTS, 0, &[]));
    }
    for removed in edit.removed.chunks(ELEMENTS_IN_A_MESSAGE) {
        messages.extend(message(NFT_DELETE_ELEMENTS, 0, removed));
    }
    for added in edit.added.chunks(ELEMENTS_IN_A_MESSAGE) {
        messages.extend(message(NFT_NEW_ELEMENTS, NLM_F_CREATE, added));
    }
    messages
}
