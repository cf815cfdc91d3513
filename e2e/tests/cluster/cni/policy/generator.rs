//! Random policies and pods, over so few labels and ports that rules often match.

use fastrand::Rng;
use podpath_e2e::network_lab::{PORTS, PROTOCOLS, pod};
use serde_json::{Map, Value, json};

pub(super) const NAMESPACES: [&str; 3] = ["x", "y", "z"];
const KEYS: [&str; 2] = ["app", "tier"];
const VALUES: [&str; 2] = ["a", "b"];
const PORT_NAMES: [&str; 2] = ["http", "stats"];
/// Each with parts of it.
const BLOCKS: [(&str, &[&str]); 8] = [
    ("0.0.0.0/0", &["10.0.0.0/8", "10.244.1.0/24", "198.51.100.10/32", "172.30.0.0/16"]),
    ("10.244.0.0/16", &["10.244.2.0/24", "10.244.1.0/30", "10.244.1.128/25", "10.244.2.0/23"]),
    ("010.244.001.9/24", &["10.244.1.2/31"]),
    ("::ffff:198.51.100.0/120", &[]),
    ("172.30.0.11/32", &[]),
    ("::/0", &["fd44::/16", "fd44:1::/64", "2001:db8::/32"]),
    ("fd44::/16", &["fd44:3::/64", "fd44:1::2/128"]),
    ("2001:db8::/32", &[]),
];

pub(super) struct Generator(pub Rng);

impl Generator {
    pub(super) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())]
    }

    fn list(&mut self, most: usize, make: fn(&mut Self) -> Value) -> Vec<Value> {
        (0..self.0.usize(..=most)).map(|_| make(self)).collect()
    }

    /// As a merge patch: a label that is left out is null.
    pub(super) fn labels(&mut self) -> Value {
        let label = |key: &str| (key.to_owned(), json!(self.pick(&[Some("a"), Some("b"), None])));
        Map::from_iter(KEYS.map(label)).into()
    }

    pub(super) fn pod(&mut self, namespace: &str, name: &str, node: usize) -> Value {
        let mut manifest = pod(namespace, name, node, self.labels());
        let [main, sidecar] = PORT_NAMES
            .map(|name| json!([{"name": name, "containerPort": self.pick(&PORTS), "protocol": self.pick(&PROTOCOLS)}]));
        manifest["spec"]["containers"][0]["ports"] = main;
        let restarts = self.pick(&[Some("Always"), Some("Always"), None]);
        manifest["spec"]["initContainers"] =
            json!([{"name": "b", "image": "busybox", "restartPolicy": restarts, "ports": sidecar}]);
        podpath_objects::json::drop_nulls(&mut manifest);
        manifest
    }

    fn selector(&mut self) -> Value {
        let key = self.pick(&KEYS);
        let value = self.pick(&VALUES);
        match self.0.u8(..6) {
            0 | 1 => json!({}),
            2 | 3 => json!({"matchLabels": {key: value}}),
            4 => {
                json!({"matchExpressions": [{"key": key, "operator": self.pick(&["In", "NotIn"]), "values": [value]}]})
            }
            _ => {
                json!({"matchExpressions": [{"key": key, "operator": self.pick(&["Exists", "DoesNotExist"])}]})
            }
        }
    }

    fn peer(&mut self) -> Value {
        match self.0.u8(..6) {
            0 => json!({"podSelector": self.selector()}),
            1 => json!({"namespaceSelector": self.selector()}),
            2 => json!({"namespaceSelector": self.selector(), "podSelector": self.selector()}),
            3 => {
                json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.pick(&NAMESPACES)}}})
            }
            _ => {
                let (cidr, parts) = self.pick(&BLOCKS);
                let except: Vec<_> = parts.iter().filter(|_| self.0.bool()).collect();
                json!({"ipBlock": {"cidr": cidr, "except": except}})
            }
        }
    }

    fn port(&mut self) -> Value {
        let protocol = self.pick(&PROTOCOLS);
        let port = self.pick(&PORTS);
        match self.0.u8(..6) {
            0 => json!({"protocol": protocol}),
            1 => json!({"port": port}),
            2 => json!({"protocol": protocol, "port": port}),
            3 => json!({"protocol": protocol, "port": port - 1, "endPort": port - 1 + self.0.u16(..3)}),
            _ => json!({"protocol": protocol, "port": self.pick(&PORT_NAMES)}),
        }
    }

    pub(super) fn policy(&mut self) -> Value {
        let types: &[&str] = self.pick(&[&[][..], &["Ingress"], &["Egress"], &["Ingress", "Egress"]]);
        json!({
            "podSelector": self.selector(),
            "policyTypes": types,
            "ingress": self.list(3, |it| json!({"from": it.list(3, Self::peer), "ports": it.list(3, Self::port)})),
            "egress": self.list(3, |it| json!({"to": it.list(3, Self::peer), "ports": it.list(3, Self::port)})),
        })
    }
}
