//! Seeded random nodes and pods, from a vocabulary small enough that rules often meet.

use podpath_e2e::scheduling::{self, HOSTNAME, ZONE, merged};
use serde_json::{Value, json};

pub(super) const NAMESPACES: [&str; 3] = ["red", "green", "blue"];
pub(super) const APPS: [&str; 4] = ["web", "db", "cache", "batch"];
/// In three parts, since stock finds a regional GCE disk's region in them.
pub(super) const ZONES: [&str; 3] = ["eu-west1-a", "eu-west1-b", "eu-west1-c"];
const KEYS: [&str; 3] = [HOSTNAME, ZONE, "rack"];
const IMAGES: [(&str, i64); 4] =
    [("small:1", 10), ("plain:latest", 300), ("reg:5000/big:2", 1900), ("mid@sha256:ab", 700)];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) struct Random {
    pub rng: fastrand::Rng,
    pub nodes: usize,
}

impl Random {
    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Null, which the apiserver reads as absent, but for one time in `odds`.
    pub(super) fn maybe(&mut self, odds: u32, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.one_in(odds) { make(self) } else { Value::Null }
    }

    pub(super) fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self, usize) -> Value) -> Value {
        (0..self.rng.usize(1..=most)).map(|index| make(self, index)).collect()
    }

    /// A map in which each key is present but for one time in its odds.
    fn map(&mut self, entries: &[(&str, u32, &[&str])]) -> Value {
        let picked: Vec<_> = entries
            .iter()
            .map(|(key, odds, values)| (!self.one_in(*odds)).then(|| (*key, self.pick(values))))
            .collect();
        picked.into_iter().flatten().collect()
    }

    pub(super) fn node_name(&mut self) -> String {
        format!("node-{}", self.rng.usize(..self.nodes))
    }

    pub(super) fn node(&mut self, index: usize) -> Value {
        let labels = self.map(&[
            (ZONE, 8, &ZONES),
            ("rack", 4, &["1", "2", "3", "4", "5"]),
            ("disk", 3, &["ssd", "hdd"]),
        ]);
        let size = self.map(&[
            ("cpu", u32::MAX, &["2", "3900m", "8", "16"]),
            ("memory", u32::MAX, &["4Gi", "14554681344", "32Gi"]),
            ("pods", u32::MAX, &["5", "20", "110"]),
            ("ephemeral-storage", 5, &["10Gi", "100G"]),
            ("example.com/gpu", 2, &["1", "4"]),
            ("hugepages-2Mi", 2, &["64Mi", "1Gi"]),
        ]);
        let taint = |this: &mut Self, index: usize| {
            let effect = this.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"]);
            json!({"key": format!("t{index}"), "value": this.pick(&["", "x"]), "effect": effect})
        };
        let held = IMAGES.iter().filter(|_| self.rng.bool());
        let images: Value =
            held.map(|(name, mib)| json!({"names": [name], "sizeBytes": mib << 20})).collect();
        let spec =
            json!({"unschedulable": self.one_in(12), "taints": self.maybe(3, |this| this.some(3, taint))});
        let status = json!({"capacity": size, "allocatable": size, "images": images});
        scheduling::node(
            &format!("node-{index}"),
            json!({"metadata": {"labels": labels}, "spec": spec, "status": status}),
        )
    }

    pub(super) fn pod(&mut self, name: &str) -> Value {
        let app = self.pick(&APPS);
        let labels = merged(
            json!({"app": app}),
            self.map(&[("tier", 3, &["front", "back"]), ("rev", 3, &["1", "2"])]),
        );
        let (version, kind) = self.pick(&[
            ("apps/v1", "ReplicaSet"),
            ("apps/v1", "StatefulSet"),
            ("v1", "ReplicationController"),
            ("batch/v1", "Job"),
        ]);
        let owner =
            json!([{"apiVersion": version, "kind": kind, "name": app, "uid": "u", "controller": true}]);
        let metadata = json!({"name": name, "namespace": self.pick(&NAMESPACES), "labels": labels, "ownerReferences": self.maybe(2, |_| owner)});
        let pod_level = self.one_in(12);
        let init = |this: &mut Self, index| {
            let sidecar = json!({"restartPolicy": this.maybe(2, |_| json!("Always"))});
            merged(this.container(index + 2, pod_level), sidecar)
        };
        let affinity = json!({
            "nodeAffinity": self.maybe(3, Self::node_affinity),
            "podAffinity": self.maybe(4, Self::pod_affinity),
            "podAntiAffinity": self.maybe(4, Self::pod_affinity),
        });
        let whole = [r#"{"cpu": "3"}"#, r#"{"memory": "6Gi"}"#, r#"{"cpu": "3100m", "memory": "5Gi"}"#];
        let whole = pod_level.then(|| json!({"requests": self.pick(&whole).parse::<Value>().ok()}));
        let first_key = self.rng.usize(..3);
        let spec = json!({
            "schedulerName": podpath_objects::names::SCHEDULER,
            "containers": self.some(2, |this, index| this.container(index, pod_level)),
            "initContainers": self.maybe(3, |this| this.some(3, init)),
            "resources": whole,
            "runtimeClassName": self.maybe(8, |_| json!("heavy")),
            "priorityClassName": self.maybe(10, |_| json!("meek")),
            "tolerations": self.maybe(2, |this| this.some(3, |this, _| this.toleration())),
            "nodeSelector": self.maybe(8, |this| json!({"disk": this.pick(&["ssd", "hdd"])})),
            "affinity": affinity,
            "topologySpreadConstraints": self.maybe(3, |this| this.some(3, |this, index| this.spread(KEYS[(first_key + index) % 3]))),
        });
        json!({"metadata": metadata, "spec": spec})
    }

    pub(super) fn requests(&mut self) -> Value {
        self.map(&[
            ("cpu", 3, &["0", "50m", "100500u", "250m", "0.6"]),
            ("memory", 3, &["0", "64Mi", "300M", "1Gi"]),
        ])
    }

    fn container(&mut self, index: usize, pod_level: bool) -> Value {
        let mut resources = json!({"requests": self.requests()});
        for (name, amount) in
            [("example.com/gpu", "1"), ("hugepages-2Mi", "48Mi"), ("ephemeral-storage", "6Gi"), ("cpu", "3")]
        {
            if !pod_level && self.one_in(25) {
                resources = merged(
                    resources,
                    json!({"requests": {name: amount, "memory": "1Mi"}, "limits": {name: amount}}),
                );
            }
        }
        let port = |this: &mut Self| {
            let address = this.pick(&["", "0.0.0.0", "10.0.0.1", "10.0.0.2", "::"]);
            let protocol = this.pick(&["TCP", "TCP", "UDP"]);
            json!([{"containerPort": 80, "hostPort": 8000 + index, "hostIP": address, "protocol": protocol}])
        };
        let image =
            self.pick(&["small:1", "plain", "reg:5000/big:2", "reg:5000/big", "mid@sha256:ab", "absent"]);
        json!({"name": format!("c{index}"), "image": image, "resources": resources, "ports": self.maybe(6, port)})
    }

    fn toleration(&mut self) -> Value {
        let key = self.pick(&["t0", "t1", "t2"]);
        let effect = self.pick(&["", "", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
        match self.rng.u8(..8) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1 => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
            2..=4 => json!({"key": key, "operator": "Exists", "effect": effect}),
            _ => json!({"key": key, "value": self.pick(&["", "x"]), "effect": effect}),
        }
    }

    fn node_term(&mut self) -> Value {
        let expression = |this: &mut Self, _| match this.rng.u8(..4) {
            0 => {
                json!({"key": "rack", "operator": this.pick(&["Gt", "Lt"]), "values": [this.pick(&["2", "4"])]})
            }
            1 => json!({"key": "disk", "operator": this.pick(&["Exists", "DoesNotExist"])}),
            _ => {
                json!({"key": ZONE, "operator": this.pick(&["In", "NotIn"]), "values": [this.pick(&ZONES), this.pick(&ZONES)]})
            }
        };
        let field = |this: &mut Self, _| json!({"key": "metadata.name", "operator": this.pick(&["In", "In", "NotIn"]), "values": [this.node_name()]});
        match self.rng.u8(..12) {
            0 => json!({}),
            1..=2 => {
                json!({"matchFields": self.some(2, field), "matchExpressions": self.maybe(3, |this| this.some(1, expression))})
            }
            _ => json!({"matchExpressions": self.some(2, expression)}),
        }
    }

    fn node_affinity(&mut self) -> Value {
        let required =
            self.maybe(2, |this| json!({"nodeSelectorTerms": this.some(2, |this, _| this.node_term())}));
        let preferred =
            |this: &mut Self, _| json!({"weight": this.rng.u8(1..=100), "preference": this.node_term()});
        json!({REQUIRED: required, PREFERRED: self.maybe(2, |this| this.some(3, preferred))})
    }

    fn selector(&mut self) -> Value {
        let apps = [self.pick(&APPS), self.pick(&APPS)];
        match self.rng.u8(..16) {
            0 => Value::Null,
            1 => json!({}),
            2 => {
                json!({"matchExpressions": [{"key": "tier", "operator": self.pick(&["Exists", "DoesNotExist"])}]})
            }
            3..=5 => {
                json!({"matchExpressions": [{"key": "app", "operator": self.pick(&["In", "In", "NotIn"]), "values": apps}]})
            }
            6..=7 => json!({"matchLabels": {"app": apps[0], "tier": "front"}}),
            _ => json!({"matchLabels": {"app": apps[0]}}),
        }
    }

    fn pod_term(&mut self) -> Value {
        // Never NotIn alone, for which stock wrongly takes in every namespace.
        let not_warm = json!([{"key": "shade", "operator": "NotIn", "values": ["warm"]}, {"key": "shade", "operator": "Exists"}]);
        let namespaces = match self.rng.u8(..8) {
            0 => json!({}),
            1 => json!({"matchLabels": {"shade": self.pick(&["warm", "cool"])}}),
            2 => json!({"matchExpressions": not_warm}),
            _ => Value::Null,
        };
        let selector = self.selector();
        let keys = (!selector.is_null() && self.one_in(5)).then_some(["rev"]);
        json!({
            "topologyKey": self.pick(&[HOSTNAME, HOSTNAME, ZONE, "rack"]),
            "labelSelector": selector,
            self.pick(&["matchLabelKeys", "mismatchLabelKeys"]): keys,
            "namespaces": self.maybe(4, |this| json!([this.pick(&NAMESPACES), this.pick(&NAMESPACES)])),
            "namespaceSelector": namespaces,
        })
    }

    fn pod_affinity(&mut self) -> Value {
        let preferred =
            |this: &mut Self, _| json!({"weight": this.rng.u8(1..=100), "podAffinityTerm": this.pod_term()});
        let required = self.maybe(2, |this| this.some(2, |this, _| this.pod_term()));
        json!({REQUIRED: required, PREFERRED: self.maybe(2, |this| this.some(2, preferred))})
    }

    fn spread(&mut self, key: &str) -> Value {
        let hard = self.rng.bool();
        // An empty selector counts every pod, as from 1.38. Stock 1.34 counts none.
        let selector = Some(self.selector()).filter(|selector| *selector != json!({})).unwrap_or_default();
        let policy = |this: &mut Self| json!(this.pick(&["Honor", "Ignore"]));
        json!({
            "topologyKey": key,
            "maxSkew": self.pick(&[1, 1, 2, 4]),
            "whenUnsatisfiable": if hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": (hard && self.one_in(4)).then(|| self.rng.u8(1..6)),
            "matchLabelKeys": (!selector.is_null() && self.one_in(4)).then_some(["rev"]),
            "labelSelector": selector,
            "nodeAffinityPolicy": self.maybe(2, policy),
            "nodeTaintsPolicy": self.maybe(2, policy),
        })
    }
}
