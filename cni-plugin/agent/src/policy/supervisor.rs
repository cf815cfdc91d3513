//! When enforcement begins and ends, and what an ADD is told while the agent lacks a right.

use std::convert::Infallible;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use podpath_client::api::Client;
use podpath_client::watch::{Event, try_to_watch, watch};
use podpath_cni::policy_gate::ADMITTED;
use podpath_daemon::Daemon;
use podpath_objects::names::enforcement;
use podpath_objects::object::Kind;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{Instant, sleep, sleep_until};

use super::enforcer::Enforcer;
use super::metrics::PolicyMetrics;
use super::objects::{Namespace, Pod, Policy};
use super::progress::{Listed, Progress};
use super::publisher::Publisher;
use super::socket::{self, Request};
use super::store::Policies;
use super::{NodeNetwork, Settings, links, table};
use crate::fault::Fault;
use crate::tampering::Tampering;
use crate::{RETRY, host_root};

pub(super) struct Supervisor<'a> {
    settings: Settings<'a>,
    client: &'a Client,
    daemon: &'a Daemon,
    network: Receiver<NodeNetwork>,
    is_guarded: Sender<bool>,
    requests: Option<BoxStream<'static, Request>>,
    metrics: PolicyMetrics,
    fault: Fault,
}

type Batches<T> = BoxStream<'static, Vec<Event<T>>>;

impl<'a> Supervisor<'a> {
    pub(super) fn new(
        settings: Settings<'a>,
        client: &'a Client,
        daemon: &'a Daemon,
        network: Receiver<NodeNetwork>,
        is_guarded: Sender<bool>,
    ) -> Self {
        let fault = Fault::new(&daemon.readiness, |reason| {
            tracing::warn!(
                enforcement = enforcement::AT_FAULT,
                reason,
                "NetworkPolicy is not enforced in full"
            );
        });
        let metrics = PolicyMetrics::new(&daemon.metrics);
        Self { settings, client, daemon, network, is_guarded, requests: None, metrics, fault }
    }

    pub(super) async fn until_policies_may_be_watched(&mut self) {
        self.until_allowed(&[Kind::NETWORK_POLICY], &mut Policies::default(), &mut stream::pending().boxed())
            .await;
    }

    pub(super) async fn follow_policies(&mut self) -> Infallible {
        let mut batches = watch::<Policy>(self.client, &self.daemon.readiness);
        let mut policies = Policies::default();
        loop {
            if !policies.is_empty() {
                // A failure shows in the first pass, which tries again.
                let _ = self.listen();
                let _unready = self.daemon.readiness.hold("pods are not listed yet");
                self.until_allowed(&[Kind::NAMESPACE, Kind::POD], &mut policies, &mut batches).await;
            }
            if !policies.is_empty() {
                self.enforce(&mut policies, &mut batches).await;
            }
            if policies.is_listed {
                self.stand_down().await;
            }
            let Some(batch) = batches.next().await else { return std::future::pending().await };
            policies.take_in(batch);
        }
    }

    pub(super) async fn stand_down(&mut self) {
        self.requests = None;
        loop {
            let outcome = table::remove_all().and_then(|()| socket::remove(&self.settings.socket));
            let is_done = self.report(outcome.context("cannot stop enforcing"));
            self.metrics.policies.set(0);
            self.is_guarded.send_replace(true);
            if is_done {
                return;
            }
            sleep(RETRY).await;
        }
    }

    /// Returns once `kinds` may be watched, or no policy is left. Meanwhile the last rules stay in force, and no pod starts
    /// that a policy might select.
    async fn until_allowed(
        &mut self,
        kinds: &[Kind],
        policies: &mut Policies,
        batches: &mut Batches<Policy>,
    ) {
        while !policies.are_gone()
            && let Err(error) = try_to_watch(self.client, kinds).await
        {
            let listening = if error.is_forbidden() { self.listen() } else { Ok(()) };
            let plurals: Vec<_> = kinds.iter().map(|kind| kind.plural).collect();
            let reason = format!("podpath-node cannot watch {}: {error}", plurals.join(" and "));
            self.report(listening.and(Err(anyhow!("{reason}"))));
            let due = Instant::now() + RETRY;
            loop {
                tokio::select! {
                    Some(batch) = batches.next() => policies.take_in(batch),
                    Some(request) = async { self.requests.as_mut()?.next().await }, if error.is_forbidden() => {
                        // In rules that nobody updates, the address may still stand for its last holder.
                        let is_spared = !table::is_present()
                            && links::namespace_on(&request.link).is_some_and(|namespace| policies.spare(&namespace));
                        request.answer(if is_spared { ADMITTED } else { &reason });
                    }
                    () = sleep_until(due) => break,
                }
            }
        }
    }

