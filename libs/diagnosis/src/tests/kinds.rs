use super::*;
use crate::Cause;

fn deployment(name: &str, template: Value) -> Value {
    object("Deployment", name, json!({"spec": {"replicas": 1, "template": template}}))
}

fn custom(name: &str, fields: Value) -> Value {
    merged(object("Cache", name, json!({"apiVersion": "example.com/v1", "plural": "caches"})), fields)
}

#[test]
fn ingresses() {
    let ingress = |service: &str, port: i32, spec: Value| {
        let backend = json!({"service": {"name": service, "port": {"number": port}}});
        let spec = merged(json!({"ingressClassName": "nginx", "defaultBackend": backend}), spec);
        object(
            "Ingress",
            "front",
            json!({"spec": spec, "status": {"loadBalancer": {"ingress": [{"ip": "10.0.0.1"}]}}}),
        )
    };
    let with = |ingress: Value| with_web(json!({}), &[object("IngressClass", "nginx", json!({})), ingress]);
    let unserved =
        |spec| merged(ingress("web", 80, spec), json!({"status": {"loadBalancer": {"ingress": []}}}));
    #[rustfmt::skip]
    check([
        ("all is well", with(ingress("web", 80, json!({}))), "healthy", ""),
        ("no Service", with(ingress("wbe", 80, json!({}))), "missing-service", "nearest name is web"),
        ("no port", with(ingress("web", 8080, json!({}))), "missing-port", "Its ports are 80"),
        ("no class", with(unserved(json!({"ingressClassName": "traefik"}))), "missing-ingress-class", "has nginx"),
        ("no address", with(unserved(json!({}))), "no-address?", ""),
        ("no certificate", with(ingress("web", 80, json!({"tls": [{"secretName": "tls"}]}))), "missing-secret", "shop/tls"),
    ]);
}

#[test]
fn autoscalers() {
    let with = |target: &str, requests: Value, conditions: Value| {
        let metric =
            json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization"}}});
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": target}, "maxReplicas": 3, "metrics": [metric]});
        let scaler = object(
            "HorizontalPodAutoscaler",
            "scaler",
            json!({"spec": spec, "status": {"conditions": conditions}}),
        );
        let set = owned_by("web", object("ReplicaSet", "set", json!({"spec": {"replicas": 1}})));
        let pod = owned_by("set", running("web", json!({"resources": {"requests": requests}})));
        vec![deployment("web", json!({})), set, pod, scaler]
    };
    let cpu = || json!({"cpu": "1"});
    let told = |name, status, reason: &str, age| {
        json!([merged(condition(name, status, age), json!({"reason": reason}))])
    };
    #[rustfmt::skip]
    check([
        ("all is well", with("web", cpu(), json!([])), "healthy", ""),
        ("no target", with("wbe", cpu(), json!([])), "missing-target", "nearest name is web"),
        ("no request", with("web", json!({}), json!([])), "missing-request", "no cpu request"),
        ("metrics may be late", with("web", cpu(), told("ScalingActive", "False", "FailedGetResourceMetric", 5)), "healthy", ""),
        ("but not for long", with("web", cpu(), told("ScalingActive", "False", "FailedGetResourceMetric", 500)), "no-metrics", ""),
        ("two of them", with("web", cpu(), told("ScalingActive", "False", "AmbiguousSelector", 500)), "cannot-scale", "Ambiguous"),
        ("at its maximum", with("web", cpu(), told("ScalingLimited", "True", "TooManyReplicas", 500)), "at-maximum?", "of 3"),
    ]);
}

#[test]
fn nodes_and_budgets() {
    let node = |spec: Value, conditions: Value| {
        object("Node", "a", json!({"spec": spec, "status": {"conditions": conditions}}))
    };
    let cordoned = node(json!({"unschedulable": true}), json!([]));
    let budget = |app: &str, allowed: i32| {
        let spec = json!({"selector": {"matchLabels": {"app": app}}, "minAvailable": 1});
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": 1, "expectedPods": 1});
        object("PodDisruptionBudget", "keep", json!({"spec": spec, "status": status}))
    };
    let web = running("web", json!({}));
    #[rustfmt::skip]
    check([
        ("not ready", vec![node(json!({}), json!([condition("Ready", "False", 300)]))], "node-lost", "not ready"),
        ("a full disk", vec![node(json!({}), json!([condition("DiskPressure", "True", 300)]))], "node-pressure", "Disk"),
        ("a drain that can go on", vec![cordoned.clone(), web.clone(), budget("web", 1)], "cordoned?", ""),
        ("one that cannot", vec![cordoned, web.clone(), budget("web", 0)], "drain-blocked", "minAvailable 1"),
        ("one that could not", vec![web.clone(), budget("web", 0)], "budget-allows-none?", ""),
        ("a budget for nobody", vec![web, budget("wbe", 0)], "budget-selects-nothing?", "app=wbe"),
    ]);
}

