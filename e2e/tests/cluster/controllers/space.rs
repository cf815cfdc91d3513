//! A namespace with at most one Deployment, named `web`, and what a test does to it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use http::Method;
use jiff::Timestamp;
use podpath_client::api::Request;
use podpath_e2e::cluster::Cluster;
use podpath_e2e::wait::eventually;
use podpath_objects::json::merged;
use podpath_objects::object::{Kind, format_time};
use serde_json::{Value, json};

use crate::controllers::mirror::{Fields, Mirror, Moment, View, version_of};

pub(crate) const WEB: &str = "web";
/// Pods with this image are never made ready.
pub(crate) const BROKEN: &str = "broken";

/// A Deployment or a ReplicaSet. `more` is merged into its spec.
pub(crate) fn workload(name: &str, image: &str, replicas: i64, more: Value) -> Value {
    let mut spec =
        json!({"replicas": replicas, "selector": {"matchLabels": {"app": WEB}}, "template": pod(image)});
    spec = merged(spec, more);
    json!({"metadata": {"name": name, "labels": {"app": WEB}}, "spec": spec})
}

pub(crate) fn pod(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": WEB}}, "spec": {"containers": [{"name": WEB, "image": image}]}})
}

pub(crate) fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"strategy": {"rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}}})
}

/// With a node and no kubelet, a deleted pod stays terminating until [`Space::remove_pod`].
pub(crate) fn lingering(mut spec: Value) -> Value {
    spec = merged(spec, json!({"template": {"spec": {"nodeName": "absent"}}}));
    spec
}

pub(crate) struct Space<'a> {
    pub cluster: &'a Cluster,
    mirror: &'a Mirror,
    pub name: String,
}

impl<'a> Space<'a> {
    pub(crate) async fn new(cluster: &'a Cluster, mirror: &'a Mirror, name: &str) -> Result<Self> {
        let name = name[..name.len().min(63)].trim_end_matches('-').to_owned();
        cluster.create_namespace(&name, json!({})).await?;
        Ok(Self { cluster, mirror, name })
    }

