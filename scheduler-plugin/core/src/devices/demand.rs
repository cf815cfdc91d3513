//! What a pod asks for in devices, as far as that is the same on every node.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use podpath_cel::Expression;

use crate::model::{
    Allocation, ClaimSource, ClaimSpec, Criteria, DeviceClass, DeviceRequest, ExactRequest, ExtendedRequest,
    Key, Node, Pod, PodClaim, Preparation, Resource, Shared, Spec, Text,
};
use crate::reason::Rejection;
use crate::state::{ClaimRecord, State};

/// The most consumers that the API lets a claim have.
const MOST_CONSUMERS: usize = 256;

pub(crate) struct Demand {
    /// What the pod's claims have already.
    pub(super) allocated: Vec<Arc<Allocation>>,
    pub(super) wanted: Vec<Wanted>,
    /// The requests for extended resources that a class can serve.
    extended: Vec<(Resource, DeviceRequest, Arc<Ask>)>,
    /// For a node that lists none of those resources, unless their claim exists.
    whole_extended: Option<Wanted>,
    /// What their claim asks for, if it does.
    made: Option<Shared<ClaimSpec>>,
}

/// A claim that has no devices yet.
#[derive(Clone)]
pub(super) struct Wanted {
    pub key: Key,
    /// What the pod calls it. None for the claim of its extended resources.
    pub alias: Option<Text>,
    pub spec: Shared<ClaimSpec>,
    /// For each option of each request.
    pub asks: Vec<Vec<Arc<Ask>>>,
}

pub(super) struct Ask {
    pub class: Arc<DeviceClass>,
    pub criteria: Shared<Criteria>,
    pub selectors: Vec<Arc<Expression>>,
}

impl Demand {
    /// None if the pod needs no device. An error if it can go nowhere for now.
    pub(crate) fn of(pod: &Pod, state: &State) -> Result<Option<Self>, Rejection> {
        if !pod.may_use_devices() || state.devices.is_ignored {
            return Ok(None);
        }
        let mut demand = Self {
            allocated: Vec::new(),
            wanted: Vec::new(),
            extended: Vec::new(),
            whole_extended: None,
            made: None,
        };
        let mut seen = Vec::new();
        for claim in &pod.spec.resource_claims {
            let record = find(pod, claim, state)?;
            if !seen.contains(&record.seen.metadata.uid) {
                seen.push(record.seen.metadata.uid);
                demand.add(pod, record, Some(claim.name.clone()), state)?;
            }
        }
        demand.add_extended(pod, state)?;
        Ok((!seen.is_empty() || !demand.extended.is_empty() || demand.made.is_some()).then_some(demand))
    }

    fn add(
        &mut self,
        pod: &Pod,
        record: &ClaimRecord,
        alias: Option<Text>,
        state: &State,
    ) -> Result<(), Rejection> {
        check(pod, record)?;
        state.spend(24 + record.seen.reserved_for.len());
        if let Some(allocation) = record.allocation() {
            self.allocated.push(allocation.clone());
            return Ok(());
        }
        let spec = record.seen.spec.clone();
        let mut asks = Vec::new();
        for request in &spec.requests {
            asks.push(request.options.iter().map(|option| Ask::of(option, state)).collect::<Result<_, _>>()?);
        }
        self.wanted.push(Wanted { key: record.seen.metadata.key(), alias, spec, asks });
        Ok(())
    }

    fn add_extended(&mut self, pod: &Pod, state: &State) -> Result<(), Rejection> {
        for request in &pod.spec.extended_requests {
            let Some(class) = state.devices.class_for(&request.resource) else { continue };
            let as_claimed = as_claimed(request, class);
            let ask = Ask::of(&as_claimed.options[0], state)?;
            self.extended.push((Resource::Other(request.resource.clone()), as_claimed, ask));
        }
        if let Some(record) = state.devices.extended_claim(pod) {
            self.made = Some(record.seen.spec.clone());
            return self.add(pod, record, None, state);
        }
        if !self.extended.is_empty() {
            let key = (pod.metadata.namespace.clone(), extended_claim_name(pod));
            self.whole_extended = Some(extended_claim(key, self.extended.iter()));
        }
        Ok(())
    }

