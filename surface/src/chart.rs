//! The chart's values.

use anyhow::Result;
use serde_json::Value;

pub(crate) fn values(yaml: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    add_keys(&serde_saphyr::from_str(yaml)?, "", &mut lines);
    Ok(lines)
}

fn add_keys(values: &Value, prefix: &str, lines: &mut Vec<String>) {
    for (key, value) in values.as_object().into_iter().flatten() {
        lines.push(format!("value {prefix}{key}"));
        add_keys(value, &format!("{prefix}{key}."), lines);
    }
}
