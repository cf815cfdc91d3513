//! Where a value departs from its schema.

use podpath_objects::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use super::Shape;
use super::openapi::Type;

#[derive(Debug, PartialEq)]
pub(crate) struct Fault {
    /// Such as `.spec.containers[0].name`.
    pub path: String,
    pub problem: Problem,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Problem {
    UnknownField,
    Expected(&'static str),
}

impl Shape<'_> {
    pub(crate) fn faults(self, value: &Value) -> Vec<Fault> {
        if let Some(expected) = self.mismatch(value) {
            return vec![Fault { path: String::new(), problem: Problem::Expected(expected) }];
        }
        // Paths are put together on the way back, so a sound object costs no text.
        let mut faults = Vec::new();
        let mut add = |step: &dyn Fn() -> String, found: Vec<Fault>| {
            faults.extend(found.into_iter().map(|fault| Fault { path: step() + &fault.path, ..fault }));
        };
        match value {
            Value::Object(fields) => {
                for (name, field) in fields {
                    let found = match self.field(name) {
                        Some(shape) => shape.faults(field),
                        None => vec![Fault { path: String::new(), problem: Problem::UnknownField }],
                    };
                    add(&|| format!(".{name}"), found);
                }
            }
            Value::Array(items) => {
                let shape = self.item();
                for (index, item) in items.iter().enumerate() {
                    add(&|| format!("[{index}]"), shape.faults(item));
                }
            }
            _ => {}
        }
        faults
    }

    /// Of the part that `fields` lead to, if it is there.
    pub(crate) fn faults_below(self, value: &Value, fields: &[String]) -> Vec<Fault> {
        let Some((name, rest)) = fields.split_first() else { return self.faults(value) };
        let Some(field) = value.get(name) else { return Vec::new() };
        let found = match self.field(name) {
            Some(shape) => shape.faults_below(field, rest),
            None => vec![Fault { path: String::new(), problem: Problem::UnknownField }],
        };
        found.into_iter().map(|fault| Fault { path: format!(".{name}{}", fault.path), ..fault }).collect()
    }

    fn mismatch(self, value: &Value) -> Option<&'static str> {
        let (fits, expected) = match self.schema.of {
            _ if value.is_null() => return None,
            _ if self.is_quantity => (Quantity::deserialize(value).is_ok(), "a quantity"),
            Some(Type::Object) => (value.is_object(), "map"),
            Some(Type::Array) => (value.is_array(), "list"),
            Some(Type::String) => (value.is_string(), "string"),
            Some(Type::Boolean) => (value.is_boolean(), "boolean"),
            Some(Type::Integer) => (value.is_i64(), "integer"),
            Some(Type::Number) => (value.is_number(), "number"),
            None => return None,
        };
        (!fits).then_some(expected)
    }
}
