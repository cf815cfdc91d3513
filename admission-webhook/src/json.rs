//! Reading and changing JSON whose shape is not known.

use anyhow::{Result, anyhow, bail};
pub(crate) use podpath_kit::json::{drop_nulls, items, items_mut, text};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) static NULL: Value = Value::Null;

/// Sets the field at `path`, making its parents, unless it is set. Says whether it did.
pub(crate) fn set_default(object: &mut Value, path: &[&str], value: impl Into<Value>) -> bool {
    let mut place = object;
    for field in path {
        if !(place.is_object() || place.is_null()) {
            return false;
        }
        place = &mut place[field];
    }
    let unset = place.is_null();
    if unset {
        *place = value.into();
    }
    unset
}

/// Reads `value` as `T`, and names the field that is wrong or unknown.
pub(crate) fn read_strictly<T: DeserializeOwned>(value: &Value) -> Result<T> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| unknown = Some(path.to_string().replace(".?", ""));
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    match unknown {
        Some(field) => bail!("unknown field {field}"),
        None => read.map_err(|error| anyhow!("{error}")),
    }
}

/// A short name for `bytes`, the same in every process.
pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes.as_ref());
    hash.as_ref().iter().take(5).map(|byte| format!("{byte:02x}")).collect()
}
