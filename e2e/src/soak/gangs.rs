//! A gang, on paper nodes of its own, whose scheduler is killed when it is half bound and when it is half evicted.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use http::Method;
use http::request::Parts;
use podpath_objects::object::Kind;
use serde_json::json;

use super::checker::Rule;
use super::faults::Fault;
use super::objects::Pod;
use super::workload::PAPER;
use super::{NAMESPACE, Soak};
use crate::cluster::Stage;
use crate::scheduling::{self, POD_GROUP_LABEL, PRIORITY_CLASS, create_all, merged};
use crate::wait::eventually;

const GANG: &str = "gang";
const SIZE: usize = 10;
/// The members from this one on are the half that the killed leader does not get to.
const HALF: usize = SIZE / 2;

pub(super) fn is_held_up(request: &Parts) -> bool {
    let path = request.uri.path();
    let is_last_step = request.method == Method::DELETE || path.ends_with("/binding");
    is_last_step && (HALF..SIZE).any(|index| path.contains(&format!("/pods/{GANG}-{index}")))
}

impl Soak<'_> {
    pub(super) async fn prepare_gangs(&self) -> Result<()> {
        let node = |index| {
            scheduling::node(&format!("{PAPER}{GANG}{index}"), json!({"metadata": {"labels": {GANG: ""}}}))
        };
        create_all(self.cluster, Kind::NODE, "", (0..SIZE).map(node)).await?;
        self.cluster.create(PRIORITY_CLASS, "", &json!({"metadata": {"name": "high"}, "value": 9})).await?;
        self.cluster.create_namespace(NAMESPACE, super::workload::namespace_labels()).await?;
        scheduling::install_pod_groups(self.cluster).await?;
        scheduling::create_pod_group(self.cluster, NAMESPACE, GANG, SIZE).await
    }

    /// Returns the moments of the two deaths.
    pub(super) async fn kill_amid_gangs(&self) -> Result<Vec<Range<Instant>>> {
        let pod = |name: &str, fields| {
            scheduling::pod(name, "4", merged(json!({"spec": {"nodeSelector": {GANG: ""}}}), fields))
        };
        let members = (0..SIZE).map(|index| {
            pod(&format!("{GANG}-{index}"), json!({"metadata": {"labels": {POD_GROUP_LABEL: GANG}}}))
        });
        let preemptor = pod("preemptor", json!({"spec": {"priorityClassName": "high"}}));
        let mut deaths = Vec::new();
        for (pods, whole) in [(Vec::from_iter(members), SIZE), (vec![preemptor], 0)] {
            self.weather.set(Some(Fault::KillAmidGangs));
            create_all(self.cluster, Kind::POD, NAMESPACE, pods).await?;
            self.until_members_are_placed(HALF).await?;
            deaths.push(self.kill_leader(Stage::Scheduler).await?);
            self.weather.set(None);
            if let Err(error) = self.until_members_are_placed(whole).await {
                self.checker().note(Rule::Unsettled, format!("a gang is left in part: {error:#}"));
            }
        }
        self.cluster.kubectl(&["-n", NAMESPACE, "delete", "pod", "preemptor"]).await?;
        Ok(deaths)
    }

    async fn until_members_are_placed(&self, count: usize) -> Result<()> {
        let is_placed = |pod: &&Pod| pod.metadata.name.starts_with(GANG) && !pod.spec.node_name.is_empty();
        eventually(&format!("{count} members of the gang are on nodes"), async || {
            let placed = self.checker().pods.values().filter(is_placed).count();
            ensure!(placed == count, "{placed} are");
            Ok(())
        })
        .await
    }
}
