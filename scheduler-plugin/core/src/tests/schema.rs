//! Every field of the newest Kubernetes that k8s-openapi knows, in the objects that decisions are made from,
//! must have its place in `fields.txt`. A release that adds one then fails here.
//!
//! The crate builds one version at a time, so the newest is read from its source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const ROOTS: [&str; 14] = [
    "api::core::v1::Pod",
    "api::core::v1::Node",
    "api::core::v1::PersistentVolume",
    "api::core::v1::PersistentVolumeClaim",
    "api::storage::v1::StorageClass",
    "api::storage::v1::CSIDriver",
    "api::storage::v1::CSINode",
    "api::storage::v1::CSIStorageCapacity",
    "api::storage::v1::VolumeAttachment",
    "api::resource::v1::DeviceClass",
    "api::resource::v1::ResourceSlice",
    "api::resource::v1::ResourceClaim",
    "api::resource::v1::DeviceTaintRule",
    "api::scheduling::v1beta1::PodGroup",
];

fn newest_version() -> PathBuf {
    let arguments =
        ["metadata", "--locked", "--offline", "--format-version=1", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|package| package["name"] == "k8s-openapi").unwrap();
    let latest = package["features"]["latest"][0].as_str().unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src").join(latest)
}

/// Each field's name in JSON, with the type that it holds, if that is one of the crate's own.
fn fields_of(version: &Path, path: &str) -> Vec<(String, Option<String>)> {
    let (module, name) = path.rsplit_once("::").unwrap();
    let files =
        fs::read_dir(version.join(module.replace("::", "/"))).unwrap().map(|file| file.unwrap().path());
    let mut files = files.filter(|file| file.is_file());
    let is_its_file =
        |file: &PathBuf| file.file_stem().unwrap().to_str().unwrap().replace('_', "") == name.to_lowercase();
    let source = fs::read_to_string(files.find(is_its_file).unwrap()).unwrap();
    let declared = source.lines().filter_map(|line| line.strip_prefix("    pub ")?.split_once(": "));
    let field = |(field, held): (&str, &str)| {
        let key = format!("\" => Field::Key_{field},");
        let json = source.lines().find_map(|line| line.strip_suffix(&key)).unwrap();
        let held = held.split_once("crate::").map(|(_, held)| held.trim_end_matches(['>', ',']).to_owned());
        (json.trim().trim_start_matches('"').to_owned(), held)
    };
    declared.map(field).collect()
}

/// What is done with each `Type.field`.
fn listed() -> BTreeMap<String, &'static str> {
    let mut listed = BTreeMap::new();
    for line in include_str!("fields.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap();
        let treatment = words.next().unwrap();
        assert!(["read:", "refused:", "ignored:"].contains(&treatment), "{line}");
        for field in words {
            assert!(
                listed.insert(format!("{name}.{field}"), treatment).is_none(),
                "{name}.{field} is there twice"
            );
        }
    }
    listed
}

#[test]
fn every_field_is_read_refused_or_known_to_have_no_bearing() {
    let version = newest_version();
    let mut listed = listed();
    let mut unlisted = Vec::new();
    let mut waiting = Vec::from(ROOTS.map(str::to_owned));
    let mut seen = BTreeSet::new();
    while let Some(path) = waiting.pop() {
        if !seen.insert(path.clone()) {
            continue;
        }
        let name = path.rsplit("::").next().unwrap();
        for (field, held) in fields_of(&version, &path) {
            match listed.remove(&format!("{name}.{field}")) {
                Some("read:") => waiting.extend(held),
                Some(_) => {}
                None => unlisted.push(format!("{name}.{field}")),
            }
        }
    }
    assert!(unlisted.is_empty(), "{} has fields that fields.txt lacks: {unlisted:#?}", version.display());
    assert!(listed.is_empty(), "fields.txt has fields that are not reached: {listed:#?}");
}