    /// The claims to find devices for on `node`. None if the claim that exists for the pod's extended resources
    /// was made for another sort of node.
    pub(super) fn wanted_on(&self, node: &Node) -> Option<Cow<'_, [Wanted]>> {
        let lacking = self.extended.iter().filter(|(resource, ..)| node.allocatable.get(resource) == 0);
        if let Some(made) = &self.made {
            let suits = totals(made.requests.iter()) == totals(lacking.map(|(_, request, _)| request));
            return suits.then_some(Cow::Borrowed(&self.wanted));
        }
        let count = lacking.clone().count();
        let Some(whole) = self.whole_extended.as_ref().filter(|_| count > 0) else {
            return Some(Cow::Borrowed(&self.wanted));
        };
        if count == self.extended.len() && self.wanted.is_empty() {
            return Some(Cow::Borrowed(std::slice::from_ref(whole)));
        }
        let mut wanted = self.wanted.clone();
        wanted.push(extended_claim(whole.key.clone(), lacking));
        Some(Cow::Owned(wanted))
    }

    /// Whether all that [`Demand::size`] counts is to be found among the devices of `node`.
    pub(crate) fn is_whole_on(&self, node: &Node) -> bool {
        self.extended.iter().all(|(resource, ..)| node.allocatable.get(resource) == 0)
    }

    /// Whether any device is yet to be chosen.
    pub(crate) fn is_open(&self) -> bool {
        !self.wanted.is_empty() || self.whole_extended.is_some()
    }

    /// Whether any request has a `firstAvailable` to choose from.
    pub(crate) fn has_options(&self) -> bool {
        self.wanted.iter().flat_map(|wanted| &wanted.asks).any(|options| options.len() > 1)
    }

    /// How many devices it asks for at the least.
    pub(crate) fn size(&self) -> usize {
        let requests =
            self.wanted.iter().chain(&self.whole_extended).flat_map(|wanted| &wanted.spec.requests);
        let least = |request: &DeviceRequest| request.options.iter().map(|it| it.count.unwrap_or(1)).min();
        requests.filter_map(least).fold(0, usize::saturating_add)
    }
}

fn find<'a>(pod: &Pod, claim: &PodClaim, state: &'a State) -> Result<&'a ClaimRecord, Rejection> {
    let namespace = &pod.metadata.namespace;
    let Some(name) = claim.claim_name() else {
        return Err(Rejection::ClaimAwaited(format!("\"{}\" to be made from its template", claim.name)));
    };
    let Some(record) = state.devices.claim(&(namespace.clone(), name.clone())) else {
        return Err(Rejection::ClaimAwaited(format!("\"{namespace}/{name}\", which does not exist")));
    };
    if matches!(claim.source, ClaimSource::Generated(_)) && record.seen.controller != Some(pod.metadata.uid) {
        let pod = pod.reference();
        return Err(Rejection::Other(format!(
            "ResourceClaim {namespace}/{name} was not created for pod {pod} (pod is not owner)"
        )));
    }
    Ok(record)
}

/// Whether the claim can serve one more pod.
fn check(pod: &Pod, record: &ClaimRecord) -> Result<(), Rejection> {
    let claim = &record.seen;
    let name = &claim.metadata.name;
    if claim.terminating {
        return Err(Rejection::Other(format!("resourceclaim \"{name}\" is being deleted")));
    }
    if let Some(what) = claim.spec.unsupported {
        return Err(Rejection::Cannot(format!("allocate ResourceClaim \"{name}\", which has {what}")));
    }
    if let Preparation::Failed(why) = claim.preparation() {
        return Err(why.into());
    }
    let may_be_full = claim.reserved_for.len() + record.waiters.len() >= MOST_CONSUMERS;
    let stays = |uid| uid != pod.metadata.uid && !record.taken_in_trial.contains(&uid);
    if may_be_full && record.consumers().filter(|consumer| stays(consumer.uid)).count() >= MOST_CONSUMERS {
        return Err(Rejection::Other(format!(
            "resourceclaim \"{name}\" is in use by {MOST_CONSUMERS} pods, the most that it can be"
        )));
    }
    Ok(())
}

