//! The nodes, and the three shapes of pod.

use serde_json::{Value, json};

use crate::scheduling::{self, HOSTNAME, ZONE};

pub(super) const NODES: usize = 5000;

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Plain,
    /// Over zones, as a must, and over hosts, as a wish.
    Spread,
    /// Required, by host.
    AntiAffinity,
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::Spread => "spread",
            Self::AntiAffinity => "anti-affinity",
        })
    }
}

pub(super) fn node(index: usize) -> Value {
    scheduling::node(
        &format!("node-{index}"),
        json!({"metadata": {"labels": {ZONE: format!("zone-{}", index % 3)}}}),
    )
}

impl Shape {
    pub(super) fn pod(self, app: &str, index: usize) -> Value {
        let peers = json!({"matchLabels": {"app": app}});
        let spread = |key, when| json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": peers});
        let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, "labelSelector": peers}]});
        let spec = match self {
            Self::Plain => json!({}),
            Self::Spread => {
                json!({"topologySpreadConstraints": [spread(ZONE, "DoNotSchedule"), spread(HOSTNAME, "ScheduleAnyway")]})
            }
            Self::AntiAffinity => json!({"affinity": {"podAntiAffinity": apart}}),
        };
        scheduling::pod(
            &format!("{app}-{index}"),
            "100m",
            json!({"metadata": {"labels": {"app": app}}, "spec": spec}),
        )
    }
}
