//! The apiserver's replies in protobuf, as JSON that has only the chosen fields of each object.

use podpath_objects::protobuf::Fields;
use podpath_objects::protobuf::Shape::{List, Message, Number, Text};
use prost::encoding::{decode_key, decode_varint};

use crate::Error;
use crate::json::{find, next, write_members, write_name, write_value};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// Begins each object. An envelope follows, with the object's type as field 1 and the object as field 2.
pub const MAGIC: &[u8] = b"k8s\0";

const TYPE: Fields = &[(1, "apiVersion", Text), (2, "kind", Text)];
const LIST: Fields = &[(1, "metadata", Message(&[(2, "resourceVersion", Text), (3, "continue", Text)]))];
const CAUSE: Fields = &[(1, "reason", Text), (2, "message", Text), (3, "field", Text)];
const DETAILS: Fields =
    &[(1, "name", Text), (2, "group", Text), (3, "kind", Text), (4, "causes", List(&Message(CAUSE)))];
const STATUS: Fields = &[
    (2, "status", Text),
    (3, "message", Text),
    (4, "reason", Text),
    (5, "details", Message(DETAILS)),
    (6, "code", Number),
];

pub fn is_protobuf(reply: &[u8]) -> bool {
    reply.starts_with(MAGIC)
}

/// Writes all but the closing brace, and hands back the object's message.
fn begin_object<'a>(json: &mut Vec<u8>, object: &'a [u8], fields: Fields) -> Result<&'a [u8], Error> {
    let envelope = object.strip_prefix(MAGIC).ok_or(Error::Malformed)?;
    let message = find(envelope, 2)?.bytes;
    json.push(b'{');
    write_members(json, find(envelope, 1)?.bytes, TYPE)?;
    write_members(json, message, fields)?;
    Ok(message)
}

pub fn status(reply: &[u8]) -> Result<Vec<u8>, Error> {
    let mut json = Vec::new();
    begin_object(&mut json, reply, STATUS)?;
    json.push(b'}');
    Ok(json)
}

pub fn list(reply: &[u8], fields: Fields) -> Result<Vec<u8>, Error> {
    let mut json = Vec::new();
    let mut rest = begin_object(&mut json, reply, LIST)?;
    write_name(&mut json, "items");
    json.push(b'[');
    while !rest.is_empty() {
        if let (2, item) = next(&mut rest)? {
            if json.last() != Some(&b'[') {
                json.push(b',');
            }
            write_value(&mut json, item, Message(fields))?;
        }
    }
    json.extend_from_slice(b"]}");
    Ok(json)
}

/// A list without its items, from its first bytes.
pub fn list_head(head: &[u8]) -> Result<Vec<u8>, Error> {
    let mut rest = head.strip_prefix(MAGIC).ok_or(Error::Malformed)?;
    // Past the type, and past the key and the length of the list, whose first field is its metadata.
    next(&mut rest)?;
    decode_key(&mut rest)?;
    decode_varint(&mut rest)?;
    let list = rest;
    next(&mut rest)?;
    let mut json = vec![b'{'];
    write_members(&mut json, &list[..list.len() - rest.len()], LIST)?;
    json.push(b'}');
    Ok(json)
}

/// Appends the line for one frame of a watch.
pub fn write_event(json: &mut Vec<u8>, frame: &[u8], fields: Fields) -> Result<(), Error> {
    let is_error = find(frame, 1)?.bytes == b"ERROR";
    json.push(b'{');
    write_members(json, frame, &[(1, "type", Text)])?;
    write_name(json, "object");
    begin_object(json, find(find(frame, 2)?.bytes, 1)?.bytes, if is_error { STATUS } else { fields })?;
    json.extend_from_slice(b"}}\n");
    Ok(())
}
