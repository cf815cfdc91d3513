//! What the scheduler keeps of pods and nodes.

use std::collections::BTreeMap;

use podpath_kit::labels::Labels;
use podpath_kit::object::Meta;
use podpath_kit::quantity::Quantity;
use serde::Deserialize;
use serde::de::IgnoredAny;

type Quantities = BTreeMap<Box<str>, Quantity>;
/// Millicores of CPU, and whole units of everything else.
pub type Resources = BTreeMap<Box<str>, i64>;

pub fn amount(resource: &str, quantity: Quantity) -> i64 {
    if resource == "cpu" { quantity.millis() } else { quantity.units() }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub allocatable: Quantities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Box<str>,
    pub value: Box<str>,
    pub effect: Box<str>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: Box<str>,
    operator: Box<str>,
    value: Box<str>,
    effect: Box<str>,
}

#[derive(Debug, Deserialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    pub metadata: Meta,
    pub scheduler_name: Box<str>,
    pub node_name: Option<Box<str>>,
    pub priority: i32,
    pub gated: bool,
    pub requests: Resources,
    pub node_selector: Labels,
    tolerations: Vec<Toleration>,
    /// Something that the pod needs, and no plugin handles.
    #[serde(skip)]
    pub unsupported: Option<&'static str>,
    /// Whether the pod's required anti-affinity keeps others away.
    pub repels: bool,
}

impl Pod {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && (&*toleration.operator == "Exists" || toleration.value == taint.value)
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    metadata: Meta,
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    scheduler_name: Box<str>,
    node_name: Option<Box<str>>,
    priority: i32,
    scheduling_gates: Vec<IgnoredAny>,
    containers: Vec<WireContainer>,
    init_containers: Vec<WireContainer>,
    resources: WireResources,
    overhead: Quantities,
    node_selector: Labels,
    tolerations: Vec<Toleration>,
    affinity: Option<BTreeMap<String, BTreeMap<String, IgnoredAny>>>,
    topology_spread_constraints: Vec<IgnoredAny>,
    resource_claims: Vec<IgnoredAny>,
    volumes: Vec<BTreeMap<String, IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainer {
    resources: WireResources,
    restart_policy: Box<str>,
    ports: Vec<BTreeMap<String, IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireResources {
    requests: Quantities,
}

impl WireSpec {
    fn requests(&self) -> Resources {
        let add = |total: &mut Resources, quantities: &Quantities| {
            for (name, quantity) in quantities {
                let sum = total.entry(name.clone()).or_default();
                *sum = sum.saturating_add(amount(name, *quantity));
            }
        };
        let (mut running, mut moments) = (Resources::new(), Vec::new());
        for container in &self.init_containers {
            let mut during = running.clone();
            add(&mut during, &container.resources.requests);
            if &*container.restart_policy == "Always" {
                running.clone_from(&during);
            }
            moments.push(during);
        }
        self.containers.iter().for_each(|container| add(&mut running, &container.resources.requests));
        for (name, needed) in moments.into_iter().flatten() {
            let peak = running.entry(name).or_default();
            *peak = needed.max(*peak);
        }
        running.retain(|name, _| !self.resources.requests.contains_key(name));
        add(&mut running, &self.resources.requests);
        add(&mut running, &self.overhead);
        running.insert("pods".into(), 1);
        running
    }

    fn unsupported(&self) -> Option<&'static str> {
        const LOCAL: [&str; 8] =
            ["name", "configMap", "secret", "projected", "downwardAPI", "emptyDir", "hostPath", "image"];
        let mut ports =
            self.containers.iter().chain(&self.init_containers).flat_map(|container| &container.ports);
        let needs = [
            (self.affinity.is_some(), "affinity"),
            (!self.topology_spread_constraints.is_empty(), "topology spread constraints"),
            (!self.resource_claims.is_empty(), "resource claims"),
            (ports.any(|port| port.contains_key("hostPort")), "host ports"),
            (
                self.volumes.iter().flat_map(BTreeMap::keys).any(|source| !LOCAL.contains(&&**source)),
                "persistent volumes",
            ),
        ];
        needs.into_iter().find_map(|(needed, feature)| needed.then_some(feature))
    }
}

impl From<WirePod> for Pod {
    fn from(WirePod { metadata, spec }: WirePod) -> Self {
        let anti_affinity = spec.affinity.as_ref().and_then(|affinity| affinity.get("podAntiAffinity"));
        Self {
            metadata,
            requests: spec.requests(),
            unsupported: spec.unsupported(),
            repels: anti_affinity
                .is_some_and(|terms| terms.contains_key("requiredDuringSchedulingIgnoredDuringExecution")),
            scheduler_name: spec.scheduler_name,
            node_name: spec.node_name,
            priority: spec.priority,
            gated: !spec.scheduling_gates.is_empty(),
            node_selector: spec.node_selector,
            tolerations: spec.tolerations,
        }
    }
}
