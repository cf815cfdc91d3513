//! `reach`, against an apiserver. `packets` holds it to real connections.

mod packets;

use anyhow::Result;
use podpath_client::api::Request;
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

const OBJECTS: &str = r#"
apiVersion: v1
kind: Service
metadata: {name: db, namespace: data}
spec: {clusterIP: 10.96.0.50, ports: [{name: sql, port: 5432, targetPort: 6432}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: db, namespace: data, labels: {kubernetes.io/service-name: db}}
addressType: IPv4
ports: [{name: sql, port: 6432}]
endpoints: [{addresses: [10.244.1.3]}, {addresses: [10.244.1.4]}, {addresses: [10.244.1.9], conditions: {ready: false}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed, namespace: data}
spec: {podSelector: {}, ingress: [{ports: [{port: 1}]}, {ports: [{port: metrics}]}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: no-way-out, namespace: default}
spec: {podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 9187}]}]}
"#;

const DNS: &str = r#"
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec: {clusterIP: 10.96.0.10, ports: [{port: 53, protocol: UDP}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kube-dns, namespace: kube-system, labels: {kubernetes.io/service-name: kube-dns}}
addressType: IPv4
ports: [{port: 53, protocol: UDP}]
endpoints: [{addresses: [10.244.1.4]}]
"#;

const ADMIN_POLICIES: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: adminnetworkpolicies.policy.networking.k8s.io
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: policy.networking.k8s.io
  scope: Cluster
  names: {plural: adminnetworkpolicies, kind: AdminNetworkPolicy}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"#;

/// Its exit code, and all that it printed.
async fn reach(cluster: &Cluster, line: &str) -> Result<(i32, String)> {
    let program = podpath_e2e::host::binary("kubectl-podpath")?;
    let output = cluster.tool(program.to_str().unwrap()).arg("reach").args(line.split(' ')).output().await?;
    Ok((output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

async fn furnish(cluster: &Cluster) -> Result<()> {
    cluster.create_namespace("data", json!({})).await?;
    for (namespace, name, app, address) in [
        ("default", "web", "on", "10.244.1.2"),
        ("data", "db-0", "1.10", "10.244.1.3"),
        ("data", "db-1", "1.10", "10.244.1.4"),
    ] {
        let container =
            json!({"name": "a", "image": "a", "ports": [{"name": "metrics", "containerPort": 9187}]});
        let pod = json!({"metadata": {"name": name, "labels": {"app": app}}, "spec": {"nodeName": "a", "containers": [container]}});
        cluster.create(Kind::POD, namespace, &pod).await?;
        let status = json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}});
        cluster
            .client()
            .send(&Request::merge_patch(Kind::POD.path(namespace, name) + "/status", &status))
            .await?;
    }
    cluster.apply(OBJECTS).await
}

#[test]
fn it_names_the_deciding_rule_and_prints_a_policy_that_works() {
    cluster::test(Spec::default(), async |cluster| {
        furnish(cluster).await?;
        for (line, code, words) in [
            ("web data/db-0", 0, "allowed by the policy closed, spec.ingress[1]"),
            ("web 10.244.1.3:metrics", 0, "default/web can reach data/db-0 at 10.244.1.3:9187/TCP"),
            ("web data/db-0:9187/udp", 1, "isolated by no-way-out"),
            ("web web:80", 0, "can reach"),
            ("web 192.0.2.1:443", 1, "cidr: 192.0.2.1/32"),
            ("192.0.2.1 data/db-0:80", 1, "egress:  allowed, since no policy applies"),
            ("web 10.96.0.50", 1, "10.244.1.3:6432/TCP, through service/db:5432 (and 1 other like it)"),
            ("web data/svc/db:80", 2, "service/db has no such port"),
            ("web 192.0.2.1", 2, "give one"),
            ("web [2001:db8::1]:80", 2, "no address of the same family"),
            ("web db-0:80", 2, "not found in the namespace \"default\""),
            ("web db.data:5432", 1, "through service/db:5432"),
            (
                "web postgres://db.data.svc.cluster.local:5432/shop",
                1,
                "Not judged: whether the client may reach DNS",
            ),
            ("-n data db-0 db:5432", 1, "through service/db:5432"),
            ("data/db-0 example.com:443", 2, "Not judged: the connection to example.com"),
            ("web data/db-0 --as nobody", 2, "forbidden"),
        ] {
            let (found, text) = reach(cluster, line).await?;
            assert!(found == code && text.contains(words), "{line}: {found}\n{text}");
        }

        let (_, report) = reach(cluster, "web data/svc/db:sql -o json").await?;
        let report: Value = serde_json::from_str(&report)?;
        assert_eq!(
            report["connections"][1]["ingress"],
            json!({"decision": "denied", "policies": ["closed"]})
        );
        assert_eq!(report["remedies"].as_array().unwrap().len(), 2);

        let (_, text) = reach(cluster, "web data/svc/db").await?;
        let remedies = &text[text.find("---").unwrap()..];
        let file = cluster.file("remedies.yaml");
        std::fs::write(&file, remedies)?;
        assert_eq!(reach(cluster, &format!("web data/svc/db -f {}", file.display())).await?.0, 0);
        assert_eq!(reach(cluster, "web data/svc/db").await?.0, 1);
        cluster.apply(remedies).await?;
        assert_eq!(reach(cluster, "web data/svc/db").await?.0, 0);
        assert_eq!(reach(cluster, "web data/db-0:6433").await?.0, 1);

        let expect = async |line: &str, code: i32, words: &str| {
            let (found, text) = reach(cluster, line).await?;
            anyhow::ensure!(found == code && text.contains(words), "{line}: {found}\n{text}");
            Ok(text)
        };
        cluster.apply(DNS).await?;
        expect("web data/svc/db", 0, "keep the client from DNS").await?;
        let text = expect("web db.data:5432", 1, "through service/kube-dns:53, for DNS").await?;
        cluster.apply(&text[text.find("---").unwrap()..]).await?;
        expect("web db.data:5432", 0, "for DNS").await?;
        cluster.create_namespace("kube-system", json!({})).await?;
        let spec = json!({"nodeName": "a", "containers": [{"name": "a", "image": "a"}]});
        cluster.create(Kind::POD, "kube-system", &json!({"metadata": {"name": "cache", "labels": {"k8s-app": "node-local-dns"}}, "spec": spec})).await?;
        expect("web db.data:5432", 1, "cidr: 10.96.0.10/32").await?;

        let folder = cluster.file("policies");
        std::fs::create_dir_all(folder.join("old"))?;
        let policy = |api: &str, spec: &str| {
            format!(
                "---\n{{apiVersion: {api}, kind: NetworkPolicy, metadata: {{name: closed, namespace: ''}}, spec: {spec}}}\n"
            )
        };
        let ours = |spec: &str| policy("networking.k8s.io/v1", spec);
        std::fs::write(
            folder.join("closed.yaml"),
            ours("{}") + &policy("projectcalico.org/v3", "{selector: all()}"),
        )?;
        std::fs::write(folder.join("old/open.yaml"), ours("{ingress: [{}]}"))?;
        let line = format!("data/db-0 web:80 -f {}", folder.display());
        expect(&line, 1, "Not judged: 1 file in the folders within").await?;
        expect(&format!("{line} -R"), 0, "1 other object left out").await?;
        std::fs::write(
            folder.join("closed.yaml"),
            ours("{ingress: [{from: [{podSelector: {matchLabels: {role: }}}]}]}"),
        )?;
        expect(&line, 2, "matchLabels.role").await?;

        cluster.apply(ADMIN_POLICIES).await?;
        let policy = "{apiVersion: policy.networking.k8s.io/v1alpha1, kind: AdminNetworkPolicy, metadata: {name: deny}}";
        eventually("the kind is served", async || cluster.apply(&format!("---\n{policy}")).await).await?;
        expect("web data/svc/db", 2, "AdminNetworkPolicy.policy.networking.k8s.io deny").await?;
        Ok(())
    });
}

#[test]
fn a_file_is_refused_just_when_the_apiserver_refuses_it() {
    cluster::test(Spec::default(), async |cluster| {
        furnish(cluster).await?;
        let file = cluster.file("policy.yaml");
        let mut refusals = 0;
        for spec in [
            "{}",
            "{podSelector: , ingress: [{}]}",
            "{podselector: {}}",
            "{ingress: [{to: []}]}",
            "{policyTypes: [ingress]}",
            "{podSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}}",
            "{ingress: [{from: [{}]}]}",
            "{ingress: [{from: [{podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}]}]}",
            "{ingress: [{from: [{ipBlock: {cidr: 10.0.0.1}}]}]}",
            "{ingress: [{from: [{ipBlock: {cidr: 010.0.0.1/8}}]}]}",
            "{ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [11.0.0.0/16]}}]}]}",
            "{ingress: [{ports: [{port: '80'}]}]}",
            "{ingress: [{ports: [{port: 80, protocol: tcp}]}]}",
            "{ingress: [{ports: [{port: 80, endPort: 79}]}]}",
            "{ingress: [{ports: [{port: http, endPort: 90}]}]}",
            "{ingress: [{ports: [{port: 80, endPort: 90}]}]}",
        ] {
            let manifest = format!(
                "{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: a}}, spec: {spec}}}"
            );
            std::fs::write(&file, format!("---\n{manifest}"))?;
            let is_refused =
                cluster.kubectl(&["create", "--dry-run=server", "-f", file.to_str().unwrap()]).await.is_err();
            let (code, text) = reach(cluster, &format!("web data/db-0 -f {}", file.display())).await?;
            assert_eq!(code == 2, is_refused, "{spec}: {text}");
            refusals += usize::from(is_refused);
        }
        assert_eq!(refusals, 12);
        Ok(())
    });
}
