//! The share of the nodes that stays free. Nodes with the same taints are a pool, and each pool keeps its own
//! share, since idle nodes that most pods cannot use are no room for them.

use std::collections::HashMap;
use std::rc::Rc;

use podpath_rules::taint::CORDON;
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::{Resource, Resources};
use podpath_scheduler_core::state::{Host, NodeId};

use super::cause::Cause;
use super::mover::Mover;
use crate::blockers::taint_text;

#[derive(Clone)]
pub(super) struct Headroom {
    percent: u8,
    pool_of: Rc<HashMap<NodeId, usize>>,
    pools: Vec<Pool>,
}

/// Cordoned nodes are not counted.
#[derive(Clone, Default)]
struct Pool {
    is_tainted: bool,
    allocatable: Resources,
    requested: Resources,
}

impl Pool {
    fn count(&mut self, host: &Host, times: i64) {
        if !host.node.unschedulable {
            self.allocatable.add(&host.node.allocatable, times);
            self.requested.add(&host.requested, times);
        }
    }

    /// The first of the resources in `named` of which less than `percent` is free.
    fn shortage(&self, named: &Resources, percent: u8) -> Option<Resource> {
        let is_short = |resource: &Resource| {
            let [requested, all] =
                [&self.requested, &self.allocatable].map(|it| i128::from(it.get(resource)));
            requested * 100 > all * (100 - i128::from(percent))
        };
        // Pod slots come first, and are seldom the reason to give.
        named.iter().map(|(resource, _)| resource).filter(is_short).min_by_key(|it| *it == Resource::Pods)
    }
}

impl Headroom {
    pub(super) fn of(percent: u8, state: &mut State) -> Self {
        let (mut by_taints, mut pool_of, mut pools) = (HashMap::new(), HashMap::new(), Vec::new());
        for node in state.nodes().iter() {
            let host = state.host(*node);
            let taints = host.node.taints.iter().filter(|taint| &*taint.key != CORDON.key && taint.bars(&[]));
            let mut taints: Vec<_> = taints.map(taint_text).collect();
            taints.sort();
            let pool = *by_taints.entry(taints).or_insert_with_key(|taints| {
                pools.push(Pool { is_tainted: !taints.is_empty(), ..Pool::default() });
                pools.len() - 1
            });
            pools[pool].count(host, 1);
            pool_of.insert(*node, pool);
        }
        Self { percent, pool_of: Rc::new(pool_of), pools }
    }

    /// Leaves the node's `movers` to the rest of its pool, unless that would take the headroom.
    pub(super) fn take_away(&mut self, host: &Host, movers: &[Mover]) -> Result<(), Cause> {
        let pool = &mut self.pools[self.pool_of[&host.id]];
        let mut rest = pool.clone();
        rest.count(host, -1);
        movers.iter().for_each(|mover| rest.requested.add(&mover.pod.spec.requests.actual, 1));
        if let Some(resource) = rest.shortage(&host.node.allocatable, self.percent) {
            return Err(Cause::Headroom(resource, self.percent));
        }
        if !rest.is_tainted && rest.allocatable.pods == 0 {
            return Err(Cause::LastNode);
        }
        *pool = rest;
        Ok(())
    }

    /// Counts the pod in the pool of the node that it lands on. False if that pool cannot spare the room.
    pub(super) fn land(&mut self, mover: &Mover, node: NodeId) -> bool {
        if self.pools.len() == 1 {
            return true;
        }
        let [from, to] = [mover.home, node].map(|node| self.pool_of[&node]);
        let requests = &mover.pod.spec.requests.actual;
        self.pools[to].requested.add(requests, 1);
        let fits = from == to || self.pools[to].shortage(requests, self.percent).is_none();
        self.pools[if fits { from } else { to }].requested.add(requests, -1);
        fits
    }
}
