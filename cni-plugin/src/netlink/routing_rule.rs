//! Rules that choose a routing table.

use std::io::Result;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage, RulePortRange};
use nix::errno::Errno;

use super::{CREATE, Message, Netlink, family, none_if, unless_present};

/// Just ahead of the main table's rule.
const PRIORITY: u32 = 32_700;

impl Netlink {
    /// Has packets from `source` to `ports` try `table` first, or no longer.
    pub fn set_routing_rule(
        &self,
        source: IpNet,
        ports: RangeInclusive<u16>,
        table: u8,
        is_wanted: bool,
    ) -> Result<()> {
        let mut message = RuleMessage::default();
        message.header.family = family(source.addr());
        message.header.src_len = source.prefix_len();
        message.header.table = table;
        message.header.action = RuleAction::ToTable;
        message.attributes = vec![
            RuleAttribute::Priority(PRIORITY),
            RuleAttribute::Source(source.addr()),
            RuleAttribute::DestinationPortRange(RulePortRange { start: *ports.start(), end: *ports.end() }),
        ];
        if is_wanted {
            unless_present(self.change(Message::NewRule(message), CREATE))
        } else {
            none_if(Errno::ENOENT, self.change(Message::DelRule(message), 0)).map(drop)
        }
    }
}
