//! Taints on devices, and the tolerations that answer them.

use serde::{Deserialize, Serialize};

use crate::core::model::{Header, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct DeviceTaint {
    key: Text,
    value: Text,
    effect: Text,
}

impl DeviceTaint {
    /// The API has an effect that is not known count as none.
    pub(crate) fn bars(&self, tolerations: &[DeviceToleration]) -> bool {
        matches!(&*self.effect, "NoSchedule" | "NoExecute")
            && !tolerations.iter().any(|toleration| toleration.tolerates(self))
    }
}

/// It is copied into the allocation, where the controller that evicts for taints reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeviceToleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    toleration_seconds: Option<i64>,
}

impl DeviceToleration {
    fn tolerates(&self, taint: &DeviceTaint) -> bool {
        let suits_value = match self.operator.as_str() {
            "Exists" => true,
            "Equal" | "" => self.value == *taint.value,
            _ => false,
        };
        suits_value
            && (self.effect.is_empty() || self.effect == *taint.effect)
            && (self.key.is_empty() || self.key == *taint.key)
    }
}

/// Taints devices without their driver's help.
#[derive(Debug, Deserialize)]
pub(crate) struct DeviceTaintRule {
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
    pub(crate) fn taint_on(&self, driver: &Text, pool: &Text, device: &Text) -> Option<&DeviceTaint> {
        let selector = self.spec.device_selector.as_ref()?;
        let parts = [(&selector.driver, driver), (&selector.pool, pool), (&selector.device, device)];
        let is_selected = parts.iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|it| it == *name));
        is_selected.then_some(&self.spec.taint)
    }
}
