//! The work budget. A timeout cannot stop an evaluation, so evaluation counts its own steps.

use std::cell::Cell;

use super::{Error, Result};

/// A step is one node of an expression, one element of a list, or this many bytes of text.
const BYTES_A_STEP: usize = 16;

/// Counts the steps of one review, and of the policy that is being evaluated within it.
pub struct Meter {
    review_left: Cell<usize>,
    policy_left: Cell<usize>,
}

impl Meter {
    pub const POLICY_STEPS: usize = 2_000_000;
    pub const REVIEW_STEPS: usize = 20_000_000;

    pub fn new(review_steps: usize) -> Self {
        Self { review_left: review_steps.into(), policy_left: Self::POLICY_STEPS.into() }
    }

    pub fn begin_policy(&self) {
        self.policy_left.set(Self::POLICY_STEPS);
    }

    pub fn review_is_spent(&self) -> bool {
        self.review_left.get() == 0
    }

    /// Once this has failed it fails for the rest of the policy, so `||` cannot absorb the error.
    pub fn charge(&self, steps: usize) -> Result<()> {
        let steps = steps.min(self.policy_left.get());
        self.policy_left.update(|left| left - steps);
        self.review_left.update(|left| left.saturating_sub(steps));
        if self.policy_left.get() == 0 || self.review_is_spent() { Err(Error::OverBudget) } else { Ok(()) }
    }

    pub fn charge_bytes(&self, bytes: usize) -> Result<()> {
        self.charge(bytes / BYTES_A_STEP)
    }
}

impl Default for Meter {
    fn default() -> Self {
        Self::new(Self::REVIEW_STEPS)
    }
}