    pub(crate) fn look<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        read(self.mirror.state().view(&self.name))
    }

    /// What the pods went through since the last call.
    pub(crate) fn take_moments(&self) -> Vec<Moment> {
        std::mem::take(&mut self.mirror.state().view(&self.name).moments)
    }

    pub(crate) async fn until(&self, what: &str, holds: impl Fn(&View) -> bool) -> Result<()> {
        eventually(what, async || self.check(&holds)).await
    }

    /// As [`Space::until`], making pods ready meanwhile, one at a time.
    pub(crate) async fn run_until(&self, what: &str, holds: impl Fn(&View) -> bool) -> Result<()> {
        eventually(what, async || {
            while self.check(&holds).is_err() && self.make_one_ready().await? {}
            self.check(&holds)
        })
        .await
    }

    pub(crate) async fn make_one_ready(&self) -> Result<bool> {
        let is_waiting = |pod: &&Value| !pod.is_ready() && pod.image() != BROKEN;
        let Some(pod) = self.look(|view| view.active().find(is_waiting).cloned()) else { return Ok(false) };
        self.set_ready(pod.name(), true).await.map(|()| true)
    }

    fn check(&self, holds: &impl Fn(&View) -> bool) -> Result<()> {
        self.look(|view| holds(view).then_some(()).with_context(|| format!("found:\n{}", view.describe())))
    }

    pub(crate) async fn complete(&self) -> Result<()> {
        self.run_until("the rollout is complete", View::is_complete).await
    }

    /// Waits until the sets with these images have these sizes, and all statuses say so.
    pub(crate) async fn rests_at(&self, sizes: &[(&str, i64)]) -> Result<()> {
        self.run_until(&format!("the sizes are {sizes:?}"), |view| {
            let has_size = |(image, size): &(&str, i64)| view.set(image)["spec"]["replicas"] == *size;
            view.is_consistent()
                && sizes.iter().all(has_size)
                && view.active().all(|it| it.is_ready() || it.image() == BROKEN)
        })
        .await
    }

    /// Sends a write, and waits until the mirror shows it.
    pub(crate) async fn write(&self, kind: Kind, request: Request) -> Result<Value> {
        let reply: Value = self.cluster.client().fetch(&request).await?;
        eventually("the watch shows the write", async || {
            ensure!(self.mirror.state().shows(kind, version_of(&reply)));
            Ok(())
        })
        .await?;
        Ok(reply)
    }

    pub(crate) fn path(&self, kind: Kind, name: &str) -> String {
        kind.path(&self.name, name)
    }

    pub(crate) async fn create(&self, kind: Kind, object: Value) -> Result<Value> {
        self.write(kind, Request::post(kind.collection(&self.name), &object)).await
    }

    /// `name` may end in a subresource.
    pub(crate) async fn patch(&self, kind: Kind, name: &str, patch: Value) -> Result<Value> {
        self.write(kind, Request::strategic_patch(self.path(kind, name), &patch)).await
    }

    pub(crate) async fn delete(&self, kind: Kind, name: &str, options: Value) -> Result<()> {
        self.write(kind, Request::new(Method::DELETE, self.path(kind, name), options.to_string()))
            .await
            .map(drop)
    }

    pub(crate) async fn deploy(&self, image: &str, replicas: i64, more: Value) -> Result<()> {
        self.create(Kind::DEPLOYMENT, workload(WEB, image, replicas, more)).await.map(drop)
    }

    pub(crate) async fn edit(&self, spec: Value) -> Result<()> {
        self.patch(Kind::DEPLOYMENT, WEB, json!({"spec": spec})).await.map(drop)
    }

    pub(crate) async fn set_image(&self, image: &str) -> Result<()> {
        self.edit(json!({"template": pod(image)})).await
    }

    pub(crate) async fn set_ready(&self, pod: &str, ready: bool) -> Result<()> {
        let status = if ready { "True" } else { "False" };
        let now = format_time(Timestamp::now());
        let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": now});
        // EndpointSlices list only pods that have an address.
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(pod);
        let address = Ipv4Addr::from_bits(0x0a00_0000 | hash as u32 >> 8);
        self.set_status(pod, json!({"phase": "Running", "podIP": address, "conditions": [condition]})).await
    }

    pub(crate) async fn set_status(&self, pod: &str, status: Value) -> Result<()> {
        self.patch(Kind::POD, &format!("{pod}/status"), json!({"status": status})).await.map(drop)
    }

    pub(crate) async fn remove_pod(&self, pod: &str) -> Result<()> {
        self.delete(Kind::POD, pod, json!({"gracePeriodSeconds": 0})).await
    }

    /// In order of name.
    pub(crate) fn pods(&self, chosen: impl Fn(&Value) -> bool) -> Vec<String> {
        let mut names: Vec<_> =
            self.look(|view| view.pods().filter(|it| chosen(it)).map(|it| it.name().into()).collect());
        names.sort();
        names
    }

    /// How many ReplicaSets and pods there have ever been.
    pub(crate) fn made(&self) -> (usize, usize) {
        self.look(|view| (view.sets_made, view.pods_made))
    }

    pub(crate) async fn kubectl(&self, line: &str) -> Result<String> {
        self.cluster.kubectl_line(&format!("-n {} {line}", self.name)).await
    }

    pub(crate) async fn event(&self, reason: &str, words: &str) -> Result<Value> {
        eventually(&format!("a {reason} Event says {words:?}"), async || {
            let mut events = self.cluster.list(Kind::EVENT, &self.name).await?.into_iter();
            events
                .find(|it| it["reason"] == reason && it.text("/message").contains(words))
                .context("there is none")
        })
        .await
    }

    /// Checks that, since the last call of [`Space::take_moments`], the pods kept within these bounds.
    pub(crate) fn kept_within(&self, least_ready: usize, most_active: usize) -> Result<()> {
        let moments = self.take_moments();
        ensure!(!moments.is_empty(), "no pod changed");
        ensure!(moments.iter().all(|it| it.ready >= least_ready && it.active <= most_active), "{moments:?}");
        Ok(())
    }
}
