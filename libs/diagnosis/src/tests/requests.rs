use super::*;

fn client(variable: &str, value: &str) -> Value {
    running("cart", json!({"env": [{"name": variable, "value": value}]}))
}

fn policy(app: &str, spec: Value) -> Value {
    let spec = merged(json!({"podSelector": {"matchLabels": {"app": app}}}), spec);
    object("NetworkPolicy", "guard", json!({"spec": spec}))
}

fn in_kube_system(object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": "kube-system"}}))
}

#[test]
fn services() {
    let plain = || json!({});
    let to = |port: i32| json!({"ports": [{"port": 80, "targetPort": port}]});
    let caller = client("WEB_URL", "http://web");
    let refused = log("cart-1", "Failed to connect to web port 80: Connection refused");
    let stray = merged(running("batch", plain()), json!({"metadata": {"labels": {"app": "web"}}}));
    let canary =
        merged(with_web(plain(), &[]).remove(0), json!({"metadata": {"name": "next", "uid": "next"}}));
    let local = || json!({"internalTrafficPolicy": "Local"});
    let far_caller = merged(caller.clone(), json!({"spec": {"nodeName": "b"}}));
    let balanced = || json!({"type": "LoadBalancer"});
    let template = json!({"metadata": {"labels": {"app": "web"}}});
    let idle = |kind| object(kind, "app", json!({"spec": {"replicas": 0, "template": template}}));
    let of_one_pod = service("web", json!({"selector": {"statefulset.kubernetes.io/pod-name": "app-0"}}));
    let mut meant = with_web(to(81), &[]);
    meant[1] = expecting("undeclared-port", meant[1].clone());
    #[rustfmt::skip]
    check([
        ("all is well", with_web(plain(), slice::from_ref(&caller)), "healthy", ""),
        ("an undeclared port may work", with_web(to(81), &[]), "undeclared-port?", "only 80/TCP"),
        ("unless a caller is refused", with_web(to(81), &[caller.clone(), refused]), "undeclared-port", "refused"),
        ("or the pod listens elsewhere", with_web(to(81), &[log("web-1", "listening on :80")]), "undeclared-port", ":80"),
        ("which its metrics may", with_web(to(81), &[log("web-1", "serving metrics on :80")]), "undeclared-port?", ""),
        ("the log clears it", with_web(to(81), &[log("web-1", "listening on :81")]), "healthy", ""),
        ("so does an annotation", meant, "healthy", ""),
        ("another protocol", with_web(json!({"ports": [{"port": 80, "protocol": "UDP"}]}), &[]), "wrong-protocol?", "UDP"),
        ("a stray pod", with_web(plain(), &[stray]), "selector-too-wide?", "batch-1"),
        ("a canary is none", with_web(plain(), &[canary]), "healthy", ""),
        ("a caller on a node without a pod", with_web(local(), &[far_caller]), "traffic-policy", "none on b"),
        ("and on one with", with_web(local(), slice::from_ref(&caller)), "healthy", ""),
        ("no load balancer", with_web(balanced(), &[event("web", "SyncLoadBalancerFailed", "no quota", 5)]), "no-address", "no quota"),
        ("at zero, and not needed", vec![idle("Deployment"), service("web", plain())], "scaled-to-zero?", "deployment/app"),
        ("at zero, and called", vec![idle("Deployment"), service("web", plain()), caller], "scaled-to-zero", "WEB_URL"),
        ("a Service of one pod at zero", vec![idle("StatefulSet"), of_one_pod], "scaled-to-zero?", ""),
    ]);
}

