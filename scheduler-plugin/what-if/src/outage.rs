//! Nodes that stop answering. Unlike drained ones they keep their pods, since no kubelet confirms a deletion.

use std::collections::HashSet;
use std::sync::Arc;

use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use podpath_rules::taint::{self, UNREACHABLE};
use podpath_scheduler_core::model::{Effect, Node, Pod, Taint, Text};
use podpath_scheduler_core::state::{NodeId, Trial};
use serde::Deserialize;

use crate::Owners;

const NEVER_EVICTED: &str = "it tolerates an unreachable node for ever";
const AWAITS_ITS_END: &str = "a StatefulSet makes no new pod until the old one is known to have ended";

#[derive(Default)]
pub struct Outage {
    pub nodes: Vec<String>,
    /// The pods whose toleration of an unreachable node has no `tolerationSeconds`.
    never_evicted: HashSet<Uid>,
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    uid: Uid,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
    toleration_seconds: Option<i64>,
}

/// The node as the node controller leaves it.
pub(crate) fn unreachable(node: &Node) -> Node {
    let mut node = node.clone();
    let taint = |effect| Taint { key: UNREACHABLE.key.into(), value: Text::default(), effect };
    node.taints.extend([Effect::NoSchedule, Effect::NoExecute].map(taint));
    node
}

impl Outage {
    /// Takes in a pod's JSON. Of its tolerations that match, the first counts.
    pub fn note_pod(&mut self, json: &str) {
        let Ok(Wire { metadata, spec }) = serde_json::from_str(json) else { return };
        let matches = |Toleration { key, operator, value, effect, .. }: &&Toleration| {
            UNREACHABLE.is_tolerated([taint::Toleration { key, operator, value, effect }])
        };
        if spec.tolerations.iter().find(matches).is_some_and(|it| it.toleration_seconds.is_none()) {
            self.never_evicted.insert(metadata.uid);
        }
    }

    /// Puts what remains of the pod back on its node, where it still counts for affinity and holds its claims. Says
    /// why the pod is not replaced, if it is not.
    pub(crate) fn leave_behind(
        &self,
        pod: &Pod,
        node: NodeId,
        owners: &Owners,
        trial: &mut Trial,
    ) -> Option<&'static str> {
        let is_evicted = !self.never_evicted.contains(&pod.metadata.uid);
        let mut remains = Pod { terminating: is_evicted, ..pod.clone() };
        remains.metadata.uid = format!("remains of {}", pod.reference()).as_str().into();
        trial.add(Arc::new(remains), node);
        let is_stateful = owners.controller_of(pod).is_some_and(|it| *it.kind == *Kind::STATEFUL_SET.name);
        if is_evicted { is_stateful.then_some(AWAITS_ITS_END) } else { Some(NEVER_EVICTED) }
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use serde_json::{Value, json};

    use super::*;
    use crate::drain::{Departures, without_nodes};
    use crate::fixtures::{copy_of, node, owned_by, pod};

    #[test]
    fn what_a_drain_would_move_may_be_stuck_in_an_outage() {
        let tolerating = |seconds: Value| json!({"tolerations": [{"key": UNREACHABLE.key, "operator": "Exists", "tolerationSeconds": seconds}]});
        let term = json!({"topologyKey": "zone", "labelSelector": {}});
        let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        for (kind, spec, expected) in [
            ("ReplicaSet", tolerating(json!(300)), (Some("b"), None)),
            ("ReplicaSet", tolerating(Value::Null), (None, Some(NEVER_EVICTED))),
            ("StatefulSet", json!({}), (None, Some(AWAITS_ITS_END))),
            ("ReplicaSet", apart, (None, None)),
        ] {
            let [a, b] = ["a", "b"].map(|name| node(name, json!({"metadata": {"labels": {"zone": "one"}}})));
            let web = pod("web", "1", "a", merged(owned_by(kind, "set"), json!({"spec": spec})));
            let mut outage = Outage { nodes: vec!["a".into()], ..Outage::default() };
            outage.note_pod(&web.to_string());
            let mut copy = copy_of(&[a, b, web]);
            let mut ask = |departures| {
                without_nodes(&departures, 6, &copy.owners, &copy.profiles, &mut copy.state.trial()).unwrap()
            };
            let moves = ask(Departures { outage, ..Departures::default() });
            assert_eq!((moves[0].to.as_deref(), moves[0].stuck), expected, "{kind} {spec}");
            assert!(ask(Departures { drained: vec!["a".into()], ..Departures::default() })[0].to.is_some());
        }
    }
}
