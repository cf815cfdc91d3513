//! What the watches and the reconciles of one term share.

use podpath_client::api::Client;
use podpath_client::events::Recorder;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, Semaphore, watch};

use crate::endpoints::Holds;
use crate::inspection::Inspections;
use crate::metrics::Metrics;
use crate::options::{Controller, Options};
use crate::queue::Queue;
use crate::snapshot::{Snapshot, Wake};
use crate::stock_check::Gate;

const SYNCS_AT_ONCE: usize = 64;

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) recorder: Recorder,
    pub(crate) metrics: Metrics,
    pub(crate) options: Options,
    /// Changed by the watches, and awaited by the reconciles.
    pub(crate) snapshot: watch::Sender<Snapshot>,
    /// One is held from planning until the last write. Waiting for the watches needs none.
    pub(crate) turns: Semaphore,
    /// How many owners are being written for.
    pub(crate) writing: Gauge,
    pub(crate) holds: Holds,
    pub(crate) inspections: Inspections,
    /// Makes the watches of Deployments, ReplicaSets and pods start anew.
    pub(crate) relist: Notify,
    gates: [Gate; 2],
    queues: [Queue; 2],
}

impl Context {
    pub(crate) fn new(client: &Client, recorder: &Recorder, metrics: &Metrics, options: &Options) -> Self {
        Self {
            client: client.clone(),
            recorder: recorder.clone(),
            metrics: metrics.clone(),
            options: options.clone(),
            snapshot: watch::Sender::new(Snapshot::new(options.clone(), metrics.progress.clone())),
            turns: Semaphore::new(SYNCS_AT_ONCE),
            writing: Gauge::default(),
            holds: Holds::new(recorder, &metrics.rollouts_held),
            inspections: Inspections::default(),
            relist: Notify::new(),
            gates: Controller::ALL.map(|controller| Gate::new(controller, metrics)),
            queues: Controller::ALL.map(|controller| Queue::new(controller, &metrics.queued)),
        }
    }

    pub(crate) fn gate(&self, controller: Controller) -> &Gate {
        &self.gates[controller as usize]
    }

    pub(crate) fn queue(&self, controller: Controller) -> &Queue {
        &self.queues[controller as usize]
    }

    /// Each queue ignores the owners that are not its own.
    pub(crate) fn wake(&self, wakes: &[Wake]) {
        for queue in &self.queues {
            for wake in wakes {
                match *wake {
                    Wake::Changed(owner) => queue.wake(owner),
                    Wake::MayRetry(owner) => queue.retry_now(owner),
                }
            }
        }
    }

    pub(crate) fn wake_held(&self) {
        for set in self.holds.sets() {
            self.queue(Controller::ReplicaSet).wake(set);
        }
    }

    /// What changed while a controller stood by was not acted on.
    pub(crate) async fn wake_all_on_opening(&self, controller: Controller) {
        loop {
            self.gate(controller).opened().await;
            self.queue(controller).wake_all();
        }
    }
}
