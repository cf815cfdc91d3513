//! Kinds that a cluster may not serve, or that we may not read.

use std::time::Duration;

use futures::{StreamExt, stream};
use podpath_client::api::{Client, Error, Request};
use podpath_daemon::Readiness;
use podpath_objects::backoff::Backoff;
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::Object;
use podpath_scheduler_core::state::Availability;

use super::{Batch, Batches, Update, at};

const RETRY: Backoff = Backoff { first: Duration::from_millis(200), limit: Duration::from_secs(5) };

/// Watches the first of `versions` that is served, from when it can be. Its list holds up decisions as any other
/// does, but only until it has failed.
pub(super) fn watch<T: Watched + Into<Object>>(versions: &[Kind], client: &Client) -> Batches {
    let optional = Optional {
        kind: T::KIND,
        versions: versions.to_vec(),
        client: client.clone(),
        start: at::<T>,
        watching: None,
        told: None,
        is_listing: false,
        must_probe: true,
    };
    stream::unfold(optional, async |mut optional| Some((optional.next().await?, optional))).boxed()
}

struct Optional {
    kind: Kind,
    versions: Vec<Kind>,
    client: Client,
    start: fn(Kind, &Client, &Readiness) -> Batches,
    /// It is kept while the kind cannot be read, so that its next list tells what has been deleted since.
    watching: Option<(Kind, Batches)>,
    told: Option<Availability>,
    is_listing: bool,
    must_probe: bool,
}

impl Optional {
    async fn next(&mut self) -> Option<Batch> {
        let mut failures = 0;
        while self.must_probe {
            let (availability, reason) = match served_version(&self.versions, &self.client).await {
                Ok(Some(version)) => {
                    self.watch_at(version);
                    break;
                }
                Ok(None) => (Availability::NotServed, String::new()),
                Err(error) => (Availability::Unreadable, error.to_string()),
            };
            if self.told != Some(availability) {
                return Some(self.go_on_without(availability, &reason, Vec::new()));
            }
            failures += 1;
            let pause =
                if availability == Availability::NotServed { RETRY.limit } else { RETRY.delay(failures) };
            tokio::time::sleep(pause).await;
        }
        let mut batch = self.watching.as_mut()?.1.next().await?;
        match batch.listed {
            Some(true) => {
                self.is_listing = false;
                self.told = Some(Availability::Listed);
                batch.updates.push(Update::Availability(self.kind, Availability::Listed));
            }
            // A list begins before the last has ended only if that one failed.
            Some(false) if std::mem::replace(&mut self.is_listing, true) => {
                self.must_probe = true;
                return Some(self.go_on_without(Availability::Unreadable, "its list failed", batch.updates));
            }
            Some(false) if self.told == Some(Availability::Unreadable) => batch.listed = None,
            Some(false) | None => {}
        }
        Some(batch)
    }

    fn watch_at(&mut self, version: Kind) {
        self.must_probe = false;
        if self.watching.as_ref().is_none_or(|(known, _)| *known != version) {
            self.watching = Some((version, (self.start)(version, &self.client, &Readiness::default())));
            self.is_listing = false;
        }
    }

    fn go_on_without(&mut self, availability: Availability, reason: &str, mut updates: Vec<Update>) -> Batch {
        let (kind, group) = (self.kind.plural, self.kind.group());
        match availability {
            _ if self.told == Some(availability) => {}
            Availability::Unreadable => tracing::warn!(
                kind,
                group,
                reason,
                "cannot read this kind, so nothing is done that it could forbid"
            ),
            _ => tracing::info!(kind, group, "going on without this kind, which is not served"),
        }
        self.told = Some(availability);
        updates.push(Update::Availability(self.kind, availability));
        Batch { kind: self.kind, listed: Some(true), updates }
    }
}

async fn served_version(versions: &[Kind], client: &Client) -> Result<Option<Kind>, Error> {
    for version in versions {
        match client.send(&Request::get(version.collection("")).query("limit", "1")).await {
            Ok(_) => return Ok(Some(*version)),
            Err(error) if error.is_not_found() => {}
            Err(error) if error.is_forbidden() && !client.serves(*version).await? => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}