#[test]
fn what_a_pod_is_told_of() {
    let with = |more: &[Value]| with_web(json!({}), more);
    let typo = client("WEB_HOST", "wbe");
    let on_the_host =
        merged(client("API_ENDPOINT", "control-plane:6443"), json!({"spec": {"hostNetwork": true}}));
    let variable = json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "word"}}});
    let reader = running("cart", json!({"env": [variable]}));
    let secret = |age| {
        let write = json!({"time": ago(age), "fieldsV1": {"f:data": {"f:word": {}}}});
        object("Secret", "db", json!({"metadata": {"managedFields": [write]}}))
    };
    let twice =
        running("cart", json!({"env": [{"name": "MODE", "value": "a"}, {"name": "MODE", "value": "b"}]}));
    let plain = running("cart", json!({}));
    let denied = log(
        "cart-1",
        r#"pods is forbidden: User "system:serviceaccount:shop:default" cannot list resource "pods" in API group "" in the namespace "shop""#,
    );
    #[rustfmt::skip]
    check([
        ("a short name may be anything", with(slice::from_ref(&typo)), "missing-service?", "nearest name is web"),
        ("until a lookup fails", with(&[typo, log("cart-1", "wget: bad address 'wbe'")]), "missing-service", "bad address"),
        ("a full name is a Service's", with(&[client("WEB_HOST", "old.shop.svc")]), "missing-service", "shop/old"),
        ("a node's name is none", vec![on_the_host], "healthy", ""),
        ("nor is a file's", vec![plain.clone(), log("cart-1", "can't find config")], "healthy", ""),
        ("a port", with(&[client("WEB_ADDR", "web:8080")]), "missing-port", "no port 8080"),
        ("a Secret has gone", vec![reader.clone()], "missing-secret", "next pod"),
        ("an unread one has not", vec![reader.clone(), forbidden("Secret")], "healthy", ""),
        ("it is as it was", vec![reader.clone(), secret(3500)], "healthy", ""),
        ("it has changed", vec![reader.clone(), secret(100)], "stale-settings?", "PASSWORD"),
        ("and logins fail", vec![reader, secret(100), log("cart-1", "password authentication failed")], "stale-settings", "shop/db"),
        ("a variable twice", vec![twice], "variable-set-twice?", "MODE"),
        ("a right", vec![plain.clone(), denied.clone()], "missing-right", "may not list pods"),
        ("that it has by now", vec![plain.clone(), denied.clone(), json!({"granted": "list"})], "healthy", ""),
        ("that cannot be checked", vec![plain.clone(), denied, forbidden("SubjectAccessReview")], "missing-right?", ""),
        ("a full disk", vec![plain.clone(), log("cart-1", "write: no space left on device")], "volume-full", ""),
        ("one error", vec![plain.clone(), log("cart-1", "error: a")], "healthy", ""),
        ("nothing but errors", vec![plain, log("cart-1", &"error: a\n".repeat(5))], "errors-in-log?", "error: a"),
    ]);
}

#[test]
fn network_policies() {
    let with = |more: &[Value]| with_web(json!({}), more);
    let caller = client("WEB_URL", "http://web");
    let ingress = |rule: Value| policy("web", json!({"policyTypes": ["Ingress"], "ingress": [rule]}));
    let from = |app: &str| ingress(json!({"from": [{"podSelector": {"matchLabels": {"app": app}}}]}));
    let egress = |rules: Value| policy("cart", json!({"policyTypes": ["Egress"], "egress": rules}));
    let (to_web, to_dns) =
        (json!({"ports": [{"port": 80}]}), json!({"ports": [{"port": 53, "protocol": "UDP"}]}));
    #[rustfmt::skip]
    check([
        ("another port is open", with(&[ingress(json!({"ports": [{"port": 81}]}))]), "policy-blocks", "nobody reach port 80"),
        ("its port is", with(&[ingress(to_web.clone())]), "healthy", ""),
        ("open to what is not there", with(&[from("gone")]), "policy-blocks?", "app=gone"),
        ("open to its caller", with(&[from("cart"), caller.clone()]), "healthy", ""),
        ("open to another", with(&[from("web"), caller.clone()]), "policy-blocks", "keeps pod/cart-1 from the Service"),
        ("no DNS", with(&[egress(json!([to_web])), caller.clone()]), "policy-blocks", "cluster's DNS"),
        ("only DNS", with(&[egress(json!([to_dns])), caller.clone()]), "policy-blocks", "egress of pod/cart-1"),
        ("both", with(&[egress(json!([to_dns, to_web])), caller]), "healthy", ""),
        ("a pod that calls nothing", vec![egress(json!([])), running("cart", json!({}))], "policy-blocks?", "DNS"),
    ]);
}

#[test]
fn dns() {
    let with = |more: &[Value]| with_web(json!({}), more);
    let caller = |spec: Value| merged(client("WEB_URL", "http://web"), json!({"spec": spec}));
    let servers = |name| {
        let spec = json!({"replicas": 0, "template": {"metadata": {"labels": {"app": name}}}});
        [object("Deployment", "servers", json!({"spec": spec})), service(name, json!({}))].map(in_kube_system)
    };
    let corefile =
        |text: &str| in_kube_system(object("ConfigMap", "coredns", json!({"data": {"Corefile": text}})));
    #[rustfmt::skip]
    check([
        ("no server", servers("kube-dns").into(), "dns-down", "wants no pods"),
        ("by another name", servers("coredns").into(), "dns-down", ""),
        ("a Corefile without Services", with(&[corefile(".:53 {\nforward . 1.1.1.1\n}")]), "dns-misconfigured", ""),
        ("the node's DNS", with(&[caller(json!({"dnsPolicy": "Default"}))]), "dns-settings", "dnsPolicy is Default"),
        ("hostNetwork", with(&[caller(json!({"hostNetwork": true}))]), "dns-settings", "ClusterFirstWithHostNet"),
        ("with its policy", with(&[caller(json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"}))]), "healthy", ""),
    ]);
}
