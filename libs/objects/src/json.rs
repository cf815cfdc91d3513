//! JSON whose shape is not known. What is absent, or of another type, reads as empty.

use serde_json::Value;

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The items of a list, to change. Anything else has none.
pub fn items_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// The text of a string. Anything else is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// To the apiserver a null field is an absent one, and so is a YAML key whose entries are commented out.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// `base` with the fields of `more`, merged at every depth. Unlike in a merge patch, a null is kept.
pub fn merged(mut base: Value, more: Value) -> Value {
    match more {
        Value::Object(fields) if base.is_object() => {
            for (name, value) in fields {
                base[&name] = merged(base[&name].take(), value);
            }
            base
        }
        more => more,
    }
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

/// The group and version of an object.
pub fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = text(&object["apiVersion"]);
    api_version.split_once('/').unwrap_or(("", api_version))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_merge_and_all_else_replaces() {
        let base = json!({"a": {"kept": 1, "list": [1], "gone": 1}, "b": 1});
        let mut both = merged(base, json!({"a": {"list": [{"c": null}, null], "gone": null}, "b": {"c": 2}}));
        assert_eq!(both, json!({"a": {"kept": 1, "list": [{"c": null}, null], "gone": null}, "b": {"c": 2}}));
        drop_nulls(&mut both);
        assert_eq!(both, json!({"a": {"kept": 1, "list": [{}, null]}, "b": {"c": 2}}));
    }
}
