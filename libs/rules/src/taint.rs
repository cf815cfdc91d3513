//! Taints, of nodes and of devices, and the tolerations that answer them.

use std::cmp::Ordering;

use k8s_openapi::api::core::v1 as core;

/// A cordoned node takes only the pods that tolerate this.
pub const CORDON: Taint = Taint { key: "node.kubernetes.io/unschedulable", value: "", effect: "NoSchedule" };
/// Pods leave a node that has stopped answering, unless they tolerate this.
pub const UNREACHABLE: Taint =
    Taint { key: "node.kubernetes.io/unreachable", value: "", effect: "NoExecute" };

#[derive(Clone, Copy, Debug)]
pub struct Taint<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub effect: &'a str,
}

/// A field that is not set is empty.
#[derive(Clone, Copy, Debug)]
pub struct Toleration<'a> {
    pub key: &'a str,
    pub operator: &'a str,
    pub value: &'a str,
    pub effect: &'a str,
}

impl Taint<'_> {
    #[inline]
    pub fn is_tolerated<'a>(self, tolerations: impl IntoIterator<Item: Into<Toleration<'a>>>) -> bool {
        tolerations.into_iter().any(|toleration| toleration.into().tolerates(self))
    }

    /// Whether the taint keeps out a pod with these tolerations. An effect that is not known keeps out none.
    #[inline]
    pub fn bars<'a>(self, tolerations: impl IntoIterator<Item: Into<Toleration<'a>>>) -> bool {
        matches!(self.effect, "NoSchedule" | "NoExecute") && !self.is_tolerated(tolerations)
    }
}

impl Toleration<'_> {
    #[inline]
    fn tolerates(self, taint: Taint) -> bool {
        let order = || Some(integer(taint.value)?.cmp(&integer(self.value)?));
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && match self.operator {
                "Exists" => true,
                "Equal" | "" => self.value == taint.value,
                "Gt" => order().is_some_and(Ordering::is_gt),
                "Lt" => order().is_some_and(Ordering::is_lt),
                _ => false,
            }
    }
}

/// Kubernetes takes no plus sign here, and no leading zero.
fn integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    text.parse().ok().filter(|_| text == "0" || !digits.starts_with(['0', '+']))
}

impl<'a> From<&'a core::Taint> for Taint<'a> {
    fn from(taint: &'a core::Taint) -> Self {
        Self { key: &taint.key, value: taint.value.as_deref().unwrap_or_default(), effect: &taint.effect }
    }
}

impl<'a> From<&'a core::Toleration> for Toleration<'a> {
    fn from(core::Toleration { key, operator, value, effect, .. }: &'a core::Toleration) -> Self {
        let [key, operator, value, effect] =
            [key, operator, value, effect].map(|field| field.as_deref().unwrap_or_default());
        Self { key, operator, value, effect }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taint_bars_unless_key_effect_and_value_are_tolerated() {
        let taint = Taint { key: "tier", value: "5", effect: "NoSchedule" };
        for (key, operator, value, effect, is_barred) in [
            ("", "Exists", "", "", false),
            ("tier", "", "5", "NoSchedule", false),
            ("tier", "Equal", "6", "", true),
            ("tier", "Exists", "", "NoExecute", true),
            ("other", "Exists", "", "", true),
            ("tier", "Gt", "4", "", false),
            ("tier", "Gt", "5", "", true),
            ("tier", "Gt", "04", "", true),
            ("tier", "Lt", "6", "", false),
            ("tier", "Later", "5", "", true),
        ] {
            let toleration = Toleration { key, operator, value, effect };
            assert_eq!(taint.bars([toleration]), is_barred, "{toleration:?}");
            assert!(!Taint { effect: "PreferNoSchedule", ..taint }.bars([toleration]));
        }
    }
}
