//! An object as the apiserver has read it, before any admission: with its defaults, and with each empty field left
//! out or filled in as its Go type does.

mod others;
mod pods;
mod workloads;

use std::collections::HashSet;

use podpath_objects::json::drop_nulls;
use serde_json::{Value, json};

use crate::fields::Fields;
use crate::openapi::Type;
use crate::{INT_OR_STRING, QUANTITY, Shape, quantity};

/// Completes an object of a built-in kind. Of any other kind, it completes only the metadata.
pub fn apply(object: &mut Value) {
    drop_nulls(object);
    let shape = Shape::built_in(object);
    drop_zeroes(shape, object);
    complete(shape, object);
    // Only the object's own owners are made distinct, and not those of a template in it.
    if let Some(Value::Array(owners)) = object.pointer_mut("/metadata/ownerReferences") {
        let mut seen = HashSet::new();
        owners.retain(|owner| seen.insert(owner.to_string()));
    }
}

/// Gives a custom object the defaults of its CustomResourceDefinition.
pub fn apply_custom(shape: Shape, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| apply_custom(shape.item(), item)),
        Value::Object(fields) => {
            for (name, field) in &shape.schema.properties {
                if let Some(default) = field.default.as_ref().filter(|_| name != "metadata") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields.iter_mut().filter(|(name, _)| *name != "metadata") {
                shape.field(name).into_iter().for_each(|shape| apply_custom(shape, field));
            }
        }
        _ => {}
    }
}

/// Afterwards a field that takes a default is absent.
fn drop_zeroes(shape: Shape, value: &mut Value) {
    match value {
        Value::Array(items) => {
            let item = shape.item();
            items.iter_mut().for_each(|value| drop_zeroes(item, value));
        }
        Value::Object(fields) => {
            let known = Fields::of(shape.name);
            fields.retain(|name, field| {
                let Some(inner) = shape.field(name) else { return true };
                drop_zeroes(inner, field);
                let stays =
                    || known.pointers.contains(&name.as_str()) || known.nulled.contains(&name.as_str());
                !(is_zero(field) && inner.name.is_empty() && shape.declares(name) && !stays())
            });
        }
        _ => {}
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

fn zero(shape: Shape) -> Value {
    match shape.schema.of {
        _ if shape.name == QUANTITY => json!("0"),
        _ if shape.name == INT_OR_STRING => json!(0),
        Some(Type::String) => json!(""),
        Some(Type::Boolean) => json!(false),
        Some(Type::Integer | Type::Number) => json!(0),
        Some(Type::Array) => json!([]),
        Some(Type::Object) => json!({}),
        None => Value::Null,
    }
}

/// As in the apiserver, a type gets its defaults before the types within it.
fn complete(shape: Shape, value: &mut Value) {
    if value.is_object() && !shape.name.is_empty() {
        complete_fields(shape, value);
    }
    match value {
        Value::Array(items) => {
            let item = shape.item();
            for value in items {
                if value.is_null() {
                    *value = zero(item);
                }
                complete(item, value);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                shape.field(name).into_iter().for_each(|shape| complete(shape, field));
            }
        }
        Value::String(_) | Value::Number(_) if shape.name == QUANTITY => quantity::canonicalise(value),
        Value::Number(number) if matches!(shape.schema.of, Some(Type::Number)) => {
            *value = number.as_f64().into()
        }
        _ => {}
    }
}

fn complete_fields(shape: Shape, object: &mut Value) {
    for rules in [pods::defaults, workloads::defaults, others::defaults] {
        rules(shape.name, object);
    }
    let known = Fields::of(shape.name);
    let Some(fields) = object.as_object_mut() else { return };
    for (name, default) in &known.defaults {
        fields.entry(name).or_insert_with(|| default.clone());
    }
    for name in &known.zeroed {
        fields.entry(*name).or_insert_with(|| shape.field(name).map(zero).unwrap_or_default());
    }
    for name in &known.nulled {
        fields.entry(*name).or_insert(Value::Null);
    }
}

/// Gives `object` whatever it lacks of `defaults`, at every depth. A default that is null gives nothing.
pub(crate) fn fill(object: &mut Value, defaults: Value) {
    let (Some(fields), Value::Object(defaults)) = (object.as_object_mut(), defaults) else { return };
    for (name, default) in defaults.into_iter().filter(|(_, default)| !default.is_null()) {
        let field = fields.entry(name).or_insert(Value::Null);
        if default.is_object() {
            if field.is_null() {
                *field = json!({});
            }
            fill(field, default);
        } else if field.is_null() {
            *field = default;
        }
    }
}

pub(crate) fn remove(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field)
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;

    use super::*;

    #[test]
    fn an_object_is_as_its_go_type_leaves_it() {
        let pod = |spec| json!({"kind": "Pod", "spec": spec});
        let limited = json!({"limits": {"cpu": 4, "memory": "16Gi"}});
        let modest =
            json!([{"resources": {"requests": {"cpu": 0.5}}}, {"resources": {"limits": {"cpu": 1}}}]);
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"});
        for (object, pointer, expected) in [
            (json!({"kind": "Secret", "stringData": {"a": "b"}}), "/data/a", Some(json!("Yg=="))),
            (json!({"kind": "ConfigMap", "metadata": {"annotations": {}}}), "/metadata/annotations", None),
            (role, "/rules", Some(Value::Null)),
            (pod(json!({"hostPID": false})), "/spec/hostPID", None),
            (pod(json!({"hostUsers": false})), "/spec/hostUsers", Some(json!(false))),
            (pod(json!({"dnsPolicy": ""})), "/spec/dnsPolicy", Some(json!("ClusterFirst"))),
            (
                pod(json!({"resources": limited, "containers": modest})),
                "/spec/resources/requests",
                Some(json!({"cpu": "1500m", "memory": "16Gi"})),
            ),
        ] {
            let mut object = merged(json!({"apiVersion": "v1"}), object);
            apply(&mut object);
            assert_eq!(object.pointer(pointer), expected.as_ref(), "{object}");
        }
    }
}
