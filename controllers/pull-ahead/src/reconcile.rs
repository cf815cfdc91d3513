//! One look at a workload: clear its finished pullers away, and send the next.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod, PodSpec};
use kube::api::ListParams;
use kube::core::Selector;
use kube::runtime::controller::Action;
use kube::runtime::reflector::Store;
use kube::{Api, ResourceExt};
use podpath_client::api::{Client, Error, Request};
use podpath_objects::names::PULL_AHEAD_FOR_LABEL;
use podpath_objects::object::{Kind, Reference};
use podpath_rules::limit_range::LimitRanges;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::guard::Rules;
use super::nodes::Occupied;
use super::puller::{self, Outcome, Template};
use super::round::Round;
use super::warning::{FAILED, SKIPPED, warn};
use super::workload::Workload;
use crate::Options;

pub(super) const RETRY: Duration = Duration::from_secs(5);
/// A puller that no kubelet has begun by then has no scheduler, or a dead node.
const PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// Among so few nodes, or twice as many as it has pods, any may get one of the workload's.
const FEW_NODES: usize = 16;
const PAGE_SIZE: u32 = 500;

pub(super) type Outcomes = Family<[(&'static str, &'static str); 1], Counter>;

pub(super) struct Context<W: Workload> {
    client: Client,
    kube: kube::Client,
    options: Options,
    outcomes: Outcomes,
    workloads: Store<W>,
    tracked: Mutex<Tracked>,
}

/// By the workload's UID.
#[derive(Default)]
struct Tracked {
    rounds: HashMap<String, Round>,
    may_have_pullers: HashSet<String>,
}

pub(super) async fn reconcile<W: Workload>(
    workload: Arc<W>,
    context: Arc<Context<W>>,
) -> Result<Action, Error> {
    let uid = workload.uid().unwrap_or_default();
    let has_pullers = context.tracked().may_have_pullers.remove(&uid);
    let priority_class = context.options.pull_ahead_priority_class.as_ref();
    let spec = workload.pod_spec().filter(|_| workload.has_opted_in());
    let Some((spec, template)) = spec.and_then(|spec| Some((spec, Template::of(spec, priority_class)?)))
    else {
        context.tracked().rounds.remove(&uid);
        if has_pullers {
            for puller in context.pullers_of(&workload).await? {
                delete(&context.client, &puller).await?;
            }
        }
        return Ok(Action::await_change());
    };

    let known = context.tracked().rounds.get(&uid).filter(|round| round.digest == template.digest).cloned();
    let mut round = match known {
        Some(round) => round,
        None => context.begin_round(&workload, spec, &template).await?,
    };
    let mut at_work = Ok(0);
    if has_pullers || round.next_node().is_some() {
        at_work = context.advance(&workload, &template, &mut round).await;
    }
    let is_over = round.next_node().is_none();
    context.tracked().rounds.insert(uid.clone(), round);
    if at_work? == 0 && is_over {
        return Ok(Action::await_change());
    }
    context.note_puller_of(&uid);
    Ok(Action::requeue(RETRY))
}

pub(super) fn error_policy<W: Workload>(workload: Arc<W>, _: &Error, context: Arc<Context<W>>) -> Action {
    context.note_puller_of(&workload.uid().unwrap_or_default());
    Action::requeue(RETRY)
}

impl<W: Workload> Context<W> {
    pub(super) fn new(client: &Client, options: &Options, outcomes: &Outcomes, workloads: Store<W>) -> Self {
        Self {
            client: client.clone(),
            kube: client.kube(),
            options: options.clone(),
            outcomes: outcomes.clone(),
            workloads,
            tracked: Mutex::default(),
        }
    }

    fn tracked(&self) -> MutexGuard<'_, Tracked> {
        self.tracked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_puller_of(&self, workload: &str) {
        self.tracked().may_have_pullers.insert(workload.to_owned());
    }

