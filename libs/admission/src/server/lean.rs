//! Reads a review without its objects' `managedFields`, which are nearly half of a pod's tree.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::review::Request;

/// The keys at each level of the way. Those of the last are left out.
const WAY: &[&[&str]] = &[&["request"], &["object", "oldObject"], &["metadata"], &["managedFields"]];

/// None if the review has an unusual shape. Reading it whole then says what is wrong, if anything is.
pub(super) fn read(json: &str) -> Option<Request> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let mut review = Without(WAY).deserialize(&mut reader).ok()?;
    reader.end().ok()?;
    let Value::Object(fields) = review.get_mut("request")?.take() else { return None };
    Some(fields.into())
}

struct Without(&'static [&'static [&'static str]]);

impl<'de> DeserializeSeed<'de> for Without {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Without {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or null")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = match self.0.split_first().filter(|(keys, _)| keys.contains(&key.as_str())) {
                None => entries.next_value()?,
                Some((_, [])) => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                Some((_, further)) => entries.next_value_seed(Self(further))?,
            };
            fields.insert(key, value);
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_objects_own_managed_fields_are_left_out() {
        let metadata = json!({"name": "a", "managedFields": [{"manager": "m"}]});
        let object = json!({"metadata": metadata, "managedFields": 1, "spec": {"metadata": metadata}});
        let review = json!({"request": {"uid": "u", "object": object, "oldObject": null}});
        let request = read(&review.to_string()).unwrap();
        let expected = json!({"metadata": {"name": "a"}, "managedFields": 1, "spec": {"metadata": metadata}});
        assert_eq!(
            [request.object, request.old_object, request.attributes],
            [expected, Value::Null, json!({"uid": "u"})]
        );
        for unusual in [r#"{"request": {"object": {"metadata": 7}}}"#, r#"{"request": {}} x"#, "{}", "null"] {
            assert!(read(unusual).is_none(), "{unusual}");
        }
    }
}
