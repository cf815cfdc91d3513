use serde_json::{Value, json};

use super::*;

struct World {
    server: Pod,
    client: Pod,
    x: Labels,
    y: Labels,
}

/// x/server on node1, and y/client on node2.
fn world() -> World {
    let pod = |namespace: &str, name: &str, node: &str| {
        let ports = json!([{"name": "http", "containerPort": if name == "server" { 80 } else { 81 }}]);
        let init = |port: u16, policy: Value| json!({"name": "b", "restartPolicy": policy, "ports": [{"name": "stats", "containerPort": port}]});
        let spec = json!({
            "nodeName": node,
            "containers": [{"name": "a", "ports": ports}],
            "initContainers": [init(90, json!("Always")), init(91, Value::Null)],
        });
        let labels = json!({"app": name, "pod-template-hash": "1"});
        let pod = json!({"metadata": {"namespace": namespace, "name": name, "labels": labels}, "spec": spec});
        serde_json::from_value(pod).unwrap()
    };
    let labels = |name: &str| Labels::from([("kubernetes.io/metadata.name".to_owned(), name.to_owned())]);
    World {
        server: pod("x", "server", "node1"),
        client: pod("y", "client", "node2"),
        x: labels("x"),
        y: labels("y"),
    }
}

impl World {
    fn connection(&self, protocol: &'static str, port: u16) -> Connection<'_> {
        let from = Host::Pod { pod: &self.client, namespace_labels: &self.y };
        let to = Host::Pod { pod: &self.server, namespace_labels: &self.x };
        Connection {
            from: End { host: from, address: [10, 0, 2, 2].into() },
            to: End { host: to, address: [10, 0, 1, 2].into() },
            protocol,
            port,
        }
    }
}

fn policy(namespace: &str, spec: &Value) -> NetworkPolicy {
    serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": "p"}, "spec": spec})).unwrap()
}

#[test]
fn peers_match_as_the_api_says() {
    let app = |name: &str| json!({"matchLabels": {"app": name}});
    let block = |cidr: &str, except: &[&str]| json!({"ipBlock": {"cidr": cidr, "except": except}});
    for (peers, is_allowed) in [
        (json!([]), true),
        (json!([{"podSelector": {}}]), false),
        (json!([{"namespaceSelector": {}}]), true),
        (json!([{"namespaceSelector": {}, "podSelector": app("client")}]), true),
        (json!([{"namespaceSelector": {}, "podSelector": app("other")}]), false),
        (json!([{"namespaceSelector": {}}, {"podSelector": app("other")}]), true),
        (json!([{"namespaceSelector": app("client")}]), false),
        (json!([{}]), false),
        (json!([block("010.0.0.9/8", &[])]), true),
        (json!([block("::/0", &[])]), false),
        (json!([block("10.0.0.0/8", &["10.0.2.0/24"])]), false),
        (json!([block("10.0.0.0/8", &["10.0.2.0/24"]), block("10.0.2.0/25", &[])]), true),
    ] {
        let policies = [policy("x", &json!({"ingress": [{"from": peers}]}))];
        assert_eq!(world().connection("TCP", 80).is_allowed(&policies), is_allowed, "{peers}");
    }
}

#[test]
fn ports_are_the_destinations_in_both_directions() {
    for (listed, protocol, port, is_allowed) in [
        (json!({"port": 80}), "TCP", 80, true),
        (json!({"port": 80}), "UDP", 80, false),
        (json!({"protocol": "SCTP"}), "SCTP", 9, true),
        (json!({"port": 70, "endPort": 80}), "TCP", 80, true),
        (json!({"port": 70, "endPort": 80}), "TCP", 81, false),
        (json!({"port": "http"}), "TCP", 80, true),
        (json!({"port": "http"}), "TCP", 81, false),
        (json!({"port": "http", "protocol": "UDP"}), "UDP", 80, false),
        (json!({"port": "stats"}), "TCP", 90, true),
        (json!({"port": "stats"}), "TCP", 91, false),
    ] {
        for (namespace, direction) in [("x", "ingress"), ("y", "egress")] {
            let policies = [policy(namespace, &json!({direction: [{"ports": [listed]}]}))];
            assert_eq!(
                world().connection(protocol, port).is_allowed(&policies),
                is_allowed,
                "{direction} {listed}"
            );
        }
    }
}

#[test]
fn only_the_policys_types_say_what_is_isolated() {
    for (namespace, spec, is_allowed) in [
        ("x", json!({}), false),
        ("y", json!({}), true),
        ("y", json!({"egress": []}), true),
        ("y", json!({"policyTypes": ["Egress"]}), false),
        ("y", json!({"policyTypes": ["Ingress"], "egress": [{"ports": [{"port": 1}]}]}), true),
        ("x", json!({"egress": [{}]}), false),
        ("x", json!({"podSelector": {"matchLabels": {"app": "other"}}}), true),
    ] {
        let policies = [policy(namespace, &spec)];
        assert_eq!(world().connection("TCP", 80).is_allowed(&policies), is_allowed, "{namespace} {spec}");
    }
}

#[test]
fn a_pods_own_node_reaches_it_and_another_does_not() {
    let world = world();
    for (node, expected) in
        [("node1", Decision::OwnNode), ("node2", Decision::Denied { policies: vec!["p".into()] })]
    {
        let mut connection = world.connection("TCP", 80);
        connection.from.host = Host::Node(node);
        assert_eq!(connection.decide(Direction::Ingress, &[policy("x", &json!({}))]), expected);
    }
}

#[test]
fn a_remedy_allows_one_peer_on_one_port_and_replaces_nothing() {
    let world = world();
    let connection = world.connection("UDP", 53);
    let mut policies = vec![policy("x", &json!({}))];
    policies[0].metadata.name = Some("ingress-client-to-server-udp-53".to_owned());
    assert_eq!(remedy(&connection, Direction::Egress, &policies), None);

    let found = json!(remedy(&connection, Direction::Ingress, &policies));
    assert_eq!(found["metadata"], json!({"namespace": "x", "name": "ingress-client-to-server-udp-53-2"}));
    let from = json!({"namespaceSelector": {"matchLabels": world.y}, "podSelector": {"matchLabels": {"app": "client"}}});
    let expected = json!({
        "podSelector": {"matchLabels": {"app": "server"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [from], "ports": [{"protocol": "UDP", "port": 53}]}],
    });
    assert_eq!(found["spec"], expected);
}

#[test]
fn a_remedy_for_a_pod_without_labels_isolates_no_other() {
    let mut world = world();
    world.server.metadata.labels = None;
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]});
    let policies = [policy("x", &json!({"podSelector": selector}))];
    let found = json!(remedy(&world.connection("TCP", 80), Direction::Ingress, &policies));
    assert_eq!(found["spec"]["podSelector"], selector);
}
