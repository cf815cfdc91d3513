//! Fifty Deployments that never hold still. Five run on the real nodes. Two cores cannot run the others' pods, so those
//! go on Node objects with no kubelet, which are always nearly full, and are marked ready from here.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use http::Method;
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{NAMESPACE, Soak};
use crate::cluster::Stage;
use crate::devices;
use crate::scheduling::{HOSTNAME, create_all, node};

const DEPLOYMENTS: usize = 50;
const ON_REAL_NODES: usize = 5;
const PAPER_NODES: usize = 14;
/// Each has room for ten pods. A few places stay free, or rollouts could block each other.
const MOST_PAPER_PODS: usize = PAPER_NODES * 10 - 3;
pub(super) const PAPER: &str = "paper";
/// In the names of the Deployments whose pods have a resource claim each.
pub(super) const CLAIMING: &str = "-claiming";
/// The name under which kube-scheduler places the pods of some paper Deployments, and a part of their names.
pub(super) const STOCK: &str = "stock-scheduler";
/// In the names of two Deployments, one for each scheduler, none of whose pods may share a node.
pub(super) const SHY: &str = "-shy";
const DRIVER: &str = "gpu.example.com";

fn deployment(number: usize, random: &mut fastrand::Rng) -> Value {
    let is_real = number < ON_REAL_NODES;
    let has_claims = !is_real && number % 5 == 4;
    let is_stocks = number >= 30;
    let is_shy = [28, 30].contains(&number);
    let marks = [(has_claims, CLAIMING), (is_shy, SHY), (is_stocks, "-"), (is_stocks, STOCK)];
    let marks: String = marks.into_iter().filter_map(|(has, mark)| has.then_some(mark)).collect();
    let name = format!("{}{marks}{number}", if is_real { "real" } else { PAPER });
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 5, "timeoutSeconds": 60, "failureThreshold": 1});
    let resources = json!({"requests": {"cpu": if is_real { "10m" } else if is_shy { "0" } else { "100m" }}});
    let container = json!({"name": "main", "image": "nginx", "imagePullPolicy": "IfNotPresent", "resources": resources, "livenessProbe": probe});
    let selector = if is_real { json!({"kubernetes.io/os": "linux"}) } else { json!({PAPER: ""}) };
    // The pods of the real nodes are routed by the webhook.
    let scheduler = (!is_real).then(|| if is_stocks { STOCK } else { Stage::Scheduler.program() });
    let mut pod = json!({"containers": [container], "nodeSelector": selector, "schedulerName": scheduler, "terminationGracePeriodSeconds": 1});
    if has_claims {
        pod["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
    }
    if is_shy {
        let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"shy": "true"}}});
        pod["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    }
    let bounds = json!({"maxSurge": random.usize(usize::from(is_real)..=2), "maxUnavailable": random.usize(usize::from(!is_real)..=1)});
    let template = json!({"metadata": {"labels": {"app": name, "shy": is_shy.to_string()}}, "spec": pod});
    let spec = json!({
        "replicas": if is_real { 2 } else { 3 },
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": {"app": name}},
        "strategy": {"rollingUpdate": bounds},
        "template": template,
    });
    json!({"metadata": {"name": name}, "spec": spec})
}

pub(super) fn namespace_labels() -> Value {
    json!({"podpath.dev/enforce": "baseline", "podpath.dev/scheduler": "rust-scheduler"})
}

fn takes_paper_room(deployment: &str) -> bool {
    deployment.starts_with(PAPER) && !deployment.contains(SHY)
}

pub fn forbidden_pod() -> Value {
    let container = json!({"name": "main", "image": "nginx", "securityContext": {"privileged": true}});
    json!({"metadata": {"generateName": "forbidden-"}, "spec": {"containers": [container], "schedulingGates": [{"name": "never"}]}})
}

