//! Applies a policy's JSON patch as the apiserver would.

use std::collections::HashSet;

use json_patch::{PatchErrorKind, PatchOperation};
use podpath_cel::{Meter, Val};
use serde_json::Value;

use crate::json::{items, set_default, text};
use crate::schema::{Fault, Problem, Shape};

/// A value is put no deeper than this, so that patches cannot nest an object without end.
const MAX_PATH_DEPTH: usize = 128;

/// False if a `test` does not hold, which is no error. Unless this gives true, `object` may be half patched.
pub(super) fn apply(object: &mut Value, patch: Value, meter: &Meter) -> Result<bool, String> {
    let Value::Array(operations) = patch else {
        return Err("the expression must give a list of JSONPatch".to_owned());
    };
    for operation in operations {
        if !apply_one(object, operation, meter).map_err(|cause| format!("JSON Patch: {cause}"))? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn apply_one(object: &mut Value, mut operation: Value, meter: &Meter) -> Result<bool, String> {
    let op = text(&operation["op"]).to_owned();
    let written = text(&operation["path"]).to_owned();
    if written.matches('/').count() > MAX_PATH_DEPTH {
        return Err(format!("a path may have {MAX_PATH_DEPTH} parts"));
    }
    let path = from_the_front(object, &written, matches!(&*op, "add" | "copy" | "move"));
    set_default(&mut operation, &["value"], Value::Null);
    // The apiserver's library takes a missing field as null.
    let is_field = |path: &str| {
        path.rsplit_once('/').and_then(|(parent, _)| object.pointer(parent)).is_some_and(Value::is_object)
    };
    match &*op {
        "replace" if is_field(&path) => operation["op"] = "add".into(),
        "test" if is_field(&path) && object.pointer(&path).is_none() => {
            return Ok(operation["value"].is_null());
        }
        "copy" | "move" => {
            let from = from_the_front(object, text(&operation["from"]), false);
            match object.pointer(&from) {
                Some(taken) => drop(Val::from(taken).to_json(meter).map_err(|cause| cause.to_string())?),
                None if op == "copy" && is_field(&from) => {
                    operation["op"] = "add".into();
                    operation["value"] = Value::Null;
                }
                None => {}
            }
            operation["from"] = from.into();
        }
        _ => {}
    }
    operation["path"] = path.into();
    let operation: PatchOperation = serde_json::from_value(operation).map_err(|cause| cause.to_string())?;
    match json_patch::patch_unsafe(object, &[operation]) {
        Ok(()) if object.is_object() => Ok(true),
        Ok(()) => Err("what is left is no object".to_owned()),
        Err(error) if matches!(error.kind, PatchErrorKind::TestFailed) => Ok(false),
        Err(_) => {
            Err(format!("{op} operation does not apply: doc is missing path: \"{written}\": missing value"))
        }
    }
}

/// The apiserver counts a negative index from the end of its list.
fn from_the_front(object: &Value, path: &str, inserts: bool) -> String {
    if !path.contains("/-") || !path.starts_with('/') {
        return path.to_owned();
    }
    let mut resolved = String::new();
    let mut parts = path.split('/').skip(1).take(MAX_PATH_DEPTH + 1).peekable();
    while let Some(part) = parts.next() {
        let past_the_end = i64::from(inserts && parts.peek().is_none());
        resolved = match (object.pointer(&resolved), part.parse::<i64>()) {
            (Some(Value::Array(items)), Ok(back @ ..0)) => {
                format!("{resolved}/{}", items.len() as i64 + past_the_end + back)
            }
            _ => format!("{resolved}/{part}"),
        };
    }
    resolved
}

/// The parts of an object that a patch writes to. Each ends before the first list, whose items may yet move.
pub(super) fn targets(patch: &Value) -> Vec<Vec<String>> {
    let fields = |operation: &Value| {
        let parts = text(&operation["path"]).split('/').skip(1);
        let parts = parts.take_while(|part| *part != "-" && part.parse::<i64>().is_err());
        parts.map(|part| part.replace("~1", "/").replace("~0", "~")).collect()
    };
    let mut targets: Vec<Vec<String>> = items(patch).map(fields).collect();
    targets.sort();
    targets.dedup_by(|later, earlier| later.starts_with(earlier));
    targets
}

/// The apiserver reads a patched object of a built-in kind strictly. What `before` had already is not the patch's fault.
pub(super) fn check_result(
    before: &Value,
    after: &Value,
    targets: &[Vec<String>],
    shape: Shape,
) -> Result<(), String> {
    let mut faults: Vec<_> = targets.iter().flat_map(|fields| shape.faults_below(after, fields)).collect();
    if faults.is_empty() {
        return Ok(());
    }
    // An item may have moved.
    let without_indexes = |fault: &Fault| fault.path.replace(|letter: char| letter.is_ascii_digit(), "");
    let known: HashSet<_> = shape.faults(before).iter().map(without_indexes).collect();
    faults.retain(|fault| !known.contains(&without_indexes(fault)));
    let word = |Fault { path, problem }: &Fault| match problem {
        Problem::UnknownField => format!("unknown field {:?}", path.trim_start_matches('.')),
        Problem::Expected(expected) => format!("{}: expected {expected}", path.trim_start_matches('.')),
    };
    let faults: Vec<_> = faults.iter().map(word).collect();
    if faults.is_empty() { Ok(()) } else { Err(format!("strict decoding error: {}", faults.join(", "))) }
}

/// Whether the patch could tell that an object's `managedFields` were left out.
pub(super) fn reaches_managed_fields(patch: &Value) -> bool {
    let paths = items(patch).flat_map(|operation| [operation.get("path"), operation.get("from")]);
    let mut paths = paths.flatten().map(text);
    paths.any(|path| ["", "/metadata"].contains(&path) || path.starts_with("/metadata/managedFields"))
}
