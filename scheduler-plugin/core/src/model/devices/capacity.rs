//! How much a device has of something, and how much of it a share takes.

use podpath_objects::quantity::Quantity;
use serde::Deserialize;

use super::{Amount, Name};
use crate::model::Text;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct DeviceCapacity {
    pub name: Name,
    /// The name as the slice has it, which an allocation repeats.
    pub key: Text,
    pub value: Amount,
    pub(super) policy: Option<Policy>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Policy {
    default: Option<Amount>,
    valid_values: Vec<Amount>,
    valid_range: Option<Range>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Range {
    min: Amount,
    max: Option<Amount>,
    step: Option<Amount>,
}

impl DeviceCapacity {
    /// What a share takes that asks for `asked`, rounded up as the policy says. None if no share can be so large.
    pub(crate) fn consumed_by(&self, asked: Option<Quantity>) -> Option<Amount> {
        let consumed = match (asked.map(Amount::from), &self.policy) {
            (None, policy) => policy.as_ref().and_then(|policy| policy.default).unwrap_or(self.value),
            (Some(asked), Some(policy)) => policy.round_up(asked)?,
            (Some(asked), None) => asked,
        };
        (Amount(0)..=self.value).contains(&consumed).then_some(consumed)
    }
}

impl Policy {
    fn round_up(&self, asked: Amount) -> Option<Amount> {
        if !self.valid_values.is_empty() {
            return self.valid_values.iter().copied().filter(|valid| *valid >= asked).min();
        }
        let Some(Range { min, max, step }) = self.valid_range else { return Some(asked) };
        let above = (asked.0 - min.0).max(0);
        let step = step.map_or(1, |step| step.0.max(1));
        let rounded = Amount(min.0 + (above + step - 1) / step * step);
        max.is_none_or(|max| rounded <= max).then_some(rounded)
    }
}
