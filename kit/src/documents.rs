//! YAML and JSON files as people save them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The file's content, unless it is larger than `limit_mib`.
pub fn read(path: &Path, limit_mib: u64) -> Result<Vec<u8>> {
    read_from(std::fs::File::open(path)?, limit_mib)
}

pub fn read_from(source: impl Read, limit_mib: u64) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let length = source.take((limit_mib << 20) + 1).read_to_end(&mut content)?;
    ensure!(length as u64 <= limit_mib << 20, "it is larger than {limit_mib} MiB");
    Ok(content)
}

/// The documents that are not empty. A key with nothing after it, as when its entries are commented out, is dropped.
pub fn parse(content: &[u8]) -> Result<Vec<Value>> {
    let text = str::from_utf8(content).context("it is not UTF-8")?;
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(text.trim_start_matches('\u{feff}'))?;
    documents.retain(|document| !document.is_null());
    documents.iter_mut().for_each(drop_nulls);
    Ok(documents)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
