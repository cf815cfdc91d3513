//! Watching Services and EndpointSlices if we may, and going on without them if not.

use std::time::Duration;

use podpath_client::api::{Client, Error};
use podpath_client::watch;
use podpath_objects::watched::Watched;
use tokio::time::sleep;

use super::Endpoints;
use crate::metrics::Counted;
use crate::model::{EndpointSlice, Service};
use crate::watches::Watches;

const CHECK_AGAIN_AFTER: Duration = Duration::from_secs(15);

pub(crate) async fn watch_while_allowed(watches: &Watches<'_>) {
    let context = watches.context;
    let forget_all = |is_watched| {
        context.snapshot.send_modify(|snapshot| snapshot.endpoints = Endpoints::new(is_watched));
        context.wake_held();
    };
    loop {
        let mut refusal = missing_right(&context.client).await;
        if refusal.is_none() {
            let _watching = Counted::new(&context.metrics.watches_endpoints);
            let watching = async { tokio::join!(watches.services(), watches.endpoint_slices()) };
            tokio::select! {
                _ = watching => {}
                error = until_a_right_is_lost(watches) => refusal = Some(error),
            }
        }
        tracing::warn!(
            error = refusal.map(|error| error.to_string()),
            "cannot watch Services and EndpointSlices, so a rollout goes on while kube-controller-manager is down, \
             and may then leave a Service with no live endpoint"
        );
        forget_all(false);
        loop {
            sleep(CHECK_AGAIN_AFTER).await;
            if try_to_watch(&context.client).await.is_ok() {
                break;
            }
        }
        tracing::info!("may now watch Services and EndpointSlices");
        forget_all(true);
    }
}

/// A watch that is refused tries for ever, and would hold its sets for as long.
async fn until_a_right_is_lost(watches: &Watches<'_>) -> Error {
    loop {
        sleep(CHECK_AGAIN_AFTER).await;
        if !watches.context.holds.sets().is_empty()
            && let Some(error) = missing_right(&watches.context.client).await
        {
            return error;
        }
    }
}

async fn missing_right(client: &Client) -> Option<Error> {
    try_to_watch(client).await.err().filter(Error::is_forbidden)
}

async fn try_to_watch(client: &Client) -> Result<(), Error> {
    watch::try_to_watch(client, &[Service::KIND, EndpointSlice::KIND]).await
}
