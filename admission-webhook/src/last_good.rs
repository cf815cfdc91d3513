//! A ConfigMap with the last set of policies that was in force, for a replica whose own set does not load.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;
use podpath_client::api::{Client, Error};
use tokio::sync::watch;

use crate::policy::{Files, Policies};

const KEY: &str = "policies.json";
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct LastGood {
    config_maps: Api<ConfigMap>,
    name: String,
}

impl LastGood {
    pub(crate) fn new(client: &Client, namespace: &str, name: &str) -> Self {
        Self { config_maps: Api::namespaced(client.kube(), namespace), name: name.to_owned() }
    }

    /// None if no set has been stored.
    pub(crate) async fn read(&self) -> Result<Option<Files>, Error> {
        let stored = self.config_maps.get_opt(&self.name).await?.and_then(|found| found.data?.remove(KEY));
        Ok(stored.map(|text| Files(vec![(format!("configmap/{}", self.name), text.into_bytes())])))
    }

    /// Stores each set that `accepted` gives.
    pub(crate) async fn keep(self, mut accepted: watch::Receiver<Option<Arc<Policies>>>) {
        while accepted.changed().await.is_ok() {
            loop {
                let Some(policies) = accepted.borrow_and_update().clone() else { break };
                match self.write(&policies.source).await {
                    Ok(()) => break,
                    Err(error) if error.is_conflict() => {}
                    Err(error) => tracing::warn!(%error, "cannot store the last good policies"),
                }
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    async fn write(&self, source: &str) -> Result<(), Error> {
        let mut stored = self.config_maps.get(&self.name).await?;
        let data = Some(BTreeMap::from([(KEY.to_owned(), source.to_owned())]));
        if stored.data != data {
            stored.data = data;
            self.config_maps.replace(&self.name, &PostParams::default(), &stored).await?;
        }
        Ok(())
    }
}
