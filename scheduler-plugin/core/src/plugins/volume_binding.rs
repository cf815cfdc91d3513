//! Keeps a pod to nodes where each of its claims has, or can get, a volume.

use crate::framework::{Filter, Verdict};
use crate::model::Pod;
use crate::reason::Failure;
use crate::state::{Change, Host, State};
use crate::volumes::Needs;

#[derive(Default)]
pub(super) struct VolumeBinding;

impl Filter for VolumeBinding {
    type Prepared = Needs;
    const READS_VOLUMES: bool = true;
    const LISTS_ALL: bool = true;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Needs> {
        if pod.spec.volumes.claims.is_empty() {
            return Verdict::Skip;
        }
        state.spend(24 * pod.spec.volumes.claims.len());
        Needs::of(pod, &state.storage).map_or_else(|why| Verdict::Reject(why.into()), Verdict::Check)
    }

    fn failures(&self, needs: &Needs, state: &State, host: &Host) -> impl Iterator<Item = Failure> {
        needs.failures(&host.node, state)
    }

    fn may_help(&self, _: &Pod, change: &Change, _: &State) -> bool {
        matches!(change, Change::Node(_) | Change::Storage)
    }

    fn rules_out(&self, pod: &Pod, host: &Host, state: &State) -> bool {
        let fails = |needs: Needs| needs.failures(&host.node, state).next().is_some();
        Needs::of(pod, &state.storage).ok().is_none_or(fails)
    }
}
