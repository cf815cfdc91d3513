//! Follows the params that bindings take from the cluster.

use anyhow::{Context, Result, bail, ensure};
use futures::{Stream, StreamExt};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, TypeMeta};
use kube::discovery::{ApiCapabilities, Scope, pinned_kind};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use podpath_client::api::{Client, Error};
use serde_json::json;
use tokio::sync::watch;

use super::rights::is_allowed;
use crate::policy::params::{ParamSource, Params};

pub(crate) const VERBS: [&str; 2] = ["list", "watch"];

pub(crate) async fn discover(
    client: &Client,
    source: &ParamSource,
) -> Result<(ApiResource, ApiCapabilities)> {
    let (group, version) = source.api_version.split_once('/').unwrap_or(("", &source.api_version));
    match pinned_kind(&client.kube(), &GroupVersionKind::gvk(group, version, &source.kind)).await {
        Err(kube::Error::Discovery(_)) => {}
        found => match found.map_err(Error::from) {
            Err(error) if error.is_not_found() => {}
            found => return found.context("cannot look for that kind"),
        },
    }
    bail!("the cluster does not serve that kind")
}

pub(crate) fn missing_right(verb: &str, resource: &ApiResource) -> String {
    format!(
        "the webhook may not {verb} {}; give it that right in the chart's webhook.paramRules",
        resource.plural
    )
}

/// Returns once the params are listed. They stay current for as long as a receiver lives.
pub(crate) async fn follow(client: &Client, source: &ParamSource) -> Result<watch::Receiver<Params>> {
    let (resource, capabilities) = discover(client, source).await?;
    let kube = client.kube();
    let namespace = source.namespace.clone().filter(|_| capabilities.scope == Scope::Namespaced);
    for verb in VERBS {
        let action = ResourceAttributes {
            verb: Some(verb.to_owned()),
            group: Some(resource.group.clone()),
            resource: Some(resource.plural.clone()),
            namespace: namespace.clone(),
            name: source.name.clone(),
            ..ResourceAttributes::default()
        };
        ensure!(is_allowed(client, action).await?, missing_right(verb, &resource));
    }

    let api = match &namespace {
        Some(namespace) => Api::namespaced_with(kube, namespace, &resource),
        None => Api::all_with(kube, &resource),
    };
    let field_selector = source.name.as_ref().map(|name| format!("metadata.name={name}"));
    let events =
        watcher(api, watcher::Config { field_selector, ..watcher::Config::default() }).default_backoff();
    let (sender, mut receiver) = watch::channel(Params::new());
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            () = mirror(events, &resource, &sender) => {}
        }
    });
    let listed = tokio::time::timeout(client.limits().deadline, receiver.changed()).await;
    listed.context("they could not be listed in time")??;
    Ok(receiver)
}

async fn mirror(
    events: impl Stream<Item = watcher::Result<watcher::Event<DynamicObject>>>,
    resource: &ApiResource,
    sender: &watch::Sender<Params>,
) {
    let key = |object: &DynamicObject| (object.namespace().unwrap_or_default(), object.name_any());
    let insert = |params: &mut Params, mut object: DynamicObject| {
        // The items of a list of a built-in kind do not say what they are.
        object.types =
            Some(TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() });
        params.insert(key(&object), json!(object).into());
    };
    let mut events = std::pin::pin!(events);
    let mut listed = Params::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => listed.clear(),
            Ok(watcher::Event::InitApply(object)) => insert(&mut listed, object),
            Ok(watcher::Event::InitDone) => _ = sender.send_replace(std::mem::take(&mut listed)),
            Ok(watcher::Event::Apply(object)) => sender.send_modify(|params| insert(params, object)),
            Ok(watcher::Event::Delete(object)) => {
                sender.send_modify(|params| _ = params.remove(&key(&object)))
            }
            Err(error) => {
                tracing::warn!(kind = resource.kind, error = %Error::from(error), "cannot watch params")
            }
        }
    }
}