impl Soak<'_> {
    pub(super) async fn deploy(&self, mut random: fastrand::Rng) -> Result<()> {
        let size = json!({"cpu": "1", "memory": "32Gi", "pods": "110"});
        let fields =
            json!({"metadata": {"labels": {PAPER: ""}}, "status": {"capacity": size, "allocatable": size}});
        create_all(
            self.cluster,
            Kind::NODE,
            "",
            (0..PAPER_NODES).map(|number| node(&format!("{PAPER}{number}"), fields.clone())),
        )
        .await?;
        self.cluster.create_namespace(NAMESPACE, namespace_labels()).await?;
        // As many devices as pods, or the CPU that is free might be only where no device is.
        let slice = |number| devices::slice(DRIVER, &format!("{PAPER}{number}"), vec![json!({}); 10]);
        create_all(self.cluster, devices::SLICE, "", (0..PAPER_NODES).map(slice)).await?;
        self.cluster.create(devices::CLASS, "", &devices::class(DRIVER)).await?;
        let template = devices::template("gpu", devices::asking(DRIVER, json!({})));
        self.cluster.create(devices::TEMPLATE, NAMESPACE, &template).await?;
        create_all(
            self.cluster,
            Kind::DEPLOYMENT,
            NAMESPACE,
            (0..DEPLOYMENTS).map(|number| deployment(number, &mut random)),
        )
        .await
    }

    /// Rolls, rolls over and scales, and asks for a pod that must be refused. A request that fails is simply lost.
    pub(super) async fn stir(&self, random: fastrand::Rng) -> Infallible {
        self.roll_and_scale(random, true).await
    }

    pub(super) async fn roll_and_scale(&self, mut random: fastrand::Rng, has_webhook: bool) -> Infallible {
        loop {
            let request = self.next_change(&mut random);
            let forbidden = Request::post(Kind::POD.collection(NAMESPACE), &forbidden_pod());
            for request in request.iter().chain((random.bool() && has_webhook).then_some(&forbidden)) {
                let _ = self.cluster.client().send(request).await;
            }
            sleep(Duration::from_millis(400)).await;
        }
    }

    fn next_change(&self, random: &mut fastrand::Rng) -> Option<Request> {
        let checker = self.checker();
        let chosen = random.choice(checker.deployments.values())?;
        let name = &chosen.metadata.name;
        let on_paper = checker.deployments.values().filter(|it| takes_paper_room(&it.metadata.name));
        let room = MOST_PAPER_PODS.saturating_sub(on_paper.map(|it| it.spec.replicas).sum());
        let most = if takes_paper_room(name) { (chosen.spec.replicas + room).min(8) } else { 3 };
        let patch = match (checker.is_at_rest(chosen), random.u8(..10)) {
            // The generation keeps this from landing on a Deployment that has changed since.
            (true, ..4) => json!([
                {"op": "test", "path": "/metadata/generation", "value": chosen.metadata.generation},
                {"op": "replace", "path": "/spec/replicas", "value": random.usize(1..=most).max(random.usize(1..=most))},
            ]),
            (true, _) | (false, ..2)
                if chosen.status.observed_generation == chosen.metadata.generation
                    && chosen.status.replicas >= chosen.spec.replicas =>
            {
                json!([{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"version": random.u8(..5).to_string()}}])
            }
            _ => return None,
        };
        Some(Request::json_patch(Kind::DEPLOYMENT.path(NAMESPACE, name), &patch))
    }

    pub(super) async fn tend_paper_nodes(&self) -> Infallible {
        loop {
            let tend = |pod: &super::objects::Pod| {
                let path = Kind::POD.path(NAMESPACE, &pod.metadata.name);
                let uid = &pod.metadata.uid;
                if !pod.is_active() {
                    return Request::new(
                        Method::DELETE,
                        path,
                        json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}).to_string(),
                    );
                }
                Request::strategic_patch(
                    path + "/status",
                    &json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
                )
            };
            let requests: Vec<_> = self
                .checker()
                .pods
                .values()
                .filter(|pod| pod.spec.node_name.starts_with(PAPER) && !pod.is_ready())
                .map(tend)
                .collect();
            join_all(requests.iter().map(|request| self.cluster.client().send(request))).await;
            sleep(Duration::from_millis(300)).await;
        }
    }
}
