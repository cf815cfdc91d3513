//! Changing nftables over netlink. nft reads every table's chains first, kube-proxy's too, so its cost would grow with
//! the cluster. And the notes that a new nft leaves on a named set crash an older one.

use std::io::{Error, ErrorKind, Result};

use netlink_packet_core::{DefaultNla, NLM_F_APPEND, NLM_F_CREATE};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::libc::MSG_DONTWAIT;
use nix::sys::socket::{setsockopt, sockopt};

use super::netfilter::{name, nested, number, payload};
use super::{DATAGRAM_BYTES, Edit, Element, HEADER_BYTES, Rule, SetType, Table, packet};

// From linux/netfilter/nfnetlink.h and nf_tables.h.
const BATCH_BEGIN: u16 = 16;
const BATCH_END: u16 = 17;
const OF_NFTABLES: [u8; 4] = [0, 0, 0, 10];
const NEW_TABLE: u16 = 10 << 8;
pub(super) const DELETE_TABLE: u16 = 10 << 8 | 2;
const NEW_CHAIN: u16 = 10 << 8 | 3;
pub(super) const DELETE_CHAIN: u16 = 10 << 8 | 5;
const NEW_RULE: u16 = 10 << 8 | 6;
pub(super) const DELETE_RULES: u16 = 10 << 8 | 8;
const NEW_SET: u16 = 10 << 8 | 9;
pub(super) const DELETE_SET: u16 = 10 << 8 | 11;
const NEW_ELEMENTS: u16 = 10 << 8 | 12;
pub(super) const DELETE_ELEMENTS: u16 = 10 << 8 | 14;
const NEW_OBJECT: u16 = 10 << 8 | 18;
pub(super) const NFTA_TABLE: u16 = 1;
pub(super) const NFTA_CHAIN_NAME: u16 = 3;
pub(super) const NFTA_RULE_CHAIN: u16 = 2;
const NFTA_RULE_EXPRESSIONS: u16 = 4;
pub(super) const NFTA_SET_NAME: u16 = 2;
const NFTA_SET_ID: u16 = 10;
pub(super) const NFTA_SET_ELEMENTS: u16 = 3;
pub(super) const NFTA_OBJ_NAME: u16 = 2;
pub(super) const NFTA_OBJ_TYPE: u16 = 3;
pub(super) const NFTA_OBJ_DATA: u16 = 4;
pub(super) const NFT_OBJECT_COUNTER: u32 = 1;

/// An attribute holds at most 64 KiB.
const ELEMENTS_IN_A_MESSAGE: usize = 500;

/// Changes to one table. Packets see all of them or none. Adding what is there already is no error.
pub struct Batch<'a> {
    table: Table<'a>,
    messages: Vec<u8>,
}

impl<'a> Batch<'a> {
    pub fn new(table: Table<'a>) -> Self {
        Self { table, messages: Vec::new() }
    }

    pub fn add_table(&mut self) {
        self.push(NEW_TABLE, NLM_F_CREATE, []);
    }

    pub fn delete_table(&mut self) {
        self.push(DELETE_TABLE, 0, []);
    }

    pub fn add_counter(&mut self, counter: &str) {
        let kind = number(NFTA_OBJ_TYPE, NFT_OBJECT_COUNTER);
        self.push(NEW_OBJECT, NLM_F_CREATE, [name(NFTA_OBJ_NAME, counter), kind, nested(NFTA_OBJ_DATA, &[])]);
    }

    pub fn add_set(&mut self, set: &str, set_type: SetType) {
        // The kernel wants a number that is unique within the batch.
        let id = number(NFTA_SET_ID, self.messages.len() as u32);
        self.push(
            NEW_SET,
            NLM_F_CREATE,
            [name(NFTA_SET_NAME, set), id].into_iter().chain(set_type.attributes()),
        );
    }

    pub fn delete_set(&mut self, set: &str) {
        self.push(DELETE_SET, 0, [name(NFTA_SET_NAME, set)]);
    }

    pub fn add_chain(&mut self, chain: &str) {
        self.push(NEW_CHAIN, NLM_F_CREATE, [name(NFTA_CHAIN_NAME, chain)]);
    }

    /// Leaves the chain with just these rules.
    pub fn set_rules(&mut self, chain: &str, rules: &[Rule]) {
        self.push(DELETE_RULES, 0, [name(NFTA_RULE_CHAIN, chain)]);
        for rule in rules {
            let expressions = nested(NFTA_RULE_EXPRESSIONS, &rule.expressions());
            self.push(NEW_RULE, NLM_F_CREATE | NLM_F_APPEND, [name(NFTA_RULE_CHAIN, chain), expressions]);
        }
    }

    pub fn delete_chain(&mut self, chain: &str) {
        self.push(DELETE_CHAIN, 0, [name(NFTA_CHAIN_NAME, chain)]);
    }

    pub fn edit(&mut self, set: &str, edit: &Edit) {
        if edit.empties {
            self.push(DELETE_ELEMENTS, 0, [name(NFTA_SET_NAME, set)]);
        }
        for (kind, flags, elements) in
            [(DELETE_ELEMENTS, 0, &edit.removed), (NEW_ELEMENTS, NLM_F_CREATE, &edit.added)]
        {
            for chunk in elements.chunks(ELEMENTS_IN_A_MESSAGE) {
                let chunk: Vec<_> = chunk.iter().map(Element::attribute).collect();
                self.push(kind, flags, [name(NFTA_SET_NAME, set), nested(NFTA_SET_ELEMENTS, &chunk)]);
            }
        }
    }

    fn push(&mut self, kind: u16, flags: u16, attributes: impl IntoIterator<Item = DefaultNla>) {
        let attributes: Vec<_> = [name(NFTA_TABLE, self.table.name)].into_iter().chain(attributes).collect();
        self.messages.extend(packet(kind, flags, &payload(self.table.family as u8, &attributes)));
    }
}

/// It keeps its socket, since closing one waits for the kernel to free what was removed.
#[derive(Default)]
pub struct Writer {
    socket: Option<Socket>,
    port: u32,
}

impl Writer {
    /// The number by which the kernel's notifications name this writer.
    pub fn port(&self) -> u32 {
        self.port
    }

    pub fn commit(&mut self, Batch { messages, .. }: Batch) -> Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let batch =
            [packet(BATCH_BEGIN, 0, &OF_NFTABLES), messages, packet(BATCH_END, 0, &OF_NFTABLES)].concat();
        // After a failure the socket is dropped, with whatever further errors it holds.
        let socket = self.socket.take().map_or_else(|| self.open(), Ok)?;
        // In a user namespace this is refused, and only a large batch then fails.
        let _ = setsockopt(&socket, sockopt::SndBufForce, &(batch.len() + DATAGRAM_BYTES));
        socket.send(&batch, 0)?;
        // The kernel has done the work by now, and answers only with errors.
        let mut reply = Vec::with_capacity(DATAGRAM_BYTES);
        match socket.recv(&mut reply, MSG_DONTWAIT) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.socket = Some(socket);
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

    fn open(&mut self) -> Result<Socket> {
        let mut socket = Socket::new(NETLINK_NETFILTER)?;
        self.port = socket.bind_auto()?.port_number();
        Ok(socket)
    }
}
