//! The webhook through which the leader hears of other schedulers' writes before they are stored.

mod handler;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
pub(crate) use podpath_admission::leader::Proof;
use podpath_admission::leader::{Duty, Hook, LeaderWebhook, Place, parse_service};
use podpath_client::api::{Client, Request};
use podpath_daemon::{Daemon, Metrics};
use podpath_objects::names::ARBITER_ANNOTATION;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::json;
use tokio::sync::mpsc;

use self::handler::Desk;
pub(crate) use self::handler::Question;

/// The name of no pod.
const PROBE: &str = "podpath-arbiter-probe";
/// A review waits for the decision that is under way, which takes under a second.
const TIMEOUT_SECONDS: i32 = 2;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ArbiterArgs {
    /// Where the apiserver asks about other schedulers' writes [default: the address from which the apiserver is reached, and any free port]
    #[arg(long, value_name = "IP:PORT")]
    arbiter_listen: Option<SocketAddr>,

    /// A Service whose port 443 leads to this replica alone. The webhook configuration must then exist, and is never created
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_service, requires = "arbiter_listen")]
    arbiter_service: Option<(String, String)>,
}

pub(crate) struct Arbiter {
    desk: Arc<Desk>,
    pub webhook: LeaderWebhook,
}

impl Arbiter {
    /// Serves until shutdown. `name` is the Lease's, so that schedulers which do not share one review each other.
    pub(crate) async fn start(
        args: &ArbiterArgs,
        name: &str,
        apiserver: &http::Uri,
        client: &Client,
        daemon: &Daemon,
    ) -> Result<Self> {
        let desk = Arc::new(Desk::new(client, &daemon.metrics));
        let place = Place {
            flag: "--arbiter-listen",
            listen: args.arbiter_listen,
            service: args.arbiter_service.clone(),
        };
        let duty = duty(name, &daemon.metrics);
        let webhook =
            LeaderWebhook::start(duty, &place, desk.clone(), apiserver, daemon.shutdown.clone()).await?;
        Ok(Self { desk, webhook })
    }

    /// The questions of one term. Once they are no longer received, every write is allowed.
    pub(crate) fn questions(&self) -> mpsc::UnboundedReceiver<Question> {
        self.desk.open()
    }
}

fn duty(name: &str, metrics: &Metrics) -> Duty {
    let bindings = Hook {
        name: "bindings.arbiter",
        group: "",
        resources: &["bindings", "pods/binding"],
        operation: "CREATE",
        condition: None,
    };
    let allocations = Hook {
        name: "allocations.arbiter",
        group: "resource.k8s.io",
        resources: &["resourceclaims/status"],
        operation: "UPDATE",
        condition: Some(
            "has(object.status.allocation) && !(has(oldObject.status) && has(oldObject.status.allocation))",
        ),
    };
    let binding = json!({"metadata": {"name": PROBE}, "target": {"kind": "Node", "name": PROBE}});
    let help = "1 while the apiserver asks this process about other schedulers' writes";
    Duty {
        name: name.to_owned(),
        annotation: ARBITER_ANNOTATION,
        hooks: vec![bindings, allocations],
        timeout_seconds: TIMEOUT_SECONDS,
        probe: Request::post("/api/v1/namespaces/default/bindings".to_owned(), &binding)
            .query("dryRun", "All"),
        probe_name: PROBE,
        subject: "other schedulers' writes",
        consequence: "their pending pods go first",
        called: metrics.register("scheduler_arbiter_called", help, Gauge::default()),
    }
}
