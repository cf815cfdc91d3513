//! Giving the EndpointSlice controller something to write.
//!
//! It copies a Service's labels to its slices. So we keep a Service that has no address and selects nothing,
//! and change one of its labels.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use podpath_client::api::{Client, Error, Limits};
use podpath_client::stock_probe::NAME as PROBE_NAME;
use podpath_objects::names::{ASKED_LABEL, STOCK_PROBE_LABEL as PROBE_LABEL};
use tokio::time::{sleep, timeout};

use crate::context::Context;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
/// After so many errors of the apiserver's own in a row, it is taken for a refusal, as by a dead webhook.
const TRIES: u32 = 4;

/// Asks whenever a set waits for a sign of life. One question serves all that wait.
pub(crate) async fn run(context: &Context, namespace: &str) {
    let client = context.client.with_limits(Limits { concurrency: 1, ..context.client.limits() });
    let services = Api::namespaced(client.kube(), namespace);
    let mut snapshots = context.snapshot.subscribe();
    let mut was_refused = false;
    loop {
        context.holds.asked().await;
        let last_write = snapshots.borrow().endpoints.last_write();
        if !context.holds.any_needs_later_write_than(last_write) {
            continue;
        }
        match ask(&services).await {
            Ok(()) => {
                was_refused = false;
                let answered = snapshots.wait_for(|snapshot| snapshot.endpoints.last_write() != last_write);
                _ = timeout(ASK_AGAIN_AFTER, answered).await;
            }
            Err(error) if error.status().is_some() => {
                if !was_refused {
                    tracing::warn!(
                        error = error.to_string(),
                        "cannot write the Service {namespace}/{PROBE_NAME}, so pods are deleted with no sign \
                         that kube-controller-manager will take them out of the EndpointSlices"
                    );
                }
                was_refused = true;
                context.snapshot.send_modify(|snapshot| snapshot.endpoints.presume_write(Instant::now()));
                context.wake_held();
            }
            // Each set asks again by itself.
            Err(error) => tracing::debug!(error = error.to_string(), "cannot ask for a sign of life"),
        }
    }
}

async fn ask(services: &Api<Service>) -> Result<(), Error> {
    let params = PatchParams::apply("podpath-controllers").force();
    let mut tries = 0;
    loop {
        tries += 1;
        match services.patch(PROBE_NAME, &params, &Patch::Apply(probe())).await.map_err(Error::from) {
            Err(error) if error.is_ambiguous() && tries < TRIES => sleep(RETRY).await,
            result => return result.map(drop),
        }
    }
}

fn probe() -> Service {
    let selector = BTreeMap::from([(PROBE_LABEL.to_owned(), "endpointslice".to_owned())]);
    let mut labels = selector.clone();
    labels.insert(ASKED_LABEL.to_owned(), format!("{:016x}", fastrand::u64(..)));
    let metadata =
        ObjectMeta { name: Some(PROBE_NAME.to_owned()), labels: Some(labels), ..ObjectMeta::default() };
    let spec = ServiceSpec {
        cluster_ip: Some("None".to_owned()),
        selector: Some(selector),
        ..ServiceSpec::default()
    };
    Service { metadata, spec: Some(spec), status: None }
}

/// Returns once the EndpointSlice controller has answered a question that was asked after this call began.
pub(crate) async fn until_answered(client: &Client, namespace: &str) -> Result<(), Error> {
    let services = Api::namespaced(client.kube(), namespace);
    let slices = Api::<EndpointSlice>::namespaced(client.kube(), namespace);
    let of_probe = ListParams::default().labels(&format!("kubernetes.io/service-name={PROBE_NAME}"));
    // Another task may ask meanwhile, so any new answer counts.
    let answers = async || {
        let slices = slices.list_metadata(&of_probe).await?.items;
        Ok::<Vec<_>, Error>(
            slices.iter().filter_map(|slice| slice.labels().get(ASKED_LABEL).cloned()).collect(),
        )
    };
    let earlier = answers().await?;
    ask(&services).await?;
    while answers().await?.iter().all(|answer| earlier.contains(answer)) {
        sleep(RETRY).await;
    }
    Ok(())
}