#[test]
fn any_other_kind() {
    let unready = |reason: &str, age| json!({"status": {"conditions": [merged(condition("Ready", "False", age), json!({"reason": reason}))]}});
    let well = custom("owner", json!({"status": {"conditions": [condition("Ready", "True", 500)]}}));
    let deleted = |age| json!({"metadata": {"deletionTimestamp": ago(age), "finalizers": ["a/b"]}});
    let remains =
        merged(condition("NamespaceContentRemaining", "True", 400), json!({"message": "secrets. has 1"}));
    let namespace = json!({"apiVersion": "v1", "plural": "namespaces", "metadata": {"deletionTimestamp": ago(500)}, "status": {"conditions": [remains]}});
    let group = json!({"apiVersion": "scheduling.x-k8s.io/v1alpha1", "plural": "podgroups", "spec": {"minMember": 3}});
    let member = json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}, "spec": {"nodeName": ""}, "status": {"nominatedNodeName": "a"}});
    #[rustfmt::skip]
    check([
        ("a condition gets time", vec![custom("c", unready("NoDisk", 5))], "starting", "Ready=False"),
        ("and no more", vec![custom("c", unready("NoDisk", 500))], "condition-failing", "NoDisk"),
        ("idle on purpose", vec![custom("c", unready("Suspended", 500))], "", ""),
        ("an owner that is well", vec![well, owned_by("owner", custom("c", unready("Old", 500)))], "", ""),
        ("an owner that cannot tell", vec![owned_by("front", custom("c", unready("NoIssuer", 500)))], "condition-failing", ""),
        ("a finalizer gets time", vec![custom("c", deleted(5))], "ending", ""),
        ("and no more", vec![custom("c", deleted(500))], "finalizer", "a/b"),
        ("on a policy too", vec![object("NetworkPolicy", "p", deleted(500))], "finalizer", "networkpolicy/p"),
        ("a namespace", vec![object("Namespace", "shop", namespace)], "finalizer", "secrets. has 1"),
        ("too few members", vec![object("PodGroup", "g", group), pod("p", member)], "gang-incomplete", "1 of the 3"),
    ]);
}

#[test]
fn cron_jobs() {
    let cron = |spec: Value, last: Option<i64>| {
        let spec = merged(json!({"schedule": "* * * * *"}), spec);
        object(
            "CronJob",
            "tick",
            json!({"spec": spec, "status": {"lastScheduleTime": last.map(ago), "lastSuccessfulTime": ago(30)}}),
        )
    };
    let forbid = |last| cron(json!({"concurrencyPolicy": "Forbid"}), Some(last));
    let job = |name, age, status: Value| {
        let status = merged(json!({"startTime": ago(age)}), status);
        owned_by(
            "tick",
            object("Job", name, json!({"metadata": {"creationTimestamp": ago(age)}, "status": status})),
        )
    };
    let done = job(
        "old",
        2000,
        json!({"completionTime": ago(1990), "conditions": [condition("Complete", "True", 1990)]}),
    );
    let work = owned_by("new", running("work", json!({})));
    let replaced = merged(
        cron(json!({"concurrencyPolicy": "Replace"}), Some(5)),
        json!({"status": {"lastSuccessfulTime": ago(3000)}}),
    );
    #[rustfmt::skip]
    check([
        ("on time", vec![cron(json!({}), Some(40))], "healthy", ""),
        ("not yet due", vec![cron(json!({"schedule": "0 0 1 1 *"}), None)], "healthy", ""),
        ("suspended", vec![cron(json!({"suspend": true}), None)], "healthy", ""),
        ("no time to start", vec![cron(json!({"startingDeadlineSeconds": 0}), None)], "missed-schedule", "of 0"),
        ("the controller says so", vec![cron(json!({"schedule": "0 0 1 1 *"}), None), event("tick", "UnknownTimeZone", "no Mars", 5)], "missed-schedule", "no Mars"),
        ("a Job outlasts its period", vec![forbid(100), job("new", 100, json!({})), work.clone()], "schedule-blocked?", "job/new"),
        ("and all before it", vec![forbid(900), done, job("new", 900, json!({})), work.clone()], "schedule-blocked", "at most 10 s"),
        ("each is replaced", vec![replaced, job("new", 5, json!({})), work], "never-succeeds", "Replace"),
    ]);
}

