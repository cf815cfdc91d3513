//! The work budget. A timeout cannot stop an evaluation, so evaluation counts its own steps.
//!
//! The apiserver's [cost](crate::cost) stops most runaway expressions long before this does. But it takes some heavy
//! work for cheap, such as comparing two deep lists, and sets no limit on a whole review.

use std::cell::Cell;

use crate::{Error, Result};

const BYTES_READ_A_STEP: usize = 16;
/// With its share of the list or map that holds it.
const BYTES_A_VALUE: usize = 32;

/// Counts the steps of one review, and of the policy that is being evaluated within it. A step is one node of an
/// expression, one element visited, 16 bytes read, or one byte allocated.
pub struct Meter {
    review_left: Cell<usize>,
    policy_left: Cell<usize>,
}

impl Meter {
    pub(crate) const POLICY_STEPS: usize = 100_000_000;
    pub(crate) const REVIEW_STEPS: usize = 400_000_000;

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

    /// For text that is read.
    pub(crate) fn charge_bytes(&self, bytes: usize) -> Result<()> {
        self.charge(bytes / BYTES_READ_A_STEP)
    }

    /// For the elements of a new list or map.
    pub(crate) fn charge_values(&self, count: usize) -> Result<()> {
        self.charge(count.saturating_mul(BYTES_A_VALUE))
    }
}

impl Default for Meter {
    fn default() -> Self {
        Self::new(Self::REVIEW_STEPS)
    }
}
