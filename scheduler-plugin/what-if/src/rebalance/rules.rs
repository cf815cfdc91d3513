//! Which pods a plan may move.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use podpath_objects::names::SCHEDULER;
use podpath_objects::object::{Kind, OwnerReference};
use podpath_objects::uid::Uid;
use podpath_rules::moves::NoOverlap;
use podpath_rules::taint::UNREACHABLE;
use podpath_scheduler_core::State;
use podpath_scheduler_core::model::{Node, Pod, Text};
use podpath_scheduler_core::state::{Host, NodeId};

use super::Move;
use super::cause::Hold;
use super::facts::Facts;
use super::mover::{Landing, Mover, Overlap, Scheduler};
use crate::budgets::{Budget, BudgetIndex};
use crate::{Owners, Profiles, is_stocks, node_name};

/// The kinds that are known to make an evicted pod again.
const REMAKERS: [Kind; 3] = [Kind::REPLICA_SET, Kind::STATEFUL_SET, Kind::REPLICATION_CONTROLLER];
const NOT_READY: [&str; 2] = ["node.kubernetes.io/not-ready", UNREACHABLE.key];

pub(super) struct Rules<'a> {
    pub facts: &'a Facts,
    pub owners: &'a Owners,
    profiles: &'a Profiles,
    budgets: BudgetIndex<'a>,
    schedulers: HashMap<Text, Rc<Scheduler>>,
    /// By the UID of their workload.
    replicas: HashMap<Uid, Replicas>,
}

#[derive(Clone, Copy, Default)]
struct Replicas {
    all: usize,
    ready: usize,
}

pub(super) fn is_ready(node: &Node) -> bool {
    !node.taints.iter().any(|taint| NOT_READY.contains(&&*taint.key))
}

/// Such as `deployment/web`.
pub(super) fn title(owner: &OwnerReference) -> String {
    format!("{}/{}", owner.kind.to_lowercase(), owner.name)
}

impl<'a> Rules<'a> {
    pub(super) fn new(
        facts: &'a Facts,
        owners: &'a Owners,
        profiles: &'a Profiles,
        budgets: &'a [Budget],
        state: &State,
    ) -> Self {
        let mut replicas = HashMap::<_, Replicas>::new();
        for (pod, _) in state.placed_pods().filter(|(pod, _)| !pod.terminating) {
            let Some(workload) = owners.workload_of(pod) else { continue };
            let replicas = replicas.entry(workload.uid).or_default();
            replicas.all += 1;
            replicas.ready += usize::from(facts.pods.get(&pod.metadata.uid).is_some_and(|it| it.is_ready));
        }
        Self {
            facts,
            owners,
            profiles,
            budgets: BudgetIndex::of(budgets),
            schedulers: HashMap::new(),
            replicas,
        }
    }

