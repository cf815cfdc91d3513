//! Where a value departs from its schema.

use std::fmt;

use podpath_objects::json::items;
use podpath_objects::quantity::Quantity;
use serde_json::Value;

use super::openapi::Type;
use super::{INT_OR_STRING, QUANTITY, Shape};

#[derive(Debug, PartialEq)]
pub struct Fault {
    /// Such as `.spec.containers[0].name`.
    pub path: String,
    pub problem: Problem,
}

#[derive(Debug, PartialEq)]
pub enum Problem {
    UnknownField,
    Expected(&'static str),
}

/// It names the field, and never the value, which may be a secret.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.trim_start_matches('.');
        match self.problem {
            Problem::UnknownField => write!(f, "unknown field {path}"),
            Problem::Expected(expected) => write!(f, "{path}: invalid type, expected {expected}"),
        }
    }
}

impl std::error::Error for Fault {}

/// The apiserver trims the text of a quantity.
fn is_quantity(value: &Value) -> bool {
    match value.as_str() {
        Some(text) => text.trim().parse::<Quantity>().is_ok(),
        None => value.as_f64().is_some(),
    }
}

/// Finds a label with no value in a selector. `kubectl apply` drops such a label, and so selects more, while
/// `kubectl create` takes it to be empty.
pub fn check_selectors(value: &Value) -> Result<(), Fault> {
    let within = |step: String, fault: Fault| Fault { path: step + &fault.path, ..fault };
    for (index, item) in items(value).enumerate() {
        check_selectors(item).map_err(|fault| within(format!("[{index}]"), fault))?;
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        if matches!(name.as_str(), "matchLabels" | "nodeSelector")
            && let Some((key, _)) = field.as_object().into_iter().flatten().find(|(_, value)| value.is_null())
        {
            let problem = Problem::Expected("a label's value; write \"\" for the empty one");
            return Err(Fault { path: format!(".{name}.{key}"), problem });
        }
        check_selectors(field).map_err(|fault| within(format!(".{name}"), fault))?;
    }
    Ok(())
}

impl Shape<'_> {
    /// As [`Shape::check`], but fields that are not known may be there.
    pub fn check_types(self, object: &Value) -> Result<(), Fault> {
        self.faults(object)
            .into_iter()
            .find(|fault| fault.problem != Problem::UnknownField)
            .map_or(Ok(()), Err)
    }

    /// The first fault for which kubectl would refuse the object.
    pub fn check(self, object: &Value) -> Result<(), Fault> {
        self.faults(object).into_iter().next().map_or(Ok(()), Err)
    }

    pub fn faults(self, value: &Value) -> Vec<Fault> {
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
    pub fn faults_below(self, value: &Value, fields: &[String]) -> Vec<Fault> {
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
            _ if self.name == QUANTITY => (is_quantity(value), "a quantity"),
            _ if self.name == INT_OR_STRING => (value.is_string() || value.is_i64(), "integer or string"),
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
