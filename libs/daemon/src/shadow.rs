//! What the stages share when they run as shadows: beside stock, reading only, and comparing.

use std::time::Duration;

use podpath_objects::duration::parse_duration;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use crate::Metrics;

/// The flags of a stage that can be a shadow.
#[derive(Clone, Debug, clap::Args)]
pub struct ShadowArgs {
    /// Write nothing, take no Lease, and report where we would act otherwise than stock does
    #[arg(long)]
    pub shadow: bool,

    /// How far stock's view and its work may lag before that counts as a difference
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = parse_duration)]
    pub shadow_patience: Duration,
}

/// What came of comparing one of stock's decisions with ours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// We would have done the same.
    Same,
    /// The cluster changed meanwhile in a way that bears on it, so nothing can be told.
    Race,
    /// We differ as the manual says that we do.
    Deliberate,
    /// We differ, and should not.
    Different,
}

impl Outcome {
    const ALL: [Self; 4] = [Self::Same, Self::Race, Self::Deliberate, Self::Different];

    /// The value of the metric's label `result`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Race => "race",
            Self::Deliberate => "deliberate",
            Self::Different => "different",
        }
    }
}

/// One comparison.
#[derive(Debug)]
pub struct Comparison {
    /// What came of it.
    pub outcome: Outcome,
    /// Such as `Pod shop/web-1`.
    pub object: String,
    /// What stock did, or says.
    pub stock: String,
    /// What we would do, and why.
    pub ours: String,
}

/// Counts comparisons, and logs the differences.
#[derive(Clone)]
pub struct Comparisons(Family<[(&'static str, &'static str); 1], Counter>);

impl Comparisons {
    /// Every result has a sample from the start, so that the first difference is an increase.
    pub fn new(metrics: &Metrics) -> Self {
        let help = "Decisions of stock's that were compared with ours, by result";
        let comparisons = Self(metrics.register("shadow_comparisons", help, Family::default()));
        for outcome in Outcome::ALL {
            comparisons.count(outcome, 0);
        }
        comparisons
    }

    fn count(&self, outcome: Outcome, count: u64) {
        self.0.get_or_create(&[("result", outcome.label())]).inc_by(count);
    }

    /// Takes in one comparison.
    pub fn record(&self, Comparison { outcome, object, stock, ours }: Comparison) {
        match outcome {
            Outcome::Different => tracing::warn!(object, stock, ours, "we differ from stock"),
            Outcome::Deliberate => tracing::info!(object, stock, ours, "we differ on purpose"),
            Outcome::Same | Outcome::Race => {
                tracing::debug!(object, stock, ours, result = outcome.label(), "compared")
            }
        }
        self.count(outcome, 1);
    }
}
