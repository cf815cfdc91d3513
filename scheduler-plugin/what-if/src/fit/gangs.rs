//! Placing the least of a gang that can start, which may be the pods of several workloads.

use std::sync::Arc;

use podpath_scheduler_core::model::{Key, Pod, Resources};
use podpath_scheduler_core::state::{NodeId, Trial};
use podpath_scheduler_core::{Eviction, Profile};

use super::workload::Workload;
use crate::copy::gang_of;

pub(super) fn of(workload: &Workload) -> Option<Key> {
    gang_of(&workload.sample)
}

/// Gives nodes to as many of `members` as the gang lacks of its minimum, or says why it cannot start.
pub(super) fn start(
    gang: &Key,
    members: &[Arc<Pod>],
    least_free: Option<&Resources>,
    profile: &Profile,
    trial: &mut Trial,
) -> Result<Vec<(Arc<Pod>, NodeId)>, String> {
    let name = &*gang.1;
    let minimum = trial.gang_minimum(gang).ok_or_else(|| format!("its PodGroup {name} does not exist"))?;
    let placed = trial.staying_members(gang).count();
    let lacking = minimum.saturating_sub(placed);
    if lacking == 0 {
        return Ok(Vec::new());
    }
    if members.len() < lacking {
        return Err(format!(
            "its gang {name} needs {minimum} pods, and would have {}",
            placed + members.len()
        ));
    }
    let is_other = |pod: &Pod| pod.group().as_ref() != Some(gang);
    if let Some(resource) = least_free.and_then(|needed| trial.shortage(needed, is_other)) {
        return Err(format!("the cluster has less {resource} free than the minResources of its gang {name}"));
    }
    let found = profile.place_gang(members, lacking, Eviction::Never, trial);
    if found.placements.len() < lacking {
        let (fit, next) = (placed + found.placements.len(), found.obstacle.unwrap_or_default());
        return Err(format!(
            "its gang {name} needs {minimum} pods at once, and {fit} fit. For the next, {next}"
        ));
    }
    let placements: Vec<_> =
        found.placements.into_iter().map(|(pod, placement)| (pod, placement.node)).collect();
    placements.iter().for_each(|(pod, node)| trial.reserve(pod.clone(), *node));
    Ok(placements)
}
