//! The schemas that `check` has built in are the apiserver's.

use std::collections::BTreeMap;

use anyhow::Result;
use podpath_e2e::cluster::Cluster;
use serde_json::Value;

const BUILT_IN: &str = include_str!("../../../../libs/schema/src/built_in.json");

/// Keeps what a mutation needs.
fn trim(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(wrapped) = fields.remove("allOf") {
        fields.insert("$ref".into(), wrapped[0]["$ref"].clone());
    }
    if fields.contains_key("x-kubernetes-list-type") {
        fields.retain(|key, _| !key.starts_with("x-kubernetes-patch"));
    }
    fields.retain(|key, value| match key.as_str() {
        "$ref" | "type" | "properties" | "additionalProperties" | "items" => true,
        "default" => !value.is_object(),
        "x-kubernetes-unions" => false,
        _ => key.starts_with("x-kubernetes-"),
    });
    for (key, value) in fields {
        match key.as_str() {
            "$ref" => *value = value.as_str().unwrap().rsplit('/').next().into(),
            "properties" => value.as_object_mut().unwrap().values_mut().for_each(trim),
            "items" | "additionalProperties" => trim(value),
            _ => {}
        }
    }
}

/// The cluster must have no CRD yet.
pub(crate) async fn assert_current(cluster: &Cluster) -> Result<()> {
    let mut schemas = BTreeMap::new();
    for path in cluster.get("/openapi/v3").await?["paths"].as_object().unwrap().keys() {
        if path == "api/v1" || path.starts_with("apis/") && path.matches('/').count() == 2 {
            let mut document = cluster.get(&format!("/openapi/v3/{path}")).await?;
            schemas.extend(std::mem::take(document["components"]["schemas"].as_object_mut().unwrap()));
        }
    }
    // These have every group's name, and no policy sees them.
    schemas.retain(|name, _| !name.ends_with(".DeleteOptions") && !name.ends_with(".WatchEvent"));
    schemas.retain(|name, schema| {
        !name.ends_with("List") || schema.get("x-kubernetes-group-version-kind").is_none()
    });
    schemas.values_mut().for_each(trim);
    let lines: Vec<_> = schemas.iter().map(|(name, schema)| format!("{name:?}:{schema}")).collect();
    let served = format!("{{\"components\":{{\"schemas\":{{\n{}\n}}}}}}\n", lines.join(",\n"));
    if served != BUILT_IN {
        let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/built_in.json");
        std::fs::write(file, served)?;
        panic!("the apiserver's schemas differ from libs/schema/src/built_in.json; they are in {file}");
    }
    Ok(())
}
