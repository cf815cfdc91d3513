//! Reading a pod of which some part cannot be read, such as a value that a later Kubernetes adds.
//!
//! Such a pod still takes its room if it has a node, and is refused if it has none.

use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Pod, Requests, Shared, Spec, Unsupported};

/// More than any node has.
const ALL_POD_SLOTS: i64 = 1 << 32;

impl Pod {
    pub(super) fn without_unreadable_fields(json: &str) -> Option<Self> {
        let mut object: Value = serde_json::from_str(json).ok()?;
        let mut size_is_known = true;
        // Each round drops one of the few fields that are read, so there are few rounds.
        let mut pod: Self = loop {
            let error = match serde_path_to_error::deserialize(&object) {
                Ok(pod) => break pod,
                Err(error) => error,
            };
            let keys: Vec<_> = error.path().iter().filter_map(key).collect();
            let dropped = drop_field(&mut object, &keys)?;
            size_is_known &= !tells_size(dropped);
        };
        let mut spec = Spec::clone(&pod.spec);
        spec.unsupported.get_or_insert(Unsupported::Unreadable);
        if !size_is_known {
            let mut requests = Requests::clone(&spec.requests);
            requests.actual.pods = ALL_POD_SLOTS;
            spec.requests = Shared::new(requests);
        }
        pod.spec = Shared::new(spec);
        Some(pod)
    }
}

fn key(segment: &Segment) -> Option<&str> {
    match segment {
        Segment::Map { key } => Some(key),
        _ => None,
    }
}

/// Drops the field of the spec, the status or every container that `keys` lead into, and names it.
fn drop_field<'a>(pod: &mut Value, keys: &[&'a str]) -> Option<&'a str> {
    match *keys {
        ["spec", list @ ("containers" | "initContainers"), field, ..] => {
            for container in pod["spec"][list].as_array_mut()? {
                container.as_object_mut()?.remove(field);
            }
            Some(field)
        }
        [part @ ("spec" | "status"), field, ..] => {
            pod[part].as_object_mut()?.remove(field)?;
            Some(field)
        }
        _ => None,
    }
}

/// Without such a field, the pod counts as filling its node.
fn tells_size(field: &str) -> bool {
    let lower = field.to_ascii_lowercase();
    ["resource", "container", "overhead"].iter().any(|word| lower.contains(word))
}
