//! Noticing at once that someone has emptied or removed part of one of our tables.

use std::time::Duration;

use podpath_cni::netlink::{Removals, Table};
use tokio::time::{Instant, sleep_until};

/// It also keeps the agent from spinning beside a program that removes the rules as fast as they come.
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Tampering {
    table: &'static str,
    removals: Option<Removals>,
    next_look: Instant,
}

impl Tampering {
    /// It is for the tables of this name in every family.
    pub(super) fn of(table: Table<'static>) -> Self {
        let removals = Removals::subscribe()
            .inspect_err(|error| tracing::warn!(%error, "cannot follow nftables' changes"));
        Self { table: table.name, removals: removals.ok(), next_look: Instant::now() }
    }

    /// Returns when the table should be compared with what it is meant to hold. It is safe to cancel.
    pub(super) async fn noticed(&mut self, own_port: u32) {
        loop {
            sleep_until(self.next_look).await;
            self.next_look = Instant::now() + LOOK_EVERY;
            if self.removals.as_ref().is_some_and(|removals| removals.concern(self.table, own_port)) {
                return;
            }
        }
    }
}
