//! What scheduler-plugins' custom resources have in common.

use podpath_objects::object::Kind;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// A custom resource keeps `cpu: 8` as the number that it was written as.
pub(super) fn numbers_or_strings<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    amounts: D,
) -> Result<T, D::Error> {
    let mut amounts = serde_json::Map::deserialize(amounts)?;
    amounts
        .values_mut()
        .filter(|amount| amount.is_number())
        .for_each(|amount| *amount = amount.to_string().into());
    T::deserialize(amounts).map_err(serde::de::Error::custom)
}

pub(super) fn quantities(_: &mut SchemaGenerator) -> Schema {
    let pattern = r"^[+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
    json_schema!({"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": pattern}})
}

/// A CustomResourceDefinition. Each column has a name, a type and a path.
pub(super) fn definition<T: JsonSchema>(
    kind: Kind,
    short_names: [&str; 2],
    columns: &[(&str, &str, &str)],
) -> Value {
    let settings = SchemaSettings::openapi3()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let without_defaults = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default")));
    let schema = settings.with_transform(without_defaults).into_generator().into_root_schema_for::<T>();
    let columns =
        columns.iter().map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path}));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group())},
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural, "shortNames": short_names},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
                "additionalPrinterColumns": Value::from_iter(columns),
            }],
        },
    })
}
