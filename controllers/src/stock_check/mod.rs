//! Standing by while kube-controller-manager runs the same controller.
//!
//! Stock holds its Lease whichever controllers it runs, so the Lease alone says nothing. Each of ours keeps a
//! probe with no replicas, which it ignores itself: whoever writes that probe's status is stock. The probe
//! stays unanswered while we work, so a stock controller that starts later gives itself away at once.

mod gate;
mod probe;

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use podpath_client::api::{Client, Error, Limits};
use podpath_client::events;
use podpath_client::events::{Recorder, Severity};
use podpath_client::watch::Event;
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use tokio::sync::watch::Sender;
use tokio::time::{sleep, timeout};

pub(crate) use self::gate::Gate;
use self::gate::State;
use self::probe::Probe;
use crate::endpoints;
use crate::model::WorkloadMeta;
use crate::options::Controller;

/// Stock renews every 2 s, and gives up leading after 10.
const LEASE_STALE_AFTER: Duration = Duration::from_secs(10);
/// A stock controller that holds the Lease cannot go without the holder changing, so it is seldom asked again.
const ASK_HOLDER_AGAIN: Duration = Duration::from_secs(60);
const WARN_AFTER: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StockLease {
    metadata: Meta,
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: String,
    renew_time: Option<String>,
}

impl Watched for StockLease {
    const KIND: Kind = Kind::LEASE;
    const FIELD_SELECTOR: &'static str =
        "metadata.name=kube-controller-manager,metadata.namespace=kube-system";

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

#[derive(Default)]
struct ObservedLease {
    is_listed: bool,
    uid: Uid,
    /// None if there is no Lease. A Lease that was given up keeps its last holder here.
    holder: Option<String>,
    renewed: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct ObservedProbe {
    uid: Uid,
    observed_generation: i64,
    is_deleted: bool,
}

pub(crate) struct StockCheck<'a> {
    client: Client,
    recorder: &'a Recorder,
    namespace: &'a str,
    silence: Duration,
    lease: Sender<ObservedLease>,
    probes: [Sender<ObservedProbe>; 2],
}

impl<'a> StockCheck<'a> {
    pub(crate) fn new(
        client: &Client,
        recorder: &'a Recorder,
        namespace: &'a str,
        silence: Duration,
    ) -> Self {
        let client = client.with_limits(Limits { concurrency: 2, ..client.limits() });
        Self { client, recorder, namespace, silence, lease: Sender::default(), probes: Default::default() }
    }

    pub(crate) fn is_probe(&self, namespace: &str, name: &str) -> bool {
        name == podpath_client::stock_probe::NAME && namespace == self.namespace
    }

    pub(crate) fn see_lease(&self, event: Event<StockLease>) {
        self.lease.send_modify(|seen| match event {
            Event::Applied(StockLease { metadata, spec }) if spec.holder_identity.is_empty() => {
                seen.uid = metadata.uid;
                seen.holder.get_or_insert_with(|| "nobody".to_owned());
            }
            Event::Applied(StockLease { metadata, spec }) => {
                seen.uid = metadata.uid;
                seen.holder = Some(spec.holder_identity);
                seen.renewed = spec.renew_time;
            }
            Event::Deleted(uid) if uid == seen.uid => seen.holder = None,
            Event::Listed => seen.is_listed = true,
            _ => {}
        });
    }

    /// `read` gives an object's metadata and observed generation.
    pub(crate) fn see<T>(
        &self,
        controller: Controller,
        event: &Event<T>,
        read: impl Fn(&T) -> (&WorkloadMeta, i64),
    ) {
        let seen = &self.probes[controller as usize];
        match event {
            Event::Applied(object) => {
                let (metadata, observed_generation) = read(object);
                if !self.is_probe(&metadata.namespace, &metadata.name) {
                    return;
                }
                seen.send_replace(ObservedProbe {
                    uid: metadata.uid,
                    observed_generation,
                    is_deleted: false,
                });
            }
            Event::Deleted(uid) if *uid == seen.borrow().uid => {
                seen.send_modify(|seen| seen.is_deleted = true)
            }
            _ => {}
        }
    }

