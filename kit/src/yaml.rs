//! YAML as kubectl turns it into JSON.
//!
//! The library's options give kubectl's scalars. It has none for three things, which [`Node`] is for: keys are read
//! as values are, a merge overrides the keys before it, and a number too large for a float stays text.

use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Location, MergeKeyPolicy, NonFiniteFloatPolicy, Spanned};

const MAX_DEPTH: usize = 100;
/// The library recurses, and at that depth needs more than a thread has by default.
const STACK_BYTES: usize = 16 << 20;
/// What aliases may add to a file, beyond one event for each of its bytes.
const ALIAS_EVENTS: usize = 1_000_000;

/// Its message may quote the file; `line` does not.
#[derive(Debug, thiserror::Error)]
#[error("not valid YAML or JSON: {message}")]
pub(crate) struct Invalid {
    pub line: Option<u64>,
    message: String,
}

pub(crate) fn documents(source: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let reader = thread.spawn_scoped(scope, || read(source, duplicate_keys))?;
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn read(source: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<Value>> {
    // The file's size is limited already, so the budget need only stop what aliases and nesting make of it.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: duplicate_keys,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_EVENTS + source.len() },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_recorded_anchor_events: ALIAS_EVENTS + source.len(),
            enforce_alias_anchor_ratio: false,
        },
    };
    let nodes: Vec<Node> =
        serde_saphyr::from_multiple_with_options(source, options).map_err(|error| Invalid {
            line: error.location().map(|location| location.line()),
            message: error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
        })?;
    nodes.into_iter().map(|node| node.into_json(source)).collect()
}

#[derive(Deserialize)]
#[serde(from = "Spanned<Shape>")]
struct Node(Shape);

enum Shape {
    Scalar(Value),
    /// Such as the commit `48e1207`.
    NotFinite(Box<Location>),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl From<Spanned<Shape>> for Node {
    fn from(spanned: Spanned<Shape>) -> Self {
        match spanned.value {
            Shape::NotFinite(_) => Self(Shape::NotFinite(spanned.defined.into())),
            shape => Self(shape),
        }
    }
}

impl Node {
    fn into_json(self, source: &str) -> Result<Value> {
        match self.0 {
            Shape::Scalar(value) => Ok(value),
            Shape::NotFinite(at) => {
                let text = spelling(source, &at).unwrap_or_default();
                let is_digits = text.contains(|c: char| c.is_ascii_digit());
                ensure!(is_digits, "line {}: JSON has no number {text}; quote it", at.line());
                Ok(text.into())
            }
            Shape::List(items) => items.into_iter().map(|item| item.into_json(source)).collect(),
            Shape::Map(entries) => {
                let mut fields = Map::new();
                for (key, value) in entries {
                    insert(&mut fields, key.into_json(source)?, value.into_json(source)?)?;
                }
                Ok(fields.into())
            }
        }
    }
}

fn spelling<'a>(source: &'a str, at: &Location) -> Option<&'a str> {
    let start = at.span().byte_offset()? as usize;
    source.get(start..start + at.span().byte_len()? as usize)
}

fn insert(fields: &mut Map<String, Value>, key: Value, value: Value) -> Result<()> {
    match (key, value) {
        (key, Value::Object(merged)) if key == "<<" => fields.extend(merged),
        // Of several, the first counts most.
        (key, Value::Array(merged)) if key == "<<" => {
            merged.into_iter().rev().try_for_each(|one| insert(fields, key.clone(), one))?
        }
        (Value::String(key), value) => _ = fields.insert(key, value),
        (mut key @ (Value::Bool(_) | Value::Number(_)), value) => {
            crate::json::make_numbers_whole(&mut key);
            fields.insert(key.to_string(), value);
        }
        _ => bail!("a key is null, a list or a map, as in a template's {{{{ }}}} that was not filled in"),
    }
    Ok(())
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Shape, E> {
        Ok(if value.is_finite() {
            Shape::Scalar(value.into())
        } else {
            Shape::NotFinite(Location::UNKNOWN.into())
        })
    }

    fn visit_str<E>(self, value: &str) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Shape::Map)
    }
}
