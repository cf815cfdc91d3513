//! One term of leadership: the watches, the two controllers and the stock check, side by side.

use std::convert::Infallible;
use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use podpath_client::api::Client;
use podpath_client::events::Recorder;
use podpath_daemon::{Daemon, Readiness};

use crate::context::Context;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::stock_check::StockCheck;
use crate::watches::Watches;
use crate::{endpoints, inspection, reconcile};

/// What lasts from one term to the next.
pub(crate) struct Controllers {
    options: Options,
    /// Where the probes live.
    namespace: String,
    readiness: Readiness,
    recorder: Recorder,
    metrics: Metrics,
}

impl Controllers {
    pub(crate) fn new(options: Options, namespace: &str, daemon: &Daemon) -> Self {
        Self {
            options,
            namespace: namespace.to_owned(),
            readiness: daemon.readiness.clone(),
            recorder: Recorder::new(&daemon.metrics),
            metrics: Metrics::new(&daemon.metrics),
        }
    }

    /// Runs for one term of leadership, from a fresh list.
    pub(crate) async fn run(&self, client: &Client) -> Infallible {
        let options = &self.options;
        let context = Arc::new(Context::new(client, &self.recorder, &self.metrics, options));
        let stock_check =
            StockCheck::new(client, &self.recorder, &self.namespace, options.stock_check_silence);
        let watches = Watches { context: &context, stock_check: &stock_check, readiness: &self.readiness };

        let mut tasks = FuturesUnordered::new();
        tasks.push(watches.replica_sets().boxed_local());
        tasks.push(watches.pods().boxed_local());
        if options.needs_deployments() {
            tasks.push(watches.deployments().boxed_local());
            tasks.push(inspection::run(&context).boxed_local());
        }
        if options.needs_nodes() {
            tasks.push(watches.nodes().boxed_local());
        }
        if options.needs_endpoints() {
            tasks.push(watches.endpoints().boxed_local());
            tasks.push(endpoints::probe::run(&context, &self.namespace).boxed_local());
        }
        if options.stock_check {
            tasks.push(watches.stock_lease().boxed_local());
        }
        for controller in options.chosen() {
            let gate = context.gate(controller);
            tasks.push(stock_check.guard(gate, options.stock_check).map(drop).boxed_local());
            tasks.push(context.wake_all_on_opening(controller).boxed_local());
            tasks.push(reconcile::run(controller, context.clone()).boxed_local());
        }
        tasks.push(self.recorder.write(client).map(drop).boxed_local());

        // None of them ends.
        while tasks.next().await.is_some() {}
        std::future::pending().await
    }
}
