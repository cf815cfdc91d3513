//! The pods that are moving or are asked to, which the webhook, the watch and the tasks share.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use podpath_daemon::Metrics;
use podpath_objects::moving::HeldEviction;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, mpsc};

use crate::model::Sighting;
use crate::obstacle::Obstacle;
use crate::plan::Verdict;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub namespace: Box<str>,
    /// Empty for pods that have none.
    pub deployment: Box<str>,
}

/// What is known of a pod beyond what the pod itself says. Losing it costs only time, since a drain asks again.
#[derive(Clone, Default)]
pub(crate) struct Tracked {
    pub noticed: Timestamp,
    /// Grows whenever the watch or the webhook tells of the pod.
    pub notices: u64,
    pub eviction: Option<HeldEviction>,
    pub last_asked: Option<Timestamp>,
    pub obstacle: Option<Obstacle>,
    /// With one, the pod may be evicted.
    pub verdict: Option<Verdict>,
    /// A task has seen that the pod is to move.
    pub has_begun: bool,
}

struct Case {
    wake: Arc<Notify>,
    pods: BTreeMap<Box<str>, Tracked>,
}

#[derive(Default)]
struct State {
    /// None outside a term of leadership.
    begun: Option<mpsc::UnboundedSender<(Key, Arc<Notify>)>>,
    is_closing: bool,
    /// Each has a task.
    cases: HashMap<Key, Case>,
    /// By a pod's namespace and name.
    keys: HashMap<(Box<str>, Box<str>), Key>,
}

pub(crate) struct Board {
    state: Mutex<State>,
    emptied: Notify,
    in_progress: Gauge,
}

/// Dropping it empties the board.
pub(crate) struct Term<'a> {
    board: &'a Board,
    /// The Deployments that need a task.
    pub begun: mpsc::UnboundedReceiver<(Key, Arc<Notify>)>,
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        let mut state = self.board.lock();
        *state = State { is_closing: state.is_closing, ..State::default() };
        self.board.in_progress.set(0);
        self.board.emptied.notify_one();
    }
}

impl Board {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let help = "Pods that are moving, or wait for their turn";
        let in_progress = metrics.register("moves_in_progress", help, Gauge::default());
        Self { state: Mutex::default(), emptied: Notify::new(), in_progress }
    }

    pub(crate) fn open(&self) -> Term<'_> {
        let (sender, begun) = mpsc::unbounded_channel();
        self.lock().begun = Some(sender);
        Term { board: self, begun }
    }

    /// Takes no more pods, and returns once the tasks have let go of theirs.
    pub(crate) async fn close(&self) {
        self.lock().is_closing = true;
        self.lock().cases.values().for_each(|case| case.wake.notify_one());
        while !self.lock().cases.is_empty() {
            self.emptied.notified().await;
        }
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.lock().is_closing
    }

    pub(crate) fn saw(&self, pod: &Sighting) {
        let needs_a_look = pod.needs_a_look();
        if !needs_a_look && self.lock().cases.is_empty() {
            return;
        }
        let key = Key { namespace: pod.metadata.namespace.clone(), deployment: pod.deployment() };
        if needs_a_look {
            self.track(key, &pod.metadata.name, |_| ());
        } else if let Some(case) = self.lock().cases.get(&key) {
            case.wake.notify_one();
        }
    }

    /// Has a task look at the pod. None if this process takes no pods now.
    pub(crate) fn track<T>(&self, key: Key, pod: &str, edit: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        let mut state = self.lock();
        let State { begun, is_closing, cases, keys } = &mut *state;
        let begun = begun.as_ref().filter(|_| !*is_closing)?;
        let key = keys.entry((key.namespace.clone(), pod.into())).or_insert(key);
        let case = cases.entry(key.clone()).or_insert_with(|| {
            let wake = Arc::new(Notify::new());
            let _ = begun.send((key.clone(), wake.clone()));
            Case { wake, pods: BTreeMap::new() }
        });
        case.wake.notify_one();
        let new = || Tracked { noticed: Timestamp::now(), ..Tracked::default() };
        let tracked = case.pods.entry(pod.into()).or_insert_with(new);
        tracked.notices += 1;
        self.in_progress.set(keys.len() as i64);
        Some(edit(tracked))
    }

    /// The Deployment of a pod whose eviction is held already.
    pub(crate) fn held(&self, namespace: &str, pod: &str) -> Option<(Key, HeldEviction)> {
        let state = self.lock();
        let key = state.keys.get(&(namespace.into(), pod.into()))?;
        Some((key.clone(), state.cases.get(key)?.pods.get(pod)?.eviction?))
    }

    pub(crate) fn holds_an_eviction(&self) -> bool {
        let state = self.lock();
        let mut pods = state.cases.values().flat_map(|case| case.pods.values());
        pods.any(|pod| pod.eviction.is_some() && pod.verdict.is_none())
    }

    /// With none left, the task must end, and a later pod gets a new one.
    pub(crate) fn pods_of(&self, key: &Key) -> Option<BTreeMap<Box<str>, Tracked>> {
        let mut state = self.lock();
        let pods = state.cases.get(key)?.pods.clone();
        if pods.is_empty() {
            state.cases.remove(key);
            self.emptied.notify_one();
            return None;
        }
        Some(pods)
    }

    pub(crate) fn edit(&self, key: &Key, pod: &str, edit: impl FnOnce(&mut Tracked)) {
        if let Some(tracked) = self.lock().cases.get_mut(key).and_then(|case| case.pods.get_mut(pod)) {
            edit(tracked);
        }
    }

    /// A pod that was told of since it had `notices` gets one more look, as if it were new.
    pub(crate) fn forget(&self, key: &Key, pod: &str, notices: u64) {
        let mut state = self.lock();
        let State { cases, keys, .. } = &mut *state;
        let Some(case) = cases.get_mut(key) else { return };
        case.wake.notify_one();
        if case.pods.remove(pod).is_some_and(|tracked| tracked.notices != notices) {
            case.pods.insert(pod.into(), Tracked { noticed: Timestamp::now(), ..Tracked::default() });
        } else {
            keys.remove(&(key.namespace.clone(), pod.into()));
        }
        self.in_progress.set(keys.len() as i64);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
