//! The files' objects as the cluster would hold them: checked as kubectl checks them, and applied to what runs.

use std::collections::HashMap;

use anyhow::{Context, Result};
use podpath_client::api::{Client, Error, Request};
use podpath_objects::json::{drop_nulls, group_and_version, items, merged, text};
use podpath_objects::object::{Kind, is_name};
use podpath_schema::{Merging, Schemas, Shape, check_selectors};
use serde_json::{Value, json};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) fn title(object: &Value) -> String {
    format!("{} {:?}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

/// Refuses what kubectl would, and puts each object that names no namespace into `namespace`.
pub(super) async fn prepare(objects: &mut [Value], namespace: &str, client: &Client) -> Result<()> {
    let mut served = HashMap::new();
    for object in objects {
        check_selectors(object).with_context(|| title(object))?;
        drop_nulls(object);
        let mut checked = Shape::built_in(object).check(object);
        // Only the cluster knows its custom kinds, and the fields of a later version than ours.
        if checked.is_err() || Schemas::built_in().of(object).is_none() {
            let api_version = text(&object["apiVersion"]);
            if !served.contains_key(api_version) {
                served.insert(api_version.to_owned(), schemas_for(object, client).await);
            }
            if let Some(shape) = served[api_version].as_ref().and_then(|schemas| schemas.of(object)) {
                checked = shape.check(object);
            }
        }
        checked.with_context(|| title(object))?;
        if text(&object["metadata"]["namespace"]).is_empty() {
            *object = merged(object.take(), json!({"metadata": {"namespace": namespace}}));
        }
        // An export has one, and no file is a version of anything.
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
    }
    Ok(())
}

async fn schemas_for(object: &Value, client: &Client) -> Option<Schemas> {
    let path = match group_and_version(object) {
        ("", version) if is_name(version) => format!("api/{version}"),
        (group, version) if is_name(group) && is_name(version) => format!("apis/{group}/{version}"),
        _ => return None,
    };
    client.fetch(&Request::get(format!("/openapi/v3/{path}"))).await.ok()
}

/// Gives a workload the fields that its running namesake would keep.
pub(super) async fn apply_to_running(object: &mut Value, kind: Kind, client: &Client) -> Result<(), Error> {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
    if !is_name(name) {
        return Ok(());
    }
    let named = [("fieldSelector", &*format!("metadata.name={name}"))];
    if let Some(running) = client.list::<Value>(kind, namespace, &named).await?.pop() {
        keep_left_out(object, &running);
    }
    Ok(())
}

fn keep_left_out(object: &mut Value, running: &Value) {
    let metadata = &running["metadata"];
    let last: Value = serde_json::from_str(text(&metadata["annotations"][LAST_APPLIED])).unwrap_or_default();
    let mut kept = running["spec"].clone();
    // Helm and server-side apply take away what their last manifest had, and only they know what that was.
    let is_helms = metadata["annotations"]["meta.helm.sh/release-name"].is_string();
    if is_helms || items(&metadata["managedFields"]).any(|entry| entry["operation"] == "Apply") {
        kept = json!({"replicas": kept["replicas"], "parallelism": kept["parallelism"]});
        drop_nulls(&mut kept);
    }
    let Some(shape) = Shape::built_in(object).field("spec") else { return };
    object["spec"] = three_way(shape, object["spec"].take(), &last["spec"], kept);
}

/// As `kubectl apply` does: the running value stays where the new one is silent, unless the last one had set it.
fn three_way(shape: Shape, new: Value, last: &Value, running: Value) -> Value {
    match (new, running) {
        (Value::Object(mut fields), Value::Object(running)) => {
            for (name, running) in running {
                let kept = match (fields.remove(&name), shape.field(&name)) {
                    (Some(new), Some(shape)) => three_way(shape, new, &last[&name], running),
                    (Some(new), None) => new,
                    (None, _) if last[&name].is_null() => running,
                    (None, _) => continue,
                };
                fields.insert(name, kept);
            }
            fields.into()
        }
        (Value::Array(mut list), Value::Array(running)) => {
            let Merging::ByKeys([key, ..]) = shape.merging() else { return list.into() };
            for running in running {
                let last = items(last).find(|item| item[key] == running[key]);
                match list.iter_mut().find(|item| item[key] == running[key]) {
                    Some(new) => {
                        *new = three_way(shape.item(), new.take(), last.unwrap_or(&Value::Null), running)
                    }
                    None if last.is_none() => list.push(running),
                    None => {}
                }
            }
            list.into()
        }
        (new, _) => new,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_file_leaves_out_stays_unless_the_last_file_had_it() {
        let with = |spec: Value, container: Value| {
            let template = json!({"spec": {"containers": [merged(json!({"name": "a"}), container)]}});
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": merged(spec, json!({"template": template}))})
        };
        let bare = with(json!({}), json!({}));
        let whole = with(json!({"replicas": 6}), json!({"resources": {"limits": {"cpu": "1"}}}));
        for (annotations, expected) in [
            (json!({}), whole.clone()),
            (json!({LAST_APPLIED: bare.to_string()}), whole.clone()),
            (json!({LAST_APPLIED: whole.to_string()}), bare.clone()),
            (json!({"meta.helm.sh/release-name": "a"}), with(json!({"replicas": 6}), json!({}))),
        ] {
            let mut object = bare.clone();
            keep_left_out(
                &mut object,
                &merged(whole.clone(), json!({"metadata": {"annotations": annotations}})),
            );
            assert_eq!(object, expected, "{annotations}");
        }
    }
}
