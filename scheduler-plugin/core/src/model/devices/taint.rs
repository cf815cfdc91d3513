//! Taints on devices, and the tolerations that answer them.

use podpath_objects::object::MetaOnly;
use podpath_rules::taint::{Taint, Toleration};
use serde::{Deserialize, Serialize};

use crate::model::{Header, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceTaint {
    key: Text,
    value: Text,
    effect: Text,
}

impl DeviceTaint {
    pub(crate) fn bars(&self, tolerations: &[DeviceToleration]) -> bool {
        Taint { key: &self.key, value: &self.value, effect: &self.effect }.bars(tolerations)
    }
}

/// It is copied into the allocation, where the controller that evicts for taints reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceToleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    toleration_seconds: Option<i64>,
}

impl<'a> From<&'a DeviceToleration> for Toleration<'a> {
    fn from(DeviceToleration { key, operator, value, effect, .. }: &'a DeviceToleration) -> Self {
        Self { key, operator, value, effect }
    }
}

/// Taints devices without their driver's help.
#[derive(Debug, Deserialize)]
pub struct DeviceTaintRule {
    pub metadata: Header,
    spec: RuleSpec,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuleSpec {
    /// Without one, the rule taints nothing.
    device_selector: Option<RuleSelector>,
    taint: DeviceTaint,
}

#[derive(Debug, Deserialize)]
struct RuleSelector {
    driver: Option<Text>,
    pool: Option<Text>,
    device: Option<Text>,
}

impl DeviceTaintRule {
    /// For a rule that cannot be read, and so may be about any device.
    pub(crate) fn tainting_all(json: &str) -> Option<Self> {
        let MetaOnly { metadata } = serde_json::from_str(json).ok()?;
        let device_selector = Some(RuleSelector { driver: None, pool: None, device: None });
        let taint = DeviceTaint { effect: "NoSchedule".into(), ..DeviceTaint::default() };
        Some(Self { metadata: Header::of(&metadata), spec: RuleSpec { device_selector, taint } })
    }

    pub(crate) fn taint_on(&self, driver: &Text, pool: &Text, device: &Text) -> Option<&DeviceTaint> {
        let selector = self.spec.device_selector.as_ref()?;
        let parts = [(&selector.driver, driver), (&selector.pool, pool), (&selector.device, device)];
        let is_selected = parts.iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|it| it == *name));
        is_selected.then_some(&self.spec.taint)
    }
}
