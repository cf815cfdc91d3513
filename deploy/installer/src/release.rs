//! The release's objects in the apiserver, which may be away while a cluster starts.

use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Resource};
use podpath_client::api::{Client, Error};
use podpath_client::watch::{Mirror, Scope, Watchable};
use podpath_objects::names::STAGE_LABEL;

/// The name of both of the webhook's configurations.
pub(crate) const WEBHOOK_CONFIGURATION: &str = "podpath";
/// How long one step on a node, or one wait, may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Release {
    pub(crate) client: Client,
    pub(crate) name: String,
    pub(crate) namespace: String,
}

impl Release {
    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.kube(), &self.namespace)
    }

    pub(crate) fn cluster_api<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.kube())
    }

    pub(crate) async fn mirror<K>(&self, scope: Scope) -> Result<Mirror<K>, Error>
    where
        K: Watchable + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Mirror::in_namespace(&self.client, &self.namespace, scope).await
    }

    /// An object that is being deleted counts as gone.
    pub(crate) async fn find<K>(&self, name: &str) -> Result<Option<K>, Error>
    where
        K: Watchable + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let api = self.api::<K>();
        let found = insist(async || api.get_opt(name).await).await?;
        Ok(found.filter(|object| object.meta().deletion_timestamp.is_none()))
    }

    /// The objects of a kind that the chart has made.
    pub(crate) async fn own<K>(&self) -> Result<Vec<K>, Error>
    where
        K: Watchable + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let api = self.api::<K>();
        let selector = ListParams::default().labels("app.kubernetes.io/name=podpath");
        Ok(insist(async || api.list(&selector).await).await?.items)
    }

    pub(crate) async fn pods_of(&self, stage: &str) -> Result<Vec<Pod>, Error> {
        let pods = self.api::<Pod>();
        let selector = ListParams::default().labels(&stage_selector(stage));
        Ok(insist(async || pods.list(&selector).await).await?.items)
    }
}

/// Repeats `call` until there is an answer that the apiserver means.
pub(crate) async fn insist<T>(call: impl AsyncFn() -> kube::Result<T>) -> Result<T, Error> {
    loop {
        match call().await.map_err(Error::from) {
            Err(error) if error.is_ambiguous() => tracing::warn!(%error, "trying again"),
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

/// An object that is gone already is no error.
pub(crate) async fn delete<K: Watchable>(api: &Api<K>, name: &str, how: DeleteParams) -> Result<(), Error> {
    match insist(async || api.delete(name, &how).await).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

pub(crate) fn stage_selector(stage: &str) -> String {
    format!("{STAGE_LABEL}={stage}")
}