impl Ask {
    fn of(option: &ExactRequest, state: &State) -> Result<Arc<Self>, Rejection> {
        let name = &option.name;
        let Some(class) = state.devices.class(&option.class) else {
            return Err(Rejection::Other(format!(
                "request {name}: device class {} does not exist",
                option.class
            )));
        };
        let sources: Vec<_> = class.selectors.iter().chain(&option.selectors).cloned().collect();
        state.spend(40 + 8 * sources.len());
        let selectors = sources.iter().map(|source| state.devices.expressions.compile(source));
        let selectors = selectors.collect::<Result<_, _>>().map_err(|error| {
            Rejection::Cannot(format!("compile a selector of request {name}, or of its class: {error}"))
        })?;
        let criteria = Criteria {
            selectors: sources,
            tolerations: option.tolerations.clone(),
            capacity: option.capacity.clone(),
        };
        Ok(Arc::new(Self { class: class.clone(), criteria: Shared::new(criteria), selectors }))
    }
}

/// How many devices of each class.
fn totals<'a>(requests: impl Iterator<Item = &'a DeviceRequest>) -> BTreeMap<&'a Text, usize> {
    let mut totals = BTreeMap::<_, usize>::new();
    for option in requests.flat_map(|request| &request.options) {
        let total = totals.entry(&option.class).or_default();
        *total = total.saturating_add(option.count.unwrap_or(0));
    }
    totals
}

fn as_claimed(request: &ExtendedRequest, class: &DeviceClass) -> DeviceRequest {
    let name = request.name();
    let class = class.metadata.name.clone();
    let exactly =
        ExactRequest { name: name.clone(), class, count: Some(request.count), ..ExactRequest::default() };
    DeviceRequest { name, options: vec![exactly] }
}

fn extended_claim<'a>(
    key: Key,
    parts: impl Iterator<Item = &'a (Resource, DeviceRequest, Arc<Ask>)>,
) -> Wanted {
    let (requests, asks) = parts.map(|(_, request, ask)| (request.clone(), vec![ask.clone()])).unzip();
    Wanted { key, alias: None, spec: Shared::new(ClaimSpec { requests, ..ClaimSpec::default() }), asks }
}

/// It follows from the pod, so a create that is repeated makes no second claim.
fn extended_claim_name(pod: &Pod) -> Text {
    let start: String = pod.metadata.name.chars().take(200).collect();
    let uid = pod.metadata.uid.to_string();
    format!("{}-extended-resources-{}", start.trim_end_matches(['.', '-']), &uid[..8]).as_str().into()
}

impl State {
    /// What the pod is told while one of its claims does not exist.
    pub fn awaited_claim(&self, pod: &Pod) -> Option<Rejection> {
        let mut errors = pod.spec.resource_claims.iter().filter_map(|claim| find(pod, claim, self).err());
        errors.find(|error| matches!(error, Rejection::ClaimAwaited(_)))
    }

    /// The pod's spec, with what its claims ask for in place of their names, so that replicas have the same.
    /// None if the pod has devices already, and so is like no other.
    pub fn equivalence_class(&self, pod: &Pod) -> Option<Shared<Spec>> {
        self.equivalence_class_by(pod, |claim| matches!(claim.source, ClaimSource::Generated(_)))
    }

    /// `is_unshared` tells the claims that none of the pods to be compared has in common with another.
    pub(crate) fn equivalence_class_by(
        &self,
        pod: &Pod,
        is_unshared: impl Fn(&PodClaim) -> bool,
    ) -> Option<Shared<Spec>> {
        if !pod.may_use_devices() {
            return Some(pod.spec.clone());
        }
        let is_its_own =
            |record: &ClaimRecord| record.seen.is_extended || record.seen.is_reserved_for(pod.metadata.uid);
        if self.devices.claims_of(pod).any(is_its_own) {
            return None;
        }
        let mut claims = pod.spec.resource_claims.to_vec();
        for claim in &mut claims {
            if is_unshared(claim)
                && let Ok(record) = find(pod, claim, self)
                && record.allocation().is_none()
                && check(pod, record).is_ok()
            {
                claim.source = ClaimSource::Like(record.seen.spec.clone());
            }
        }
        Some(if claims.is_empty() {
            pod.spec.clone()
        } else {
            Shared::new(Spec { resource_claims: claims.into(), ..Spec::clone(&pod.spec) })
        })
    }
}
