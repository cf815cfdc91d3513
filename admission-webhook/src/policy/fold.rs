//! One webhook in place of many, which the apiserver could neither store nor call in time.

use std::collections::BTreeSet;

use podpath_objects::labels::{Operator, Requirement, Selector};

/// A selector that takes whatever any of `selectors` takes, and as little more as one selector can.
pub(super) fn covering(selectors: &[&Selector]) -> Selector {
    let Some(first) = selectors.first() else { return Selector::default() };
    let widen = |wanted: &Requirement| {
        let mut values = BTreeSet::new();
        for selector in selectors {
            let alike = selector.match_expressions.iter().find(|other| {
                other.key == wanted.key
                    && other.operator == wanted.operator
                    && (wanted.operator == Operator::In || other.values == wanted.values)
            })?;
            values.extend(&alike.values);
        }
        let values = values.into_iter().cloned().collect();
        Some(Requirement { key: wanted.key.clone(), operator: wanted.operator, values })
    };
    Selector {
        match_expressions: first.match_expressions.iter().filter_map(widen).collect(),
        ..Selector::default()
    }
}