    /// The pod's controller, if that would make it again.
    pub(super) fn remaker(&self, pod: &Pod) -> Result<&'a OwnerReference, Hold> {
        let controller = self.owners.controller_of(pod).ok_or(Hold::Bare)?;
        let is = |kind: &Kind| *controller.kind == *kind.name && *controller.api_version == *kind.api_version;
        match &*controller.kind {
            _ if REMAKERS.iter().any(is) => Ok(controller),
            "Job" => Err(Hold::Job),
            kind => Err(Hold::OtherController(kind.into())),
        }
    }

    /// Whether the pod is on its way out. A Deployment owns a pod itself only while the pod is being moved.
    pub(super) fn is_leaving(&self, pod: &Pod) -> bool {
        pod.terminating || self.owners.controller_of(pod).is_some_and(|it| *it.kind == *Kind::DEPLOYMENT.name)
    }

    pub(super) fn protection(&self, pod: &Pod) -> Option<Hold> {
        self.facts.pods.get(&pod.metadata.uid)?.protection.map(Hold::Annotation)
    }

    /// The pod, if it may be evicted.
    pub(super) fn mover(&mut self, pod: &Arc<Pod>, host: &Host, state: &State) -> Result<Mover, Hold> {
        let controller = self.remaker(pod)?;
        let local_data = self.facts.pods.get(&pod.metadata.uid).and_then(|it| it.local_data.clone());
        let hold = (self.protection(pod))
            .or_else(|| (!is_ready(&host.node)).then_some(Hold::NodeNotReady))
            .or_else(|| pod.group().map(|_| Hold::Gang))
            .or_else(|| local_data.map(Hold::LocalData))
            .or_else(|| self.facts.naming_a_node.contains(&controller.uid).then_some(Hold::NamesItsNode));
        hold.map_or(Ok(()), Err)?;

        let can_overlap = self.no_overlap(pod, state).is_none();
        let must_overlap = match self.budgets.guarding(pod)[..] {
            [] => false,
            [budget] if budget.allows_a_disruption() => false,
            // The budget counts the new pod too, and then lets the old one go.
            [budget] if budget.is_at_its_best() && can_overlap && self.facts.moves_are_on => true,
            [budget] => return Err(Hold::Budget(budget.name().into())),
            _ => return Err(Hold::TwoBudgets),
        };
        let is_stateful = *controller.kind == *Kind::STATEFUL_SET.name;
        let plain = if is_stateful { Overlap::Gone } else { Overlap::Ending };
        Ok(Mover {
            scheduler: self.scheduler(pod)?,
            pod: pod.clone(),
            home: host.id,
            with_moves: if can_overlap { Overlap::Beside } else { plain },
            without_moves: if must_overlap { Overlap::Beside } else { plain },
        })
    }

    pub(super) fn scheduler(&mut self, pod: &Pod) -> Result<Rc<Scheduler>, Hold> {
        let name = &pod.spec.scheduler_name;
        let Profiles(known) = self.profiles;
        let has_default_profile = is_stocks(pod) || (known.is_empty() && **name == *SCHEDULER);
        if !has_default_profile && known.iter().all(|profile| profile.name != *name) {
            return Err(Hold::OtherScheduler(name.clone()));
        }
        let build = || Rc::new(Scheduler::new(self.profiles.of(pod)));
        Ok(self.schedulers.entry(name.clone()).or_insert_with(build).clone())
    }

    /// Why the replacement may not start before the pod goes.
    fn no_overlap(&self, pod: &Pod, state: &State) -> Option<Gap> {
        let workload = self.owners.workload_of(pod).map(|workload| workload.uid);
        let Some(rule) = workload.and_then(|uid| self.facts.deployments.get(&uid)) else {
            return Some(Gap::NoDeployment);
        };
        let volumes = &pod.spec.volumes;
        let shared = volumes.claims.iter().filter(|used| !used.ephemeral);
        let mut claims = shared.filter_map(|used| state.storage.claim(&pod.metadata.namespace, &used.name));
        let is_exclusive = claims.any(|claim| self.facts.exclusive_claims.contains(&claim.metadata.uid))
            || volumes.disks.iter().any(|disk| !disk.shareable);
        rule.or(is_exclusive.then_some(NoOverlap::ExclusiveVolume)).map(Gap::Rule)
    }

    /// Whether no other pod of its workload, or of one of its Services, would serve in the meantime.
    fn serves_alone(&self, pod: &Pod) -> bool {
        let workload = self.owners.workload_of(pod).and_then(|workload| self.replicas.get(&workload.uid));
        let Replicas { all, ready } = workload.copied().unwrap_or_default();
        let is_ready = self.facts.pods.get(&pod.metadata.uid).is_some_and(|it| it.is_ready);
        all == 1
            || (is_ready && ready == 1)
            || self.facts.sole_endpoints.contains(&pod.reference().to_string())
    }

    pub(super) fn describe(&self, mover: &Mover, Landing { node, overlap }: Landing, state: &State) -> Move {
        let pod = &mover.pod;
        let why = || match self.no_overlap(pod, state) {
            Some(Gap::NoDeployment) => "only a Deployment's new pod can start first".to_owned(),
            Some(Gap::Rule(rule)) => rule.to_string(),
            None if self.facts.moves_are_on => "the new pod does not fit while the old one runs".to_owned(),
            None => "podpath's moves are not turned on".to_owned(),
        };
        let name = |node: NodeId| node_name(state, node);
        Move {
            namespace: pod.metadata.namespace.to_string(),
            pod: pod.metadata.name.to_string(),
            uid: pod.metadata.uid,
            controller: self.owners.controller_of(pod).map(title).unwrap_or_default(),
            from: name(mover.home),
            to: name(node),
            gap: (overlap != Overlap::Beside && self.serves_alone(pod)).then(why),
        }
    }
}

enum Gap {
    NoDeployment,
    Rule(NoOverlap),
}
