//! An Event as the apiserver takes it.

use serde_json::json;

use super::queue::Write;
use crate::api::Request;
use crate::object::{Kind, format_micro_time, format_time};

const MAX_MESSAGE_BYTES: usize = 1024;
/// Leaves room for a dot and 16 hexadecimal digits.
const MAX_NAME_PREFIX: usize = 236;

pub(super) fn request(write: &Write) -> Request {
    let Write { event, count, .. } = write;
    let regarding = &event.regarding;
    let namespace = if regarding.namespace.is_empty() { "default" } else { &regarding.namespace };
    let prefix = &regarding.name[..regarding.name.floor_char_boundary(MAX_NAME_PREFIX)];
    let name = format!("{}.{:x}", prefix.trim_end_matches(['.', '-']), write.suffix);

    let mut body = json!({"message": shorten(&event.message)});
    if event.action.is_none() {
        body["count"] = json!(count);
        body["lastTimestamp"] = json!(format_time(write.last));
    } else if *count > 1 {
        body["series"] = json!({"count": count, "lastObservedTime": format_micro_time(write.last)});
    }
    if write.exists {
        return Request::merge_patch(Kind::EVENT.path(namespace, &name), &body);
    }

    body["metadata"] = json!({"name": name});
    body["involvedObject"] = json!({
        "apiVersion": regarding.kind.api_version,
        "kind": regarding.kind.name,
        "namespace": regarding.namespace,
        "name": regarding.name,
        "uid": regarding.uid,
    });
    body["type"] = json!(event.severity);
    body["reason"] = json!(event.reason);
    body["reportingComponent"] = json!(event.source);
    if let Some(action) = event.action {
        body["action"] = json!(action);
        body["eventTime"] = json!(format_micro_time(write.first));
        body["reportingInstance"] = json!(event.source);
    } else {
        body["source"] = json!({"component": event.source});
        body["firstTimestamp"] = json!(format_time(write.first));
    }
    Request::post(Kind::EVENT.collection(namespace), &body)
}

fn shorten(message: &str) -> String {
    const MARK: &str = " ...";
    if message.len() <= MAX_MESSAGE_BYTES {
        return message.to_owned();
    }
    [&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES - MARK.len())], MARK].concat()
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
