//! The namespaces that have an ElasticQuota, and what each uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use podpath_objects::uid::Uid;
use podpath_rules::amount;

use super::State;
use super::devices::Devices;
use crate::model::{ElasticQuota, Header, Pod, Resource, Resources, Text};

#[derive(Default)]
pub struct Teams {
    quotas: HashMap<Uid, Arc<ElasticQuota>>,
    by_namespace: HashMap<Text, Team>,
    /// ElasticQuotas may exist that cannot be listed.
    pub(crate) are_unreadable: bool,
}

pub struct Team {
    pub quota: Arc<ElasticQuota>,
    pub min: BTreeMap<Resource, i64>,
    pub max: BTreeMap<Resource, i64>,
    /// By its pods that have a node, whichever scheduler placed them.
    pub used: Resources,
    /// Each resource claim counts once, however many of them share it.
    claims: HashMap<Text, (usize, Resources)>,
    /// Its pods that have a node and are being deleted.
    pub(super) terminating: HashMap<Uid, Arc<Pod>>,
    /// Its pods for which room is kept.
    pub(super) nominees: HashMap<Uid, Arc<Pod>>,
    /// The job that has waited longest for what the team's own pods leave of its max.
    pub(super) next: Option<(Uid, Vec<Arc<Pod>>)>,
}

impl Teams {
    pub fn get(&self, namespace: &Text) -> Option<&Team> {
        self.by_namespace.get(namespace)
    }

    /// Each with its namespace.
    pub fn all(&self) -> impl Iterator<Item = (&Text, &Team)> {
        self.by_namespace.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_namespace.is_empty()
    }

    pub(super) fn get_mut(&mut self, namespace: &Text) -> Option<&mut Team> {
        self.by_namespace.get_mut(namespace)
    }

    pub(super) fn count(&mut self, pod: &Arc<Pod>, step: i32, devices: &Devices) {
        if let Some(team) = self.get_mut(&pod.metadata.namespace) {
            team.count(pod, step, devices);
        }
    }

    /// A resource claim has come or changed.
    pub(super) fn recount_claim(&mut self, (namespace, name): &(Text, Text), devices: &Devices) {
        let Some(team) = self.get_mut(namespace) else { return };
        if let Some((_, charge)) = team.claims.get_mut(name) {
            team.used.add(charge, -1);
            *charge = devices.charge_of_claim(namespace, name);
            team.used.add(charge, 1);
        }
    }
}

impl Team {
    fn new(quota: Arc<ElasticQuota>, devices: &Devices) -> Self {
        let [min, max] = [&quota.spec.min, &quota.spec.max].map(|bounds| {
            let bounds = bounds.iter();
            bounds.map(|(name, it)| (devices.counted_as(name), amount::of(name.name(), *it).max(0))).collect()
        });
        let (used, claims, terminating, nominees, next) = Default::default();
        Self { quota, min, max, used, claims, terminating, nominees, next }
    }

    fn count(&mut self, pod: &Arc<Pod>, step: i32, devices: &Devices) {
        self.used.add(&devices.charge_of_requests(pod), step.into());
        for name in pod.spec.resource_claims.iter().filter_map(|claim| claim.claim_name()) {
            let new = || (0, devices.charge_of_claim(&pod.metadata.namespace, name));
            let (users, charge) = self.claims.entry(name.clone()).or_insert_with(new);
            let before = std::mem::replace(users, users.saturating_add_signed(step as isize));
            if before == 0 || *users == 0 {
                self.used.add(charge, step.into());
            }
            if *users == 0 {
                self.claims.remove(name);
            }
        }
        if step < 0 {
            self.terminating.remove(&pod.metadata.uid);
        } else if pod.terminating {
            self.terminating.insert(pod.metadata.uid, pod.clone());
        }
    }

    pub fn header(&self) -> Header {
        Header::of(&self.quota.metadata)
    }

    /// Whether the quota names any of these resources.
    pub(crate) fn bears_on(&self, charge: &Resources) -> bool {
        self.min.keys().chain(self.max.keys()).any(|resource| charge.get(resource) > 0)
    }
}

impl State {
    /// What `pods`, of one namespace, would add to its use.
    pub fn charge<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Resources {
        self.charge_of(pods, true)
    }

    /// With `is_new`, the claims that the team's placed pods have are left out.
    pub(crate) fn charge_of<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>, is_new: bool) -> Resources {
        let mut total = Resources::default();
        let mut claims = foldhash::HashSet::default();
        for pod in pods {
            let namespace = &pod.metadata.namespace;
            self.spend(16);
            total.add(&self.devices.charge_of_requests(pod), 1);
            for name in pod.spec.resource_claims.iter().filter_map(|claim| claim.claim_name()) {
                let is_counted =
                    || self.teams.get(namespace).is_some_and(|team| team.claims.contains_key(name));
                if claims.insert(name) && !(is_new && is_counted()) {
                    total.add(&self.devices.charge_of_claim(namespace, name), 1);
                }
            }
        }
        total
    }

    /// Each resource that the team's quota names, as it names it, with how much is used.
    pub fn use_of<'a>(&'a self, team: &'a Team) -> BTreeMap<&'a str, i64> {
        let names = team.quota.spec.min.keys().chain(team.quota.spec.max.keys());
        names.map(|name| (name.name(), team.used.get(&self.devices.counted_as(name)))).collect()
    }

    /// True if that changes any bound.
    pub(super) fn set_quota(&mut self, quota: ElasticQuota) -> bool {
        let (namespace, quota) = (Text::from(&*quota.metadata.namespace), Arc::new(quota));
        let old = self.teams.quotas.insert(quota.metadata.uid, quota.clone());
        let is_same =
            old.is_some_and(|old| old.spec == quota.spec && old.is_unreadable == quota.is_unreadable);
        if !is_same {
            self.count_team(&namespace);
        }
        !is_same
    }

    pub(super) fn remove_quota(&mut self, uid: Uid) -> bool {
        let quota = self.teams.quotas.remove(&uid);
        quota.map(|quota| self.count_team(&(*quota.metadata.namespace).into())).is_some()
    }

    /// A DeviceClass tells which resource its devices count as.
    pub(super) fn count_teams(&mut self) {
        for namespace in Vec::from_iter(self.teams.by_namespace.keys().cloned()) {
            self.count_team(&namespace);
        }
    }

    fn count_team(&mut self, namespace: &Text) {
        self.teams.by_namespace.remove(namespace);
        let quotas = self.teams.quotas.values().filter(|quota| *quota.metadata.namespace == **namespace);
        let Some(quota) = quotas.min_by_key(|quota| quota.precedence()) else { return };
        let mut team = Team::new(quota.clone(), &self.devices);
        let is_its = |pod: &&Arc<Pod>| pod.metadata.namespace == *namespace;
        for (_, host) in &self.hosts {
            host.pods.iter().filter(is_its).for_each(|pod| team.count(pod, 1, &self.devices));
            team.nominees
                .extend(host.nominees.iter().filter(is_its).map(|pod| (pod.metadata.uid, pod.clone())));
        }
        self.teams.by_namespace.insert(namespace.clone(), team);
    }
}
