//! What is known of each built-in type beyond its schema.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Map, Value};

#[derive(Default)]
pub(crate) struct Fields {
    /// Those that have their type's zero when they are not set.
    pub zeroed: Vec<&'static str>,
    /// Those that are null when they are not set.
    pub nulled: Vec<&'static str>,
    /// Those whose zero differs from not being set.
    pub pointers: Vec<&'static str>,
    /// Those of later versions than the built-in schemas.
    pub newer: Vec<&'static str>,
    /// The defaults that depend on no other field.
    pub defaults: Map<String, Value>,
}

impl Fields {
    /// `name` is such as `core.v1.Probe`.
    pub(crate) fn of(name: &str) -> &'static Self {
        static ALL: LazyLock<HashMap<String, Fields>> = LazyLock::new(read);
        static NONE: LazyLock<Fields> = LazyLock::new(Fields::default);
        ALL.get(name).unwrap_or(&NONE)
    }
}

fn read() -> HashMap<String, Fields> {
    let mut all = HashMap::<String, Fields>::new();
    for line in include_str!("fields.txt").lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split(' ');
        let fields = all.entry(words.next().unwrap_or_default().to_owned()).or_default();
        for (mark, field) in words.filter_map(|word| word.split_at_checked(1)) {
            match mark {
                "+" => fields.zeroed.push(field),
                "~" => fields.nulled.push(field),
                "*" => fields.pointers.push(field),
                _ => fields.newer.push(field),
            }
        }
    }
    let constants: HashMap<String, _> =
        serde_json::from_str(include_str!("defaults/constants.json")).unwrap_or_default();
    for (name, defaults) in constants {
        all.entry(name).or_default().defaults = defaults;
    }
    all
}
