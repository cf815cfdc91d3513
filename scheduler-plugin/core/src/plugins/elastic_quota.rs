//! Keeps a team within the max of its ElasticQuota.

use crate::framework::{Filter, Verdict};
use crate::model::{Pod, Text};
use crate::reason::{Failure, Reason, Rejection};
use crate::state::{Change, Host, State};

pub(crate) const NAME: &str = "ElasticQuota";

pub(crate) struct ElasticQuota {
    /// Other schedulers' pods count towards a team's use, and are not held to its max.
    pub scheduler: Text,
}

impl Filter for ElasticQuota {
    type Prepared = Failure;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Failure> {
        let team = state.teams.get(&pod.metadata.namespace);
        let Some(team) = team.filter(|_| pod.spec.scheduler_name == self.scheduler) else {
            return Verdict::Skip;
        };
        if team.quota.is_unreadable {
            return Verdict::Reject(Rejection::Cannot(format!(
                "read ElasticQuota \"{}\"",
                team.quota.metadata.name
            )));
        }
        let failure = |(resource, is_too_much): (_, bool)| Failure {
            reason: Reason::PastMax(resource),
            resolvable: !is_too_much,
        };
        state.past_max([pod].into_iter()).map(failure).into()
    }

    fn failures(&self, failure: &Failure, _: &State, _: &Host) -> impl Iterator<Item = Failure> {
        std::iter::once(failure.clone())
    }

    fn may_help(&self, pod: &Pod, change: &Change, _: &State) -> bool {
        matches!(change, Change::PodLeft(other, _) if other.metadata.namespace == pod.metadata.namespace)
    }
}
