//! Applies a policy's JSON patch as the apiserver would.

use json_patch::{PatchErrorKind, PatchOperation};
use serde_json::Value;

use crate::cel::{Meter, Val};
use crate::json::{set_default, text};

/// A value is put no deeper than this, so that patches cannot nest an object without end.
const MAX_PATH_DEPTH: usize = 32;

/// False if a `test` does not hold, which is no error. Unless this gives true, `object` may be half patched.
pub(super) fn apply(object: &mut Value, patch: Value, meter: &Meter) -> Result<bool, String> {
    let Value::Array(operations) = patch else {
        return Err("the expression must give a list of JSONPatch".to_owned());
    };

    for mut operation in operations {
        let op = text(&operation["op"]).to_owned();
        let path = text(&operation["path"]).to_owned();
        let (parent, last) =
            path.rsplit_once('/').ok_or_else(|| format!("JSON Patch: invalid path {path:?}"))?;
        if path.matches('/').count() > MAX_PATH_DEPTH {
            return Err(format!("JSON Patch: a path may have {MAX_PATH_DEPTH} parts"));
        }
        set_default(&mut operation, &["value"], Value::Null);
        // The apiserver's library takes a missing field as null, and counts negative indexes from the end.
        match (object.pointer(parent), op.as_str()) {
            (Some(Value::Object(_)), "replace") => operation["op"] = "add".into(),
            (Some(Value::Object(_)), "test") if object.pointer(&path).is_none() => match operation["value"] {
                Value::Null => continue,
                _ => return Ok(false),
            },
            (Some(Value::Array(items)), _) if let Ok(back @ ..0) = last.parse::<i64>() => {
                operation["path"] =
                    format!("{parent}/{}", items.len() as i64 + i64::from(op == "add") + back).into();
            }
            _ => {}
        }
        if let Some(copied) = operation["from"].as_str().and_then(|from| object.pointer(from)) {
            Val::from(copied).to_json(meter).map_err(|cause| format!("JSON Patch: {cause}"))?;
        }
        let operation: PatchOperation =
            serde_json::from_value(operation).map_err(|cause| format!("JSON Patch: {cause}"))?;
        match json_patch::patch_unsafe(object, &[operation]) {
            Ok(()) => {}
            Err(error) if matches!(error.kind, PatchErrorKind::TestFailed) => return Ok(false),
            Err(_) => {
                return Err(format!(
                    "JSON Patch: {op} operation does not apply: doc is missing path: \"{path}\": missing value"
                ));
            }
        }
    }
    Ok(true)
}
