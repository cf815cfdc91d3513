//! Results: as a table, as a chart, and in the manual.

mod chart;
pub(super) mod manual;
mod table;

use serde::{Deserialize, Serialize};

pub(super) use self::table::table;

/// One measure of one piece of work, with a sample from each run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Row {
    pub work: String,
    /// With its unit, such as `CPU, s`.
    pub measure: String,
    pub ours: Vec<f64>,
    /// What ours is compared with. May be empty.
    pub baseline: Vec<f64>,
    /// What the baseline is, unless it is stock.
    pub against: Option<String>,
    /// What the work costs with no stage in it at all. May be empty.
    pub floor: Vec<f64>,
    /// The most that ours may be: as a ratio to the baseline or, without one, in the measure's unit.
    pub at_most: Option<f64>,
}

impl Row {
    pub(crate) fn new(work: &str, measure: &str, at_most: Option<f64>) -> Self {
        Self { work: work.to_owned(), measure: measure.to_owned(), at_most, ..Self::default() }
    }

    pub(crate) fn against(self, baseline: &str) -> Self {
        Self { against: Some(baseline.to_owned()), ..self }
    }

    /// With what `read` finds in each of our samples, and of the baseline's.
    pub(super) fn reading<Sample>(self, sides: [&[Sample]; 2], read: fn(&Sample) -> f64) -> Self {
        let [ours, baseline] = sides.map(|samples| samples.iter().map(read).collect());
        Self { ours, baseline, ..self }
    }

    fn ratio(&self) -> Option<f64> {
        self.as_ratio(&self.ours)
    }

    fn as_ratio(&self, samples: &[f64]) -> Option<f64> {
        Some(median(samples)? / median(&self.baseline).filter(|baseline| *baseline > 0.0)?)
    }

    fn meets_target(&self) -> Option<bool> {
        let found = if self.baseline.is_empty() { median(&self.ours) } else { self.ratio() };
        Some(found? <= self.at_most?)
    }
}

pub(crate) fn median(samples: &[f64]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// Three significant digits, and all of a whole part.
fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 4.0) as usize)
}
