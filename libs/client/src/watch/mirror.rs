//! Waiting on a few objects.
//!
//! Errors that may pass are tried again. A caller who may read the objects but not watch them is told so, and
//! is served by reading them once a second.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::runtime::reflector::store::{Store, Writer};
use kube::runtime::wait::{self, Condition, await_condition};
use kube::runtime::watcher;
use kube::{Api, Resource};
use tokio::time::sleep;

use super::format::Format;
use super::source::{Source, Watchable, source};
use super::transport::ListVersion;
use crate::api::{Client, Error};

const PAUSE: Duration = Duration::from_secs(1);

/// Which objects a [`Mirror`] holds. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Only the object of this name.
    pub name: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// A field selector. It is not used beside a name.
    pub fields: Option<String>,
}

impl Scope {
    /// Only the object called `name`.
    pub fn named(name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::default() }
    }

    fn config(&self) -> watcher::Config {
        let by_name = self.name.as_ref().map(|name| format!("metadata.name={name}"));
        watcher::Config {
            label_selector: self.labels.clone(),
            field_selector: by_name.or_else(|| self.fields.clone()),
            ..watcher::Config::default()
        }
    }

    async fn read<K: Watchable>(&self, api: &Api<K>) -> Result<Vec<K>, Error> {
        if let Some(name) = &self.name {
            return Ok(api.get_opt(name).await?.into_iter().collect());
        }
        let selectors = ListParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            ..ListParams::default()
        };
        Ok(api.list(&selectors).await?.items)
    }
}

/// A copy of some objects, which is brought up to date while [`Mirror::changed`] is awaited.
pub struct Mirror<K: Watchable + Resource<DynamicType = ()>> {
    events: Source<K>,
    /// Takes the place of `events` if watching is forbidden.
    polls: Option<Source<K>>,
    writer: Writer<K>,
    store: Store<K>,
}

impl<K: Watchable + Resource<DynamicType = ()>> Mirror<K> {
    /// Returns once the objects are listed. `api` chooses their namespace.
    pub async fn start(
        client: &Client,
        api: impl Fn(kube::Client) -> Api<K> + Send + 'static,
        scope: Scope,
    ) -> Result<Self, Error> {
        let polls = Some(poll(api(client.kube()), scope.clone()));
        let events = source(client, api, scope.config(), Format::default(), ListVersion::default());
        let writer = Writer::default();
        let mut mirror = Self { events, polls, store: writer.as_reader(), writer };
        mirror.changed().await?;
        Ok(mirror)
    }

    /// As [`Mirror::start`], for the objects of one namespace.
    pub async fn in_namespace(client: &Client, namespace: &str, scope: Scope) -> Result<Self, Error>
    where
        K: Resource<Scope = NamespaceResourceScope>,
    {
        let namespace = namespace.to_owned();
        Self::start(client, move |kube| Api::namespaced(kube, &namespace), scope).await
    }

    /// The objects, in no order.
    pub fn objects(&self) -> Vec<Arc<K>> {
        self.store.state()
    }

    /// Waits until the objects may have changed. It can be cancelled without losing a change.
    ///
    /// Returns the object, if the change is that one was added or modified just now.
    pub async fn changed(&mut self) -> Result<Option<K>, Error> {
        while let Some(event) = self.events.next().await {
            match event {
                Ok(event) => {
                    self.writer.apply_watcher_event(&event);
                    match event {
                        watcher::Event::Apply(object) => return Ok(Some(object)),
                        watcher::Event::Delete(_) | watcher::Event::InitDone => return Ok(None),
                        watcher::Event::Init | watcher::Event::InitApply(_) => {}
                    }
                }
                Err(error) if may_pass(&error) => tracing::warn!(%error, "trying again"),
                Err(error) => {
                    let Some(polls) = self.polls.take_if(|_| error.is_forbidden()) else { return Err(error) };
                    warn_of_polling(&error);
                    self.events = polls;
                }
            }
        }
        std::future::pending().await
    }
}

/// Waits until the object `name` meets `condition`, and returns it if it exists.
pub async fn until<K: Watchable>(
    api: &Api<K>,
    name: &str,
    condition: impl Condition<K>,
) -> Result<Option<K>, Error> {
    let holds = |object: Option<&K>| condition.matches_object(object);
    let mut may_watch = true;
    loop {
        let outcome = if may_watch {
            let watched = await_condition(api.clone(), name, holds).await;
            watched.map_err(|wait::Error::ProbeFailed(error)| Error::from(error))
        } else {
            api.get_opt(name).await.map_err(Error::from)
        };
        match outcome {
            Ok(object) if holds(object.as_ref()) => return Ok(object),
            Ok(_) => {}
            Err(error) if may_pass(&error) => tracing::warn!(%error, "trying again"),
            Err(error) if error.is_forbidden() && may_watch => {
                warn_of_polling(&error);
                may_watch = false;
            }
            Err(error) => return Err(error),
        }
        sleep(PAUSE).await;
    }
}

/// Each read looks like a watcher's relist.
fn poll<K: Watchable>(api: Api<K>, scope: Scope) -> Source<K> {
    let reads = stream::repeat((api, scope)).enumerate().then(async |(round, (api, scope))| {
        if round > 0 {
            sleep(PAUSE).await;
        }
        scope.read(&api).await
    });
    let as_relist = |objects: Vec<K>| {
        let applied = objects.into_iter().map(watcher::Event::InitApply);
        let events = [watcher::Event::Init].into_iter().chain(applied).chain([watcher::Event::InitDone]);
        stream::iter(events.map(Ok))
    };
    reads.map_ok(as_relist).try_flatten().boxed()
}

fn may_pass(error: &Error) -> bool {
    match error {
        Error::Reply(_) => false,
        error => error.is_ambiguous() || matches!(error.code(), Some(410 | 429)),
    }
}

fn warn_of_polling(error: &Error) {
    tracing::warn!(%error, "cannot watch, so reading once a second");
}
