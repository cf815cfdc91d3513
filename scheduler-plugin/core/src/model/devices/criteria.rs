//! What a request asks of one device, and the answer.

use std::collections::BTreeMap;

use podpath_objects::quantity::Quantity;

use crate::model::{DeviceToleration, Text};

/// All of a request and its class that bears on one device alone.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Criteria {
    pub selectors: Vec<Text>,
    pub tolerations: Vec<DeviceToleration>,
    pub capacity: BTreeMap<Text, Quantity>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Match {
    No,
    Yes,
    /// It matches, but has a taint that the request does not tolerate.
    Tainted,
    /// There is no telling, for this reason.
    Unknown(Text),
    /// A selector fails on it, with these words.
    Failed(Text),
}
