//! One entry of `why`'s catalogue: an object in few words, and what must be said of it.

use anyhow::Result;
use podpath_e2e::cluster::{Cluster, Stage};
use podpath_objects::json::{drop_nulls, items, merged, text};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Case {
    pub name: String,
    /// `shop` unless given.
    pub namespace: Option<String>,
    /// `Deployment` unless given.
    kind: Option<String>,
    /// Either the state of an object that has no fault, or the cause.
    pub state: Option<String>,
    pub cause: Option<String>,
    /// The cause is only suspected.
    #[serde(default)]
    pub suspected: bool,
    /// Laid over the case, to make its healthy twin.
    pub twin: Option<Value>,
    /// Words of the finding, in JSON.
    #[serde(default)]
    pub says: Vec<String>,
    /// The finding has commands that mend it.
    #[serde(default)]
    pub mends: bool,
    /// kubectl's words, for once it has settled. Such a case is applied ahead of the other broken ones.
    pub then: Option<Vec<String>>,
    /// These three are laid over a workload of one pod that sleeps.
    spec: Option<Value>,
    pod: Option<Value>,
    container: Option<Value>,
    /// Laid over the manifest, last. With an `apiVersion` it is all that the object has.
    body: Option<Value>,
    /// The spec of a Service and of a NetworkPolicy for its pods, if it is to have them.
    service: Option<Value>,
    policy: Option<Value>,
    /// The pod's.
    labels: Option<Value>,
    annotations: Option<Value>,
    pub finalizers: Option<Value>,
    /// The source of a volume at `/data`, or the spec of a claim for one.
    volume: Option<Value>,
    claim: Option<Value>,
}

fn over(base: Value, more: &Option<Value>) -> Value {
    merged(base, more.clone().unwrap_or_else(|| json!({})))
}

impl Case {
    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("shop")
    }

    pub(crate) fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("Deployment")
    }

    pub(crate) fn words(&self) -> String {
        format!("{}/{} -n {}", self.kind(), self.name, self.namespace())
    }

    pub(crate) fn is(&self, object: &Value) -> bool {
        object["kind"] == self.kind()
            && object["namespace"] == self.namespace()
            && object["name"] == *self.name
    }

    fn template(&self, scheduler: &str) -> Value {
        let mut container = json!({"name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": ["sleep", "inf"]});
        let mut spec = json!({"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false});
        let of_claim =
            self.claim.as_ref().map(|_| json!({"persistentVolumeClaim": {"claimName": self.name}}));
        if let Some(source) = self.volume.clone().or(of_claim) {
            spec["volumes"] = json!([merged(json!({"name": "data"}), source)]);
            container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        }
        if ["Job", "CronJob"].contains(&self.kind()) {
            spec["restartPolicy"] = json!("Never");
        }
        // The causes that concern devices rest on kube-scheduler's words.
        if self.pod.as_ref().is_none_or(|pod| pod["resourceClaims"].is_null()) {
            spec["schedulerName"] = json!(scheduler);
        }
        spec["containers"] = json!([over(container, &self.container)]);
        let metadata = json!({"labels": over(json!({"app": self.name}), &self.labels), "annotations": self.annotations, "finalizers": self.finalizers});
        json!({"metadata": metadata, "spec": over(spec, &self.pod)})
    }

    pub(crate) fn manifests(&self, scheduler: &str) -> Vec<Value> {
        let template = self.template(scheduler);
        let labels = json!({"app": self.name});
        let service =
            |spec| json!({"spec": over(json!({"selector": labels, "ports": [{"port": 80}]}), spec)});
        let (version, body) = match self.kind() {
            _ if self.body.as_ref().is_some_and(|body| body["apiVersion"].is_string()) => ("", json!({})),
            "Pod" => ("v1", template),
            "Service" => ("v1", service(&self.spec)),
            "Job" => ("batch/v1", json!({"spec": over(json!({"template": template}), &self.spec)})),
            "CronJob" => {
                let job = json!({"spec": over(json!({"template": template}), &self.spec)});
                ("batch/v1", json!({"spec": {"schedule": "0 0 29 2 *", "jobTemplate": job}}))
            }
            _ => {
                let spec = json!({"selector": {"matchLabels": labels}, "template": template});
                ("apps/v1", json!({"spec": over(spec, &self.spec)}))
            }
        };
        let metadata = json!({"name": self.name, "namespace": self.namespace(), "labels": labels});
        let object = |version: &str, kind: &str, body| {
            merged(json!({"apiVersion": version, "kind": kind, "metadata": metadata}), body)
        };
        let mut manifests = vec![over(object(version, self.kind(), body), &self.body)];
        if self.service.is_some() {
            manifests.insert(0, object("v1", "Service", service(&self.service)));
        }
        if self.policy.is_some() {
            let spec = over(json!({"podSelector": {"matchLabels": labels}}), &self.policy);
            manifests.push(object("networking.k8s.io/v1", "NetworkPolicy", json!({"spec": spec})));
        }
        if self.claim.is_some() {
            let spec =
                json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            let spec = over(spec, &self.claim);
            manifests.push(object("v1", "PersistentVolumeClaim", json!({"spec": spec})));
        }
        manifests.iter_mut().for_each(drop_nulls);
        manifests
    }

    /// Empty if the object is gone.
    pub(crate) fn state_in<'a>(&self, report: &'a Value) -> &'a str {
        items(&report["objects"]).find(|object| self.is(object)).map_or("", |object| text(&object["state"]))
    }
}

pub(crate) async fn create(cluster: &Cluster, cases: &[&Case]) -> Result<()> {
    let scheduler =
        if cluster.is_ours(Stage::Scheduler) { Stage::Scheduler.program() } else { "default-scheduler" };
    let mut manifests: Vec<_> = cases.iter().flat_map(|case| case.manifests(scheduler)).collect();
    // Our controllers judge each release, from its start: one that has completed is never undone.
    if cluster.is_ours(Stage::Controllers) {
        for deployment in manifests.iter_mut().filter(|it| it["kind"] == "Deployment") {
            deployment["metadata"]["annotations"]["podpath.dev/on-failure"] = json!("fail");
        }
    }
    // Server-side apply would refuse a variable that is set twice.
    let file = cluster.file("cases.json");
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string())?;
    cluster.kubectl_line(&format!("create -f {}", file.display())).await.map(drop)
}
