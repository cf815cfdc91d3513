//! The scenarios of `cases.json`. Their expectations are model-labelled, from the API's documentation.

use serde_json::{Value, json};

use super::*;

#[derive(Default)]
struct World {
    namespaces: BTreeMap<String, Labels>,
    pods: BTreeMap<String, (u8, Pod)>,
    policies: Vec<NetworkPolicy>,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, Labels)> {
    let entries = value.as_object().into_iter().flatten();
    entries.map(|(name, labels)| (name, serde_json::from_value(labels.clone()).unwrap()))
}

impl World {
    fn change(&mut self, step: &Value) {
        for (name, mut labels) in entries(&step["namespaces"]).chain(entries(&step["setNamespaceLabels"])) {
            labels.insert("kubernetes.io/metadata.name".to_owned(), name.clone());
            self.namespaces.insert(name.clone(), labels);
        }
        for pod in list(&step["pods"]).chain(list(&step["addPods"])) {
            let name = pod["name"].as_str().unwrap();
            let spec = json!({
                "nodeName": pod["node"],
                "containers": [{"name": "a", "ports": pod["ports"]}],
                "initContainers": [{"name": "b", "restartPolicy": "Always", "ports": pod["sidecarPorts"]}],
            });
            let metadata = json!({"namespace": name.split('/').next(), "labels": pod["labels"]});
            let object = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            self.pods.insert(name.to_owned(), (self.pods.len() as u8, object));
        }
        for (name, labels) in entries(&step["setPodLabels"]) {
            self.pods.get_mut(name).unwrap().1.metadata.labels = Some(labels);
        }
        for name in list(&step["deletePolicies"]) {
            self.policies
                .retain(|policy| *name != format!("{}/{}", policy.namespace().unwrap(), policy.name_any()));
        }
        let policies = list(&step["policies"]).chain(list(&step["applyPolicies"]));
        self.policies.extend(policies.map(|policy| serde_json::from_value(policy.clone()).unwrap()));
    }

    fn end<'a>(&'a self, name: &'a str, is_v6: bool) -> End<'a> {
        let numbered =
            |number: u8| if is_v6 { format!("fd00::{number}") } else { format!("10.0.0.{number}") };
        let (host, address) = match name.split_once(':') {
            Some(("outside", address)) => (Host::Outside, address.to_owned()),
            Some((_, node)) => (Host::Node(node), numbered(200)),
            None => {
                let (number, pod) = &self.pods[name];
                (
                    Host::Pod { pod, namespace_labels: &self.namespaces[&pod.namespace().unwrap()] },
                    numbered(*number),
                )
            }
        };
        End { host, address: address.parse().unwrap() }
    }

    fn allows(&self, probe: &Value, services: &Value) -> bool {
        let mut to = probe["to"].as_str().unwrap();
        let mut port = &probe["port"];
        if let Some(service) =
            list(services).find(|service| to.strip_prefix("service:") == service["name"].as_str())
        {
            to = self.pods.iter().find(|(_, (_, pod))| json!(pod.labels()) == service["selector"]).unwrap().0;
            port = &list(&service["ports"]).find(|listed| listed["port"] == *port).unwrap()["targetPort"];
        }
        let is_v6 = probe["family"] == "IPv6";
        let connection = Connection {
            from: self.end(probe["from"].as_str().unwrap(), is_v6),
            to: self.end(to, is_v6),
            protocol: probe["protocol"].as_str().unwrap(),
            port: port.as_u64().unwrap() as u16,
        };
        connection.is_allowed(&self.policies)
    }
}

#[test]
fn every_probe_is_judged_as_expected() {
    let cases: Value = serde_json::from_str(include_str!("cases.json")).unwrap();
    let mut count = 0;
    for scenario in list(&cases["scenarios"]) {
        let mut world = World::default();
        for step in [scenario].into_iter().chain(list(&scenario["then"])) {
            world.change(step);
            for probe in list(&step["probes"]) {
                let is_allowed = world.allows(probe, &scenario["services"]);
                assert_eq!(is_allowed, probe["expect"] == "allow", "{}: {probe}", scenario["name"]);
                count += 1;
            }
        }
    }
    assert_eq!(count, 118);
}
