//! A snapshot's pods, by owner, by label and by template.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Pod;
use podpath_objects::labels::{Labels, Selector};
use podpath_objects::uid::Uid;

use super::pod_state::{Phase, PodState, read_whole};

/// Placed pods that were made from one template. One of them is kept whole, and stands for all.
pub(crate) struct Cohort {
    pub sample: Box<Pod>,
    members: Vec<usize>,
}

#[derive(Default)]
struct Namespace {
    all: Vec<usize>,
    /// By key, and then by value.
    by_label: HashMap<Box<str>, HashMap<Box<str>, Vec<usize>>>,
}

#[derive(Default)]
pub(crate) struct Pods {
    all: Vec<PodState>,
    pub cohorts: Vec<Cohort>,
    /// The rest hold positions in `all` and `cohorts`.
    by_owner: HashMap<Uid, Vec<usize>>,
    by_namespace: HashMap<Box<str>, Namespace>,
    by_lineage: HashMap<(Uid, Box<str>), usize>,
}

/// As `entry`, with no copy of a key that is there already.
fn slot<'a, T: Default>(map: &'a mut HashMap<Box<str>, T>, key: &str) -> Option<&'a mut T> {
    if !map.contains_key(key) {
        map.insert(key.into(), T::default());
    }
    map.get_mut(key)
}

impl Pods {
    /// `json` is what `pod` was read from.
    pub(crate) fn add(&mut self, mut pod: PodState, json: &str) {
        let position = self.all.len();
        if let Some(owner) = pod.metadata.controller() {
            self.by_owner.entry(owner.uid).or_default().push(position);
        }
        if let Some(namespace) = slot(&mut self.by_namespace, &pod.metadata.namespace) {
            namespace.all.push(position);
            for (key, value) in pod.metadata.labels.iter() {
                if let Some(pods) = slot(&mut namespace.by_label, key).and_then(|values| slot(values, value))
                {
                    pods.push(position);
                }
            }
        }
        if !pod.node.is_empty() && pod.phase != Phase::Succeeded && !pod.is_terminating() {
            pod.cohort = self.join(&pod, json, position);
        }
        self.all.push(pod);
    }

    fn join(&mut self, pod: &PodState, json: &str, position: usize) -> Option<usize> {
        let lineage = pod.lineage();
        let cohort = match self.by_lineage.get(&lineage) {
            Some(cohort) => *cohort,
            None => {
                let mut sample = read_whole(json).ok()?;
                sample.status = None;
                self.cohorts.push(Cohort { sample, members: Vec::new() });
                *self.by_lineage.entry(lineage).or_insert(self.cohorts.len() - 1)
            }
        };
        self.cohorts[cohort].members.push(position);
        Some(cohort)
    }

    fn at<'a>(
        &'a self,
        positions: Option<&'a Vec<usize>>,
    ) -> impl Iterator<Item = &'a PodState> + Clone + use<'a> {
        positions.into_iter().flatten().map(|position| &self.all[*position])
    }

    pub(crate) fn all(&self) -> &[PodState] {
        &self.all
    }

    pub(crate) fn of_owner(&self, owner: Uid) -> Vec<&PodState> {
        self.at(self.by_owner.get(&owner)).collect()
    }

    pub(crate) fn of_cohort<'a>(&'a self, cohort: &'a Cohort) -> impl Iterator<Item = &'a PodState> + Clone {
        self.at(Some(&cohort.members))
    }

    pub(crate) fn within<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a PodState> + use<'a> {
        self.at(self.by_namespace.get(namespace).map(|namespace| &namespace.all))
    }

    pub(crate) fn named(&self, namespace: &str, name: &str) -> Option<&PodState> {
        self.within(namespace).find(|pod| &*pod.metadata.name == name)
    }

    /// The pods that have these labels and count as replicas.
    pub(crate) fn active_with(&self, namespace: &str, labels: &Labels) -> Vec<&PodState> {
        let mut pods = self.with(namespace, labels);
        pods.retain(|pod| pod.is_active());
        pods
    }

    pub(crate) fn with(&self, namespace: &str, labels: &Labels) -> Vec<&PodState> {
        let Some(namespace) = self.by_namespace.get(namespace) else { return Vec::new() };
        let lists = labels.iter().map(|(key, value)| namespace.by_label.get(key)?.get(value));
        let shortest = lists.min_by_key(|list| list.map_or(0, Vec::len)).unwrap_or(Some(&namespace.all));
        self.at(shortest).filter(|pod| pod.metadata.labels.contains_all(labels)).collect()
    }

    pub(crate) fn selected_by(&self, namespace: &str, selector: &Selector) -> Vec<&PodState> {
        let mut pods = self.active_with(namespace, &selector.match_labels);
        pods.retain(|pod| selector.matches(&pod.metadata.labels));
        pods
    }

    /// Each value that the label `key` has in the namespace, with an active pod that has it.
    pub(crate) fn values_of(&self, namespace: &str, key: &str) -> impl Iterator<Item = (&str, &PodState)> {
        let values = self.by_namespace.get(namespace).and_then(|namespace| namespace.by_label.get(key));
        let values = values.into_iter().flatten();
        values.filter_map(|(value, pods)| Some((&**value, self.at(Some(pods)).find(|pod| pod.is_active())?)))
    }

    /// A pod with the same spec as `pod`, but for its node and its own volumes.
    pub(crate) fn sample_of<'a>(&'a self, pod: &'a PodState) -> Option<&'a Pod> {
        pod.pod().or_else(|| Some(&self.cohorts[pod.cohort?].sample))
    }
}

/// The first of each cohort among `pods`.
pub(crate) fn one_of_each<'a>(pods: impl IntoIterator<Item = &'a PodState>) -> Vec<&'a PodState> {
    let mut seen = std::collections::HashSet::new();
    pods.into_iter().filter(|pod| pod.cohort.is_some_and(|cohort| seen.insert(cohort))).collect()
}