#[test]
fn slow_faults_of_a_pod() {
    let looping = |restarts: i32, reason: &str, lasted: i64, up: i64| {
        let last =
            json!({"exitCode": 137, "reason": reason, "startedAt": ago(up + lasted), "finishedAt": ago(up)});
        let status = json!({"name": "main", "ready": true, "restartCount": restarts, "state": {"running": {"startedAt": ago(up)}}, "lastState": {"terminated": last}});
        merged(ready_pod("p"), json!({"status": {"containerStatuses": [status]}}))
    };
    let beside = |name: &str| {
        let done = json!({"name": "main", "state": {"terminated": {"exitCode": 0, "finishedAt": ago(500)}}});
        let on = json!({"name": name, "ready": true, "state": {"running": {"startedAt": ago(900)}}});
        let spec = json!({"restartPolicy": "Never", "containers": [{"name": "main"}, {"name": name}]});
        pod("p", json!({"spec": spec, "status": {"containerStatuses": [done, on]}}))
    };
    let container = |fields| {
        merged(
            waiting("p", "ContainerCreating", ""),
            json!({"spec": {"containers": [merged(json!({"name": "main"}), fields)]}}),
        )
    };
    let hooked = container(json!({"lifecycle": {"postStart": {"exec": {"command": ["wait-for-db"]}}}}));
    let gated = |gate: &str, age| {
        pod(
            "p",
            json!({"metadata": {"creationTimestamp": ago(age)}, "spec": {"nodeName": "", "schedulingGates": [{"name": gate}]}}),
        )
    };
    let claiming = pod(
        "p",
        json!({"spec": {"nodeName": "", "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}}),
    );
    let no_claim = event("p", "FailedResourceClaimCreation", "exceeded quota: gpus, requested: 1", 5);
    let modelled = merged(
        waiting("p", "ErrImagePull", "failed to pull \"model:typo\": not found"),
        json!({"spec": {"containers": [{"name": "main", "image": "app:1", "volumeMounts": [{"name": "m", "mountPath": "/m"}]}], "volumes": [{"name": "m", "image": {"reference": "model:typo"}}]}}),
    );
    #[rustfmt::skip]
    check([
        ("each run lasts minutes", vec![looping(21, "OOMKilled", 155, 90)], "out-of-memory", "21 restarts"),
        ("once out of memory", vec![looping(1, "OOMKilled", 155, 900)], "out-of-memory?", "15 min ago"),
        ("long ago", vec![looping(1, "OOMKilled", 155, 9000)], "healthy", ""),
        ("crashes at its start", vec![looping(3, "Error", 5, 3500)], "healthy", ""),
        ("a proxy holds it open", vec![beside("proxy")], "sidecar-holds-job", "restartPolicy Always"),
        ("a later step may", vec![beside("step-two")], "sidecar-holds-job?", "main ended with 0"),
        ("a hook hangs", vec![hooked.clone(), event("p", "Started", "", 500)], "hook-hung", "wait-for-db"),
        ("its Event has expired", vec![hooked], "unknown", "postStart"),
        ("memory in thousandths", vec![container(json!({"resources": {"limits": {"memory": "128m"}}}))], "memory-limit-too-low", "128m"),
        ("a gate gets a moment", vec![gated("a/b", 3)], "starting", "a/b"),
        ("a queue's gets longer", vec![gated("kueue.x-k8s.io/admission", 500)], "gated?", ""),
        ("a claim is refused", vec![claiming, object("ResourceClaimTemplate", "gpu", json!({})), no_claim], "quota", "shop/gpus"),
        ("a volume's image", vec![modelled], "image-not-found", "has no image model:typo"),
        ("a standby", vec![expecting("unknown", waiting("p", "ContainerCreating", ""))], "healthy", "expected"),
    ]);
}

#[test]
fn a_finding_says_what_changed() {
    let set = |name, revision: &str, image: &str| {
        let template = json!({"spec": {"containers": [{"name": "main", "image": image}]}});
        let metadata = json!({"annotations": {"deployment.kubernetes.io/revision": revision}});
        owned_by(
            "web",
            object(
                "ReplicaSet",
                name,
                json!({"metadata": metadata, "spec": {"replicas": 1, "template": template}}),
            ),
        )
    };
    let objects = [
        deployment("web", json!({})),
        set("old", "1", "app:0"),
        set("new", "3", "app:2"),
        owned_by("old", ready_pod("q")),
        owned_by("new", waiting("p", "ErrImagePull", "not found")),
    ];
    let changes = json!([
        {"summary": "Its template has changed since revision 1, which has ready pods", "fields": ["containers[main].image: app:0 → app:2"]},
        {"summary": "The pod differs from its template", "fields": ["containers[main].image: app:2 → app:1"]},
    ]);
    assert_eq!(json!(diagnose(&objects).findings[0].changes), changes);
}

#[test]
fn findings_come_in_the_order_of_their_harm() {
    let objects = [
        custom("c", json!({"metadata": {"deletionTimestamp": ago(500), "finalizers": ["a/b"]}})),
        waiting("p", "ErrImagePull", "app:1: not found"),
        service("web", json!({})),
        object(
            "Node",
            "b",
            json!({"spec": {}, "status": {"conditions": [condition("Ready", "False", 300)]}}),
        ),
    ];
    let causes: Vec<_> = diagnose(&objects).findings.iter().map(|finding| finding.cause).collect();
    assert_eq!(causes, [Cause::NodeLost, Cause::NoEndpoints, Cause::ImageNotFound, Cause::Finalizer]);
}
