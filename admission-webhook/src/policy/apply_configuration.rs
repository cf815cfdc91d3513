//! Merges an apply configuration into an object, as server-side apply does.

use std::collections::HashMap;

use serde_json::Value;

use crate::schema::{Fault, Merging, Problem, Shape};

/// `shape` is none if the kind's schema is not known. After an error, `object` may be half merged.
pub(super) fn merge(object: &mut Value, change: Value, shape: Option<Shape>) -> Result<(), String> {
    let mut merger = Merger { is_guessing: shape.is_none(), path: String::new() };
    let shape = shape.unwrap_or_else(Shape::of_unknown_kind);
    let merged = check(&change, shape).and_then(|()| merger.value(object, change, shape));
    merged.map_err(|cause| format!("error applying patch: {cause}"))
}

fn check(change: &Value, shape: Shape) -> Result<(), String> {
    let word = |Fault { path, problem }: &Fault| match problem {
        Problem::UnknownField => format!("{path}: field not declared in schema"),
        Problem::Expected(expected) => format!("{path}: expected {expected}"),
    };
    let faults: Vec<_> = shape.faults(change).iter().map(word).collect();
    if !faults.is_empty() {
        return Err(format!("failed to convert patch object to typed object: {}", faults.join(", ")));
    }
    let atomic = atomic_places(change, shape);
    if !atomic.is_empty() {
        let places = atomic.join(", ");
        return Err(format!(
            "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {places}"
        ));
    }
    Ok(())
}

/// Stock refuses to set these, since that would drop what is there.
fn atomic_places(change: &Value, shape: Shape) -> Vec<String> {
    let mut places = Vec::new();
    match change {
        Value::Object(fields) => {
            places.extend(shape.is_atomic_object().then(String::new));
            for (name, value) in fields.iter().filter(|(name, _)| shape.declares(name)) {
                let below = shape.field(name).map(|field| atomic_places(value, field));
                places.extend(below.into_iter().flatten().map(|place| format!(".{name}{place}")));
            }
        }
        Value::Array(items) => {
            places.extend(matches!(shape.merging(), Merging::Atomic).then(String::new));
            for (index, item) in items.iter().enumerate() {
                places.extend(
                    atomic_places(item, shape.item()).iter().map(|place| format!("[{index}]{place}")),
                );
            }
        }
        _ => {}
    }
    places
}

struct Merger {
    is_guessing: bool,
    /// Of the value at hand, without indexes.
    path: String,
}

/// An item of the object's own list.
enum Live {
    Untouched(Value),
    /// The change at this position names it.
    Named(usize),
}

impl Merger {
    fn value(&mut self, live: &mut Value, change: Value, shape: Shape) -> Result<(), String> {
        match change {
            Value::Object(fields) if !shape.is_atomic_object() => {
                if !live.is_object() {
                    *live = Value::Object(Default::default());
                }
                let outer = self.path.len();
                for (name, change) in fields {
                    let Some(field) = shape.field(&name) else { continue };
                    self.path.extend([".", &name]);
                    self.value(&mut live[&name], change, field)?;
                    self.path.truncate(outer);
                }
            }
            Value::Array(items) => {
                *live = match shape.merging() {
                    Merging::ByKeys(keys) => self.list(live.take(), items, keys, shape.item())?,
                    Merging::Set => self.list(live.take(), items, &[], shape.item())?,
                    Merging::Untyped if self.is_guessing => {
                        return Err(format!(
                            "{}: how this list merges is in its kind's schema, which is not known",
                            self.path
                        ));
                    }
                    Merging::Untyped | Merging::Atomic => items.into(),
                }
            }
            Value::Null if live.is_object() || live.is_array() => {}
            whole => *live = whole,
        }
        Ok(())
    }

    /// Named items take the order of `changes`. The others stay before the named item that followed them.
    fn list(
        &mut self,
        live: Value,
        changes: Vec<Value>,
        keys: &[String],
        shape: Shape,
    ) -> Result<Value, String> {
        let duplicate = format!("{}: duplicate entries for a key", self.path);
        let mut positions = HashMap::new();
        for (position, change) in changes.iter().enumerate() {
            let identity = identity(change, keys, shape)
                .ok_or_else(|| format!("{}: an item lacks its key {}", self.path, keys.join(", ")))?;
            if positions.insert(identity, position).is_some() {
                return Err(duplicate);
            }
        }
        let live = if let Value::Array(items) = live { items } else { Vec::new() };
        let mut named = vec![None; changes.len()];
        let mut order = Vec::new();
        for item in live {
            match identity(&item, keys, shape).and_then(|identity| positions.get(&identity)) {
                Some(position) if named[*position].is_some() => return Err(duplicate),
                Some(position) => {
                    named[*position] = Some(item);
                    order.push(Live::Named(*position));
                }
                None => order.push(Live::Untouched(item)),
            }
        }
        let shared: Vec<_> = (0..named.len()).filter(|position| named[*position].is_some()).collect();
        let mut order = order.into_iter().peekable();
        let mut merged = Vec::new();
        for (position, (change, item)) in changes.into_iter().zip(named).enumerate() {
            let next_shared = shared.get(shared.partition_point(|shared| *shared < position));
            while let Some(passed) =
                order.next_if(|next| !matches!(next, Live::Named(at) if Some(at) == next_shared))
            {
                merged.extend(passed.untouched());
            }
            let mut item = item.unwrap_or_default();
            self.value(&mut item, change, shape)?;
            merged.push(item);
            order.next_if(|next| matches!(next, Live::Named(at) if *at == position));
        }
        Ok(merged.into_iter().chain(order.filter_map(Live::untouched)).collect())
    }
}

impl Live {
    fn untouched(self) -> Option<Value> {
        if let Self::Untouched(item) = self { Some(item) } else { None }
    }
}

/// What tells an item from the others: its keys, or in a set, itself.
fn identity(item: &Value, keys: &[String], shape: Shape) -> Option<String> {
    if keys.is_empty() {
        return Some(item.to_string());
    }
    let part = |key: &String| item.get(key).or_else(|| shape.field(key)?.default());
    serde_json::to_string(&keys.iter().map(part).collect::<Option<Vec<_>>>()?).ok()
}
