//! The attributes of netfilter's messages.

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NlasIterator};

pub(super) fn attribute(attributes: &[u8], kind: u16) -> Option<Vec<u8>> {
    NlasIterator::new(attributes)
        .map_while(|it| it.ok())
        .find(|it| it.kind() == kind)
        .map(|it| it.value().to_vec())
}

pub(super) fn payload(family: u8, attributes: &[DefaultNla]) -> Vec<u8> {
    let mut payload = vec![0; 4 + attributes.buffer_len()];
    payload[0] = family;
    attributes.emit(&mut payload[4..]);
    payload
}

pub(super) fn name(kind: u16, name: &str) -> DefaultNla {
    DefaultNla::new(kind, [name.as_bytes(), &[0]].concat())
}

pub(super) fn number(kind: u16, number: u32) -> DefaultNla {
    DefaultNla::new(kind, number.to_be_bytes().into())
}

pub(super) fn nested(kind: u16, attributes: &[DefaultNla]) -> DefaultNla {
    let mut value = vec![0; attributes.buffer_len()];
    attributes.emit(&mut value);
    DefaultNla::new(kind | NLA_F_NESTED, value)
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}