    fn beside<K>(&self, workload: &W) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.kube.clone(), &workload.namespace().unwrap_or_default())
    }

    /// From the apiserver and not a cache, so that one which was just made is counted.
    async fn pullers_of(&self, workload: &W) -> Result<Vec<Pod>, Error> {
        let label = format!("{PULL_AHEAD_FOR_LABEL}={}", workload.uid().unwrap_or_default());
        Ok(self.beside(workload).list(&ListParams::default().labels(&label)).await?.items)
    }

    async fn begin_round(&self, workload: &W, spec: &PodSpec, template: &Template) -> Result<Round, Error> {
        self.forget_deleted_workloads();
        let occupied = self.occupied_by(workload, template).await?;
        let mut nodes = Vec::new();
        if occupied.needs_new_images() {
            let most = FEW_NODES.max(2 * occupied.pods);
            let others = if W::PODS_MOVE { self.nodes_if_few(spec, most).await? } else { Vec::new() };
            nodes = occupied.nodes_to_warm(&others, spec);
        }
        tracing::debug!(pods = occupied.pods, nodes = nodes.len(), "found the nodes that lack its images");
        Ok(Round::new(template.digest.clone(), occupied.pods, nodes))
    }

    fn forget_deleted_workloads(&self) {
        let mut tracked = self.tracked();
        // Only now and then, so that a start with many workloads is not quadratic.
        if tracked.rounds.len() + tracked.may_have_pullers.len() > 3 * self.workloads.len() {
            let alive: HashSet<_> = self.workloads.state().iter().filter_map(|it| it.uid()).collect();
            tracked.rounds.retain(|uid, _| alive.contains(uid));
            tracked.may_have_pullers.retain(|uid| alive.contains(uid));
        }
    }

    async fn occupied_by(&self, workload: &W, template: &Template) -> Result<Occupied, Error> {
        let mut occupied = Occupied::default();
        let Some(selector) = workload.selector().and_then(|it| Selector::try_from(it.clone()).ok()) else {
            return Ok(occupied);
        };
        let mut params = ListParams::default().labels_from(&selector).limit(PAGE_SIZE);
        loop {
            let page = self.beside::<Pod>(workload).list(&params).await?;
            for pod in &page.items {
                occupied.add(pod, template);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(occupied);
            }
        }
    }

    /// Those that the node selector chooses, unless they are more than `most`.
    async fn nodes_if_few(&self, spec: &PodSpec, most: usize) -> Result<Vec<Node>, Error> {
        let selector = Selector::from_iter(spec.node_selector.clone().unwrap_or_default());
        let limit = u32::try_from(most).unwrap_or(u32::MAX).min(PAGE_SIZE);
        let params = ListParams::default().labels_from(&selector).limit(limit + 1);
        let nodes = Api::all(self.kube.clone()).list(&params).await?.items;
        Ok(if nodes.len() <= limit as usize { nodes } else { Vec::new() })
    }

    /// Says how many pullers are at work.
    async fn advance(&self, workload: &W, template: &Template, round: &mut Round) -> Result<usize, Error> {
        let mut at_work = 0;
        for puller in self.pullers_of(workload).await? {
            if puller.metadata.deletion_timestamp.is_some() {
                continue;
            }
            if puller::round_of(&puller) == round.digest {
                round.tick_off(puller::node_of(&puller));
                let Some(outcome) = puller::outcome(&puller).or(gave_up_on(&puller)) else {
                    at_work += 1;
                    continue;
                };
                self.record(workload, round, puller::node_of(&puller), outcome).await?;
            }
            delete(&self.client, &puller).await?;
        }
        self.send_pullers(workload, template, round, at_work).await
    }

    async fn record(
        &self,
        workload: &W,
        round: &mut Round,
        node: &str,
        outcome: Outcome,
    ) -> Result<(), Error> {
        tracing::debug!(node, ?outcome, "a puller has ended");
        let label = match outcome {
            Outcome::Pulled => "pulled",
            Outcome::Skipped => "skipped",
            Outcome::Failed(_) if round.try_again(node) => return Ok(()),
            Outcome::Failed(cause) => {
                warn(&self.client, workload, round, FAILED, &format!("Cannot pull ahead on {node}: {cause}"))
                    .await?;
                round.note_failure();
                "failed"
            }
        };
        self.outcomes.get_or_create(&[("outcome", label)]).inc();
        Ok(())
    }

    async fn send_pullers(
        &self,
        workload: &W,
        template: &Template,
        round: &mut Round,
        mut at_work: usize,
    ) -> Result<usize, Error> {
        let most = usize::from(self.options.pull_ahead_nodes);
        let Some(first) = round.next_node().filter(|_| at_work < most) else { return Ok(at_work) };
        let rules = self.rules_for(workload).await?;
        let owner = workload.owner_ref(&()).unwrap_or_default();
        let amounts = rules.amounts();
        // A rollout can have a new pod for each old one, while those are still terminating.
        let allowance = match rules.allowance(&template.puller(&owner, first, &amounts), round.pods) {
            Ok(allowance) => allowance,
            // The quota may be short only by our own pullers, and counts those that have gone a little late.
            Err(_) if at_work > 0 || round.has_sent() => return Ok(at_work),
            Err(why) => {
                warn(&self.client, workload, round, SKIPPED, &format!("Not pulling ahead, since {why}"))
                    .await?;
                round.give_up();
                return Ok(0);
            }
        };
        let path = Kind::POD.collection(&workload.namespace().unwrap_or_default());
        for _ in 0..allowance.min(most - at_work) {
            let Some(node) = round.next_node().map(str::to_owned) else { break };
            match self
                .client
                .send(&Request::create(path.clone(), &template.puller(&owner, &node, &amounts)))
                .await
            {
                Err(error) if is_refusal(&error) => {
                    let message = format!("Cannot make the pod that pulls ahead: {error}");
                    warn(&self.client, workload, round, FAILED, &message).await?;
                    round.give_up();
                    break;
                }
                Err(error) if !error.is_name_taken() => return Err(error),
                _ => tracing::debug!(node, "sent a puller"),
            }
            round.tick_off(&node);
            at_work += 1;
        }
        Ok(at_work)
    }

    async fn rules_for(&self, workload: &W) -> Result<Rules, Error> {
        let namespace = &workload.namespace().unwrap_or_default();
        Ok(Rules {
            quotas: self.client.list(Kind::RESOURCE_QUOTA, namespace, &[]).await?,
            limit_ranges: LimitRanges(self.client.list(Kind::LIMIT_RANGE, namespace, &[]).await?),
            budgets: self.client.list(Kind::POD_DISRUPTION_BUDGET, namespace, &[]).await?,
        })
    }
}

/// By admission or validation, which would say the same again.
fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 403 | 422))
}

fn gave_up_on(puller: &Pod) -> Option<Outcome> {
    let has_begun = puller.status.as_ref().is_some_and(|status| status.start_time.is_some());
    let age = Timestamp::now().duration_since(puller.creation_timestamp()?.0);
    (!has_begun && age > PATIENCE).then_some(Outcome::Skipped)
}

pub(super) async fn delete(client: &Client, puller: &Pod) -> Result<(), Error> {
    let reference = Reference {
        kind: Kind::POD,
        namespace: puller.namespace().unwrap_or_default().into(),
        name: puller.name_any().into(),
        uid: puller.uid().unwrap_or_default().as_str().into(),
    };
    match client.send(&Request::delete(&reference)).await {
        Err(error) if !error.is_overtaken() => Err(error),
        _ => Ok(()),
    }
}
