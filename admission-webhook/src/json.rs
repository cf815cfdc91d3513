//! Reading and changing JSON whose shape is not known.

use anyhow::{Result, anyhow, bail};
pub(crate) use podpath_objects::json::{drop_nulls, items, items_mut, set_default, text};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) static NULL: Value = Value::Null;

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
