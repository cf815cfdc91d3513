//! A bound on the work of one attempt, so that no pod or gang holds up the rest.
//!
//! Work is counted in steps and not timed, so a pod gets the same answer on every machine. A step is about one
//! filter's look at one node. Once the steps are spent every node fails, and the attempt ends at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::State;

/// The steps that one attempt may take.
pub const STEPS: usize = 50_000_000;

#[derive(Default)]
pub(super) struct Budget {
    /// Atomic only so that filters, which share the state, can count.
    spent: AtomicUsize,
    /// None between attempts, when there is no bound.
    limit: Option<usize>,
}

impl State {
    /// Counts `steps` that are about to be taken. False if the attempt cannot afford them.
    #[inline]
    pub(crate) fn spend(&self, steps: usize) -> bool {
        let spent = self.steps_spent().saturating_add(steps);
        self.budget.spent.store(spent, Ordering::Relaxed);
        self.budget.limit.is_none_or(|limit| spent <= limit)
    }

    pub fn is_over_budget(&self) -> bool {
        !self.spend(0)
    }

    /// Since the last attempt began.
    #[inline]
    pub fn steps_spent(&self) -> usize {
        self.budget.spent.load(Ordering::Relaxed)
    }

    pub fn begin_attempt(&mut self, steps: usize) {
        self.budget = Budget { spent: AtomicUsize::new(0), limit: Some(steps) };
    }

    pub fn end_attempt(&mut self) {
        self.budget.limit = None;
    }

    /// Runs `work` with the whole budget before it, and counts its steps afterwards.
    pub(crate) fn with_fresh_budget<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.budget.spent.swap(0, Ordering::Relaxed);
        let outcome = work();
        self.spend(before);
        outcome
    }

    /// Runs `work`, which may fall short without the attempt having failed, for at most `steps` steps.
    pub(crate) fn for_at_most<T>(&mut self, steps: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let limit = self.budget.limit;
        self.budget.limit = Some(self.steps_spent().saturating_add(steps).min(limit.unwrap_or(usize::MAX)));
        let outcome = work(self);
        self.budget.limit = limit;
        outcome
    }

    /// Runs `work` as an attempt of its own, unless it is part of one.
    pub(crate) fn as_attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.budget.limit.is_some() {
            return work(self);
        }
        self.begin_attempt(STEPS);
        let outcome = work(self);
        self.end_attempt();
        outcome
    }
}
