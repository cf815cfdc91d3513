//! Reading and changing JSON whose shape is not known.

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub static NULL: Value = Value::Null;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn items_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Sets the field at `path`, making its parents, unless it is set. Says whether it did.
pub fn set_default(object: &mut Value, path: &[&str], value: impl Into<Value>) -> bool {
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

/// To the apiserver, a null field is an absent one.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        _ => {}
    }
}

/// Reads `value` as `T`, and names the field that is wrong or unknown.
pub fn read_strictly<T: DeserializeOwned>(value: &Value) -> Result<T> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| unknown = Some(path.to_string().replace(".?", ""));
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    match unknown {
        Some(field) => bail!("unknown field {field}"),
        None => read.map_err(|error| anyhow!("{error}")),
    }
}

/// A short name for `bytes`, the same in every process.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes.as_ref());
    hash.as_ref().iter().take(5).map(|byte| format!("{byte:02x}")).collect()
}
