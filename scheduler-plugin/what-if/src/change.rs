//! One thing that a person could change, to the pod or to the cluster.

use std::fmt;

use podpath_objects::json::items_mut;
use podpath_objects::object::Reference;
use podpath_objects::quantity::Quantity;
use podpath_rules::amount;
use podpath_rules::taint::CORDON;
use podpath_scheduler_core::model::{Node, Resource, Taint};
use serde_json::{Value, json};

use crate::blockers::taint_text;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    LowerRequest {
        resource: Resource,
        from: i64,
        to: i64,
    },
    Tolerate(Taint),
    DropSelector(String),
    /// The required terms of `nodeAffinity`, `podAffinity` or `podAntiAffinity`.
    DropAffinity(&'static str),
    /// Leaves the nodes that are down or cordoned out of the spread.
    HonorTaints,
    SoftenSpread,
    DropHostPorts,
    Uncordon,
    /// One that Kubernetes sets, and takes off once the node is well.
    Mend(Taint),
    Label(String, String),
    Remove(Reference, Fate),
}

/// What becomes of a pod that is deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    MadeAgain,
    /// It has no controller.
    Lost,
    /// Its Job counts it as failed, and may give up.
    Failed,
}

impl Change {
    pub(super) fn edit_node(&self, node: &mut Node) {
        match self {
            Self::Uncordon => {
                node.unschedulable = false;
                node.taints.retain(|taint| &*taint.key != CORDON.key);
            }
            Self::Mend(mended) => node.taints.retain(|taint| taint.key != mended.key),
            Self::Label(key, value) => node.labels = node.labels.iter().chain([(&**key, &**value)]).collect(),
            _ => {}
        }
    }

    /// `spec` is a pod's, from the apiserver.
    pub(super) fn edit_pod(&self, spec: &mut Value) {
        match self {
            Self::LowerRequest { resource, from, to } => scale_requests(spec, resource, *from, *to),
            Self::Tolerate(Taint { key, value, effect }) => {
                let mut tolerations = spec["tolerations"].as_array().cloned().unwrap_or_default();
                tolerations.push(json!({"key": **key, "value": **value, "effect": format!("{effect:?}")}));
                spec["tolerations"] = tolerations.into();
            }
            Self::DropSelector(key) => json_patch::merge(spec, &json!({"nodeSelector": {key: null}})),
            Self::DropAffinity(kind) => {
                json_patch::merge(spec, &json!({"affinity": {*kind: {REQUIRED: null}}}))
            }
            Self::HonorTaints => items_mut(spec.get_mut("topologySpreadConstraints"))
                .filter(|constraint| constraint["whenUnsatisfiable"] == "DoNotSchedule")
                .for_each(|constraint| json_patch::merge(constraint, &json!({"nodeTaintsPolicy": "Honor"}))),
            Self::SoftenSpread => {
                items_mut(spec.get_mut("topologySpreadConstraints")).for_each(|constraint| {
                    json_patch::merge(
                        constraint,
                        &json!({"whenUnsatisfiable": "ScheduleAnyway", "minDomains": null}),
                    );
                })
            }
            Self::DropHostPorts => for_containers(spec, |container| {
                items_mut(container.get_mut("ports"))
                    .for_each(|port| json_patch::merge(port, &json!({"hostPort": null})));
            }),
            Self::Uncordon | Self::Mend(_) | Self::Label(..) | Self::Remove(..) => {}
        }
    }

    /// kubectl's arguments, where a command makes the change.
    pub(super) fn command(&self, node: &str) -> Option<Vec<String>> {
        let words: &[&str] = match self {
            Self::Uncordon => &["uncordon", node],
            Self::Label(key, value) => &["label", "node", node, "--overwrite", &format!("{key}={value}")],
            Self::Remove(pod, _) => &["delete", "pod", "-n", &pod.namespace, &pod.name],
            _ => return None,
        };
        Some(words.iter().map(ToString::to_string).collect())
    }

    pub(super) fn is_to_the_cluster(&self) -> bool {
        matches!(self, Self::Uncordon | Self::Mend(_) | Self::Label(..) | Self::Remove(..))
    }

    /// How much it disturbs, for choosing between remedies.
    pub(super) fn cost(&self) -> i64 {
        match self {
            Self::Uncordon | Self::Mend(_) => 80,
            Self::LowerRequest { from, to, .. } => {
                150 - (i128::from(*to) * 100 / i128::from(*from).max(1)) as i64
            }
            Self::HonorTaints => 60,
            Self::Remove(_, Fate::MadeAgain) => 140,
            Self::Remove(..) => 1000,
            _ => 100,
        }
    }

    pub(super) fn on<'a>(&'a self, node: &'a str) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| match self {
            Self::LowerRequest { resource, from, to } => {
                let [from, to] = [from, to].map(|amount| amount::quantity(resource.name(), *amount));
                write!(f, "lower the pod's {} request from {from} to {to}", amount::name(resource.name()))
            }
            Self::Tolerate(taint) => write!(f, "have the pod tolerate {}", taint_text(taint)),
            Self::DropSelector(key) => write!(f, "drop {key} from the pod's nodeSelector"),
            Self::DropAffinity(kind) => write!(f, "drop the pod's required {kind}"),
            Self::HonorTaints => write!(f, "give the pod's spread constraints nodeTaintsPolicy: Honor"),
            Self::SoftenSpread => write!(f, "make the pod's spread constraints ScheduleAnyway"),
            Self::DropHostPorts => write!(f, "drop the pod's host ports"),
            Self::Uncordon => write!(f, "uncordon {node}"),
            Self::Mend(taint) => write!(f, "mend {node}, so that it loses the taint {}", taint.key),
            Self::Label(key, value) => write!(f, "label {node} with {key}={value}"),
            Self::Remove(pod, Fate::MadeAgain) => {
                write!(f, "delete the pod {pod}, whose replacement fits elsewhere")
            }
            Self::Remove(pod, Fate::Lost) => write!(f, "delete the pod {pod}, which is then lost for good"),
            Self::Remove(pod, Fate::Failed) => {
                write!(f, "delete the pod {pod}, whose work is then lost, and whose Job may fail")
            }
        })
    }
}

fn for_containers(spec: &mut Value, mut edit: impl FnMut(&mut Value)) {
    ["initContainers", "containers"]
        .iter()
        .for_each(|list| items_mut(spec.get_mut(list)).for_each(&mut edit));
}

/// Shrinks every request in proportion. The runtime's overhead stays as it is.
fn scale_requests(spec: &mut Value, resource: &Resource, from: i64, to: i64) {
    let read = |value: &Value| {
        let quantity: Quantity = value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default();
        i128::from(amount::of(resource.name(), quantity))
    };
    let overhead = read(&spec["overhead"][resource.to_string()]);
    let mut scale = |holder: &mut Value| {
        if let Some(request) = holder.pointer_mut(&format!("/resources/requests/{resource}")) {
            let scaled =
                read(request) * (i128::from(to) - overhead).max(0) / (i128::from(from) - overhead).max(1);
            *request = amount::quantity(resource.name(), scaled as i64).into();
        }
    };
    scale(spec);
    for_containers(spec, &mut scale);
}
