//! Labels and label selectors.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A set of labels, sorted by key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    /// Every key and value, end to end. A string for each would take twice the memory.
    text: Box<str>,
    labels: Box<[Bounds]>,
}

/// Where in the text one label is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Bounds {
    key: u32,
    value: u32,
    end: u32,
}

impl Labels {
    fn from_sorted(sorted: &BTreeMap<Box<str>, Box<str>>) -> Self {
        let length = sorted.iter().map(|(key, value)| key.len() + value.len()).sum();
        let mut text = String::with_capacity(length);
        let mut labels = Vec::with_capacity(sorted.len());
        for (key, value) in sorted {
            // No object comes near 4 GiB.
            let Ok(end) = u32::try_from(text.len() + key.len() + value.len()) else { break };
            let start = text.len() as u32;
            labels.push(Bounds { key: start, value: start + key.len() as u32, end });
            text.push_str(key);
            text.push_str(value);
        }
        Self { text: text.into(), labels: labels.into() }
    }

    fn key(&self, label: &Bounds) -> &str {
        &self.text[label.key as usize..label.value as usize]
    }

    fn value(&self, label: &Bounds) -> &str {
        &self.text[label.value as usize..label.end as usize]
    }

    /// The value of a label.
    pub fn get(&self, key: &str) -> Option<&str> {
        let position = self.labels.binary_search_by(|label| self.key(label).cmp(key)).ok()?;
        Some(self.value(&self.labels[position]))
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|label| (self.key(label), self.value(label)))
    }

    /// How many labels there are.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Whether there is no label.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// Whether each of `other`'s labels is here, with the same value.
    pub fn contains_all(&self, other: &Labels) -> bool {
        other.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}

impl<K: Into<Box<str>>, V: Into<Box<str>>> FromIterator<(K, V)> for Labels {
    /// Of two values for one key, the later wins.
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let sorted: BTreeMap<_, _> =
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self::from_sorted(&sorted)
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sorted = Option::<BTreeMap<Box<str>, Box<str>>>::deserialize(deserializer)?;
        Ok(Self::from_sorted(&sorted.unwrap_or_default()))
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// A `metav1.LabelSelector`. The empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must be there, with these values.
    pub match_labels: Labels,
    /// Further requirements, all of which must hold.
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    /// Whether it requires nothing, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        labels.contains_all(&self.match_labels)
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.accepts(labels.get(&requirement.key)))
    }
}

/// One expression of a label selector or of a node selector term.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Requirement {
    /// The label.
    pub key: Box<str>,
    /// How its value is compared.
    pub operator: Operator,
    /// What its value is compared with.
    #[serde(default)]
    pub values: Vec<Box<str>>,
}

/// `Gt` and `Lt` occur only in node selectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
    /// The label is an integer above the value.
    Gt,
    /// The label is an integer below the value.
    Lt,
}

impl Requirement {
    /// Whether an object that has `value` under this requirement's key satisfies it.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|candidate| **candidate == *value));
        let order = || match self.values.as_slice() {
            [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn labels_that_spell_the_same_text_stay_apart() {
        let labels = Labels::from_iter([("é", ""), ("ab", "c"), ("ab", "d")]);
        assert_eq!(labels.iter().collect::<Vec<_>>(), [("ab", "d"), ("é", "")]);
        assert_eq!(["a", "ab", "é"].map(|key| labels.get(key)), [None, Some("d"), Some("")]);
        assert_ne!(Labels::from_iter([("ab", "c")]), Labels::from_iter([("a", "bc")]));
    }

    #[test]
    fn selectors_match_as_in_kubernetes() {
        let labels = Labels::from_iter([("tier", "web"), ("cores", "8")]);
        let expression = |key: &str, operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        for (selector, expected) in [
            (json!({}), true),
            (json!({"matchLabels": {"tier": "web"}}), true),
            (json!({"matchLabels": {"tier": "web", "app": ""}}), false),
            (expression("tier", "In", &["db", "web"]), true),
            (expression("app", "In", &[""]), false),
            (expression("tier", "NotIn", &["web"]), false),
            (expression("app", "NotIn", &["web"]), true),
            (expression("tier", "Exists", &[]), true),
            (expression("tier", "DoesNotExist", &[]), false),
            (expression("cores", "Gt", &["7"]), true),
            (expression("cores", "Gt", &["8"]), false),
            (expression("cores", "Lt", &["10"]), true),
            (expression("tier", "Lt", &["10"]), false),
        ] {
            assert_eq!(Selector::deserialize(&selector).unwrap().matches(&labels), expected, "{selector}");
        }
    }
}
