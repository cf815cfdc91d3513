//! Waiting until everything is at rest.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::workload::{CLAIMING, PAPER, STOCK};
use super::{Rule, Settling, Soak};
use crate::cluster::{LEASES, leases};
use crate::sandbox::Machine;
use crate::wait::eventually;

const SETTLES_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    PaperNodes,
    Everything,
}

impl Soak<'_> {
    pub(super) async fn settle_after_faults(&self) -> Result<Settling> {
        let last_fault = Instant::now();
        tokio::select! {
            settling = self.settle_since(last_fault) => settling,
            Err(error) = self.bring_about_dels() => Err(error),
        }
    }

    /// After many outages of the apiserver, kubelet's own watch backs off for up to a minute. So the time of the
    /// real nodes runs from when their kubelets hear again.
    async fn settle_since(&self, last_fault: Instant) -> Result<Settling> {
        let hearing = async { self.until_kubelets_hear().await.map(|()| last_fault.elapsed()) };
        let (on_paper, kubelets_heard) =
            tokio::try_join!(self.settle_in(Scope::PaperNodes, SETTLES_WITHIN), hearing)?;
        self.settle((kubelets_heard + SETTLES_WITHIN).saturating_sub(last_fault.elapsed())).await?;
        Ok(Settling { on_paper, kubelets_heard, all: last_fault.elapsed() })
    }

    /// Gives each a pod that it must refuse, which takes none of our stages.
    async fn until_kubelets_hear(&self) -> Result<()> {
        for node in self.cluster.nodes() {
            self.until_pod_ends(node, json!({"no": "node"})).await?;
        }
        Ok(())
    }

    /// A lease that containerd has forgotten goes with the next DEL on its node, and the workload has stopped making those.
    async fn bring_about_dels(&self) -> Result<Infallible> {
        loop {
            for node in self.cluster.nodes() {
                if !self.leaked_on(node).is_empty() {
                    self.until_pod_ends(node, json!({})).await?;
                }
            }
            sleep(Duration::from_secs(2)).await;
        }
    }

    async fn until_pod_ends(&self, node: &Machine, node_selector: Value) -> Result<()> {
        let container = json!({"name": "a", "image": "nginx", "command": ["true"]});
        let spec = json!({"nodeName": node.name, "nodeSelector": node_selector, "restartPolicy": "Never", "containers": [container]});
        let pod = json!({"metadata": {"generateName": "brief-"}, "spec": spec});
        let pod = eventually("a pod is made", async || self.cluster.create(Kind::POD, "default", &pod).await)
            .await?;
        let path = Kind::POD.path("default", text(&pod["metadata"]["name"]));
        eventually("kubelet ends it", async || {
            ensure!(matches!(
                text(&self.cluster.get(&path).await?["status"]["phase"]),
                "Failed" | "Succeeded"
            ));
            Ok(())
        })
        .await
    }

    /// Waits until all is at rest and no address is leaked. What is not so after `limit` is a violation.
    pub async fn settle(&self, limit: Duration) -> Result<Duration> {
        self.settle_in(Scope::Everything, limit).await
    }

    async fn settle_in(&self, scope: Scope, limit: Duration) -> Result<Duration> {
        let start = Instant::now();
        let is_all = scope == Scope::Everything;
        let wait = async {
            loop {
                sleep(Duration::from_millis(250)).await;
                ensure!(!self.follower.is_finished(), "the checker has lost etcd");
                let nodes = self.cluster.nodes().iter().filter(|_| is_all);
                let leaked: Vec<_> = nodes.flat_map(|node| self.leaked_on(node)).collect();
                let mut checker = self.checker();
                let mut unsettled = checker.unsettled();
                // Claims wait for kube-controller-manager, whose watches back off as kubelet's and kube-scheduler's do.
                unsettled.retain(|name| {
                    is_all || (name.starts_with(PAPER) && !name.contains(CLAIMING) && !name.contains(STOCK))
                });
                let left =
                    [(Rule::Unsettled, unsettled.join(", ")), (Rule::AddressLeaked, leaked.join(", "))];
                let left: Vec<_> = left.into_iter().filter(|(_, what)| !what.is_empty()).collect();
                if (left.is_empty() && !checker.deployments.is_empty()) || start.elapsed() > limit {
                    left.into_iter().for_each(|(rule, what)| checker.note(rule, what));
                    return Ok(start.elapsed());
                }
            }
        };
        tokio::select! {
            outcome = wait => outcome,
            never = self.tend_paper_nodes() => match never {},
        }
    }

    /// The addresses of no pod, and of no sandbox whose DEL is still to come.
    fn leaked_on(&self, node: &Machine) -> Vec<String> {
        let used: BTreeSet<_> = self.checker().pods.values().map(|pod| pod.status.address.clone()).collect();
        let sandboxes = std::cell::LazyCell::new(|| {
            node.run(&["ctr", "-n", "k8s.io", "containers", "list", "-q"]).unwrap_or_default()
        });
        let if_leaked = |address: String| {
            let lease = std::fs::read_to_string(node.path(LEASES).join(&address)).ok()?;
            let holder = lease.lines().next().unwrap_or_default();
            (!sandboxes.lines().any(|id| id == holder)).then(|| format!("{address} of {holder}"))
        };
        leases(node).into_iter().filter(|address| !used.contains(address)).filter_map(if_leaked).collect()
    }
}
