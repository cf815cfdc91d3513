//! An Event as the apiserver takes it.

use k8s_openapi::api::core::v1::{Event, EventSeries, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use podpath_objects::object::{Kind, Reference};
use serde_json::json;

use super::queue::Write;
use crate::api::Request;

const MAX_MESSAGE_BYTES: usize = 1024;
/// Leaves room for a dot and 16 hexadecimal digits.
const MAX_NAME_PREFIX: usize = 236;

pub(super) fn request(write: &Write) -> Request {
    let regarding = &write.event.regarding;
    let namespace = if regarding.namespace.is_empty() { "default" } else { &regarding.namespace };
    let prefix = &regarding.name[..regarding.name.floor_char_boundary(MAX_NAME_PREFIX)];
    let name = format!("{}.{:x}", prefix.trim_end_matches(['.', '-']), write.suffix);
    if write.exists {
        Request::merge_patch(Kind::EVENT.path(namespace, &name), &json!(latest_repeat(write)))
    } else {
        Request::create(Kind::EVENT.collection(namespace), &whole(write, name))
    }
}

/// The fields that a repeat changes.
fn latest_repeat(write: &Write) -> Event {
    let count = Some(write.count.try_into().unwrap_or(i32::MAX));
    let mut event = Event { message: Some(shorten(&write.event.message)), ..Event::default() };
    if write.event.action.is_none() {
        event.count = count;
        event.last_timestamp = Some(Time(write.last));
    } else if write.count > 1 {
        event.series = Some(EventSeries { count, last_observed_time: Some(MicroTime(write.last)) });
    }
    event
}

fn whole(write: &Write, name: String) -> Event {
    let source = Some(write.event.source.to_string());
    let mut event = latest_repeat(write);
    event.metadata.name = Some(name);
    event.involved_object = object_reference(&write.event.regarding);
    event.type_ = Some(format!("{:?}", write.event.severity));
    event.reason = Some(write.event.reason.to_owned());
    event.reporting_component = source.clone();
    if let Some(action) = write.event.action {
        event.action = Some(action.to_owned());
        event.event_time = Some(MicroTime(write.first));
        event.reporting_instance = source;
    } else {
        event.source = Some(EventSource { component: source, host: None });
        event.first_timestamp = Some(Time(write.first));
    }
    event
}

/// Cuts a message to the 1,024 bytes that an Event may have.
pub fn shorten(message: &str) -> String {
    const MARK: &str = " ...";
    if message.len() <= MAX_MESSAGE_BYTES {
        return message.to_owned();
    }
    [&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES - MARK.len())], MARK].concat()
}

pub fn object_reference(object: &Reference) -> ObjectReference {
    ObjectReference {
        api_version: Some(object.kind.api_version.to_owned()),
        kind: Some(object.kind.name.to_owned()),
        namespace: Some(object.namespace.to_string()),
        name: Some(object.name.to_string()),
        uid: Some(object.uid.to_string()),
        ..ObjectReference::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(shorten(&"a".repeat(1024)).len(), 1024);
        assert_eq!(shorten(&format!("a{}", "é".repeat(600))), format!("a{} ...", "é".repeat(509)));
    }
}