    /// Returns once no policy is left.
    async fn enforce(&mut self, policies: &mut Policies, batches: &mut Batches<Policy>) {
        let mut enforcer = Enforcer::new(self.settings.node);
        let mut publisher = Publisher::default();
        let mut tampering = Tampering::of(table::INET);
        let mut suspects_tampering = false;
        let mut pods = watch::<Pod>(self.client, &self.daemon.readiness);
        let mut namespaces = watch::<Namespace>(self.client, &self.daemon.readiness);
        let mut progress = Progress::new(Instant::now());
        while !policies.are_gone() {
            let mut upkeep = Ok(());
            if progress.take_resync(Instant::now()) {
                self.metrics.read_counters(&enforcer.kernel.reader);
                upkeep = enforcer.resync(suspects_tampering);
                suspects_tampering &= upkeep.is_err();
                publisher.resync();
                self.requests.take_if(|_| !self.settings.socket.exists());
            }
            upkeep = self.listen().and(upkeep);
            progress.note(Listed::Policies, policies.is_listed);
            if !progress.may_enforce() {
                enforcer.answer(Some("podpath-node has not listed the cluster's pods and policies yet"));
            } else if self.pass(&mut enforcer, policies, upkeep) {
                publisher.publish(self.client, &enforcer.index);
            } else {
                progress.retry_soon(Instant::now());
            }
            tokio::select! {
                Some(batch) = batches.next() => policies.take_in(batch),
                Some(batch) = pods.next() => progress.note(Listed::Pods, enforcer.index.take_in_pods(batch)),
                Some(batch) = namespaces.next() => {
                    progress.note(Listed::Namespaces, enforcer.index.take_in_namespaces(batch));
                }
                Some(request) = async { self.requests.as_mut()?.next().await } => enforcer.hear(request),
                Some(has_worked) = publisher.next() => {
                    if !has_worked {
                        progress.retry_soon(Instant::now());
                    }
                }
                () = tampering.noticed(enforcer.kernel.writer.port()) => {
                    suspects_tampering = true;
                    progress.resync_now(Instant::now());
                }
                () = sleep_until(progress.resync_due()) => {}
            }
        }
    }

    /// From now on an ADD waits for its answer.
    fn listen(&mut self) -> Result<()> {
        if self.requests.is_some() {
            return Ok(());
        }
        let path = &self.settings.socket;
        let listener =
            socket::listen(path).with_context(|| format!("new pods do not wait at {}", path.display()));
        self.is_guarded.send_replace(true);
        self.requests = Some(listener?);
        Ok(())
    }

    /// False if it must be tried again soon.
    fn pass(&mut self, enforcer: &mut Enforcer, policies: &mut Policies, upkeep: Result<()>) -> bool {
        let network = self.network.borrow().clone();
        let enforced = host_root::within(self.settings.host_root, || enforcer.enforce(policies, &network));
        match &enforced {
            Err(error) => enforcer.answer(Some(&format!("{error:#}"))),
            Ok(()) if !policies.is_listed => {
                enforcer.answer(Some("podpath-node is listing the policies again"))
            }
            Ok(()) => enforcer.answer(None),
        }
        self.metrics.policies.set(policies.all().len() as i64);
        let has_worked = enforced.is_ok();
        let whole = enforcer.gap().map_or(Ok(()), |gap| Err(anyhow!(gap)));
        self.report(enforced.and(upkeep).and(whole).and(policies.check_readable()));
        has_worked
    }

    /// Says whether all is well.
    fn report(&mut self, outcome: Result<()>) -> bool {
        if self.fault.is_present() && outcome.is_ok() {
            tracing::warn!(enforcement = enforcement::WHOLE, "NetworkPolicy is enforced in full again");
        }
        self.fault.report(outcome)
    }
}
