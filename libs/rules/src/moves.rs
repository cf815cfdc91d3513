//! Which pods can move with no gap: the new pod starts first, and the old one goes once the new one is available.

use std::fmt;

use podpath_objects::names::MOVE;
use serde::Deserialize;

/// Why two copies of a pod must not run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoOverlap {
    OptedOut,
    Recreate,
    NoSurge,
    ExclusiveVolume,
}

impl fmt::Display for NoOverlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OptedOut => write!(f, "its Deployment has {MOVE}: \"false\""),
            Self::Recreate => f.write_str("its Deployment's strategy is Recreate"),
            Self::NoSurge => f.write_str("its Deployment's maxSurge is 0"),
            Self::ExclusiveVolume => f.write_str("it has a volume that only one node can have"),
        }
    }
}

/// A Deployment's `spec.strategy`, as the apiserver holds it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
enum Amount {
    Pods(u32),
    Percent(String),
}

/// How many of a Deployment's pods may move at once. `setting` is its label or annotation [`MOVE`].
pub fn surge(strategy: &Strategy, replicas: u32, setting: Option<&str>) -> Result<u64, NoOverlap> {
    let surge = match &strategy.rolling_update.max_surge {
        _ if setting == Some("false") => return Err(NoOverlap::OptedOut),
        _ if strategy.r#type == "Recreate" => return Err(NoOverlap::Recreate),
        None => 0,
        Some(Amount::Pods(pods)) => u64::from(*pods),
        Some(Amount::Percent(text)) => {
            let percent: u32 = text.trim_end_matches('%').parse().unwrap_or(u32::MAX);
            (u64::from(percent) * u64::from(replicas)).div_ceil(100)
        }
    };
    if surge == 0 { Err(NoOverlap::NoSurge) } else { Ok(surge) }
}

/// Whether a claim with these access modes serves one node at a time. The claim of an ephemeral volume does not
/// count, since the new pod gets one of its own.
pub fn is_for_one_node<'a>(access_modes: impl IntoIterator<Item = &'a str>) -> bool {
    !access_modes.into_iter().any(|mode| matches!(mode, "ReadWriteMany" | "ReadOnlyMany"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn pods_overlap_as_far_as_a_rollout_would_let_them() {
        let rolling = |surge: Value| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge}});
        for (strategy, replicas, setting, expected) in [
            (rolling(json!("25%")), 1, None, Ok(1)),
            (rolling(json!("25%")), 9, Some("true"), Ok(3)),
            (rolling(json!(2)), 1, None, Ok(2)),
            (rolling(json!(0)), 3, None, Err(NoOverlap::NoSurge)),
            (rolling(json!("0%")), 3, None, Err(NoOverlap::NoSurge)),
            (rolling(json!(1)), 3, Some("false"), Err(NoOverlap::OptedOut)),
            (json!({"type": "Recreate"}), 3, None, Err(NoOverlap::Recreate)),
        ] {
            let read = Strategy::deserialize(&strategy).unwrap();
            assert_eq!(surge(&read, replicas, setting), expected, "{strategy}");
        }
    }

    #[test]
    fn only_a_claim_for_many_nodes_can_be_shared() {
        assert!(is_for_one_node(["ReadWriteOnce"]) && is_for_one_node(["ReadWriteOncePod"]));
        assert!(!is_for_one_node(["ReadOnlyMany"]) && !is_for_one_node(["ReadWriteOnce", "ReadWriteMany"]));
    }
}
