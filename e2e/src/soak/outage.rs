//! Taking kube-controller-manager away in the middle of a rollout that has traffic.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use podpath_client::api::Request;
use podpath_objects::json::{items, text};
use podpath_objects::object::Kind;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::faults::{Outage, admin_port};
use super::traffic::{MIN_READY_SECONDS, SERVED};
use super::{MANAGER_FLAGS, Soak};
use crate::cluster::{Stage, metric};
use crate::wait::eventually;

const MANAGER: &str = "kube-controller-manager";
/// Longer than any wait here, and below the progress deadline, as the apiserver demands.
const UNTIL_TOLD_SECONDS: u32 = 500;
/// No controller, stock's included, can tell of a manager that ends in the instant of a write.
const CLEAR_OF_ITS_LAST_WRITE: Duration = Duration::from_secs(1);

impl Soak<'_> {
    /// It goes before the rollout begins, or when the new pod is listed but not yet available. It is back once the
    /// rollout is held, or has wrongly ended without it.
    pub(super) async fn roll_through(&self, outage: Outage, goes_first: bool) -> Result<()> {
        let old_pods = self.cluster.list(Kind::POD, SERVED).await?;
        let is_old =
            |pod: &Value| old_pods.iter().any(|old| old["metadata"]["uid"] == pod["metadata"]["uid"]);
        let old_pod_is_gone = async || {
            ensure!(!self.cluster.list(Kind::POD, SERVED).await?.iter().any(is_old), "it is still there");
            Ok(())
        };
        let annotations = json!({"replaces": old_pods.first().map(|pod| text(&pod["metadata"]["uid"]))});
        let template = json!({"metadata": {"annotations": annotations}});
        if goes_first {
            self.take_manager_away(outage)?;
            self.patch_served(json!({"template": template})).await?;
        } else {
            // After an outage of the apiserver, the manager may list the new pod a minute late.
            self.patch_served(json!({"template": template, "minReadySeconds": UNTIL_TOLD_SECONDS})).await?;
            self.until_two_pods_are_listed().await?;
            self.take_manager_away(outage)?;
            sleep(CLEAR_OF_ITS_LAST_WRITE).await;
            self.patch_served(json!({"minReadySeconds": MIN_READY_SECONDS})).await?;
        }
        let is_decided = async || if self.holds_a_rollout() { Ok(()) } else { old_pod_is_gone().await };
        eventually("the rollout is held", is_decided).await?;
        self.bring_manager_back(outage).await?;
        eventually("the old pod is gone", old_pod_is_gone).await
    }

    async fn patch_served(&self, spec: Value) -> Result<()> {
        let patch = Request::merge_patch(Kind::DEPLOYMENT.path(SERVED, SERVED), &json!({"spec": spec}));
        self.cluster.client().send(&patch).await?;
        Ok(())
    }

    async fn until_two_pods_are_listed(&self) -> Result<()> {
        eventually("the new pod is listed", async || {
            let slices = self.cluster.list(Kind::ENDPOINT_SLICE, SERVED).await?;
            let has_two = |slice: &Value| {
                items(&slice["endpoints"]).filter(|it| it["conditions"]["serving"] == true).count() == 2
            };
            ensure!(slices.iter().any(has_two));
            Ok(())
        })
        .await
    }

    fn holds_a_rollout(&self) -> bool {
        let metrics =
            |replica| self.cluster.control().http_get(admin_port(Stage::Controllers, replica), "/metrics");
        let mut texts = [0, 1].into_iter().flat_map(metrics);
        texts.any(|text| metric(&text, "podpath_controllers_rollouts_held", &[]) > 0.0)
    }

    fn take_manager_away(&self, outage: Outage) -> Result<()> {
        match outage {
            Outage::Frozen => self.cluster.sandbox().signal(MANAGER, Signal::SIGSTOP),
            Outage::Restarted => self.cluster.sandbox().kill(MANAGER),
        }
    }

    async fn bring_manager_back(&self, outage: Outage) -> Result<()> {
        if outage == Outage::Frozen {
            return self.cluster.sandbox().signal(MANAGER, Signal::SIGCONT);
        }
        // Its Lease would last for minutes.
        let free = json!({"spec": {"holderIdentity": ""}});
        self.cluster
            .client()
            .send(&Request::merge_patch(Kind::LEASE.path("kube-system", MANAGER), &free))
            .await?;
        self.cluster.start_controller_manager(&MANAGER_FLAGS)
    }
}
