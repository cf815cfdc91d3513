//! Would we have found feasible the node that a pod was bound to?

use std::time::Instant;

use podpath_daemon::shadow::Outcome;
use podpath_scheduler_core::model::{Pod, Text};
use podpath_scheduler_core::state::Change;

use super::judge::{
    Judge, PRE_FILTER, Recent, has_empty_spread_selector, has_only_negative_namespace_selector,
};
use super::records::{Doubt, Objection};

impl Judge {
    /// Before the pod is counted on its node.
    pub(super) fn judge_binding(&mut self, pod: &Pod, node: &Text, first_seen: Instant, now: Instant) {
        let stock = format!("bound it to {node}");
        let Some((host, objections)) =
            self.state.host_named(node).map(|host| host.id).zip(self.objections(pod, node))
        else {
            return self.tell(Outcome::Race, pod, stock, "no such node is known".to_owned());
        };
        if objections.is_empty() {
            let unbound = pod.unbound();
            let rank = self.profiles[self.profile_for(pod)].rank_of(&unbound, &mut self.state, host);
            self.ranks.extend(rank);
            return self.tell(
                Outcome::Same,
                pod,
                stock,
                format!("feasible, with the rank {}", rank.unwrap_or(1)),
            );
        }
        let had_nominees =
            self.state.host(host).nominees.iter().any(|nominee| nominee.metadata.uid != pod.metadata.uid);
        self.doubts.push_back(Doubt {
            time: now,
            first_seen,
            pod: pod.clone(),
            node: node.clone(),
            objections,
            had_nominees,
        });
    }

    pub(super) fn settle(&mut self, doubt: Doubt) {
        // What changed before a list is not known.
        let was_watched = self.listed_since.is_some_and(|since| since + self.patience <= doubt.time);
        let mut standing = doubt.objections.clone();
        standing.retain(|(plugin, _)| was_watched && !self.may_be_a_race(&doubt, plugin));
        let is_deliberate = |(plugin, _): &Objection| {
            ["GangTopology", "ElasticQuota"].contains(plugin)
                || (*plugin == "PodTopologySpread" && has_empty_spread_selector(&doubt.pod))
                || (*plugin == "InterPodAffinity" && has_only_negative_namespace_selector(&doubt.pod))
        };
        let outcome = match &standing[..] {
            [] => Outcome::Race,
            standing if standing.iter().all(is_deliberate) => Outcome::Deliberate,
            _ => Outcome::Different,
        };
        let reasons: Vec<_> =
            doubt.objections.iter().map(|(plugin, why)| format!("{plugin}: {why}")).collect();
        self.tell(outcome, &doubt.pod, format!("bound it to {}", doubt.node), reasons.join("; "));
    }

    fn may_be_a_race(&mut self, doubt: &Doubt, plugin: &str) -> bool {
        let node_changed =
            self.node_changed.get(&doubt.node).is_some_and(|time| *time + self.patience >= doubt.first_seen);
        if node_changed || self.state.host_named(&doubt.node).is_none() {
            return true;
        }
        let reads_volumes = self.profiles[self.profile_for(&doubt.pod)].reads_volumes(plugin);
        let mut recent = self.recent.iter().filter(|recent| recent.time + self.patience >= doubt.time);
        match plugin {
            // A scheduler knows where its own pods went, in whatever order their Bindings land.
            "NodeResourcesFit" | "NodePorts" => {
                doubt.had_nominees || recent.any(|recent| doubt.was_crowded_by(recent))
            }
            "InterPodAffinity" | "PodTopologySpread" => {
                let profile = &self.profiles[self.profile_for(&doubt.pod)];
                recent.any(|Recent { change, .. }| {
                    let is_itself = match change {
                        Change::PodArrived(pod) | Change::PodLeft(pod, _) => {
                            pod.metadata.uid == doubt.pod.metadata.uid
                        }
                        _ => false,
                    };
                    doubt.had_nominees
                        || (!is_itself && profile.bears_on(plugin, &doubt.pod, change, &self.state))
                })
            }
            // Claims and volumes come by other watches than the Binding, and may have been behind it.
            _ if plugin == PRE_FILTER || plugin == "DynamicResources" || reads_volumes => {
                !self.still_objects(doubt, plugin)
            }
            _ => false,
        }
    }

    fn still_objects(&mut self, doubt: &Doubt, plugin: &str) -> bool {
        let Some(Change::PodLeft(pod, node)) = self.state.unplace(doubt.pod.metadata.uid) else {
            return false;
        };
        let objections = self.objections(&doubt.pod, &node).unwrap_or_default();
        // The claims of a pod that is going may have gone.
        let objects = !pod.terminating && objections.iter().any(|(other, _)| *other == plugin);
        self.state.place(pod, &node);
        objects
    }
}

impl Doubt {
    /// Whether room on the node was taken just before, by something that the pod's scheduler had to hear of.
    fn was_crowded_by(&self, Recent { time, change, was_scheduled }: &Recent) -> bool {
        let (Change::PodArrived(other), Some(was_scheduled)) = (change, was_scheduled) else { return false };
        let is_by_another = !was_scheduled || other.spec.scheduler_name != self.pod.spec.scheduler_name;
        *time <= self.time && other.node_name.as_ref() == Some(&self.node) && is_by_another
    }
}
