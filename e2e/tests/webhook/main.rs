//! The webhook, called by a real apiserver.

use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_kit::api::Request;
use podpath_kit::object::Kind;
use serde_json::{Value, json};

/// A pod with `spec`'s fields, and one container for each of `containers`.
fn pod(mut spec: Value, containers: &[Value]) -> Value {
    let named = containers.iter().cloned().zip('a'..).map(|(mut container, name)| {
        (container["name"], container["image"]) = (json!(name), json!("image"));
        container
    });
    spec["containers"] = named.collect();
    json!({"metadata": {"name": "pod"}, "spec": spec})
}

fn cases() -> Vec<Value> {
    let contexts = [
        json!({"privileged": true}),
        json!({"capabilities": {"add": ["NET_ADMIN", "CHOWN", "BPF"]}}),
        json!({"capabilities": {"add": ["CHOWN"]}}),
        json!({"procMount": "Unmasked"}),
        json!({"appArmorProfile": {"type": "Unconfined"}}),
        json!({"seccompProfile": {"type": "Unconfined"}}),
        json!({"seccompProfile": {"type": "RuntimeDefault"}}),
        json!({"seLinuxOptions": {"type": "spc_t", "user": "u", "role": "r"}}),
        json!({"seLinuxOptions": {"type": "container_t"}}),
    ];
    let mut containers = contexts.map(|context| json!({"securityContext": context})).to_vec();
    containers.push(json!({"livenessProbe": {"tcpSocket": {"host": "a.example", "port": 1}}}));
    containers.push(json!({"lifecycle": {"preStop": {"httpGet": {"host": "b.example", "port": 1}}}}));
    let own_users = json!({"hostUsers": false});
    let mut cases: Vec<_> =
        containers.iter().map(|one| pod(own_users.clone(), std::slice::from_ref(one))).collect();
    cases.push(pod(own_users, &[containers.clone(), containers].concat()));

    let host_path = |name: &str| json!({"name": name, "hostPath": {"path": "/"}});
    let sysctls =
        ["kernel.msgmax", "net.ipv4.tcp_rmem", "kernel.sem"].map(|name| json!({"name": name, "value": "1"}));
    for spec in [
        json!({}),
        json!({"hostNetwork": true, "hostIPC": true}),
        json!({"volumes": [host_path("b"), host_path("a")]}),
        json!({"securityContext": {"sysctls": sysctls}}),
        json!({"securityContext": {"seccompProfile": {"type": "Unconfined"}, "seLinuxOptions": {"role": "r"}}}),
        json!({"hostNetwork": true, "securityContext": {"windowsOptions": {"hostProcess": true}}}),
        json!({"initContainers": [{"name": "init", "image": "image", "securityContext": {"privileged": true}}]}),
    ] {
        cases.push(pod(spec, &[json!({})]));
    }
    cases.push(pod(
        json!({}),
        &[9, 80].map(|port| json!({"ports": [{"containerPort": port, "hostPort": port}]})),
    ));
    cases
}

#[test]
fn baseline_verdicts_and_messages_equal_the_built_in_ones() {
    cluster::test(Spec::apiserver_with([Stage::Webhook]), async |cluster| {
        cluster.create_namespace("stock", json!({"pod-security.kubernetes.io/enforce": "baseline"})).await?;
        cluster.create_namespace("ours", json!({"podpath.dev/enforce": "baseline"})).await?;
        let violation = async |namespace: &str, pod: &Value| match cluster
            .client()
            .send(&Request::post(Kind::POD.collection(namespace), pod).query("dryRun", "All"))
            .await
        {
            Ok(_) => Ok(None),
            Err(error) => {
                error.to_string().split_once("violates ").map(|(_, rest)| Some(rest.to_owned())).ok_or(error)
            }
        };
        let cases = cases();
        let ready = async || anyhow::Context::context(violation("ours", &cases[0]).await?, "allowed");
        eventually("the namespace has opted in", ready).await?;
        let mut denied = 0;
        for pod in &cases {
            let expected = violation("stock", pod).await?;
            assert_eq!(violation("ours", pod).await?, expected, "{pod}");
            denied += usize::from(expected.is_some());
        }
        assert_eq!((denied, cases.len()), (16, 20));
        Ok(())
    });
}
