//! Keeps a program's webhook configurations current.

mod address;
mod aks;
mod configuration;

use anyhow::{Result, ensure};
use podpath_client::api::Client;
use podpath_objects::object::Kind;
use serde_json::Value;

pub use self::address::Address;
use self::configuration::{Configuration, is_refusal};
use crate::certificates::Authority;

/// What a program is to be called for. Each webhook is JSON, with every default written out and no `caBundle`.
pub trait Webhooks: Send + Sync + 'static {
    /// The kinds of configuration that the program has: validating, mutating or both.
    const KINDS: &[Kind];

    /// The webhooks of each of [`Self::KINDS`], in that order.
    fn wanted(&mut self) -> Vec<Vec<Value>>;

    /// What to register if the apiserver refuses the wanted webhooks. `stored` is what a replica last wrote.
    fn fallback(&self, _kind: Kind, stored: Vec<Value>) -> Vec<Value> {
        stored
    }

    /// The apiserver has what [`Self::wanted`] last gave.
    fn accepted(&mut self) {}

    /// The apiserver will never store what [`Self::wanted`] last gave.
    fn refused(&mut self) {}

    /// Ends when other webhooks may be wanted.
    fn changed(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

pub(crate) struct Registration<W> {
    pub webhooks: W,
    configurations: Vec<Configuration>,
}

impl<W: Webhooks> Registration<W> {
    pub(crate) fn new(name: &str, webhooks: W) -> Self {
        Self {
            webhooks,
            configurations: W::KINDS.iter().map(|kind| Configuration::new(*kind, name)).collect(),
        }
    }

    /// Reads the configurations, and gives every CA that is in any of them.
    pub(crate) async fn read(&mut self, client: &Client) -> Result<Vec<Authority>> {
        for configuration in &mut self.configurations {
            configuration.read(client).await?;
        }
        Ok(self.configurations.iter().flat_map(Configuration::bundle).collect())
    }

    /// Writes each configuration, even if another cannot be written.
    pub(crate) async fn write(&mut self, client: &Client, bundle: &[Authority]) -> Result<()> {
        let mut outcome = Ok(());
        for (configuration, wanted) in self.configurations.iter_mut().zip(self.webhooks.wanted()) {
            let mut written = configuration.update(client, wanted, bundle).await;
            if written.as_ref().is_err_and(is_refusal) {
                let fallback = self.webhooks.fallback(configuration.kind, configuration.unedited_webhooks());
                written = configuration.write(client, fallback, bundle).await.and(written);
            }
            outcome = outcome.and(written);
        }
        ensure!(
            self.configurations.iter().all(Configuration::exists),
            "a webhook configuration named by --register does not exist, and is never created here"
        );
        match &outcome {
            Ok(()) => self.webhooks.accepted(),
            Err(error) if is_refusal(error) => self.webhooks.refused(),
            Err(_) => {}
        }
        outcome
    }

    /// Those of `bundle` that every configuration has stored. One that does not exist calls nobody.
    pub(crate) fn stored_of(&self, mut bundle: Vec<Authority>) -> Vec<Authority> {
        for stored in self.configurations.iter().filter(|one| one.exists()).map(Configuration::bundle) {
            bundle.retain(|authority| stored.contains(authority));
        }
        bundle
    }
}
