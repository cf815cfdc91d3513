//! Where a job will fit once the pods that end have ended.

use std::sync::Arc;

use crate::gang::Eviction;
use crate::model::Pod;
use crate::profile::Profile;
use crate::room::Room;
use crate::state::{NodeId, State};

/// Room that a job is sure to get, if it is kept for it.
pub struct Prospect {
    pub nodes: Vec<(Arc<Pod>, NodeId)>,
    /// The latest deadline of the pods that it waits for, in seconds since 1970.
    pub until: Option<i64>,
}

impl Profile {
    /// The nodes that are nearest to ready for `wanted` of `members`. None if those could not fit at all.
    pub fn foresee(&self, members: &[Arc<Pod>], wanted: usize, state: &mut State) -> Option<Prospect> {
        let found = state.foreseeing(|state| self.place_gang(members, wanted, Eviction::IfNeeded, state));
        let victims = found.placements.iter().flat_map(|(_, placement)| &placement.victims);
        let until = victims.filter_map(|victim| victim.last_second(state.now)).max();
        let nodes =
            Vec::from_iter(found.placements.into_iter().map(|(pod, placement)| (pod, placement.node)));
        (nodes.len() >= wanted).then_some(Prospect { nodes, until })
    }

    /// As [`Profile::foresee`], if each pod can still have the node that goes with it.
    pub fn foresee_on(&self, nodes: Vec<(Arc<Pod>, NodeId)>, state: &mut State) -> Option<Prospect> {
        let members = Vec::from_iter(nodes.iter().map(|(pod, _)| pod.clone()));
        let look = |state: &mut State| {
            let mut trial = state.trial();
            let mut until = None;
            for (pod, node) in &nodes {
                trial.host(*node).present.then_some(())?;
                let placement = match self.obstacle(pod, &mut trial, *node) {
                    None => Vec::new(),
                    Some(_) => {
                        self.prepare(pod, &mut trial)
                            .ok()?
                            .victims_on(&mut trial, *node, &mut Default::default())?
                            .victims
                    }
                };
                for victim in placement {
                    until = until.max(victim.last_second(trial.now));
                    trial.take(victim.metadata.uid);
                }
                if pod.may_use_devices() {
                    trial.free_devices(*node, false);
                }
                trial.reserve(pod.clone(), *node);
            }
            Some(until)
        };
        let until = state.as_attempt(|state| state.foreseeing(|state| state.asking_for(&members, look)))?;
        Some(Prospect { nodes, until })
    }
}

impl State {
    fn foreseeing<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.asker.is_foreseeing = true;
        let outcome = work(self);
        self.asker.is_foreseeing = false;
        outcome
    }

    /// By how much of what `pod` needs is taken, then by how many pods must end. Nodes with held room come last.
    pub(crate) fn put_nearest_first(&self, pod: &Pod, nodes: &mut [NodeId]) {
        self.spend(24 * nodes.len());
        nodes.sort_by_cached_key(|node| {
            let host = self.host(*node);
            let ending = host.pods.iter().filter(|other| other.will_end()).count();
            (!host.nominees.is_empty(), Room::on(host, pod, |_| true, self).lack(pod), ending)
        });
    }
}
