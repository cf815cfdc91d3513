//! Whether one controller may act, and how that is made known.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::metrics::Metrics;
use crate::options::Controller;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Active,
    Probing,
    StockRuns,
    StockLeaseStale,
}

impl State {
    const ALL: [Self; 4] = [Self::Active, Self::Probing, Self::StockRuns, Self::StockLeaseStale];

    fn label(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Probing => "probing",
            Self::StockRuns => "stock_runs",
            Self::StockLeaseStale => "stock_lease_stale",
        }
    }

    /// What an operator should know and do.
    pub(super) fn message(self, controller: Controller) -> String {
        let name = controller.stock_name();
        // A whole flag to paste would lose what the present one says, such as kubeadm's `bootstrapsigner`.
        let turn_off = format!(
            "append ,-{name} to its --controllers flag, and keep what is there (* if it has no such flag)"
        );
        match self {
            Self::Active => format!("Running in place of kube-controller-manager's {name}"),
            Self::Probing => format!("Looking for kube-controller-manager's {name}"),
            Self::StockRuns => {
                format!("Standing by: kube-controller-manager runs its own {name}. To hand over, {turn_off}")
            }
            Self::StockLeaseStale => format!(
                "Standing by: kube-controller-manager does not renew its Lease, so its {name} may come back. \
                 Before you start it, {turn_off}; or start podpath-controllers with --stock-check=false"
            ),
        }
    }
}

pub(crate) struct Gate {
    pub controller: Controller,
    /// None for a controller that was not chosen.
    state: Mutex<Option<State>>,
    metrics: Metrics,
    opened: Notify,
}

impl Gate {
    pub(crate) fn new(controller: Controller, metrics: &Metrics) -> Self {
        Self { controller, state: Mutex::new(None), metrics: metrics.clone(), opened: Notify::new() }
    }

    pub(crate) fn is_open(&self) -> bool {
        *self.state() == Some(State::Active)
    }

    /// Ends once for each time that the gate opens.
    pub(crate) async fn opened(&self) {
        self.opened.notified().await;
    }

    fn state(&self) -> MutexGuard<'_, Option<State>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set(&self, state: State) {
        if self.state().replace(state) == Some(state) {
            return;
        }
        for each in State::ALL {
            let labels = [("controller", self.controller.name()), ("state", each.label())];
            self.metrics.state.get_or_create(&labels).set((each == state).into());
        }
        let message = state.message(self.controller);
        match state {
            State::Active | State::Probing => tracing::info!("{message}"),
            State::StockRuns | State::StockLeaseStale => tracing::warn!("{message}"),
        }
        if self.is_open() {
            self.opened.notify_one();
        }
    }
}

impl Drop for Gate {
    /// A process that no longer leads is in no state.
    fn drop(&mut self) {
        self.metrics.state.clear();
    }
}