    /// Opens and closes `gate` for ever.
    pub(crate) async fn guard(&self, gate: &Gate, is_enabled: bool) -> Infallible {
        if !is_enabled {
            gate.set(State::Active);
            return pending().await;
        }
        let mut lease = self.lease.subscribe();
        loop {
            gate.set(State::Probing);
            let holder =
                lease.wait_for(|seen| seen.is_listed).await.ok().and_then(|seen| seen.holder.clone());
            let examine = async {
                loop {
                    if let Err(error) = self.examine(gate, holder.as_deref()).await {
                        if !error.is_overtaken() {
                            let help = "cannot probe for a stock controller; --stock-check=false skips this";
                            tracing::warn!(error = error.to_string(), "{help}");
                        }
                        sleep(RETRY).await;
                    }
                }
            };
            tokio::select! {
                biased;
                _ = lease.wait_for(|seen| seen.holder != holder) => {}
                () = examine => {}
            }
        }
    }

    /// Poses the probe once, and returns when it must be posed again.
    async fn examine(&self, gate: &Gate, holder: Option<&str>) -> Result<(), Error> {
        let kind = gate.controller.kind();
        let name = holder.unwrap_or_default();
        let probe = Probe::pose(&self.client, gate.controller, self.namespace).await?;
        let run_if_ignored = async {
            if !probe.was_ignored_by(name) {
                self.silence(gate, &probe, holder.is_some()).await?;
                probe.note_ignored_by(&self.client, kind, name).await?;
            }
            gate.set(State::Active);
            pending::<Result<Infallible, Error>>().await
        };
        let Meta { uid, generation, .. } = probe.metadata;
        let mut observations = self.probes[gate.controller as usize].subscribe();
        let ended = |seen: &ObservedProbe| {
            seen.uid == uid && (seen.is_deleted || seen.observed_generation >= generation)
        };
        let is_deleted = tokio::select! {
            biased;
            seen = observations.wait_for(ended) => seen.is_ok_and(|seen| seen.is_deleted),
            Err(error) = run_if_ignored => return Err(error),
        };
        if is_deleted {
            gate.set(State::Probing);
        } else {
            self.stand_by(gate, &probe, State::StockRuns);
            sleep(if holder.is_some() { ASK_HOLDER_AGAIN } else { self.silence }).await;
        }
        Ok(())
    }

    /// Returns once a stock controller, if there were one, would have answered.
    async fn silence(&self, gate: &Gate, probe: &Probe, has_lease: bool) -> Result<(), Error> {
        if !has_lease {
            // Only a stock controller without leader election is left, and one that is just starting answers later.
            sleep(self.silence / 5).await;
            return Ok(());
        }
        loop {
            let silence = async {
                self.until_stock_has_its_pods().await?;
                sleep(self.silence).await;
                self.next_renewal().await;
                Ok(())
            };
            let stale = async { while timeout(LEASE_STALE_AFTER, self.next_renewal()).await.is_ok() {} };
            tokio::select! {
                outcome = silence => return outcome,
                () = stale => self.stand_by(gate, probe, State::StockLeaseStale),
            }
            self.next_renewal().await;
        }
    }

    async fn next_renewal(&self) {
        let mut lease = self.lease.subscribe();
        let last = lease.borrow().renewed.clone();
        _ = lease.wait_for(|seen| seen.renewed != last).await;
    }

    /// Stock's controllers are silent until its cache of pods is filled, which takes long on a large cluster. Its
    /// EndpointSlice controller waits for the same cache.
    async fn until_stock_has_its_pods(&self) -> Result<(), Error> {
        let mut answered = pin!(endpoints::probe::until_answered(&self.client, self.namespace));
        loop {
            match timeout(WARN_AFTER, &mut answered).await {
                Ok(outcome) => return outcome,
                Err(_) => tracing::warn!(
                    "Standing by: kube-controller-manager writes no EndpointSlice, so it may still be starting. \
                     If it runs no endpointslice-controller, pass --stock-check=false"
                ),
            }
        }
    }

    fn stand_by(&self, gate: &Gate, probe: &Probe, state: State) {
        gate.set(state);
        self.recorder.record(events::Event {
            regarding: probe.metadata.reference(gate.controller.kind()),
            severity: Severity::Warning,
            reason: "StandingBy",
            message: state.message(gate.controller),
            source: "podpath-controllers".into(),
            action: None,
        });
    }
}
