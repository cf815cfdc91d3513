//! Registers the webhooks that the policies in force need, and withdraws policies that the apiserver refuses.

use std::sync::Arc;

use podpath_admission::ServingArgs;
use podpath_admission::registration::Webhooks;
use podpath_objects::json::text;
use podpath_objects::object::Kind;
use serde_json::Value;
use tokio::sync::watch;

use crate::last_good::LastGood;
use crate::policy::Policies;
use crate::reload::LivePolicies;
use crate::webhooks::{POLICIES_SUFFIX, Plan};

pub(crate) struct PolicyWebhooks {
    plan: Plan,
    live: LivePolicies,
    /// The set that was last sent to the apiserver.
    offered: Arc<Policies>,
    /// The last set that the apiserver took.
    accepted: watch::Sender<Option<Arc<Policies>>>,
}

impl PolicyWebhooks {
    /// None without `--register`.
    pub(crate) fn new(
        args: &ServingArgs,
        routes: bool,
        live: LivePolicies,
        last_good: Option<LastGood>,
    ) -> Option<Self> {
        let plan = Plan { address: args.address()?, excluded_namespaces: args.excluded_namespaces(), routes };
        let (accepted, receiver) = watch::channel(None);
        if let Some(last_good) = last_good {
            tokio::spawn(last_good.keep(receiver));
        }
        Some(Self { plan, offered: live.current(), live, accepted })
    }

    fn of(&self, policies: &Policies, kind: Kind) -> Vec<Value> {
        self.plan.webhooks(policies, kind == Kind::MUTATING_WEBHOOK_CONFIGURATION)
    }
}

impl Webhooks for PolicyWebhooks {
    const KINDS: &[Kind] = &[Kind::VALIDATING_WEBHOOK_CONFIGURATION, Kind::MUTATING_WEBHOOK_CONFIGURATION];

    fn wanted(&mut self) -> Vec<Vec<Value>> {
        self.offered = self.live.current();
        Self::KINDS.iter().map(|kind| self.of(&self.offered, *kind)).collect()
    }

    /// The built-in rules stay current, and the policies' webhooks stay as they are.
    fn fallback(&self, kind: Kind, mut stored: Vec<Value>) -> Vec<Value> {
        stored.retain(|webhook| text(&webhook["name"]).contains(POLICIES_SUFFIX));
        stored.extend(self.of(&Policies::default(), kind));
        stored
    }

    fn accepted(&mut self) {
        self.accepted.send_if_modified(|accepted| {
            accepted.replace(self.offered.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &self.offered))
        });
    }

    fn refused(&mut self) {
        let accepted = self.accepted.borrow().clone();
        if let Some(last) = accepted.filter(|last| !Arc::ptr_eq(last, &self.offered)) {
            tracing::error!("cannot register the policies; the last good set stays in force");
            self.live.withdraw(&self.offered, last);
        }
    }

    async fn changed(&mut self) {
        self.live.changed().await;
    }
}
