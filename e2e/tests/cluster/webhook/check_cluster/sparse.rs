//! Seeded objects of any type in a schema, with few fields, many of them empty.

use fastrand::Rng;
use podpath_objects::json::text;
use serde_json::{Value, json};

/// The apiserver chooses these, or refuses the object before a policy sees it.
const NOT_THE_AUTHORS: &str = "status managedFields uid resourceVersion selfLink generation creationTimestamp \
    deletionTimestamp deletionGracePeriodSeconds";
/// The apiserver drops these while their feature gate is off. `check` knows no gates, and keeps them.
const BEHIND_A_GATE: &str = "restartPolicy restartPolicyRules preferredHolder strategy extendedResourceName capacity \
    sharedCounters perDeviceNodeSelection nodeAllocatableUpdatePeriodSeconds hostnameOverride";
const MAX_DEPTH: usize = 12;

pub(super) struct Generator<'a> {
    /// By name.
    pub schemas: &'a Value,
    pub random: Rng,
}

impl<'a> Generator<'a> {
    fn resolve(&self, site: &'a Value) -> (&'a str, &'a Value) {
        let name = text(&site["$ref"]);
        (name.rsplit('.').next().unwrap(), self.schemas.get(name).unwrap_or(site))
    }

    fn fields(schema: &'a Value) -> Vec<(&'a String, &'a Value)> {
        let all = schema["properties"].as_object().into_iter().flatten();
        all.filter(|(name, _)| !NOT_THE_AUTHORS.split(' ').any(|known| known == *name)).collect()
    }

    /// Any value of the type, valid or not.
    pub(super) fn value(&mut self, site: &'a Value, depth: usize) -> Value {
        let (name, schema) = self.resolve(site);
        let choices = match (name, text(&schema["type"])) {
            ("Quantity", _) => json!([0, 0.5, "1000m", "1024Mi", "1e3", "1.5Gi"]),
            ("IntOrString", _) => json!([0, 1, "a"]),
            ("Time", _) => json!(["2020-01-01T00:00:00Z"]),
            ("MicroTime", _) => json!(["2020-01-01T00:00:00.000000Z"]),
            // Four letters are base64 too.
            (_, "string") => json!(["", "abcd"]),
            (_, "boolean") => json!([false, true]),
            (_, "integer" | "number") => json!([0, 1]),
            (_, "array") => {
                let length = if depth < MAX_DEPTH { [0, 1, 1, 2][self.random.usize(..4)] } else { 0 };
                return (0..length).map(|_| self.value(&schema["items"], depth + 1)).collect();
            }
            _ => return self.object(schema, depth),
        };
        self.random.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    fn object(&mut self, schema: &'a Value, depth: usize) -> Value {
        let mut object = json!({});
        if depth >= MAX_DEPTH {
            return object;
        }
        if schema["additionalProperties"].is_object() && self.random.bool() {
            let key = self.random.choice(["cpu", "memory"]).unwrap();
            object[key] = self.value(&schema["additionalProperties"], depth + 1);
        }
        let fields = Self::fields(schema);
        for (name, site) in &fields {
            let leads_on = ["spec", "template", "jobTemplate", "containers"].contains(&name.as_str());
            if leads_on || self.random.usize(..fields.len() + 2) < 2 + fields.len() / 6 {
                object[*name] =
                    if self.random.u8(..12) == 0 { Value::Null } else { self.value(site, depth + 1) };
            }
        }
        object
    }

    /// Gives some part of `value` one field that it lacks, so that a valid object often stays valid.
    pub(super) fn add_a_field(&mut self, site: &'a Value, value: &mut Value) {
        let (_, schema) = self.resolve(site);
        if let Some(first) = value.get_mut(0) {
            return self.add_a_field(&schema["items"], first);
        }
        if !value.is_object() {
            return;
        }
        let (present, absent): (Vec<_>, Vec<_>) =
            Self::fields(schema).into_iter().partition(|(name, _)| value.get(name).is_some());
        let within: Vec<_> = present
            .into_iter()
            .filter(|(name, _)| value[*name].is_object() || value[*name].is_array())
            .collect();
        if !within.is_empty() && self.random.u8(..4) > 0 {
            let (name, site) = self.random.choice(within).unwrap();
            self.add_a_field(site, &mut value[name]);
        } else if let Some((name, site)) = self.random.choice(absent) {
            value[name] = self.value(site, MAX_DEPTH - 1);
            if is_gated(name) {
                value.as_object_mut().unwrap().remove(name);
            } else {
                drop_gated(&mut value[name]);
            }
        }
    }
}

fn is_gated(field: &str) -> bool {
    BEHIND_A_GATE.split(' ').any(|known| known == field)
}

fn drop_gated(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_gated),
        Value::Object(fields) => {
            fields.retain(|name, _| !is_gated(name));
            fields.values_mut().for_each(drop_gated);
        }
        _ => {}
    }
}
