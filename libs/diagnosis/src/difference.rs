//! The fields in which two pod specs differ.

use std::collections::BTreeMap;

use podpath_objects::json::{items, text};
use serde_json::Value;

use super::words::shown_value;

const MAX_FIELDS: usize = 8;

/// Each value by its path, such as `containers[main].image`.
pub(crate) type Fields = BTreeMap<String, String>;

pub(crate) fn fields(spec: &Value) -> Fields {
    let mut fields = Fields::new();
    flatten(String::new(), spec, &mut fields);
    fields
}

fn flatten(path: String, value: &Value, fields: &mut Fields) {
    match value {
        Value::Object(members) => {
            let is_keyed = path.ends_with(']');
            for (key, member) in
                members.iter().filter(|(key, _)| !is_keyed || *key != "name" || members.len() == 1)
            {
                flatten(if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, member, fields);
            }
        }
        Value::Array(list) if list.iter().all(Value::is_object) => {
            for (position, item) in items(value).enumerate() {
                let key = item["name"].as_str().map_or_else(|| position.to_string(), String::from);
                flatten(format!("{path}[{key}]"), item, fields);
            }
        }
        Value::Null => {}
        Value::String(_) => _ = fields.insert(path, text(value).to_owned()),
        _ => _ = fields.insert(path, value.to_string()),
    }
}

/// A line for each field that differs. A container, a volume or a variable that only one side has gets one line.
pub(crate) fn between(old: &Fields, new: &Fields) -> Vec<String> {
    let mut paths: Vec<_> =
        old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect();
    paths.sort();
    let has = |fields: &Fields, item: &str| fields.keys().any(|path| path.starts_with(item));
    let line = |path: &&String| {
        let items = path.match_indices(']').map(|(end, _)| &path[..=end]);
        // An item with no name says nothing without its fields.
        let mut named = items.filter(|item| {
            item.trim_end_matches(']').rsplit('[').next().is_none_or(|key| key.parse::<u8>().is_err())
        });
        let whole =
            named.find(|item| has(old, item) != has(new, item)).filter(|_| !path.ends_with("].value"));
        match (whole, old.get(*path).map(|it| shown(path, it)), new.get(*path).map(|it| shown(path, it))) {
            (Some(item), None, _) => format!("{item}: added"),
            (Some(item), ..) => format!("{item}: removed"),
            (None, Some(old), Some(new)) => format!("{path}: {old} → {new}"),
            (None, Some(old), None) => format!("{path}: {old}, removed"),
            (None, None, new) => format!("{path}: {}, added", new.unwrap_or_default()),
        }
    };
    let mut lines: Vec<_> = paths.iter().map(line).collect();
    lines.dedup();
    if lines.len() > MAX_FIELDS {
        let more = lines.drain(MAX_FIELDS..).count();
        lines.push(format!("and {more} more"));
    }
    lines
}

/// A variable or a command line may hold a password. Other fields only name where one is.
fn shown(path: &str, value: &str) -> String {
    match path.rsplit_once('.') {
        Some((holder, "value")) => shown_value(holder.rsplit('[').next().unwrap_or_default(), value),
        Some((_, "command" | "args")) => shown_value("", value),
        _ => super::words::clipped(value, 120),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_are_named_and_passwords_are_not_shown() {
        let spec = |image, password, url| {
            let env = json!([{"name": "DB_PASSWORD", "value": password}, {"name": "URL", "value": url}]);
            json!({"containers": [{"name": "main", "image": image, "env": env, "args": ["--token", password]}]})
        };
        let old = spec("app:1", "one", "pg://me:one@db");
        let mut new = spec("app:2", "two", "pg://me:two@bd");
        new["volumes"] = json!([{"name": "data", "secret": {"secretName": "a", "defaultMode": 420}}]);
        let expected = [
            "containers[main].args: (hidden) → (hidden)",
            "containers[main].env[DB_PASSWORD].value: (hidden) → (hidden)",
            "containers[main].env[URL].value: pg://db → pg://bd",
            "containers[main].image: app:1 → app:2",
            "volumes[data]: added",
        ];
        assert_eq!(between(&fields(&old), &fields(&new)), expected);
        assert_eq!(between(&fields(&old), &fields(&old)), [""; 0]);
    }
}
