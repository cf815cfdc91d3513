//! Kubernetes objects and settings from files and folders, in YAML or JSON, as people and tools write them.

mod parse;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use podpath_objects::json::{drop_nulls, text};
use podpath_objects::text::decode;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

pub use self::parse::Invalid;

/// For a file of manifests, and for a program's own settings.
pub const MANIFESTS_MIB: u64 = 32;
/// The largest settings file that is read.
pub const SETTINGS_MIB: u64 = 1;
const MAX_FOLDER_DEPTH: usize = 32;

/// The `.yaml`, `.yml` and `.json` files under `path`, in order; or `path` itself, if it is no folder.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    fn collect(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
        ensure!(depth < MAX_FOLDER_DEPTH, "{}: folders are nested too deeply", folder.display());
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.with_context(|| folder.display().to_string())?;
        // Editors' scratch files, .git, and the folders behind a mounted ConfigMap.
        paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
        paths.sort();
        for path in paths {
            if path.is_dir() {
                collect(&path, depth + 1, found)?;
            } else if is_manifest(&path) {
                found.push(path);
            }
        }
        Ok(())
    }
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    collect(path, 0, &mut found).map(|()| found)
}

/// Whether a file in a folder is read, by its name.
pub fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The file's content, unless it is larger than `limit_mib`.
pub fn read(path: &Path, limit_mib: u64) -> Result<Vec<u8>> {
    read_from(std::fs::File::open(path)?, limit_mib)
}

/// Reads all of `source`, and refuses more than the limit.
fn read_from(source: impl Read, limit_mib: u64) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let length = source.take((limit_mib << 20) + 1).read_to_end(&mut content)?;
    ensure!(length as u64 <= limit_mib << 20, "it is larger than {limit_mib} MiB");
    Ok(content)
}

/// The objects in the file at `path`, or on standard input if that is `-`.
pub fn objects_in(path: &Path) -> Result<Vec<Value>> {
    objects(&if path == "-" {
        read_from(std::io::stdin(), MANIFESTS_MIB)
    } else {
        read(path, MANIFESTS_MIB)
    }?)
}

/// The objects in a file. Empty documents are skipped, and Lists are opened.
pub fn objects(bytes: &[u8]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (index, document) in documents(bytes)?.into_iter().enumerate() {
        open(document, &mut objects).with_context(|| format!("document {}", index + 1))?;
    }
    Ok(objects)
}

/// The documents that are not empty, of any shape, after [`drop_nulls`]. A repeated YAML key is refused.
pub fn settings(bytes: &[u8]) -> Result<Vec<Value>> {
    let mut documents = parse::yaml(&decode(bytes), DuplicateKeyPolicy::Error)?;
    documents.retain(|document| !document.is_null());
    documents.iter_mut().for_each(drop_nulls);
    Ok(documents)
}

/// Every document, as kubectl reads it. Of a key that is repeated, the last value counts.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Invalid> {
    let source = decode(bytes);
    if is_json(&source) {
        parse::json(&source)
    } else {
        parse::yaml(&source, DuplicateKeyPolicy::PassThrough)
    }
}

/// JSON is never read as YAML, in which a `//` comment would swallow the key after it.
fn is_json(source: &str) -> bool {
    let Some(inside) = source.trim_start().strip_prefix(['{', '[']) else { return false };
    !inside.trim_start().starts_with(char::is_alphabetic) && !inside.contains("\n---")
}

fn open(mut document: Value, objects: &mut Vec<Value>) -> Result<()> {
    match document {
        Value::Null => {}
        Value::Array(items) => items.into_iter().try_for_each(|item| open(item, objects))?,
        Value::Object(ref fields) if fields.is_empty() => {}
        Value::Object(_) if text(&document["kind"]).ends_with("List") && document.get("items").is_some() => {
            let mut items = document["items"].take();
            // The items of a PodList, as the apiserver writes it, do not say what they are.
            let kind = text(&document["kind"]).strip_suffix("List").unwrap_or_default();
            let untyped = items.as_array_mut().into_iter().flatten().filter(|_| !kind.is_empty());
            for item in untyped.filter_map(Value::as_object_mut) {
                item.entry("kind").or_insert(kind.into());
                item.entry("apiVersion").or_insert(document["apiVersion"].clone());
            }
            open(items, objects)?;
        }
        Value::Object(_) => {
            for field in ["apiVersion", "kind"] {
                ensure!(!text(&document[field]).is_empty(), "not a Kubernetes object: it has no {field}");
            }
            objects.push(document);
        }
        _ => bail!("not a Kubernetes object"),
    }
    Ok(())
}
