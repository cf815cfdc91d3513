//! Hands each planner what it needs of the snapshot.

use jiff::Timestamp;
use podpath_objects::uid::Uid;

use super::Snapshot;
use crate::action::Plan;
use crate::model::Object;
use crate::ownership::check_for_orphans;
use crate::{deployment, replica_set};

impl Snapshot {
    pub(crate) fn plan_deployment(
        &self,
        uid: Uid,
        taken_name: Option<&str>,
        releases: deployment::Releases,
        now: Timestamp,
    ) -> Option<Plan> {
        let deployment = self.deployments.get(uid)?;
        let inputs = deployment::DeploymentInputs {
            sets: self.sets.controlled_by(uid, deployment.namespace()).collect(),
            orphans: self.sets.orphans(deployment.namespace()).collect(),
            pods_of: &|set| self.pods_of(set),
            taken_name,
            releases,
            surge_counts_terminating: self.options.surge_counts_terminating,
            now,
        };
        let mut plan = deployment::plan(deployment, &inputs);
        check_for_orphans(
            &mut plan,
            self.sets.left_behind(deployment.namespace(), &deployment.spec.selector),
        );
        Some(plan)
    }

    pub(crate) fn plan_replica_set(&self, uid: Uid, has_sign_of_life: bool, now: Timestamp) -> Option<Plan> {
        let set = self.sets.get(uid)?;
        let family = || {
            let siblings = self.sets.controlled_by(set.controller()?, set.namespace());
            Some(siblings.flat_map(|sibling| self.pods_of(sibling)).collect())
        };
        let node_labels = |node| self.node_labels.get(&node).map(|(_, labels)| labels);
        let inputs = replica_set::ReplicaSetInputs {
            pods: self.pods_of(set),
            orphans: self.pods.orphans(set.namespace()).collect(),
            family: &family,
            node_labels: if self.options.spread_scale_down { Some(&node_labels) } else { None },
            endpoints: &self.endpoints,
            has_sign_of_life,
            keeps_terminating_count: self.keeps_terminating_count,
            now,
        };
        let mut plan = replica_set::plan(set, &inputs);
        check_for_orphans(&mut plan, self.pods.left_behind(set.namespace(), &set.spec.selector));
        Some(plan)
    }
}
