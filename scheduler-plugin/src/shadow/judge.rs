//! The cluster as the watches show it, and what has changed of late. There is no I/O here.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use podpath_daemon::shadow::{Comparison, Outcome};
use podpath_objects::labels::Operator;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::config::Config;
use podpath_scheduler_core::model::{Object, Pod, Text};
use podpath_scheduler_core::state::Change;
use podpath_scheduler_core::{Profile, State};

use super::records::{Doubt, Objection, Pending};

/// What stands for a plugin's name when the pod is turned down before any node is tried.
pub(super) const PRE_FILTER: &str = "PreFilter";

pub(super) struct Recent {
    pub time: Instant,
    pub change: Change,
    /// For a pod that took room, or more of it: whether that was its scheduler's doing.
    pub was_scheduled: Option<bool>,
}

pub(super) struct Judge {
    pub profiles: Vec<Profile>,
    pub state: State,
    pub patience: Duration,
    /// None while a list is under way, when the order of changes is lost.
    pub listed_since: Option<Instant>,
    pub pending: HashMap<Uid, Pending>,
    /// Those of `pending` that stock refuses, and for which we have a node.
    pub disputed: HashSet<Uid>,
    /// Oldest first.
    pub doubts: VecDeque<Doubt>,
    pub recent: VecDeque<Recent>,
    pub node_changed: HashMap<Text, Instant>,
    pub found: Vec<Comparison>,
    pub ranks: Vec<usize>,
}

impl Judge {
    pub(super) fn new(config: &Config, patience: Duration) -> Self {
        Self {
            profiles: config.profiles.iter().map(|settings| settings.clone().as_stocks().into()).collect(),
            state: State::default(),
            patience,
            listed_since: None,
            pending: HashMap::new(),
            disputed: HashSet::new(),
            doubts: VecDeque::new(),
            recent: VecDeque::new(),
            node_changed: HashMap::new(),
            found: Vec::new(),
            ranks: Vec::new(),
        }
    }

    pub(super) fn apply(&mut self, object: Object, now: Instant) {
        let Object::Pod(pod) = object else {
            let changes = self.state.apply(object);
            return self.note(changes, None, now);
        };
        let uid = pod.metadata.uid;
        let Some(node) = pod.node_name.clone() else {
            let changes = self.state.apply(Object::Pod(pod.clone()));
            self.note(changes, None, now);
            return self.see_pending(pod, now);
        };
        let first_seen = self.stop_waiting(uid);
        if let Some(first_seen) = first_seen.filter(|_| self.listed_since.is_some()) {
            self.judge_binding(&pod, &node, first_seen, now);
        }
        let before =
            self.state.host_of(uid).and_then(|host| host.pods.iter().find(|it| it.metadata.uid == uid));
        let takes_room = before.is_none_or(|before| before.spec != pod.spec);
        let changes = self.state.apply(Object::Pod(pod));
        self.note(changes, takes_room.then_some(first_seen.is_some()), now);
        if takes_room {
            self.check_disputes(Some(&node), now);
        }
    }

    pub(super) fn delete(&mut self, uid: Uid, now: Instant) {
        self.stop_waiting(uid);
        let change = self.state.delete(uid);
        self.note(change, None, now);
    }

    fn note(
        &mut self,
        changes: impl IntoIterator<Item = Change>,
        was_scheduled: Option<bool>,
        time: Instant,
    ) {
        if self.listed_since.is_none() {
            return;
        }
        for change in changes {
            if let Change::Node(id) = change {
                self.node_changed.insert(self.state.host(id).node.metadata.name.clone(), time);
            }
            self.recent.push_back(Recent { time, change, was_scheduled });
        }
    }

    /// Settles what is due.
    pub(super) fn look(&mut self, now: Instant) {
        while let Some(doubt) = self.doubts.pop_front_if(|doubt| now - doubt.time >= self.patience) {
            self.settle(doubt);
        }
        while self.recent.pop_front_if(|recent| now - recent.time > 2 * self.patience).is_some() {}
        if self.listed_since.is_some() {
            self.check_disputes(None, now);
            self.look_at_refusals(now);
        }
    }

    pub(super) fn sweep(&mut self) {
        self.node_changed.retain(|name, _| self.state.host_named(name).is_some());
        self.state.sweep();
    }

    /// The one of its scheduler's name, or else the first.
    pub(super) fn profile_for(&self, pod: &Pod) -> usize {
        self.profiles.iter().position(|profile| profile.settings.name == pod.spec.scheduler_name).unwrap_or(0)
    }

    /// None if there is no such node.
    pub(super) fn objections(&mut self, pod: &Pod, node: &Text) -> Option<Vec<Objection>> {
        let node = self.state.host_named(node)?.id;
        let profile = &self.profiles[self.profile_for(pod)];
        Some(match profile.failures(pod, &mut self.state, &[node]) {
            Ok(failures) => {
                failures.concat().iter().map(|(plugin, it)| (*plugin, it.reason.to_string())).collect()
            }
            Err(why) => vec![(PRE_FILTER, why.to_string())],
        })
    }

    pub(super) fn tell(&mut self, outcome: Outcome, pod: &Pod, stock: String, ours: String) {
        self.found.push(Comparison { outcome, object: format!("Pod {}", pod.reference()), stock, ours });
    }
}

/// Stock 1.34 takes such a `namespaceSelector` to select every namespace.
pub(super) fn has_only_negative_namespace_selector(pod: &Pod) -> bool {
    let mut selectors = pod.spec.terms.iter().filter_map(|term| term.pods.namespace_labels.as_ref());
    selectors.any(|selector| {
        let mut operators = selector.match_expressions.iter().map(|requirement| requirement.operator);
        !selector.is_empty()
            && selector.match_labels.is_empty()
            && operators.all(|operator| matches!(operator, Operator::NotIn | Operator::DoesNotExist))
    })
}

/// Before 1.38, stock counts no pod for such a constraint.
pub(super) fn has_empty_spread_selector(pod: &Pod) -> bool {
    pod.spec.spread.iter().any(|rule| rule.pods.labels.as_ref().is_some_and(|selector| selector.is_empty()))
}
